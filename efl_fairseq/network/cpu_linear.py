"""Faster stand-ins for the linear layers, for prediction on a CPU."""

import torch
from torch import Tensor, nn

from efl_fairseq.network.network import CPU_TOKENS, Network


def _quantize_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12).div_(127)
    return (x / scale).round_().to(torch.int8), scale


class Int8Linear(nn.Module):
    """Each token has a scale of its own, so a text's scores do not depend on its batch.

    torch's dynamic quantization takes one scale for the whole batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, scale = _quantize_rows(linear.weight.detach())
        self.scale = scale.T
        self.bias = linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        rounded, scale = _quantize_rows(x)
        product = torch._int_mm(rounded, self.weight.T) * scale
        return torch.addcmul(self.bias, product, self.scale, out=product)


class PackedLinear(nn.Module):
    """MKL rearranges a weight for every product. For large batches, this keeps it rearranged.

    That is a second copy of the weight, so it is made only when the first such batch comes.
    """

    AVAILABLE = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    FEWEST_ROWS = 1200

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear
        self.packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if len(x) < self.FEWEST_ROWS:
            return self.linear(x)
        weight, mkl = self.linear.weight, torch.ops.mkl
        if self.packed is None:
            self.packed = mkl._mkl_reorder_linear_weight(weight, CPU_TOKENS)
        return mkl._mkl_linear(x, self.packed, weight, self.linear.bias, len(x))


def replace_linears(network: Network, kind: type[Int8Linear | PackedLinear]) -> None:
    for layer in network.encoder.layers:
        for name, module in layer.named_children():
            if isinstance(module, nn.Linear):
                setattr(layer, name, kind(module))
