"""Which of torch's attention kernels a batch may use."""

import pytest
import torch

from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.resolve import resolve

SHORT, LONG = TokenSequence((0, 9, 8, 2)), TokenSequence((0, 9, 8, 7, 2))
SHARED = TokenSequence((9, 2), ((0, 2, 7, 2), (0, 2, 8, 2)))


@pytest.mark.parametrize(
    ("batch", "kernel"),
    [([SHORT, SHORT], "flash"), ([SHORT, LONG], "efficient"), ([SHARED], "efficient")],
)
def test_a_mask_is_passed_only_if_it_hides_something(gpu, nli, batch, kernel):
    folder = resolve(nli)
    network = Network(folder.manifest.encoder, "entailment", 3).adopt(folder.weights()).eval()
    expected = network(batch)
    logits = network.to("cuda", torch.float16)(batch)
    assert set(gpu.kernels) == {kernel}
    torch.testing.assert_close(logits.cpu(), expected, atol=0.05, rtol=0)
