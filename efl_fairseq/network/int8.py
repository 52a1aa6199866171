"""8-bit matrix products for prediction on a CPU.

Each token has a scale of its own, so a text's scores do not depend on its batch. torch's dynamic
quantization takes one scale for the whole batch.

A few channels dwarf the rest, and would leave them no bits. After a layer norm, those channels are
divided by a factor that the weights make up for (SmoothQuant). After the GELU, their weights are
large too, so they stay in fp32 (LLM.int8).
"""

from typing import Any

import torch
from torch import Tensor, nn

from efl_fairseq.network.device import int8_kernel
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence

# Rounding makes several passes over each layer's states, which pay only while those are in the
# processor's cache.
TOKENS_A_PASS = 700
# The products that read a layer norm's output.
SMOOTHED = ("query", "key_value", "expand")
# With this many of the GELU's channels in fp32, DeBERTa's logits move a fifth as far as with none.
OUTLIERS = 32
# A cast to bytes rounds down, so half a step is added beside the zero point.
_ZERO_POINT = torch.tensor(128.5)

# A linear layer's smoothing, and the input channels that it keeps in fp32.
Rounding = tuple[Tensor | None, Tensor | None]


def _row_scales(x: Tensor) -> Tensor:
    largest = torch.maximum(x.amax(1, keepdim=True), x.amin(1, keepdim=True).neg_())
    return largest.clamp_(min=1e-12).div_(127)


class Int8Linear(nn.Module):
    """A linear layer for CPUs with VNNI. Each input channel is divided by its `smoothing`."""

    def __init__(self, weight: Tensor, bias: Tensor, smoothing: Tensor | None = None) -> None:
        super().__init__()
        self.bias, self.smoothing = bias, smoothing
        self._take(weight if smoothing is None else weight * smoothing)

    def forward(self, x: Tensor) -> Tensor:
        if self.smoothing is not None:
            x = x / self.smoothing
        scale = _row_scales(x)
        product = self._multiply(x, scale)
        return torch.addcmul(self.bias, product, scale, out=product)

    def _take(self, weight: Tensor) -> None:
        scale = _row_scales(weight)
        self.weight, self.scale = (weight / scale).round_().to(torch.int8), scale[:, 0]

    def _multiply(self, x: Tensor, scale: Tensor) -> Tensor:
        rounded = (x / scale).round_().to(torch.int8)
        return torch._int_mm(rounded, self.weight.T).float().mul_(self.scale)


class Avx2Linear(Int8Linear):
    """The same layer for CPUs without VNNI, where `torch._int_mm` runs plain loops.

    AVX2 multiplies unsigned states by signed weights, and adds each two neighbouring products in
    16 bits. The weights are scaled so that no such sum can overflow, whatever the states are.
    """

    def _take(self, weight: Tensor) -> None:
        pairs = (weight[:, 0::2] + weight[:, 1::2]).abs_()
        # Rounding can bring a pair to 128, and 255 * 128 still fits.
        scale = torch.maximum(_row_scales(weight), _row_scales(pairs))
        rounded = (weight / scale).round_().to(torch.int8)
        self.weight, self.scale = torch.ops.onednn.qlinear_prepack(rounded, None), scale[:, 0]
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def _multiply(self, x: Tensor, scale: Tensor) -> Tensor:
        # The cast from floats straight to bytes takes three times as long.
        rounded = torch.addcmul(_ZERO_POINT, x, scale.reciprocal()).to(torch.int16).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.weight, self.scale, self.zeros, None,
            1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip


class OutlierLinear(nn.Module):
    """A linear layer that is 8-bit but for a few input channels. It writes over its input."""

    def __init__(self, linear: nn.Linear, channels: Tensor, kind: type[Int8Linear]) -> None:
        super().__init__()
        weight, self.channels = linear.weight.detach(), channels
        self.exact = weight[:, self.channels].T.contiguous()
        self.rest = kind(weight.index_fill(1, self.channels, 0), linear.bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        outliers = x.gather(1, self.channels.expand(len(x), -1))
        return self.rest(x.index_fill_(1, self.channels, 0)).addmm_(outliers, self.exact)


def _input_peaks(network: Network, sample: TokenSequence) -> dict[nn.Module, Tensor]:
    """Returns the largest value that each linear layer meets in each channel."""
    peaks: dict[nn.Module, Tensor] = {}

    def note(module: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[module] = inputs[0].abs().amax(0)

    layers = network.encoder.layers
    hooks = [m.register_forward_pre_hook(note) for m in layers.modules() if type(m) is nn.Linear]
    network.encoder.states_after(network.pack([sample]), len(layers))
    for hook in hooks:
        hook.remove()
    return peaks


@torch.no_grad()
def rounding_plan(network: Network, sample: TokenSequence) -> dict[Any, Rounding]:
    """Returns how each of the encoder's linear layers is rounded, and changes none.

    The same channels stand out in every text, so any `sample` will do.
    """
    peaks = _input_peaks(network, sample)
    plan: dict[Any, Rounding] = dict.fromkeys(peaks, (None, None))
    for layer in network.encoder.layers:
        for linear in map(layer.get_submodule, SMOOTHED):
            excess = (peaks[linear] / peaks[linear].median()).nan_to_num(1, 1).clamp(min=1)
            plan[linear] = excess.sqrt(), None
        contract = layer.get_submodule("contract")
        effect = peaks[contract] * contract.get_parameter("weight").abs().amax(0)
        plan[contract] = None, effect.topk(min(OUTLIERS, len(effect) // 2)).indices
    return plan


def quantize(network: Network, sample: TokenSequence) -> None:
    """Replaces the layers' products with 8-bit ones. `Encoder.fix_distances` must come first."""
    plan = rounding_plan(network, sample)
    network.tokens_per_pass = network.tokens_per_pass or TOKENS_A_PASS
    kind = Int8Linear if int8_kernel() == "vnni" else Avx2Linear
    for layer in network.encoder.layers:
        for name, linear in layer.named_children():
            if not isinstance(linear, nn.Linear):
                continue
            smoothing, channels = plan[linear]
            if channels is None:
                setattr(layer, name, kind(linear.weight.detach(), linear.bias.detach(), smoothing))
            else:
                setattr(layer, name, OutlierLinear(linear, channels, kind))
