import datetime
import io
import re

import pytest
from openpyxl import load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.filters import SortState
from openpyxl.worksheet.table import Table

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows
from tests.tables.test_workbooks import STORED, edited
from tests.writers.books import SHEET, TEXTS, book, parts, patch, saved, tickets, values

LABELLED = [["id", "text", "label", "score"]] + [
    [n, text, f"of {text}", 0.5] for n, text in enumerate(TEXTS)
]
FORMATS = {"zip": "00000", "share": "0.0%", "price": '"$"#,##0.00', "day": "dd/mm/yyyy"}


@pytest.fixture
def report(tmp_path):
    """A title, number formats, a formula with its value, a link, a note, a chart, two sheets."""
    cells = [1234, 0.125, 1234.5, datetime.date(2024, 3, 1), "=C4*2", "Open"]
    workbook = book(
        ["March"], [], ["text", *FORMATS, "twice", "link"], *([t, *cells] for t in TEXTS)
    )
    sheet = workbook.active
    sheet.merge_cells("A1:M1")
    for row in sheet["B4:E6"]:
        for cell, number_format in zip(row, FORMATS.values(), strict=True):
            cell.number_format = number_format
    sheet["G3"].font, sheet["G4"].hyperlink = Font(bold=True), "https://example.org/1"
    sheet["A5"].comment = Comment("Call back", "support")
    chart = BarChart()
    chart.add_data(Reference(sheet, 3, 4, 3, 6))
    sheet.add_chart(chart, "A9")
    workbook.create_sheet("Notes")["A1"] = "=SUM(Sheet!D4:D6)"
    path = saved(workbook, tmp_path)
    patch(path, SHEET, "<f>C4*2</f><v></v>", "<f>C4*2</f><v>0.25</v>")
    return path


def test_only_the_sheet_changes_and_only_by_our_cells(copied, report):
    before, after = parts(report), parts(copied(report))
    assert before.keys() == after.keys()
    assert [name for name in before if before[name] != after[name]] == [SHEET]
    cells = [set(re.findall(rb"<c .*?</c>", contents[SHEET])) for contents in (before, after)]
    assert cells[0] <= cells[1] and len(cells[1] - cells[0]) == 8

    sheet = load_workbook(copied.folder / "out.xlsx", data_only=True)["Sheet"]
    assert [cell.value for cell in sheet["H"]][2:] == ["label", *(f"of {text}" for text in TEXTS)]
    assert sheet["I3"].font.bold and sheet["F4"].value == 0.25
    assert sheet["G4"].hyperlink.target == "https://example.org/1"
    assert str(sheet.merged_cells) == "A1:M1"


def test_csv_keeps_leading_zeros_and_json_the_number(copied, report):
    line = copied(report, "out.csv").read_text().splitlines()[1]
    assert line.startswith("my parcel is late,01234,0.125,1234.5,2024-03-01,0.25,Open,")
    assert '"zip": 1234,' in copied(report, "out.jsonl").read_text()


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (1234567, "000\\-00\\-0000", "001-23-4567"),
        (1234567, "00000", "1234567"),
        (0, "000;@", "000"),
        (42, '[$-409]"No. "#000', "No. 042"),
        (42, "0.00", "42"),
        (42, "00%", "42"),
        (4.5, "000", "4.5"),
        (-4, "000", "-4"),
        (datetime.timedelta(hours=30, minutes=5), "[h]:mm", "30:05:00"),
    ],
)
def test_what_csv_shows_of_a_number(copied, tmp_path, value, number_format, shown):
    workbook = book(["code", "text"], [value, TEXTS[0]])
    workbook.active["A2"].number_format = number_format
    assert f"\n{shown}," in copied(saved(workbook, tmp_path), "out.csv").read_text()


def test_a_late_note_keeps_its_place(copied, tmp_path):
    workbook = book(["id", "text"], *([n, TEXTS[0]] for n in range(700)))
    workbook.active["D600"] = "check"
    source = saved(workbook, tmp_path)
    contents = values(copied(source))
    assert len(contents) == 701 and contents[599] == [
        598,
        TEXTS[0],
        None,
        "check",
        *LABELLED[1][2:],
    ]
    lines = copied(source, "out.csv").read_text("utf-8-sig").splitlines()
    assert lines[0] == "id,text,column_3,column_4,label,score" and ",,check," in lines[599]


def test_styled_and_hidden_empty_cells_neither_widen_the_rows_nor_hide_ours(copied, tmp_path):
    workbook = tickets()
    workbook.active["D2"].number_format = "yyyy-mm-dd"
    workbook.active.column_dimensions.group("C", "XFD", hidden=True)
    source = saved(workbook, tmp_path)
    far = "".join(f'<row r="{n}"><c r="XFD{n}" s="1"/></row>' for n in (*range(5, 2000), 1048576))
    patch(source, SHEET, "</sheetData>", f"{far}</sheetData>")
    patch(source, SHEET, '</row><row r="3">', '<c r="XFD2" s="1"/></row><row r="3">')
    sheet = load_workbook(copied(source)).active
    assert copied.scored == [2, 3, 4]
    assert [[cell.value for cell in row] for row in sheet["A1:D4"]] == LABELLED
    hidden = {(each.min, each.max): each.hidden for each in sheet.column_dimensions.values()}
    assert hidden == {(3, 3): False, (4, 4): False, (5, 16384): True}
    assert re.findall(rb'r="([A-Z]+)2"', parts(copied.folder / "out.xlsx")[SHEET]) == (
        b"A B C D XFD".split()
    )


def test_xml_as_other_programs_write_it(copied, tmp_path):
    """With a prefix for the namespace, no cell addresses, and a table of escaped texts."""
    source = saved(tickets(), tmp_path)
    xml = re.sub(r' r="\w+"', "", parts(source)[SHEET].decode())
    xml = xml.replace(f't="inlineStr"><is><t>{TEXTS[0]}</t></is>', 't="s"><v>0</v>')
    xml = re.sub("<(/?)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
    patch(source, SHEET, parts(source)[SHEET].decode(), xml)
    guide = '<rPh sb="0" eb="1"><t>sound</t></rPh>'
    item = f"<si><r><t>a_x005F_x000D_ </t></r><r><t>b_x000D_c</t></r>{guide}</si>"
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    patch(source, "xl/sharedStrings.xml", "", f'<sst xmlns="{main}">{item}</sst>')
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/>'
    patch(source, "[Content_Types].xml", "</Types>", f"{entry}</Types>")
    contents = values(copied(source))
    assert contents[1][2] == "of a_x000D_ b\nc" and contents[2:] == LABELLED[2:]
    assert parts(copied.folder / "out.xlsx")[SHEET].count(b"xmlns") == 1


@pytest.mark.parametrize("form", ["strict", "links in another case"])
def test_what_the_standard_allows_is_copied(copied, tmp_path, form):
    source = edited(saved(tickets(), tmp_path), STORED[form])
    assert values(copied(source, choices=["a, b", "c"])) == LABELLED


def test_a_filter_takes_in_the_new_columns(copied, tmp_path):
    workbook = tickets()
    workbook.active.auto_filter.ref = "A1:B4"
    out = copied(saved(workbook, tmp_path))
    assert load_workbook(out).active.auto_filter.ref == "A1:D4"
    assert b"!$A$1:$D$4" in parts(out)["xl/workbook.xml"]


def in_a_table(name, **options):
    workbook = book([name, "text"], *(["mine", text] for text in TEXTS))
    workbook.active.add_table(Table(displayName="Tickets", ref="A1:B4", **options))
    return workbook


def test_a_table_grows_and_its_names_match_its_cells(copied, tmp_path):
    out = copied(saved(in_a_table("label", totalsRowCount=1), tmp_path))
    table, contents = load_workbook(out).active.tables["Tickets"], values(out)
    assert table.column_names == contents[0] == ["input_label", "text", "label", "score"]
    assert (table.ref, table.autoFilter.ref, copied.warnings) == ("A1:D4", "A1:D4", "")
    assert contents[2][2] == f"of {TEXTS[1]}" and contents[3][2] is None


def test_a_column_that_a_formula_names_keeps_its_name(copied, tmp_path):
    workbook = in_a_table("label")
    workbook.create_sheet("Sums")["A1"] = "=COUNTA(Tickets[label])"
    assert values(copied(saved(workbook, tmp_path)))[0] == ["label", "text", "efl_label", "score"]
    assert "is called 'efl_label'" in copied.warnings


@pytest.mark.parametrize(
    ("formula", "is_needed"),
    [
        ('=MATCH("label",Sheet!1:1,0)', True),
        ("=HLOOKUP(B1,Sheet!A1:B4,2,FALSE)", True),
        ("=_xlfn.XLOOKUP(B1,Sheet!$A$1:$B$1,Sheet!A2:B2)", True),
        ('=VLOOKUP("mine",Sheet!A:B,2,FALSE)', False),
        ("=COUNTA(Sheet!A:A)", False),
    ],
)
def test_a_column_that_is_looked_up_keeps_its_name(copied, tmp_path, formula, is_needed):
    workbook = book(["label", "text"], *(["mine", text] for text in TEXTS))
    workbook.create_sheet("Sums")["A1"] = formula
    header = values(copied(saved(workbook, tmp_path)))[0]
    assert header[::2] == (["label", "efl_label"] if is_needed else ["input_label", "label"])


def test_a_table_with_our_name_in_capitals_grows_with_its_sort_order(copied, tmp_path):
    workbook = in_a_table("Label", sortState=SortState(ref="A2:B4"))
    table = load_workbook(copied(saved(workbook, tmp_path))).active.tables["Tickets"]
    assert table.column_names == ["input_Label", "text", "label", "score"]
    assert (table.ref, table.sortState.ref, copied.warnings) == ("A1:D4", "A2:D4", "")


def filtered(cells):
    workbook = tickets()
    workbook.active.auto_filter.ref = cells
    return workbook


@pytest.mark.parametrize("what", ["its filter", "the table 'Tickets'"])
def test_side_notes_that_a_sort_would_mix_up_are_refused_before_any_work(copied, tmp_path, what):
    workbook = filtered("A1:B4") if "filter" in what else in_a_table("id")
    workbook.active["E2"] = "a note"
    source = saved(workbook, tmp_path)
    with pytest.raises(UserError, match=rf"{what} \(A1:B4\).*Extend it to column E.*write CSV"):
        copied(source)
    assert (copied.scored, list(tmp_path.iterdir())) == ([], [source])
    # A labelling project's workbook cannot be mended, so it gives one whose header has no gap.
    rows = values(copied(source, values={"label": "a", "label_source": "person"}))
    assert all(rows[0]) and rows[1][-3:] == ["a note", "a", "person"]
    assert "could not take in the new columns" in copied.warnings


def test_a_table_that_cannot_grow_is_refused(copied, tmp_path):
    with pytest.raises(UserError, match="Convert the table to a range"):
        copied(saved(in_a_table("id", tableType="queryTable"), tmp_path))
    out = copied(saved(in_a_table("id"), tmp_path), values={"score_xbox": 0.5})
    assert load_workbook(out).active.tables["Tickets"].ref == "A1:C4"


def test_a_filter_or_table_of_side_notes_does_not_take_the_labels_with_it(copied, tmp_path):
    for workbook in (filtered("D1:D2"), tickets()):
        workbook.active["D1"], workbook.active["D2"] = "Teams", "north"
        if not (is_filter := workbook.active.auto_filter.ref):
            workbook.active.add_table(Table(displayName="Teams", ref="D1:D2"))
        sheet = load_workbook(copied(saved(workbook, tmp_path))).active
        assert (sheet.auto_filter if is_filter else sheet.tables["Teams"]).ref == "D1:D2"
        assert sheet["E1"].value == "label"


def test_a_bare_list_gets_a_header_unless_its_cells_are_referred_to(copied, tmp_path):
    workbook = book([TEXTS[0]], [], [TEXTS[1]])
    assert values(copied(saved(workbook, tmp_path))) == [
        ["text", "label", "score"],
        LABELLED[1][1:],
        [None, "of ", 0.5],
        LABELLED[2][1:],
    ]
    workbook.active["A1"].hyperlink = "https://example.org"
    assert values(copied(saved(workbook, tmp_path)))[0] == LABELLED[1][1:]
    assert "From column B on, it now has 'label', 'score'" in copied.warnings


def test_a_column_of_formulas_keeps_its_name_and_its_cells(copied, tmp_path):
    workbook = book(["label", "text"], ["=A3", TEXTS[0]], ["old", TEXTS[1]])
    assert values(copied(saved(workbook, tmp_path)))[:2] == [
        ["label", "text", "efl_label", "score"],
        ["=A3", *LABELLED[1][1:]],
    ]


@pytest.mark.parametrize(
    "choices", [["a b", "c"], ["a, b", '"c"', "=d"], list(map(str, range(99)))]
)
def test_the_labels_have_a_drop_down_list(copied, tmp_path, choices):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    for source, cells in ((tmp_path / "in.txt", "B2:B"), (saved(tickets(), tmp_path), "C2:C")):
        out = load_workbook(copied(source, choices=choices))
        (rule,) = out.active.data_validations.dataValidation
        assert (rule.type, rule.sqref, rule.showErrorMessage) == ("list", f"{cells}1048576", False)
        if len(choices) == 2:
            assert (rule.formula1, len(out.sheetnames)) == ('"a b,c"', 1)
        else:
            assert rule.formula1 == f"'efl classes'!$A$1:$A${len(choices)}"
            assert [cell.value for cell in out["efl classes"]["A"]] == choices
            assert out["efl classes"].sheet_state == "hidden"


def test_the_users_drop_down_lists_leave_the_new_columns(copied, tmp_path):
    workbook = tickets()
    for cells in ("B2:F9", "D2:D9"):
        workbook.active.add_data_validation(DataValidation("list", '"p,q"', sqref=cells))
    (rule,) = load_workbook(
        copied(saved(workbook, tmp_path))
    ).active.data_validations.dataValidation
    assert rule.sqref == "B2:B9 E2:F9"


def test_on_a_protected_sheet_only_the_new_cells_can_be_edited(copied, tmp_path):
    workbook = tickets()
    workbook.active.protection.enable()
    sheet = load_workbook(copied(saved(workbook, tmp_path), values={"label": None})).active
    assert sheet.protection.sheet
    assert [cell.protection.locked for cell in sheet[2]] == [True, True, False]


def test_the_print_area_and_named_ranges_grow_unless_a_result_would_change(copied, tmp_path):
    workbook = tickets()
    workbook.active.print_area = "A1:B4"
    for name, cells in {"Free": "$A$1:$B$4", "Summed": "$A$2:$B$4", "Texts": "$B$2:$B$4"}.items():
        workbook.defined_names[name] = DefinedName(name, attr_text=f"Sheet!{cells}")
    workbook.create_sheet("Sums")["A1"] = "=SUM(Summed)"
    out = load_workbook(copied(saved(workbook, tmp_path)))
    assert out.active.print_area == "'Sheet'!$A$1:$D$4"
    ends = {name: each.attr_text[-4:] for name, each in out.defined_names.items()}
    assert ends == {"Free": "$D$4", "Summed": "$B$4", "Texts": "$B$4"}
    assert "'Summed' does not take in" in copied.warnings


@pytest.mark.parametrize("size", ["A:B", "1:4", "A1"])
def test_any_stated_size_is_made_true(copied, tmp_path, size):
    source = saved(tickets(), tmp_path)
    patch(source, SHEET, 'dimension ref="A1:B4"', f'dimension ref="{size}"')
    assert b'dimension ref="A1:D4"' in parts(copied(source))[SHEET]


def test_macros_stay_in_xlsm_and_their_loss_in_xlsx_is_reported(copied, tmp_path):
    source = saved(tickets(), tmp_path, "in.xlsm")
    plain = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main"
    patch(source, "[Content_Types].xml", plain, "application/vnd.ms-excel.sheet.macroEnabled.main")
    link = '<Relationship Id="m" Type="x/vbaProject" Target="vbaProject.bin"/></Relationships>'
    patch(source, "xl/_rels/workbook.xml.rels", "</Relationships>", link)
    patch(source, "xl/vbaProject.bin", "", "code")
    assert parts(copied(source, "out.xlsm"))["xl/vbaProject.bin"] == b"code"
    assert not copied.warnings
    left = parts(copied(source))
    assert "macros" in copied.warnings
    assert not re.search("vbaProject|macroEnabled", str(left))


def test_a_piped_workbook_keeps_its_values_and_says_so(copied, tmp_path, monkeypatch):
    content = saved(tickets(), tmp_path).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert values(copied(None)) == LABELLED and "nothing else" in copied.warnings


def test_no_room_and_a_damaged_part_are_refused_before_any_row(copied, tmp_path):
    workbook = tickets()
    workbook.active.merge_cells("A9:XFD9")
    with pytest.raises(UserError, match="16,384 columns"):
        copied(saved(workbook, tmp_path))
    source = saved(tickets(), tmp_path)
    patch(source, "xl/media/image1.png", "", "a picture")
    source.write_bytes(source.read_bytes().replace(b"a picture", b"a mixture"))
    with pytest.raises(UserError, match="damaged and cannot be copied"):
        copied(source)
    assert (copied.scored, list(tmp_path.iterdir())) == ([], [source])


def test_a_row_that_is_stored_twice_is_reported(tmp_path):
    source = saved(tickets(), tmp_path)
    patch(source, SHEET, '<row r="4"', '<row r="2"')
    with open_rows(source, ReadOptions(), pair=False) as rows:
        assert [record.row for record in rows] == [2, 3]
    assert "Skipped row 2, stored twice" in rows.warnings[-1]
