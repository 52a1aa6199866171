"""Output that has no `model_label` can still be corrected and trained on.

`efl predict` of release 692fbb2 wrote the files in `sheets/`, with the models in `v2/`. Never write
them anew. `review.csv` had `--threshold 0.8 --top-k 1 --explain`, and `twice.csv` is its output for
`classes.csv`.
"""

import csv
import json
from pathlib import Path

import pytest
from openpyxl import load_workbook

from efl_fairseq.tables.readers import NoLabels, ReadOptions, read_labelled

SHEETS = Path(__file__).with_name("sheets")
TEXTS = (SHEETS.with_name("v1") / "texts.txt").read_text().splitlines()
ENDINGS = ["csv", "xlsx", "jsonl"]


@pytest.fixture
def corrected(tmp_path):
    """Types cells into a column of a stored sheet, by row from 0, and reads a person's labels."""

    def corrected(name, column, cells):
        source, path = SHEETS / name, tmp_path / name
        if path.suffix == ".xlsx":
            sheet = load_workbook(source).active
            header = [cell.value for cell in sheet[1]]
            place = [*header, column].index(column) + 1
            for index, cell in {-1: column, **cells}.items():
                sheet.cell(index + 2, place).value = cell
            sheet.parent.save(path)
        else:
            lines = source.read_text("utf-8-sig").splitlines()
            rows = csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines)
            rows = [row | {column: cells.get(n, row.get(column))} for n, row in enumerate(rows)]
            with path.open("w", newline="") as file:
                if path.suffix == ".csv":
                    csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
                else:
                    file.writelines(f"{json.dumps(row)}\n" for row in rows)
        dataset = read_labelled(path, ReadOptions())
        assert not dataset.guesses
        is_doubtful = any("cannot be told" in warning for warning in dataset.warnings)
        assert is_doubtful == name.startswith(("multilabel", "regression"))
        assert dataset.corrections == {example.digest() for example in dataset.examples}
        return {TEXTS.index(example.text): example.label for example in dataset.examples}

    return corrected


@pytest.mark.parametrize("name", sorted(path.name for path in SHEETS.iterdir()))
def test_untouched_output_has_only_guesses(name):
    with pytest.raises(NoLabels, match="--use-guesses"):
        read_labelled(SHEETS / name, ReadOptions())


@pytest.mark.parametrize("column", ["label", "correct_label"])
@pytest.mark.parametrize("name", [*(f"classes.{e}" for e in ENDINGS), "review.csv", "twice.csv"])
def test_classes(corrected, name, column):
    cells = {0: "delivery", 2: "billing", 4: "refunds", 5: "login"}
    assert corrected(name, column, cells) == cells


@pytest.mark.parametrize("column", ["label", "correct_label"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_several_labels(corrected, ending, column):
    cells = {0: "delivery", 4: "billing; login", 6: "login"}
    labels = {index: tuple(cell.split("; ")) for index, cell in cells.items()}
    assert corrected(f"multilabel.{ending}", column, cells) == labels


@pytest.mark.parametrize("ending", ENDINGS)
def test_amounts(corrected, ending):
    cells = {0: 1, 1: 0, 2: 4.5}
    assert corrected(f"regression.{ending}", "correct_label", cells) == cells
    with pytest.raises(NoLabels, match="cannot be told from the model's"):
        corrected(f"regression.{ending}", "label", cells)
    assert list(corrected(f"regression.{ending}", "confirmed", {3: "x"})) == [3]


def test_a_set_that_another_threshold_would_give_is_left_to_the_model(corrected):
    assert corrected("multilabel.csv", "label", {0: "login", 5: "delivery"}) == {0: ("login",)}
    assert corrected("multilabel.csv", "correct_label", {5: "delivery"}) == {5: ("delivery",)}
