import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from efl_fairseq.tables.readers import NoLabels, ReadOptions, read_labelled
from tests.tables.tickets import CLASSES, SEVERAL, SINGLE, A, B, C, D, E, labels_of, warns


def record(text, annotation, status="Validated", multi=False):
    return {
        "text": text,
        "inputs": {"text": text},
        "prediction": [{"label": "login", "score": 0.7}, {"label": "billing", "score": 0.3}],
        "annotation": annotation,
        "annotation_agent": "team",
        "multi_label": multi,
        "status": status,
    }


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_version_1(read, ending):
    rows = [record(text, label) for text, label in SINGLE.items()]
    rows += [record(D, "login", "Discarded"), record(E, None, "Default")]
    for flags in ({}, {"label_columns": ("annotation",)}):
        dataset = read(f"records.{ending}", rows, **flags)
        assert (labels_of(dataset), dataset.set_aside) == (SINGLE, {"rejected": 1, "guessed": 1})
    assert labels_of(read(f"records.{ending}", rows, use_guesses=True)) == SINGLE | {E: "login"}


def test_version_1_with_several_labels_and_only_inputs(read):
    rows = [record(text, labels, multi=True) | {"text": None} for text, labels in SEVERAL.items()]
    assert labels_of(read("records.jsonl", rows)) == SEVERAL


def nested(text, responses, guess):
    given = [{"value": v, "user_id": f"u{n}", "status": s} for n, (v, s) in enumerate(responses)]
    return {
        "id": text[:9],
        "fields": {"text": text},
        "metadata": {},
        "suggestions": {"team": {"value": guess, "score": 0.9, "agent": "m"}} if guess else {},
        "responses": {"team": given} if given else {},
        "status": "completed" if given else "pending",
    }


def flattened(text, responses, guess):
    return {
        "id": text[:9],
        "status": "completed" if responses else "pending",
        "_server_id": text[:7],
        "text": text,
        "team.responses": [value for value, _ in responses] or None,
        "team.responses.users": [f"u{n}" for n in range(len(responses))] or None,
        "team.responses.status": [status for _, status in responses] or None,
        "team.suggestion": guess,
        "team.suggestion.score": 0.9,
        "team.suggestion.agent": "m",
    }


def feedback(text, responses, guess):
    return {
        "fields": {"text": text},
        "responses": [{"values": {"team": {"value": v}}, "status": s} for v, s in responses],
        "suggestions": [{"question_name": "team", "value": guess}] if guess else [],
    }


def feedback_on_the_hub(text, responses, guess):
    return {
        "text": text,
        "team": [{"user_id": "u", "value": v, "status": s} for v, s in responses],
        "team-suggestion": guess,
        "team-suggestion-metadata": {"type": "model", "score": 0.9, "agent": "m"},
        "external_id": None,
    }


SHAPES = [
    (nested, "json"),
    (flattened, "json"),
    (flattened, "csv"),
    (flattened, "parquet"),
    (feedback, "jsonl"),
    (feedback_on_the_hub, "jsonl"),
    (feedback_on_the_hub, "parquet"),
]


@pytest.mark.parametrize(("shape", "ending"), SHAPES)
def test_only_submitted_responses_count(read, shape, ending):
    done = "submitted"
    rows = [
        shape(A, [("billing", done), ("login", done), ("billing", done)], "login"),
        shape(B, [("login", "discarded"), ("delivery", done)], None),
        shape(C, [("login", "draft")], None),
        shape(D, [("login", "discarded")], "billing"),
        shape(E, [], "login"),
    ]
    dataset = read(f"records.{ending}", rows)
    assert (labels_of(dataset), dataset.format) == ({A: "billing", B: "delivery"}, "Argilla")
    assert dataset.set_aside == {"unfinished": 1, "rejected": 1, "guessed": 1}
    assert warns(dataset, "disagree on 1 text")


@pytest.mark.parametrize(("shape", "ending"), SHAPES)
def test_several_labels(read, shape, ending):
    rows = [shape(text, [(list(labels), "submitted")], None) for text, labels in SEVERAL.items()]
    assert labels_of(read(f"records.{ending}", rows)) == SEVERAL


@pytest.mark.parametrize(("shape", "ending"), SHAPES)
def test_suggestions_alone_are_no_labels(read, shape, ending):
    with pytest.raises(NoLabels, match="--use-guesses"):
        read(f"records.{ending}", [shape(text, [], label) for text, label in SINGLE.items()])


def test_responses_without_a_status_count_only_where_they_are_sure(read):
    rows = [
        nested(A, [("billing", None), ("billing", None)], None),
        nested(B, [("login", None), ("login", None), ("delivery", None)], None),
        nested(C, [("login", None)], None) | {"status": "pending"},
    ]
    dataset = read("records.json", rows)
    assert (labels_of(dataset), warns(dataset, "flatten=True")) == ({A: "billing"}, True)
    assert len(read("records.json", rows, use_guesses=True).examples) == 3
    with pytest.raises(NoLabels, match="does not say which responses were submitted"):
        read("records.json", rows[1:])


def test_suggestions_that_are_stored_as_numbers_have_their_names(tmp_path):
    rows = [flattened(A, [("billing", "submitted")], 1), flattened(C, [], 2), flattened(E, [], -1)]
    info = {"info": {"features": {"team.suggestion": {"names": CLASSES, "_type": "ClassLabel"}}}}
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"huggingface": json.dumps(info)})
    parquet.write_table(table, tmp_path / "a.parquet")
    dataset = read_labelled(tmp_path / "a.parquet", ReadOptions(use_guesses=True))
    assert labels_of(dataset) == {A: "billing", C: "login"}
