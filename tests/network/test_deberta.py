"""DeBERTa in the packed encoder, against transformers."""

import math
from dataclasses import replace

import pytest
import torch
import transformers

from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts.library import LibraryPart
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.corpus.examples import Example
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import ticket_spec, write_deberta

# The long one fills the positions, so its distances reach the last bucket.
TEXTS = ["refund", "my parcel is late again today", "the password is locked " * 31]
DESCRIPTION = "This example is login."


@pytest.fixture(scope="module")
def reference(deberta):
    return transformers.AutoModelForSequenceClassification.from_pretrained(deberta).eval()


@pytest.fixture
def network(deberta):
    folder = resolve(deberta)
    return Network(folder.manifest.encoder, "entailment", 2).adopt(folder.weights()).eval()


def log_odds_in_transformers(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    rows = [model(**tokenizer(text, DESCRIPTION, return_tensors="pt")).logits[0] for text in texts]
    return torch.stack([row[:1] - row[1:] for row in rows]).detach()


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_short_and_long_texts_score_as_in_transformers(deberta):
    texts, spec = [*TEXTS[:2], TEXTS[2][:-23]], ticket_spec(["login"], "multilabel")
    theirs, rows = log_odds_in_transformers(deberta, texts), [*map(Example, texts)]
    part = open_part(str(deberta), "entailment", "cpu", "fp32")
    assert isinstance(part, PackedPart) and not part.multilingual
    assert part.room(spec) - 4 < len(part.tokenize(rows)[2].ids[0]) <= part.room(spec)
    close(part.read(rows, spec)["logits"], theirs)
    close(part.read(rows[:1], spec)["logits"], theirs[:1])
    model = load(deberta, descriptions={"login": DESCRIPTION}, kind="multilabel", one_pass=False)
    close(model.scores(rows).logits, theirs)


def test_gradients_are_those_of_transformers(network, reference):
    ids = (1, *range(4, 60), 2)
    network.training = True  # The layout of training, with dropout still off.
    ours = network([TokenSequence(ids), TokenSequence(ids[:9])])[0, -1]
    theirs = reference(torch.tensor([ids])).logits[0, 0]
    inner = reference.deberta.encoder
    for mine, other in (
        (network.encoder.embeddings.offsets.weight, inner.rel_embeddings.weight),
        (network.encoder.layers[0].query.weight, inner.layer[0].attention.self.query_proj.weight),
    ):
        expected = torch.autograd.grad(theirs, other, retain_graph=True)
        close(torch.autograd.grad(ours, mine, retain_graph=True), expected)


def test_one_pass_matches_transformers_under_a_mask_built_cell_by_cell(
    network, reference, monkeypatch
):
    trunk, branches = (*range(10, 30), 2), ((1, 50, 51, 2), (1, 60, 2), (1, 70, 71, 72, 2))
    cells = [(token, place, None) for place, token in enumerate(trunk, 1)]
    for label, branch in enumerate(branches):
        tail = enumerate(branch[1:], len(trunk) + 1)
        cells += [(1, 0, label), *((token, place, label) for place, token in tail)]
    tokens, positions, owners = zip(*cells, strict=True)

    def bias(query, key):
        if key is None or key == query:
            return 0.0
        return -math.log(len(branches)) if query is None else -1e9

    # Its attention takes only a mask of yes and no, so the bias joins that of the distances.
    added = torch.tensor([[bias(query, key) for key in owners] for query in owners])
    module = transformers.models.deberta_v2.modeling_deberta_v2
    attention = module.DisentangledSelfAttention
    plain = attention.disentangled_attention_bias
    monkeypatch.setattr(attention, "disentangled_attention_bias", lambda *a: plain(*a) + added)
    places, x = torch.tensor(positions), reference.deberta.embeddings(torch.tensor([tokens]))
    buckets = module.make_log_bucket_position(places[:, None] - places, 16, 130).long()
    states = reference.deberta.encoder(x, torch.ones(1, len(tokens)), relative_pos=buckets[None])
    read = states.last_hidden_state[0, places == 0, None]
    expected = reference.classifier(reference.pooler(read)).flip(1)
    close(network([TokenSequence(trunk, branches)]), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it_trains_in_half_precision(network, dtype):
    batch = [TokenSequence((9, 8, 2), ((1, 7, 2), (1, 6, 5, 2))), TokenSequence((1, *range(4, 40)))]

    def gradient():
        loss = network(batch).log_softmax(1)[:, 0].sum()
        return torch.cat([x.flatten() for x in torch.autograd.grad(loss, [*network.parameters()])])

    network.training = True
    expected = gradient()
    network.to(dtype)
    assert torch.cosine_similarity(gradient().float(), expected, dim=0) > 0.99


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_fast_precision_is_near_and_keeps_no_copy_of_a_16_bit_table(deberta, precision):
    checkpoint = resolve(deberta).load()
    half = replace(checkpoint, weights={n: x.half() for n, x in checkpoint.weights.items()})
    rows, spec = [*map(Example, TEXTS)], ticket_spec()
    part = PackedPart(half, "entailment", "tiny", "cpu", precision)
    exact = part.on("cpu", "fp32").read(rows, spec)["logits"]
    torch.testing.assert_close(part.read(rows, spec)["logits"], exact, atol=0.2, rtol=0)
    if part.precision == precision:
        table = half.weights["encoder.embeddings.tokens.weight"]
        assert part.network.encoder.embeddings.tokens.weight.data_ptr() == table.data_ptr()


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"pos_att_type": "p2c|c2p", "position_buckets": 32}, PackedPart),
        ({"conv_kernel_size": 3}, LibraryPart),
        ({"share_att_key": False}, LibraryPart),
        ({"position_biased_input": True}, LibraryPart),
        ({"pos_att_type": ["c2p"]}, LibraryPart),
        ({"position_buckets": -1}, LibraryPart),
        ({"max_relative_positions": 40}, LibraryPart),
        ({"norm_rel_ebd": "none"}, LibraryPart),
        ({"type_vocab_size": 2}, LibraryPart),
        ({"pooler_hidden_act": "tanh"}, LibraryPart),
    ],
)
def test_every_variant_is_exact_in_the_packed_encoder_or_in_its_library(tmp_path, settings, kind):
    write_deberta(tmp_path, layers=1, **settings)
    part, texts = open_part(str(tmp_path), "entailment", "cpu", "fp32"), [TEXTS[2][:230]]
    assert isinstance(part, kind)
    ours = part.read([*map(Example, texts)], ticket_spec(["login"], "multilabel"))["logits"]
    close(ours, log_odds_in_transformers(tmp_path, texts))
