"""`efl train NEW --model OLD`."""

import csv
from dataclasses import replace

import pytest

from efl_fairseq.classifier.storing import save
from efl_fairseq.corpus.dataset import assemble, misspellings
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.training import train as training
from efl_fairseq.training.continue_model import as_task, joined
from efl_fairseq.training.options import Options
from tests.tiny import tagged, tickets, write_csv

OLD, NEW = tickets(6, ("billing", "delivery")), tickets(6, ("login",))
UNSEEN = tickets(10, seed=7)


@pytest.mark.parametrize("recipe", ["instant", "fast", "default"])
def test_a_file_of_one_new_class_gives_the_model_of_all_rows(train, tmp_path, recipe):
    train(OLD, name="old", recipe=recipe)
    grown = train(NEW, name="grown", recipe=None, start=tmp_path / "old")
    anew = train(OLD + NEW, name="anew", recipe=recipe)
    assert (grown.labels, grown.about["recipe"]) == (anew.labels, recipe)
    assert grown.probabilities(UNSEEN) == pytest.approx(anew.probabilities(UNSEEN), abs=1e-3)


def test_a_text_that_comes_again_is_corrected_in_every_copy(train, efl, tmp_path):
    train([*OLD, OLD[0], replace(OLD[0], text=OLD[0].text.upper())], name="old")
    model = train([replace(OLD[0], label="Delivery")], start=tmp_path / "old")
    assert len(model.rows) == len(OLD) + 2 and "only one" not in efl.err.lower()
    assert [row.label for row in model.rows if row.digest() == OLD[0].digest()] == ["delivery"] * 3


def test_no_row_is_dropped_and_corrections_outlast_any_budget(train, efl, tmp_path):
    train(tickets(40), "--max-rows=12", name="old")
    efl(
        "predict",
        tmp_path / "old",
        write_csv(tmp_path / "in.csv", UNSEEN),
        "-o",
        tmp_path / "out.csv",
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        sheet = list(csv.DictReader(file))
    for row in sheet:
        del row["input_label"]
    for row in sheet[:6]:
        row["label"] = "billing" if row["label"] == "login" else "login"
    with (tmp_path / "out.csv").open("w", newline="") as file:
        csv.writer(file).writerows([sheet[0], *(row.values() for row in sheet)])
    corrected = {row.digest() for row in UNSEEN[:6]}

    second = train([], tmp_path / "out.csv", "--max-rows=12", name="second", start=tmp_path / "old")
    assert len(second.rows) == 126 and corrected <= second.trained_on
    third = train(NEW[:1], "--max-rows=12", name="third", start=tmp_path / "second")
    assert len(third.rows) == 127 and corrected <= set(third.about["corrections"].split())


@pytest.mark.parametrize(
    ("old", "label"),
    [
        (tagged(2), ("login",)),
        ([replace(row, label=row.row / 4) for row in OLD], 2.0),
        ([replace(row, second="my code", label=str(row.row % 2)) for row in OLD], "1"),
    ],
)
def test_a_new_file_is_read_as_the_models_task(train, efl, tmp_path, old, label):
    before = train(old, name="old")
    row = Example("please reset my code", label[0] if isinstance(label, tuple) else int(label))
    header = ("text", "second", "label") if old[0].second else ("text", "label")
    data = write_csv(tmp_path / "new.csv", [replace(row, second=old[0].second)], header)
    after = train([], data, "--overwrite", name="old", start=tmp_path / "old")
    assert after.spec == before.spec and after.rows[:-1] == before.rows
    assert after.rows[-1].label == label


def test_a_column_for_a_new_tag_takes_no_other_tag_away(train, tmp_path):
    before = train(tagged(2), name="old")
    marks = [replace(row, label=index % 2) for index, row in enumerate(tagged(2))]
    data = write_csv(tmp_path / "urgent.csv", marks, ("text", "urgent"))
    after = train([], data, start=tmp_path / "old")
    assert [row.label for row in after.rows] == [
        (*row.label, "urgent") if index % 2 else row.label for index, row in enumerate(before.rows)
    ]


def test_rows_of_another_task_are_refused_unless_that_is_asked_for(train, efl, tmp_path):
    train(OLD, name="old")
    for labels, message in (
        ((0.5, 0.75), "looks like a score"),
        (("billing; delivery", "billing"), "--new-task"),
        ((("billing", "delivery"), ("billing",)), "--new-task"),
    ):
        rows = [replace(row, label=label) for row, label in zip(NEW, labels, strict=False)]
        data = write_csv(tmp_path / "new.csv", rows)
        assert message in efl.refusal(
            "train", data, "--model", tmp_path / "old", "-o", tmp_path / "m"
        )
    model = train(tagged(2), "--new-task", start=tmp_path / "old")
    assert model.spec.kind == "multilabel" and len(model.rows) == len(tagged(2))


def test_a_model_tuned_on_entailment_starts_other_tasks_but_is_not_replaced(train, efl, tmp_path):
    pairs = [replace(row, second="my code", label=["no", "yes"][row.row % 2]) for row in OLD]
    tuning = ("--embedder=none", "--epochs=1")
    train(pairs, *tuning, name="nli", recipe="blend")
    model = train(OLD, "--embedder=none", recipe=None, start=tmp_path / "nli", name="other")
    assert model.labels == ("billing", "delivery") and model.about["recipe"] == "default"
    command = ("train", tmp_path / "other.csv", "--model", tmp_path / "nli", "-o", tmp_path / "nli")
    assert "--new-task" in efl.refusal(*command, "--overwrite")
    again = train(
        [],
        write_csv(tmp_path / "one.csv", pairs[:1], ("text", "second", "label")),
        *tuning,
        recipe=None,
        start=tmp_path / "nli",
    )
    assert again.about["recipe"] == "blend" and len(again.rows) == len(pairs)


def test_a_slip_is_asked_about_and_a_class_without_rows_goes(train, efl, tmp_path):
    train(
        OLD,
        "--class-weight=balanced",
        "--class-prior=billing=3",
        "--class-prior=delivery=1",
        name="old",
    )
    slip = [replace(OLD[1], label="delivry")]
    data = write_csv(tmp_path / "slip.csv", slip)
    refusal = efl.refusal("train", data, "--model", tmp_path / "old", "-o", tmp_path / "m")
    assert "'delivry' in row 2 looks like 'delivery'" in refusal

    model = train(slip, "--describe=delivry=It is meant.", name="three", start=tmp_path / "old")
    assert model.about["class_weight"] == pytest.approx(
        {"billing": 2 / 3, "delivery": 0.8, "delivry": 4}
    )
    model = train(OLD[1:2], name="two", start=tmp_path / "three")
    assert model.labels == ("billing", "delivery") and len(model.rows) == len(OLD)
    assert model.about["class_shares"] == pytest.approx({"billing": 0.75, "delivery": 0.25})


@pytest.mark.parametrize(
    ("new", "known", "is_slip"),
    [
        ("canceled flight", "cancelled flight", True),
        ("Refunds", "refund", True),
        ("lgoin", "login", True),
        ("lost_bag", "lost bag", True),
        ("level 2", "level 1", False),
        ("irrelevant", "relevant", False),
        ("car", "cat", False),
        ("iot light off", "iot light on", False),
        ("card unblock", "card block", False),
        ("pending_top_up", "pending_transfer", False),
    ],
)
def test_what_counts_as_a_slip(new, known, is_slip):
    assert misspellings([new], {new: 1}, [known]) == ({new: known} if is_slip else {})


def test_a_persons_label_wins_whatever_the_order_of_the_files():
    first, second = (replace(row, label="login") for row in OLD[:2])
    sheet = replace(
        assemble([first, second], "classification"),
        corrections=frozenset([first.digest()]),
        guesses=frozenset([second.digest()]),
    )
    project = replace(
        assemble([replace(OLD[2], label="login")], "classification"), outsiders=OLD[3:4]
    )
    for files in (
        [sheet, assemble(OLD, "classification")],
        [assemble(OLD, "classification"), sheet],
    ):
        data = joined(files, [project], None)
        labels = {row.text: row.label for row in data.examples}
        assert [labels.get(row.text) for row in OLD[:4]] == ["login", "delivery", "login", None]
        assert len(data.examples) + len(data.outsiders) == len(OLD)
        assert data.corrections == {OLD[index].digest() for index in (0, 2, 3)}


def test_labels_that_may_echo_a_model_are_never_measured_on(nli, tmp_path):
    fair = frozenset(row.digest() for row in OLD[:4])
    options = Options("instant", str(nli), measured_on=fair)
    save(training.train(assemble(OLD, "classification"), options), tmp_path / "old")
    new = replace(assemble([*NEW, OLD[4]], "classification"), guesses=frozenset([NEW[0].digest()]))
    _, _, options = training.prepare(new, Options("instant", str(tmp_path / "old")), None)
    assert options.measured_on == {row.digest() for row in (*OLD[:5], *NEW[1:])}


def test_a_projects_rows_are_read_as_the_models_task():
    project = replace(assemble(OLD[:1], "classification"), outsiders=OLD[1:2])
    tags = as_task(project, TaskSpec("multilabel", ("Billing",), ("Money.",)))
    assert [row.label for row in tags.examples] == [("Billing",), ()] and not tags.outsiders
    classes = TaskSpec("classification", ("billing", "login"), ("Money.", "In."))
    assert [row.text for row in as_task(tags, classes).outsiders] == [OLD[1].text]
    with pytest.raises(UserError, match="takes one label"):
        as_task(assemble(tagged(1), "multilabel"), classes)
    with pytest.raises(UserError, match="takes pairs"):
        as_task(project, replace(classes, pair=True))


def test_a_folder_without_its_rows_says_so_before_it_forgets(train, efl, tmp_path):
    train(OLD, "--no-keep-rows", name="old")
    files = filter(lambda path: path.is_file(), (tmp_path / "old").rglob("*"))
    assert not any(OLD[0].text.encode() in file.read_bytes() for file in files)
    data = write_csv(tmp_path / "new.csv", NEW)
    refusal = efl.refusal("train", data, "--model", tmp_path / "old", "-o", tmp_path / "grown")
    assert "would forget 'billing', 'delivery'" in refusal and not (tmp_path / "grown").exists()
