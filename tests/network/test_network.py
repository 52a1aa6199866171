"""Each fast path against the plain one."""

import math
import random

import pytest
import torch
import transformers

from efl_fairseq import UserError
from efl_fairseq.network import device, int8
from efl_fairseq.network import network as network_module
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence, by_length, within_budget
from efl_fairseq.zoo.resolve import resolve

TEXT = (10, 25, 31, 44, 9)
DESCRIPTIONS = [(50, 51), (60,), (70, 71, 72, 73)]


needs_int8 = pytest.mark.skipif(not device.int8_kernel(), reason="needs a CPU with AVX2")


@pytest.fixture(params=["nli", "deberta"])
def network(request):
    folder = resolve(request.getfixturevalue(request.param))
    classes = folder.manifest.heads["entailment"]
    return Network(folder.manifest.encoder, "entailment", classes).adopt(folder.weights()).eval()


def pair(text, description):
    return TokenSequence((0, *text, 2, 2, *description, 2))


def shared(text, descriptions):
    return TokenSequence((*text, 2), tuple((0, 2, *d, 2) for d in descriptions))


def mixed_sequences():
    rng = random.Random(0)
    texts = [tuple(rng.choices(range(4, 100), k=rng.randint(0, 40))) for _ in range(12)]
    return [
        shared(t, DESCRIPTIONS[: i % 4]) if i % 4 else pair(t, (50,)) for i, t in enumerate(texts)
    ]


def close(ours, expected, atol=1e-5):
    torch.testing.assert_close(ours, expected, atol=atol, rtol=1e-4)


@pytest.mark.parametrize("copies", [1, 2, 7])
def test_copies_of_one_description_give_the_ordinary_pair(network, copies):
    expected = network([pair(TEXT, DESCRIPTIONS[0])])
    close(network([shared(TEXT, DESCRIPTIONS[:1] * copies)]), expected.expand(copies, -1))


def test_the_order_of_branches_does_not_matter(network):
    close(
        network([shared(TEXT, DESCRIPTIONS[::-1])]).flip(0), network([shared(TEXT, DESCRIPTIONS)])
    )


@pytest.mark.parametrize("network", ["nli"], indirect=True)
def test_one_pass_matches_transformers_under_a_mask_built_cell_by_cell(network, nli):
    reference = transformers.AutoModelForSequenceClassification.from_pretrained(
        nli, attn_implementation="eager"
    ).eval()
    cells = [(token, 1 + place, None) for place, token in enumerate((*TEXT, 2))]
    for label, description in enumerate(DESCRIPTIONS):
        tail = enumerate((2, *description, 2), len(TEXT) + 2)
        cells += [(0, 0, label), *((token, place, label) for place, token in tail)]

    def bias(asker, seen):
        if seen is None or seen == asker:
            return 0.0
        return -math.log(len(DESCRIPTIONS)) if asker is None else -1e9

    tokens, positions, owners = zip(*cells, strict=True)
    mask = torch.tensor([[[[bias(asker, seen) for seen in owners] for asker in owners]]])
    x = reference.roberta.embeddings(
        torch.tensor([tokens]), position_ids=torch.tensor([positions]) + 2
    )
    states = reference.roberta.encoder(x, attention_mask=mask).last_hidden_state[0]
    expected = reference.classifier(states[[i for i, t in enumerate(tokens) if t == 0], None])
    close(network([shared(TEXT, DESCRIPTIONS)]), expected)


@pytest.mark.parametrize("budget", [1, 90, 10_000])
@pytest.mark.parametrize("padded", [False, True])
def test_a_batch_equals_its_rows_alone_and_so_do_its_gradients(network, budget, padded):
    network.training = padded  # The layout of training and of GPUs, with dropout still off.
    sequences, parameters = mixed_sequences(), list(network.parameters())
    alone = torch.cat([network([sequence]) for sequence in sequences])
    network.tokens_per_pass = budget
    together = network(sequences)
    close(together, alone)
    gradients = (torch.autograd.grad(x.square().sum(), parameters) for x in (together, alone))
    close(*gradients, atol=1e-3)


def test_linear_layers_see_no_padding_and_the_last_only_what_is_read(network):
    rows, sequences = [], mixed_sequences()
    for layer in network.encoder.layers:
        layer.expand.register_forward_hook(lambda _, given, out: rows.append(len(out)))
    network(sequences)
    assert rows == [*[sum(map(len, sequences))] * 2, sum(s.outputs for s in sequences)]


@pytest.mark.parametrize(("room", "runs"), [(1 << 30, 1), (0, 3)])
def test_frozen_layers_run_once_while_there_is_room(network, monkeypatch, room, runs):
    monkeypatch.setattr(network_module, "CACHE_BYTES", room)
    sequences, calls = mixed_sequences(), []
    expected = network(sequences)
    network.freeze(1)
    network.train()
    network.encoder.layers[1:].eval()  # Dropout stays on only above the frozen layers.
    network.encoder.layers[0].register_forward_hook(lambda *_: calls.append(1))
    for _ in range(3):
        close(network(sequences), expected)
    assert len(calls) == runs
    network(sequences).sum().backward()
    trained = {name for name, p in network.named_parameters() if p.grad is not None}
    above = ("encoder.layers.1", "encoder.layers.2", "heads")
    assert trained == {name for name in network.state_dict() if name.startswith(above)}


@needs_int8
@pytest.mark.parametrize("kernel", ["vnni", "avx2"])
def test_int8_is_near_fp32_and_independent_of_the_batch(network, monkeypatch, kernel):
    monkeypatch.setattr(int8, "int8_kernel", lambda: kernel)
    sequences = mixed_sequences()
    with torch.no_grad():
        expected = network(sequences)
        network.encoder.fix_distances()
        int8.quantize(network, pair(TEXT, DESCRIPTIONS[2]))
        together = network(sequences)
        alone = torch.cat([network([sequence]) for sequence in sequences])
    assert 0 < (together - expected).abs().mean() < 0.15 * expected.abs().mean()
    assert (together - alone).abs().median() < 1e-5


@needs_int8
@pytest.mark.parametrize("sign", [1, -1])
def test_int8_sums_do_not_overflow_on_the_largest_states_and_weights(sign):
    weight = sign * torch.tensor([[1.0, 1.0], [1.0, 0.0], [0.0, 1.0], [1.0, -1.0]]).repeat(8, 128)
    x = torch.tensor([[1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]]).repeat(8, 128)
    product = int8.Avx2Linear(weight, torch.zeros(32))(x)
    torch.testing.assert_close(product, x @ weight.T, atol=1e-3, rtol=0.01)


@needs_int8
def test_int8_keeps_the_small_weights_beside_an_outlier_channel():
    linear, x = torch.nn.Linear(256, 16).requires_grad_(False), torch.randn(20, 256)
    linear.weight[:, 7] *= 500
    x[:, 7] = 0
    layer = int8.OutlierLinear(linear, torch.tensor([7]), int8.Avx2Linear)
    assert (layer(x.clone()) - linear(x)).norm() < 0.03 * linear(x).norm()


def test_int8_is_used_only_where_it_is_fast(monkeypatch, caplog):
    fast = "int8" if device.int8_kernel() else "fp32"
    assert device.fastest("cpu", "auto", 768, int8=True)[1] == fast
    monkeypatch.setattr(device, "int8_kernel", lambda: None)
    assert device.fastest("cpu", "auto", 768, int8=True)[1] != "int8"
    assert device.pick_device("cpu", "int8")[1] == "fp32"
    assert "no fast 8-bit products" in caplog.text


def test_an_apple_gpu_predicts_in_fp32_and_leaves_training_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert device.fastest("mps", "auto", 768, int8=True) == (torch.device("mps"), "fp32")
    assert device.training_device("mps", "auto") == torch.device("cpu")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="no Apple GPU"):
        device.pick_device("mps")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_takes_the_same_path(network, dtype):
    expected = network(mixed_sequences())
    close(network.to(dtype)(mixed_sequences()), expected, atol=0.15)


@pytest.mark.parametrize("network", ["deberta"], indirect=True)
def test_layers_compile_as_one_graph(network):
    expected = network(mixed_sequences())
    network.compile_layers(fullgraph=True, backend="aot_eager")
    with torch.inference_mode():
        close(network(mixed_sequences()), expected)


def test_batches_keep_to_their_budget():
    assert by_length([5, 1, 30, 4, 2], 8) == [[1, 4, 3], [0], [2]]
    assert [len(run) for run in by_length([1] * 102, 100)] == [52, 50]
    assert list(within_budget(range(5), None, None, 2)) == [[0, 1], [2, 3], [4]]
