"""What `efl train` adds to entailment: the embedder, the shortlist, self-training, calibration."""

import json
import shutil

import pytest

from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.zoo.folder import ModelFolder
from tests.tiny import many_labels, tagged, tickets, write_csv


def write_texts(path, rows):
    path.write_text("".join(f"{row.text}\n" for row in rows))
    return path


def test_the_embedder_is_part_of_the_folder_and_can_be_left_out(train, efl, trained, tmp_path):
    assert ModelFolder.open(trained).embedder().manifest.about["started_from"] == "mpnet.base"
    assert train(tickets(), "--embedder", "none").blend is None

    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "embedder" / "notes.txt").write_text("mine")
    data = tmp_path / "model.csv"
    assert "would be lost" in efl.refusal("train", data, "-o", copy, "--overwrite")
    shutil.rmtree(copy / "embedder")
    assert "lacks its embedder/" in efl.refusal("predict", copy, data)


def test_the_work_for_a_text_and_for_training_is_flat_in_the_labels(train, tmp_path):
    work = {}
    for count in (20, 150):
        rows = many_labels(count, 2)
        manifest = train(rows, name=f"m{count}")
        classifier, reads = load(tmp_path / f"m{count}"), []
        classifier.scorer.network.register_forward_hook(
            lambda *call, to=reads: to.append(len(call[2]))
        )
        assert classifier.probabilities(rows[:10]).shape == (10, count)
        updates = classifier.scorer.embedder.manifest.about["updates"]
        work[count] = sum(reads), updates
        assert manifest.about["training_rows"] == len(rows)
        assert manifest.trained_on == {row.digest() for row in rows}
    assert work[20] == work[150] and work[20] == (50, 15)


@pytest.mark.parametrize("embedder", ["auto", "none"])
def test_unlabelled_text_is_learnt_from_but_not_counted_as_seen(train, tmp_path, embedder):
    rows, more = tickets(3), tickets(20, seed=5)
    texts = write_texts(tmp_path / "more.txt", more + more[:9] + rows)
    manifest = train(rows, "--unlabelled", texts, "--embedder", embedder)
    added = manifest.about["model_labelled_rows"]
    assert manifest.about["unlabelled_rows"] == 60 and 30 < added < 60
    folder = ModelFolder.open(tmp_path / "model")
    learner = folder.embedder() if embedder == "auto" else folder
    assert learner.manifest.about["training_rows"] == 9 + added
    assert manifest.trained_on == {row.digest() for row in rows}


@pytest.mark.parametrize(
    ("options", "temperature"),
    [((), 1.35), (("--embedder", "none"), 3), (("--recipe", "paper"), 1)],
)
def test_without_left_over_rows_the_temperature_is_the_recipes(train, options, temperature):
    assert train(tickets(2), *options).calibration.temperature == temperature


def test_left_over_rows_set_the_temperature(train, efl, tmp_path):
    usual = train(tickets(2), name="few").calibration
    manifest = train(tickets(30), "--max-rows", 6)
    assert manifest.about["calibrated_on"] == "84 held-out rows"
    assert manifest.calibration.temperature != usual.temperature
    report = json.loads(efl("evaluate", tmp_path / "model", tmp_path / "model.csv", "--json"))
    assert 0 < report["calibration_error"] < 0.5


def test_a_multilabel_model_predicts_by_its_own_threshold(train, efl, tmp_path):
    manifest = train(tagged(4))
    assert manifest.about["calibrated_on"] == "two folds of the training rows"
    assert manifest.calibration.offset != 0
    for row in efl.lines("predict", tmp_path / "model", tmp_path / "model.csv"):
        above = [name for name, p in row["scores"].items() if p >= manifest.calibration.threshold]
        assert row["label"] == above


def test_candidates_are_ranked_and_the_best_is_trained_with(train, efl, trained, tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets())
    texts = [f"This example is {label}." for label in ("billing", "login", "delivery")]
    others = ("--describe", "billing=It was great", "--describe", "delivery=It was late")
    flags = [word for text in texts for word in ("--describe", f"LOGIN={text}")]
    ranking = json.loads(efl("rank", data, "--model", trained, *flags, *others, "--json"))
    figures = list(ranking["login"].values())
    assert next(iter(ranking["login"])) == texts[1] and figures == sorted(figures, reverse=True)
    assert figures[0] > 0.9 > 0.6 > figures[1]

    manifest = train(tickets(), "--model", trained, *flags, *others)
    assert manifest.spec.descriptions[2] == texts[1] and manifest.about["ranking"] == {
        "login": ranking["login"]
    }
    assert "best first" in efl.err
    assert "described twice" in efl.refusal("predict", trained, data, *flags)


def test_a_student_learns_its_teachers_answers(efl, trained, tmp_path, monkeypatch):
    from efl_fairseq.training import hyperparameters

    # Random weights need a higher rate than a real sentence encoder.
    monkeypatch.setattr(hyperparameters, "STUDENT_RATE", 3e-3)
    texts = write_texts(tmp_path / "texts.txt", tickets(80, seed=3))
    efl("distill", trained, texts, "-o", tmp_path / "student", "--epochs", 25)
    assert "texts kept back: accuracy" in efl.out
    student, rows = load(tmp_path / "student"), tickets(80, seed=3)
    assert student.scorer.manifest.encoder.family == "bert" and student.scorer.embedder is None
    gaps = student.probabilities(rows) - load(trained).probabilities(rows)
    # This teacher is seldom sure, so its labels alone would not get the student this near.
    assert abs(gaps).mean() < 0.1
    report = json.loads(
        efl("evaluate", tmp_path / "student", trained.parent / "train.csv", "--json")
    )
    assert report["accuracy"] > 0.8 and report["trained_on"] == 12


def test_mistakes_are_refused_and_leave_nothing(efl, nli, trained, tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets())
    scored = write_csv(tmp_path / "scored.csv", [Example(r.text, r.row / 4) for r in tickets()])
    out = ("-o", tmp_path / "out")
    for command, message in {
        ("train", data, *out, "--model", nli, "--unlabelled", data): "no new text",
        ("train", data, *out, "--model", nli, "--unlabelled", "nowhere.txt"): "does not exist",
        ("train", scored, *out, "--model", nli, "--unlabelled", data): "Regression cannot",
        ("train", data, *out, "--epochs", 2): "--recipe blend",
        ("train", data, *out, "--recipe=blend", "--epochs", "1" * 23): "the limit is",
        ("train", data, *out, "--describe", "x" * 500_000 + "=It is so."): "500,000 characters",
        ("train", data, *out, "--recipe=paper", "--model", nli, "--learning-rate=3e5"): "diverged",
        (
            "train",
            scored,
            *out,
            "--model",
            nli,
            "--embedder=mpnet.base",
            "--recipe=blend",
        ): "single texts",
        ("distill", trained, data, *out): "too few",
        ("distill", trained, data, "-o", trained, "--overwrite"): "model's own folder",
        ("distill", nli, data, *out): "not trained on a task",
    }.items():
        assert message in efl.refusal(*command)
    assert sorted(tmp_path.iterdir()) == [data, scored]
