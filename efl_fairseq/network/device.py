"""Chooses the device and the precision that a network runs in."""

import logging
import os

import torch

from efl_fairseq.errors import UserError

logger = logging.getLogger(__name__)

DTYPES = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "int8": torch.float32,
}
# A narrower encoder's time does not go to matrix products, so bf16 or int8 would gain it nothing.
LEAST_WIDTH = 256


def int8_kernel() -> str | None:
    """Returns the instructions with which this CPU multiplies 8-bit matrices fast, if it can."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return None
    if torch.cpu._is_vnni_supported():
        return "vnni"
    return "avx2" if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") else None


def pick_device(name: str = "auto", precision: str = "auto") -> tuple[torch.device, str]:
    """Checks a device and a precision, and fills in "auto": fp16 on a GPU, or fp32 on the CPU.

    Under torchrun, the GPU is the process's own. Apple's GPU is used only where it is named.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and precision != "int8" else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    kind, _, index = name.partition(":")
    if name not in ("cpu", "mps") and not (kind == "cuda" and index.isdigit()):
        raise UserError(f"{name!r} is not a device. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("There is no Apple GPU here. Use the device cpu.")
    if kind == "cuda" and int(index) >= torch.cuda.device_count():
        raise UserError(f"There is no GPU {name} here. Use the device cpu.")
    if precision == "auto":
        precision = "fp16" if kind == "cuda" else "fp32"
    if precision not in DTYPES:
        raise UserError(f"{precision!r} is not a precision. Choose auto, {', '.join(DTYPES)}.")
    if (precision, kind) == ("fp16", "cpu"):
        raise UserError("fp16 needs a CUDA GPU. On a CPU, use auto or fp32.")
    if precision == "int8" and kind != "cpu":
        raise UserError("int8 is for CPUs. On a GPU, use fp16.")
    if precision == "int8" and not int8_kernel():
        logger.warning("This CPU has no fast 8-bit products, so fp32 is used in place of int8.")
        precision = "fp32"
    return torch.device(name), precision


def training_device(name: str, precision: str) -> torch.device:
    """Returns where fairseq trains. int8 is for prediction, so it keeps no training off a GPU."""
    device = pick_device(name, "auto" if precision == "int8" else precision)[0]
    # fairseq's trainer knows only CUDA and the CPU.
    return torch.device("cpu") if device.type == "mps" else device


def training_precision(device: torch.device, width: int, asked: str = "auto") -> str:
    """Returns the precision that was asked for, or the fastest for an encoder of this width."""
    if asked not in ("auto", "int8"):
        return pick_device(str(device), asked)[1]
    if device.type == "cuda":
        return "fp16"
    # On a CPU without instructions for it, bf16 is far slower than fp32.
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native and width >= LEAST_WIDTH else "fp32"


def fastest(
    name: str, precision: str, width: int, *, int8: bool = False
) -> tuple[torch.device, str]:
    """Returns the device and the precision for prediction, where "auto" is the fastest.

    That is int8 only where `int8` allows it: it suits features that a head is fitted on, and moves
    a network's own logits too far.
    """
    device, picked = pick_device(name, precision)
    if precision != "auto":
        return device, picked
    if int8 and int8_kernel() and width >= LEAST_WIDTH and device.type == "cpu":
        return device, "int8"
    return device, training_precision(device, width)


def describe_hardware(precision: str = "fp32") -> str:
    """Names the GPU, or the CPU's threads and instructions, for a measured figure."""
    if torch.cuda.is_available():
        return str(torch.cuda.get_device_name())
    cpu = f"{torch.get_num_threads()} CPU threads, {torch.backends.cpu.get_cpu_capability()}"
    return cpu if precision == "fp32" else f"{cpu}, {precision}"
