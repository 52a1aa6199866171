"""What a spreadsheet program shows in the formulas of a workbook that we wrote."""

import re
import shutil
import subprocess

import pytest
from openpyxl import load_workbook
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table

from tests.writers.books import TEXTS, book, parts, patch, saved, values

SUMS = "xl/worksheets/sheet2.xml"
# Each formula with its result before the columns D and E are filled, and after.
CHANGING = {
    "=COUNTA('My data'!D:D)": (0, 4),
    "=A1*2": (0, 8),
    "=SUM(Scores)": (0, 1.5),
    "=COUNTA('My data'!2:2)": (3, 5),
    "=COUNTA(Tickets[])": (9, 15),
    "=SUM(INDIRECT(\"'My data'!E2:E4\"))": (0, 1.5),
    "=SUM('My data'!A2:INDEX('My data'!A2:C4,1,1))": (0, 0),
}
# These have results that no program would compute, so that any change shows.
STEADY = ["=SUM('My data'!A:A)", "=SUM(Tickets[id])", "=MATCH(\"label\",'My data'!A1:C1,0)"]
STORED = 77


@pytest.fixture
def written(copied, tmp_path):
    workbook = book(["id", "text", "label"], *([n, text, "mine"] for n, text in enumerate(TEXTS)))
    workbook.active.title = "My data"
    workbook.active.add_table(Table(displayName="Tickets", ref="A1:C4"))
    workbook.defined_names["Scores"] = DefinedName("Scores", attr_text="'My data'!$E$2:$E$4")
    sums = workbook.create_sheet("Sums")
    for row, formula in enumerate(CHANGING, 1):
        sums.cell(row, 1, formula)
    for row, formula in enumerate(STEADY, 1):
        sums.cell(row, 3, formula)
    sums["E1"], sums["E2"] = ArrayFormula("E1:E2", "='My data'!E2:E3*4"), 0
    sums["G1"], sums["H1"] = "=COUNTA('My data'!C2)*1", "=0"
    source = saved(workbook, tmp_path)

    xml = before = parts(source)[SUMS].decode()
    results = {f"A{n}": old for n, (old, _) in enumerate(CHANGING.values(), 1)}
    for cell, result in (
        results | dict.fromkeys(["C1", "C2", "C3", "E1", "G1", "H1"], STORED)
    ).items():
        xml = re.sub(f'(<c r="{cell}"[^>]*><f.*?</f>)<v ?/?>(</v>)?', rf"\1<v>{result}</v>", xml)
    # Filled to the right, the formula in G1 reads the column D.
    xml = xml.replace('"G1"><f>', '"G1"><f t="shared" si="0" ref="G1:H1">')
    patch(source, SUMS, before, xml.replace("<f>0</f>", '<f t="shared" si="0"/>'))
    return copied(source, choices=["a, b", "c"])


def test_only_results_that_became_untrue_are_taken_out(written):
    sums = load_workbook(written, data_only=True)["Sums"]
    assert {
        cell.coordinate: cell.value for row in sums for cell in row if cell.value is not None
    } == (dict.fromkeys(["C1", "C2", "C3"], STORED))
    assert load_workbook(written).calculation.fullCalcOnLoad


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_the_results_for_the_new_cells(written, tmp_path):
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "opened"]
    subprocess.run([*command, written], cwd=tmp_path, check=True, capture_output=True, timeout=200)
    opened = load_workbook(tmp_path / "opened" / written.name, data_only=True)
    sums = opened["Sums"]
    assert [cell.value for cell in sums["A"]] == [after for _, after in CHANGING.values()]
    assert [sums[cell].value for cell in ("E1", "E2", "G1", "H1")] == [2, 2, 1, 1]
    assert list(map(list, opened["My data"].values)) == values(written)
    (rule,) = opened["My data"].data_validations.dataValidation
    assert rule.formula1 == "'efl classes'!$A$1:$A$2"
