"""Hugging Face data sets: class names, -1 for no label, and splits."""

import json

import pyarrow as pa
import pytest
from pyarrow import ipc, parquet

from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows, read_labelled
from tests.tables.tickets import CLASSES, SEVERAL, SINGLE, A, B, C, E, labels_of, warns

NUMBERED = [{"text": text, "label": CLASSES.index(label)} for text, label in SINGLE.items()]
HIDDEN = [{"text": E, "label": -1}]
CLASS_LABEL = {"names": CLASSES, "_type": "ClassLabel"}


def table(rows, feature=CLASS_LABEL):
    info = {"info": {"features": {"text": {"dtype": "string", "_type": "Value"}, "label": feature}}}
    return pa.Table.from_pylist(rows).replace_schema_metadata({"huggingface": json.dumps(info)})


def write(path, rows, **feature):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = table(rows, **feature)
    if path.suffix == ".parquet":
        parquet.write_table(content, path)
    else:
        with ipc.new_stream(path, content.schema) as writer:
            writer.write(content)
    return path


def load(path, spec=None, **flags):
    return read_labelled(path, ReadOptions(**flags), spec=spec)


@pytest.mark.parametrize("name", ["train.parquet", "train.arrow"])
def test_class_names_and_hidden_labels(tmp_path, name):
    dataset = load(write(tmp_path / name, NUMBERED + HIDDEN))
    assert (labels_of(dataset), dataset.unlabelled) == (SINGLE, 1)


@pytest.mark.parametrize("feature", [[CLASS_LABEL], {"feature": CLASS_LABEL, "_type": "List"}])
def test_lists_of_class_numbers(tmp_path, feature):
    rows = [{"text": t, "label": list(map(CLASSES.index, labels))} for t, labels in SEVERAL.items()]
    assert labels_of(load(write(tmp_path / "a.parquet", rows, feature=feature))) == SEVERAL


def test_a_model_that_knows_the_numbers_keeps_them(tmp_path):
    spec = TaskSpec("classification", ("0", "1", "2"), ("A.", "B.", "C."))
    assert load(write(tmp_path / "a.parquet", NUMBERED), spec).labels == {"0": 1, "1": 2, "2": 1}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("column", ["label_text", "label_name"])
def test_names_beside_the_numbers(read, name, column):
    dataset = read(name, [row | {column: CLASSES[row["label"]]} for row in NUMBERED])
    assert labels_of(dataset) == SINGLE
    spec = make_spec(dataset, {"0": "It is about money."})
    assert spec.descriptions[0] == "It is about money."
    assert "delivery" in spec.descriptions[1]


def test_minus_one_is_no_label_unless_it_may_be_a_class(read):
    dataset = read("a.jsonl", NUMBERED + HIDDEN)
    assert (dataset.labels, dataset.unlabelled) == ({"0": 1, "1": 2, "2": 1}, 1)
    assert warns(dataset, "give --missing-label=''")
    assert "-1" in read("a.jsonl", NUMBERED + HIDDEN, missing_labels=("",)).labels
    moods = NUMBERED[:2] + HIDDEN
    assert warns(read("a.jsonl", moods), "give --missing-label=-1")
    assert read("a.jsonl", moods, missing_labels=("-1",)).labels == {"0": 1, "1": 1}


def test_a_split_whose_labels_are_all_hidden(read):
    with pytest.raises(UserError, match="No row has both"):
        read("test.jsonl", [{"text": text, "label": -1} for text in SINGLE])


@pytest.mark.parametrize(
    "layout",
    [
        "{}.parquet",
        "data/{}-00000-of-00001.parquet",
        "{}/0000.parquet",
        "default/{}/0000.parquet",
        "{}/data-00000-of-00001.arrow",
    ],
)
def test_a_folder_of_splits(tmp_path, layout):
    write(tmp_path / layout.format("train"), NUMBERED)
    write(tmp_path / layout.format("test"), NUMBERED[:1])
    (tmp_path / "README.md").write_text("A card")
    assert labels_of(load(tmp_path)) == SINGLE
    assert labels_of(load(tmp_path, split="test")) == {A: "billing"}


def test_shards_are_joined(tmp_path):
    write(tmp_path / "train-00000-of-00002.parquet", NUMBERED[:2])
    write(tmp_path / "train-00001-of-00002.parquet", NUMBERED[2:])
    assert labels_of(load(tmp_path)) == SINGLE


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: [list(row) for row in rows],
        lambda rows: [{"text": text, "label": label} for text, label in rows],
        lambda rows: {"text": [text for text, _ in rows], "label": [label for _, label in rows]},
    ],
)
def test_splits_as_keys(save, shape):
    path = save("a.json", {"val": shape([(E, "login")]), "train": shape(SINGLE.items())})
    dataset = load(path)
    assert labels_of(dataset) == SINGLE
    assert warns(dataset, "Read the split 'train' and not 'val'")
    assert labels_of(load(path, split="val")) == {E: "login"}
    with pytest.raises(UserError, match="no split 'dev'"):
        load(path, split="dev")


def test_a_model_is_not_scored_on_the_training_split_unasked(save):
    path = save("a.json", {"train": NUMBERED, "test": NUMBERED[:1]})
    with pytest.raises(UserError, match="Choose one with --split"):
        load(path, TaskSpec("classification", ("0", "1"), ("A.", "B.")))
    with open_rows(path, ReadOptions(), pair=False) as rows:
        assert [record.fields["split"] for record in rows] == ["train"] * 4 + ["test"]


def test_train_may_be_a_class(read):
    assert labels_of(read("a.json", {"train": [A, B], "bus": [C]})) == {
        A: "train",
        B: "train",
        C: "bus",
    }


def test_a_column_of_splits(read):
    rows = [row | {"split": "test" if row["text"] == A else "train"} for row in NUMBERED]
    assert labels_of(read("a.csv", rows, split="test")) == {A: "0"}


def test_the_viewers_rows(read):
    features = [{"name": "text", "type": {}}, {"name": "label", "type": CLASS_LABEL}]
    rows = [{"row_idx": n, "row": row, "truncated_cells": []} for n, row in enumerate(NUMBERED)]
    assert labels_of(read("rows.json", {"features": features, "rows": rows})) == SINGLE


@pytest.mark.parametrize("kept", [slice(0, 4), slice(0, -20), slice(0, 0)])
def test_a_cut_file_is_damaged(tmp_path, kept):
    path = write(tmp_path / "a.parquet", NUMBERED)
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(UserError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("name", "rows"), [("other", 5), ("login", 4), ("unlabeled", 4), (None, 4)]
)
def test_minus_one_with_a_name_of_its_own_is_a_class(read, name, rows):
    named = [row | {"label_text": CLASSES[row["label"]]} for row in NUMBERED]
    dataset = read("a.jsonl", [*named, HIDDEN[0] | {"label_text": name}])
    assert list(labels_of(dataset).values()) == [*SINGLE.values(), name][:rows]


def test_lists_of_names_beside_lists_of_numbers(read):
    rows = [
        {"text": text, "labels": list(map(CLASSES.index, labels)), "label_names": labels}
        for text, labels in SEVERAL.items()
    ]
    assert labels_of(read("a.jsonl", rows)) == SEVERAL


def test_shards_that_an_earlier_save_left_are_not_read(tmp_path):
    for name in ("00000-of-00001", "00000-of-00002", "00001-of-00002"):
        write(tmp_path / f"data-{name}.arrow", NUMBERED)
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert labels_of(load(tmp_path)) == SINGLE
