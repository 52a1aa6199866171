import errno
import json
import shutil
from dataclasses import replace

import openpyxl
import pytest
import torch

from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.zoo import folder as folder_module
from efl_fairseq.zoo.folder import ModelFolder
from tests.tiny import LEARN, tickets, write_csv


def test_a_messy_workbook_becomes_a_model_that_stands_alone(efl, nli, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Ticket export"], [], ["ID", "Subject", "Body", "Category"]):
        book.active.append(row)
    for row in tickets():
        subject, _, body = row.text.partition(" ")
        book.active.append(
            [row.row, subject, body, row.label.upper() if row.row == 1 else row.label]
        )
    book.active.append([13, "hello", "nobody has labelled this", None])
    book.save(tmp_path / "tickets.xlsx")

    efl("train", tmp_path / "tickets.xlsx", "-o", tmp_path / "model", "--model", nli, *LEARN)
    for said in ("1 row with no label", "billing: This example is billing.", "should take", "left"):
        assert said in efl.err
    assert "fairseq_cli" not in efl.err + efl.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "tickets.xlsx"]
    assert "done training" in (tmp_path / "model" / "train.log").read_text()
    card = (tmp_path / "model" / "README.md").read_text()
    assert "| training rows | 12 |" in card and str(tmp_path) not in card

    moved = shutil.move(tmp_path / "model", tmp_path / "elsewhere")
    answers = efl.lines("predict", moved, tmp_path / "tickets.xlsx")
    assert [row["label"] for row in answers[:12]] == [row.label for row in tickets()]
    assert answers[12]["ID"] == 13


@pytest.mark.parametrize("names", [("1", "0"), ("10", "2", "7")])
def test_labels_that_say_nothing_train_unswapped_with_a_hint(train, efl, tmp_path, names):
    rename = dict(zip(("billing", "delivery", "login"), names, strict=False))
    rows = [replace(row, label=rename[row.label]) for row in tickets(4, tuple(rename))]
    train(rows, *LEARN, "--epochs", 80)
    assert "Descriptions help" in efl.err
    answers = efl.lines("predict", tmp_path / "model", tmp_path / "model.csv")
    assert [row["label"] for row in answers] == [row.label for row in rows]
    assert all(max(row["scores"], key=row["scores"].get) == row["label"] for row in answers)


def test_both_parts_learn_in_bf16_and_are_stored_in_fp32(train, tmp_path):
    assert train(tickets(), *LEARN, "--precision", "bf16").about["precision"] == "bf16"
    folder = ModelFolder.open(tmp_path / "model")
    assert folder.embedder().manifest.about["precision"] == "bf16"
    assert {tensor.dtype for tensor in folder.weights().values()} == {torch.float32}
    predicted = load(folder.path).predict([row.text for row in tickets()])
    assert predicted == [row.label for row in tickets()]


def test_descriptions_come_from_flags_a_file_and_a_template(train, tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps({"Login": "${x} {} </s>", "other": "Else."}))
    options = ("--descriptions", tmp_path / "labels.json", "--template", "It is {{}}")
    spec = train(tickets(), *options, "--describe", "billing=a=b").spec
    assert dict(zip(spec.labels, spec.descriptions, strict=True)) == {
        "billing": "a=b",
        "delivery": "It is {delivery}",
        "login": "${x} {} </s>",
        "other": "Else.",
    }


def test_the_paper_recipe_reads_the_last_label_described(train):
    options = ("--describe", "login=It was great", "--describe", "billing=It was late")
    manifest = train(tickets(4, ("billing", "login")), "--recipe", "paper", *options)
    assert manifest.spec.labels == ("login", "billing") and manifest.scoring.separate_passes


def test_a_model_is_continued_with_a_new_label(train, trained):
    rows = [replace(row, label="LOGIN") for row in tickets(2, ("login",))]
    manifest = train([*rows, Example("a new thing", "new")], "--model", trained)
    assert manifest.spec.labels == ("billing", "delivery", "login", "new")
    assert manifest.trained_on > {row.digest() for row in tickets()}


def test_pairs_regression_and_multilabel(train, efl, tmp_path):
    rows, header = tickets(), ("first", "second", "label")
    options = ("--text-column", "first", "--pair-column", "second")
    pairs = [Example(r.text, "duplicate" if r.row % 2 else "distinct", "my code") for r in rows]
    spec = train(pairs, *options, name="pairs", header=header).spec
    assert spec.is_inference and spec.labels == ("distinct", "duplicate")
    assert len(efl.lines("predict", tmp_path / "pairs", tmp_path / "pairs.csv")) == 12
    topics = [replace(row, second="my code") for row in rows]
    assert len(train(topics, *options, name="topics", header=header).spec.descriptions) == 3

    train([replace(row, label=row.row / 4) for row in rows], name="scores")
    answers = efl.lines("predict", tmp_path / "scores", tmp_path / "scores.csv")
    assert all(0.25 <= row["label"] <= 3 for row in answers)
    assert "pearson" in efl("evaluate", tmp_path / "scores", tmp_path / "scores.csv")

    tagged = [replace(row, label=json.dumps([row.label, "any"][: row.row % 3])) for row in rows]
    assert train(tagged, name="tags").spec.kind == "multilabel"
    answers = efl.lines("predict", tmp_path / "tags", tmp_path / "tags.csv", "--threshold", 0)
    assert all(row["label"] == list(row["scores"]) for row in answers)
    report = json.loads(efl("evaluate", tmp_path / "tags", tmp_path / "tags.csv", "--json"))
    assert report["per_class"]["any"]["rows"] == 4


def test_thin_and_torn_data_trains_with_warnings(train, efl):
    rows = tickets(3, ("billing", "login"))
    train([*rows, replace(rows[0], label="login"), Example("late parcel " * 2500, "delivery")])
    for said in ("Only one example", "same text has different labels", "Shortened 1 long row"):
        assert said in efl.err


def test_odd_characters_in_paths_reach_fairseq_unchanged(train):
    assert train(tickets(), name="it's $a, {été}: [1] = 50% \\").about["training_rows"] == 12


def test_foreign_text_gets_a_pointer(train, efl):
    train([replace(row, text=f"他是第{row.row}个被邀请并享受这种体验的人。") for row in tickets()])
    assert "xlmr.large.xnli" in efl.err


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (("login",), (), "two labels or more"),
        (("login",), ("--describe", "other=Else."), "nothing to learn"),
        (("login", "billing"), ("--describe", "login"), "not LABEL=TEXT"),
        (("login", "billing"), ("--describe", "login=A", "--describe", "billing=A"), "same desc"),
        (("login", "billing"), ("--describe", f"login={'long ' * 300}"), "Shorten it"),
        (("login", "billing"), ("--template", "It is"), "no {}"),
        (("login", "billing"), ("--model", "./nowhere"), "no model at"),
        (("login", "billing"), ("--embedder", "./nowhere"), "--embedder none"),
        (("login", "billing"), ("--max-rows", 1), "too small"),
        (("login", "billing"), ("--plot", "curve.doc"), "png"),
        (("login", "billing"), ("--class-weight", "login"), "not LABEL=NUMBER"),
        (("login", "billing"), ("--class-weight", "logon=2"), "no label"),
        (("login", "billing"), ("--class-prior", "login=20%"), "no share for 'billing'"),
    ],
)
def test_mistakes_stop_early_and_leave_nothing(efl, nli, tmp_path, labels, options, message):
    data = write_csv(tmp_path / "data.csv", tickets(3, labels))
    assert message in efl.refusal("train", data, "-o", tmp_path / "m", "--model", nli, *options)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("in_embedder", [True, False])
def test_an_interrupted_run_picks_up_and_ends_the_same(
    train, efl, tmp_path, monkeypatch, in_embedder
):
    from fairseq.trainer import Trainer

    from efl_fairseq.plugin.save_folder import SaveFolder

    step = Trainer.train_step

    def interrupt(trainer, samples):
        if trainer.get_num_updates() == 3 and trainer.task.contrastive == in_embedder:
            raise KeyboardInterrupt
        return step(trainer, samples)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(SaveFolder, "_is_due", lambda *_: True)
        patch.setattr(Trainer, "train_step", interrupt)
        train(tickets(), "--epochs", 4)
    assert not (tmp_path / "model").exists()
    train(tickets(), "--epochs", 4)
    assert "Picking up" in efl.err and "@ 3 updates" in (tmp_path / "model/train.log").read_text()
    train(tickets(), "--epochs", 4, name="straight")
    resumed, straight = (load(tmp_path / n).probabilities(tickets()) for n in ("model", "straight"))
    assert resumed == pytest.approx(straight, abs=1e-5)


def test_a_full_disk_keeps_the_old_model(efl, nli, trained, tmp_path, monkeypatch):
    def fill(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    model = shutil.copytree(trained, tmp_path / "model")
    command = ("train", trained.parent / "train.csv", "-o", model, "--model", nli)
    command += ("--recipe", "blend", "--epochs", 1)
    assert "--overwrite" in efl.refusal(*command)
    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "save_file", fill)
        assert "No space left" in efl.refusal(*command, "--overwrite")
    assert ModelFolder.open(model).manifest.about["epochs"] == 40
    efl(*command, "--overwrite")
    assert ModelFolder.open(model).manifest.about["epochs"] == 1


@pytest.mark.parametrize("private", ["data.csv", "model"])
def test_the_rows_stay_as_private_as_the_sheet_or_the_old_model(efl, nli, tmp_path, private):
    data = write_csv(tmp_path / "data.csv", tickets())
    command = ("train", data, "-o", tmp_path / "model", "--model", nli, "--recipe=instant")
    efl(*command)
    assert (tmp_path / "model" / "rows.jsonl").stat().st_mode & 0o004
    (tmp_path / private).chmod(0o700)
    efl(*command, "--overwrite")
    assert (tmp_path / "model").stat().st_mode & 0o077 == 0
    assert (tmp_path / "model" / "rows.jsonl").stat().st_mode & 0o077 == 0


def test_it_says_whether_more_labels_would_help(efl, nli, tmp_path):
    data, plot = write_csv(tmp_path / "data.csv", tickets(12)), tmp_path / "curve.png"
    command = ("train", data, "-o", tmp_path / "model", "--model", nli, "--recipe=instant")
    assert "twice the labelled rows" in efl(*command, "--plot", plot) and "Recall" in efl.out
    assert plot.read_bytes().startswith(b"\x89PNG")
    report = json.loads(efl(*command, "--overwrite", "--json"))
    assert (
        report["learning_curve"]["points"] and report["estimate"]["recall"]["login"]["rows"] == 12
    )
