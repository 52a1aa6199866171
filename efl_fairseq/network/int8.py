"""8-bit matrix products for prediction on a CPU."""

import torch
from torch import Tensor, nn

from efl_fairseq.network.network import Network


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


def quantize(network: Network) -> None:
    for layer in network.encoder.layers:
        for name, module in layer.named_children():
            if isinstance(module, nn.Linear):
                setattr(layer, name, Int8Linear(module))
