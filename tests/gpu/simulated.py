"""Two simulated CUDA devices. The data stays on the CPU, and a tensor's storage is marked.

An operation fails as it would on CUDA if its tensors are on several devices, or in several
precisions where CUDA takes one. No kernel, rounding of sums, speed or memory use is simulated.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICES = 2
HALF = (torch.float16, torch.bfloat16)
ATTENTION = "scaled_dot_product_attention"
# These take one precision. The CPU lets some of them mix.
PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "einsum", ATTENTION}
ONE_PRECISION = PRODUCTS | {"layer_norm"}
AUTOCAST_TO_FP32 = {"layer_norm", "softmax", "log_softmax", "cross_entropy", "mse_loss"}
# These read only the shape or the values of their other tensors, wherever those are.
ANY_DEVICE = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "__format__"}
# These wait for the device, since Python needs what is in the tensor.
READ_VALUES = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
UNTOUCHED = {"device", "_parse_to", "_has_compatible_shallow_copy_type", "__set__", "backward"}


def _index(tensor):
    """The tensor's GPU, or None."""
    return getattr(tensor.untyped_storage(), "gpu", None)


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _mark(result, index):
    if index is not None:
        for tensor in _tensors([result]):
            tensor.untyped_storage().gpu = index
    return result


class SimulatedCuda(TorchFunctionMode):
    """`products` counts linear layers by (device, dtype), and `kernels` attention by its kernel.

    `transfers` counts copies "up" to a GPU and "down" from one.

    A linear layer of more than `most_rows` rows, or an operation named in `no_room_for`, runs out
    of memory.
    """

    def __init__(self):
        super().__init__()
        self.current = 0
        self.products, self.kernels, self.transfers = Counter(), Counter(), Counter()
        self.most_rows, self.no_room_for = float("inf"), set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name in UNTOUCHED:
            return func(*args, **kwargs)
        if name == "__get__":
            return self._attribute(func, *args)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        if kwargs.get("device") is not None:
            index = self._named(kwargs["device"])
            result = func(*args, **kwargs | ({} if index is None else {"device": "cpu"}))
            given = any(result is tensor for tensor in _tensors(args))
            return self._place(result, index) if given else _mark(result, index)

        index = self._device_of(name, args, kwargs)
        if index is None:
            if name == "linear":
                self.products["cpu", args[0].dtype] += 1
            return func(*args, **kwargs)
        if torch.is_autocast_enabled("cuda") and name in PRODUCTS | AUTOCAST_TO_FP32:
            dtype = torch.get_autocast_dtype("cuda") if name in PRODUCTS else torch.float32
            args = [_cast(value, dtype) for value in args]
            kwargs = {key: _cast(value, dtype) for key, value in kwargs.items()}
        if name in READ_VALUES:
            self.transfers["down"] += 1
        self._check(name, index, args, kwargs)
        return _mark(func(*args, **kwargs), index)

    def _named(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return None
        if (device.index or 0) >= DEVICES:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return self.current if device.index is None else device.index

    def _attribute(self, getter, tensor, *rest):
        name, index = getattr(getter.__self__, "__name__", ""), _index(tensor)
        if index is not None and name in ("device", "is_cuda", "is_cpu"):
            return torch.device("cuda", index) if name == "device" else name == "is_cuda"
        return _mark(getter(tensor, *rest), index)

    def _move(self, name, tensor, *args, **kwargs):
        index, dtype = {"cuda": self.current, "cpu": None}.get(name, _index(tensor)), tensor.dtype
        for value in (*args, *map(kwargs.get, ("device", "dtype"))):
            if isinstance(value, Tensor):
                index, dtype = _index(value), value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif isinstance(value, str | torch.device) or type(value) is int:
                index = self._named(value)
        if index is not None and index != _index(tensor) and "to" in self.no_room_for:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if index != _index(tensor):
            self.transfers["down" if index is None else "up"] += 1
        if dtype != tensor.dtype or kwargs.get("copy"):
            return _mark(tensor.to(dtype, copy=True), index)
        return self._place(tensor, index)

    def _place(self, tensor, index):
        return tensor if index == _index(tensor) else _mark(tensor.clone(), index)

    def _device_of(self, name, args, kwargs):
        tensors = list(_tensors([*args, *kwargs.values()]))
        if name in ANY_DEVICE:
            tensors = tensors[:1]
        elif name in ("__getitem__", "__setitem__") and _index(args[0]) is not None:
            # Indices may be on the CPU. So may a value, if plain slices say where it goes.
            fancy = name == "__setitem__" and (any(True for _ in _tensors(args[1:2])))
            tensors = [t for t in tensors if _index(t) is not None or (fancy and t is args[2])]
        # A single number on the CPU goes with any device, unless it is written to.
        written = args[0] if args and name.endswith("_") and not name.endswith("__") else None
        devices = {_index(t) for t in tensors if t.dim() or _index(t) is not None or t is written}
        if len(devices) > 1:
            names = " and ".join(sorted("cpu" if i is None else f"cuda:{i}" for i in devices))
            raise RuntimeError(f"Expected all tensors to be on the same device: {names} in {name}")
        return devices.pop() if devices else None

    def _check(self, name, index, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert cuda:{index} device type tensor to numpy.")
        if name in ONE_PRECISION:
            dtypes = {t.dtype for t in _tensors([*args, *kwargs.values()]) if t.is_floating_point()}
            if len(dtypes) > 1:
                raise RuntimeError(f"Expected one scalar type in {name}, but found {dtypes}")
        rows = args[0].shape[:-1].numel() if name == "linear" else 0
        if name in self.no_room_for or rows > self.most_rows:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if name == "linear":
            self.products[f"cuda:{index}", args[0].dtype] += 1
        if name == ATTENTION:
            self.kernels[
                _kernel(args[0], args[3] if len(args) > 3 else kwargs.get("attn_mask"))
            ] += 1


def _cast(value, dtype):
    return value.to(dtype) if isinstance(value, Tensor) and value.is_floating_point() else value


def _kernel(query, mask):
    """By the rules of torch's sdp_utils_cpp.h."""
    if mask is None and query.dtype in HALF:
        return "flash"
    return "efficient" if mask is None or mask.stride(-1) == 1 else "math"


@contextmanager
def simulated_cuda():
    gpu = SimulatedCuda()

    def set_device(device):
        gpu.current = gpu._named(device)

    @contextmanager
    def device(chosen):
        before = gpu.current
        set_device(chosen)
        try:
            yield
        finally:
            gpu.current = before

    card = SimpleNamespace(name="Simulated GPU", major=8, minor=0, total_memory=16 << 30)
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "device_count": DEVICES,
        "get_device_properties": card,
        "get_device_name": card.name,
        "get_device_capability": (card.major, card.minor),
        "max_memory_allocated": 0,
        "memory_summary": "",
        # Random numbers come from the CPU's generator.
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
        **dict.fromkeys(("set_rng_state", "manual_seed", "manual_seed_all", "synchronize")),
        **dict.fromkeys(("empty_cache", "reset_peak_memory_stats")),
    }
    stubs = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    stubs |= {"current_device": lambda: gpu.current, "set_device": set_device, "device": device}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **stubs))
        yield stack.enter_context(gpu)
