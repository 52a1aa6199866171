"""The embedder and the shortlist, as fairseq-train options."""

import math

import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression

from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.sampling import in_handfuls
from efl_fairseq.errors import UserError
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.plugin.criterions import HEAD_C, logistic_regression, neighbour_loss, pair_loss
from efl_fairseq.plugin.datasets import hard_candidates
from efl_fairseq.plugin.model import EflRobertaModel
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig
from tests.plugin.test_task import TASKS
from tests.tiny import many_labels, ticket_spec
from tests.zoo.sentence_files import as_sentence_encoder

CONTRASTIVE = "--criterion contrastive_fewshot --head embedding --batch-size 48"
ROWS = many_labels(8, 4)
SPEC = ticket_spec(tuple(dict.fromkeys(row.label for row in ROWS)))


@pytest.fixture(scope="module")
def embedder(tmp_path_factory, embedders):
    rig = Rig(tmp_path_factory.mktemp("embedder"), embedders / "mpnet", SPEC, train=ROWS)
    return rig.train(f"{CONTRASTIVE} --max-epoch 25")


def test_the_pair_loss_weighs_alike_and_unlike_pairs_equally():
    vectors = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]])
    marks = torch.tensor([[1.0, 0], [1, 0], [0, 1]])
    assert float(pair_loss(vectors, marks, torch.ones(3))) == pytest.approx(0.4**2 + 0.8**2 / 2)
    weighted = pair_loss(vectors, marks, torch.tensor([1.0, 3, 1]))
    assert float(weighted) == pytest.approx(0.4**2 + 0.8**2 * 3 / 4)


def test_the_neighbour_loss_asks_each_text_to_pick_those_of_its_class():
    vectors = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]])
    marks = torch.tensor([[1.0, 0], [1, 0], [0, 1]])
    # The first text picks between cosines of 0.6 and 0, the second between 0.6 and 0.8.
    first, second = math.log1p(math.exp(-0.6 / 0.2)), math.log1p(math.exp(0.2 / 0.2))
    loss = neighbour_loss(vectors, marks, torch.tensor([1.0, 3, 1]))
    assert float(loss) == pytest.approx((first + 3 * second) / 4)


@pytest.mark.parametrize("marks", [[[1.0, 0]], [[1.0, 0], [0, 1]], [[0.0, 0], [0, 0]]])
def test_a_batch_with_no_two_texts_alike_changes_nothing(marks):
    vectors = torch.eye(len(marks), requires_grad=True)
    neighbour_loss(vectors, torch.tensor(marks), torch.ones(len(marks))).backward()
    assert not vectors.grad.any()


@pytest.mark.parametrize("compete", [True, False])
def test_the_head_is_scikit_learns_logistic_regression(compete):
    x = torch.nn.functional.normalize(torch.randn(30, 8, generator=torch.manual_seed(0)), dim=1)
    classes = torch.arange(30) % 3
    weights = 1 + torch.arange(30.0) % 4
    weight, bias = logistic_regression(x, torch.eye(3)[classes], weights, compete)
    scores = (x @ weight.T + bias).detach()
    theirs = LogisticRegression(C=HEAD_C, tol=1e-8)
    theirs.fit(x, classes if compete else classes == 2, weights.numpy())
    ours = scores.softmax(1)[:, 2] if compete else scores[:, 2].sigmoid()
    assert ours.numpy() == pytest.approx(theirs.predict_proba(x)[:, -1], abs=2e-3)


def test_a_batch_has_rows_that_are_alike_however_many_labels_there_are():
    rows = many_labels(100, 8)
    order = in_handfuls(rows, ticket_spec(tuple({row.label for row in rows})), seed=1)
    assert sorted(order) == list(range(800))
    assert len({rows[index].label for index in order[:48]}) <= 12


def test_an_embedder_draws_a_class_together_and_is_a_model_by_itself(embedder):
    classifier, rows = load(embedder), many_labels(8, 3, seed=1)
    predicted = classifier.predict([row.text for row in rows])
    assert sum(label == row.label for label, row in zip(predicted, rows, strict=True)) >= 21
    formulation = classifier.scorer.formulation
    sequences = [formulation.sequences(*formulation.encode(row))[0] for row in rows]
    marks = torch.from_numpy(indicators([row.label for row in rows], SPEC.labels)).float()
    vectors, alike = classifier.scorer.network(sequences, vectors=True), (marks @ marks.T).bool()
    cosines = vectors @ vectors.T
    assert cosines[alike].mean() > cosines[~alike].mean() + 0.5


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize(
    "reading",
    [
        {"prompts": {"prompts": {"query": "help with "}, "default_prompt_name": "query"}},
        {"pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}},
    ],
)
def test_training_reads_a_text_as_prediction_does(tmp_path, embedders, monkeypatch, reading, pair):
    start = as_sentence_encoder(embedders / "bert", tmp_path / "start", **reading)
    spec, make = TASKS["pair" if pair else "binary"]
    rows, trained = make(2, 0), {}
    forward = EflRobertaModel.forward

    def spy(model, sequences, **options):
        trained.update(zip(sequences, forward(model, sequences, vectors=True), strict=True))
        return forward(model, sequences, **options)

    monkeypatch.setattr(EflRobertaModel, "forward", spy)
    rig = Rig(tmp_path, start, spec, train=rows)
    scorer = load(rig.train("--head embedding --lr 1e-12 --dropout 0 --max-update 1")).scorer
    formulation = scorer.formulation
    sequences = [formulation.sequences(*formulation.encode(row))[0] for row in rows]
    assert set(sequences) == set(trained)
    vectors = torch.stack([trained[sequence] for sequence in sequences])
    torch.testing.assert_close(vectors, scorer.vectors(rows), atol=1e-5, rtol=0)

    # Both are what the checkpoint itself makes of a row.
    prompt, tokenizer = "help with " if "prompts" in reading else "", formulation.tokenizer
    first, second = tokenizer.encode([prompt + rows[0].text, rows[0].second or ""])
    rest = [*second, tokenizer.eos] if pair else []
    ids = torch.tensor([[tokenizer.bos, *first, tokenizer.eos, *rest]])
    types = (torch.arange(ids.shape[1]) >= len(first) + 2).long()[None]
    states = transformers.AutoModel.from_pretrained(start)(ids, token_type_ids=types)[0][0]
    expected = states[0] if "pooling" in reading else states.mean(0)
    torch.testing.assert_close(vectors[0], expected / expected.norm(), atol=1e-5, rtol=0)


def test_vectors_only_leaves_the_same_encoder_without_a_head(tmp_path, embedders):
    rig = Rig(tmp_path, embedders / "mpnet", SPEC, train=ROWS)
    plain = resolve(rig.train(f"{CONTRASTIVE} --vectors-only", "plain"))
    assert (plain.manifest.heads, plain.manifest.spec) == ({}, None)
    fitted = resolve(rig.train(CONTRASTIVE)).weights()
    same = {name for name, tensor in plain.weights().items() if torch.equal(tensor, fitted[name])}
    assert same == {name for name in fitted if name.startswith("encoder.")}


def test_passes_bound_what_a_contrastive_batch_keeps_and_leave_its_gradient(embedders):
    start = resolve(embedders / "mpnet")
    head = {
        "heads.embedding.out.weight": torch.zeros(2, 48),
        "heads.embedding.out.bias": torch.zeros(2),
    }
    model = EflRobertaModel(start.manifest.encoder, "embedding", 2).adopt(start.weights() | head)
    sequences = [TokenSequence(tuple(range(5, 8 + index * 7 % 9))) for index in range(12)]
    model.train().tokens_per_pass = 20

    def run(forward):
        kept = []
        torch.manual_seed(0)  # Dropout is on, and must be replayed.
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.append(x.numel()) or x, lambda x: x
        ):
            vectors = forward(model, sequences, vectors=True)
        loss = neighbour_loss(vectors, torch.eye(3).repeat(4, 1), torch.ones(12))
        return torch.autograd.grad(loss, list(model.encoder.parameters())), sum(kept)

    (ours, little), (plain, everything) = run(EflRobertaModel.forward), run(Network.forward)
    torch.testing.assert_close(ours, plain)
    assert little < everything / 10


def test_a_shortlist_has_the_true_label_and_the_nearest_wrong_ones(embedder):
    asked = hard_candidates(load(embedder), ROWS, SPEC, 3)
    for row, candidates, votes in zip(ROWS, asked, load(embedder).probabilities(ROWS), strict=True):
        true = SPEC.labels.index(row.label)
        assert candidates == (true, *[index for index in (-votes).argsort() if index != true][:2])


def test_entailment_learns_to_decide_among_the_shortlist(tmp_path, nli, embedder):
    options = f"--embedder {embedder} --embedder-weight 0 --shortlist 3 --temperature 2"
    model = Rig(tmp_path, nli, SPEC, train=ROWS).train(f"{options} --batch-size 32 --max-epoch 60")
    classifier, reads = load(model), []
    classifier.scorer.network.register_forward_hook(
        lambda _, given, logits: reads.append(len(logits))
    )
    scores = classifier.scorer.logits(ROWS)
    assert sum(reads) == 3 * len(ROWS)
    assert classifier.decide(classifier.calibrated(scores.blended)) == [row.label for row in ROWS]
    assert classifier.calibrated(scores.blended) == pytest.approx((scores.encoder / 2).softmax(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--criterion contrastive_fewshot", "takes --head embedding"),
        ("--vectors-only", "is for --criterion contrastive"),
        ("--shortlist 2", "takes an --embedder"),
        ("--embedder nowhere", "not a trained embedder"),
        ("--embedder {} --embedder-weight 2", "from 0 to 1"),
        ("--embedder {} --shortlist 3", "below the 3 labels"),
        ("--embedder {}", "another task"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, nli, embedder, options, message):
    with pytest.raises(UserError, match=message):
        Rig(tmp_path, nli).train(options.format(embedder))
    assert not list(tmp_path.glob("model/*"))
