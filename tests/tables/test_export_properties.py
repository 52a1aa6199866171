"""Seeded properties: any labelled rows, in any tool's export, are read as they were."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from tests.tables import test_argilla as argilla
from tests.tables import test_label_studio as studio
from tests.tables import test_prodigy as prodigy
from tests.tables.tickets import labels_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)

WORDS = ['"so"', "a,b", "x;y", "it's", "[1]", "{}", "#", "é", "語", "\\n", "=1", "NA", "-", "a:"]
NAMES = ["billing", "Log in", "a,b", "C#", "x|y", "été", "it's", "yes"]
texts = st.lists(st.sampled_from(WORDS), max_size=5).map(lambda w: " ".join(["We said so", *w]))
sheets = st.dictionaries(texts, st.sampled_from(NAMES), min_size=2, max_size=6)

SHAPES = {
    "Label Studio": lambda text, label: studio.task(text, studio.annotation(label)),
    "Prodigy": prodigy.chose,
    "Argilla 1": argilla.record,
    "Argilla 2": lambda text, label: argilla.nested(text, [(label, "submitted")], "login"),
    "doccano": lambda text, label: {"id": 1, "text": text, "label": [label], "Comments": []},
    "spaCy": lambda text, label: {"text": text, "cats": {name: name == label for name in NAMES}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def read(path, text):
    path.write_text(text, encoding="utf-8")
    return read_labelled(path, ReadOptions())


@pytest.mark.parametrize("tool", SHAPES)
@seeded
@given(sheet=sheets, by_line=st.booleans(), escaped=st.booleans())
def test_json_exports_read_back(folder, tool, sheet, by_line, escaped):
    rows = [json.dumps(SHAPES[tool](*row), ensure_ascii=escaped) for row in sheet.items()]
    text = "\n".join(rows) if by_line else f"[{', '.join(rows)}]"
    assert labels_of(read(folder / "rows.json", text)) == sheet


@seeded
@given(sheet=sheets)
def test_rasa_reads_back(folder, sheet):
    nlu = [{"intent": label, "examples": f"- {text}\n"} for text, label in sheet.items()]
    assert labels_of(read(folder / "nlu.yml", yaml.safe_dump({"nlu": nlu}))) == sheet


@seeded
@given(sheet=st.dictionaries(texts, st.sampled_from(["a", "C#", "été", "x-y"]), min_size=1))
def test_fasttext_reads_back(folder, sheet):
    text = "".join(f"__label__{label} {text}\n" for text, label in sheet.items())
    assert labels_of(read(folder / "rows.txt", text)) == sheet


values = st.recursive(
    st.sampled_from([None, True, 0, -1, 0.5, "", "accept", "billing", "submitted", "[]"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["value", "label", "id", "choices", "text"]), inner)
    ),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(seeded, max_examples=400)
@given(tool=st.sampled_from(list(SHAPES)), place=st.integers(0, 60), value=values)
def test_an_export_with_any_value_anywhere_gives_rows_or_a_short_message(
    folder, tool, place, value
):
    rows = json.loads(json.dumps([SHAPES[tool](f"We said so {x}", x) for x in NAMES[:3]]))
    spots = list(places(rows[1]))
    holder, key = spots[place % len(spots)]
    holder[key] = value
    try:
        assert read(folder / "rows.json", json.dumps(rows)).examples
    except UserError as error:
        assert str(error).count("\n") < 2
