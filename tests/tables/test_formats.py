"""The same six rows, saved in many ways, read the same or stop with the cause."""

import csv
import io
import json
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook

from efl_fairseq.corpus.cells import MAX_TEXT_CHARACTERS
from efl_fairseq.corpus.spec import MAX_LABELS
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_labelled

ROWS = [
    ("My café card was charged twice, please help", "billing"),
    ("The parcel never arrived;\nnobody answers the phone", "shipping"),
    ('"Tomorrow" is what they said three times', "shipping"),
    ("NA", "billing"),
    ("null", "shipping"),
    ("123", "billing"),
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


def delimited(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


CLEAN = delimited([("text", "label"), *ROWS])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labelled(path, ReadOptions(**options))

    return read


def pairs(dataset):
    return [(example.text, example.label) for example in dataset.examples]


def workbook(**sheets):
    book, buffer = Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "excel.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "unmarked.csv": CLEAN.encode("utf-16-le"),
    "mac.csv": CLEAN.replace("\r\n", "\r"),
    "semicolons.csv": FRAME.to_csv(sep=";", index=False),
    "pipes.txt": FRAME.to_csv(sep="|", index=False),
    "hint.csv": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "index.csv": FRAME.to_csv(),
    "index.tsv": FRAME.to_csv(sep="\t"),
    "numbered.csv": pd.DataFrame(ROWS).to_csv(),
    "headless.csv": delimited(ROWS),
    "reversed.csv": delimited(row[::-1] for row in ROWS),
    "titled.csv": "Support export,\nCreated:,2024-03-01\n,\n" + CLEAN + ",\n,\n",
    "renamed.csv": delimited([("Ticket Description ", "CATEGORY"), *ROWS]),
    "stray.csv": delimited([("text", "label", "", ""), *[(*row, "", "") for row in ROWS]]),
    "joined.csv": delimited([("text", "label"), *ROWS[:3], ("\ufefftext", "label"), *ROWS[3:]]),
    "spaced.csv": "text, label\n" + "".join(f"{delimited([[t]])[:-2]}, {c}\n" for t, c in ROWS),
    "r.csv": delimited([("text", "label"), *[(n, *row) for n, row in enumerate(ROWS, 1)]]),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "array.jsonl": FRAME.to_json(orient="records", indent=2),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table", "values")
    },
    "sheet.xlsx": workbook(notes=[["Fill in the next sheet"]], rows=[[], ["Text", "Label"], *ROWS]),
    "misnamed.csv": workbook(rows=[["Text", "Label"], *ROWS[:5], [123, "billing"]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_reads_the_same_as_a_clean_file(read, name):
    assert pairs(read(SAVED[name], name)) == ROWS


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    dataset = read("Export\n\n" + CLEAN)
    assert [example.row for example in dataset.examples] == [4, 5, 6, 7, 8, 9]
    assert dataset.warnings == ["Skipped row 1, above the header."]


def test_bare_quotes_in_tsv_never_join_rows_or_cells(read):
    rows = [('"Wait', "a"), ('for it"', "b"), ('a 5" nail', "a"), ('"Whole"', "b")]
    text = "text\tlabel\n" + "plain words\ta\n" * 600 + "".join(f"{t}\t{c}\n" for t, c in rows)
    assert pairs(read(text, "data.tsv"))[600:] == rows
    dataset = read('text1\ttext2\tlabel\n"So\tit goes"\t1\n', "data.tsv", pair_column="text2")
    assert (dataset.examples[0].text, dataset.examples[0].second) == ('"So', 'it goes"')


def test_stray_quotes_in_csv_are_reported(read):
    dataset = read('text,label\n"never closed,a\nsecond text,b\n"said \\"hi\\", twice",a\n')
    assert pairs(dataset) == [
        ('"never closed', "a"),
        ("second text", "b"),
        ('said "hi", twice', "a"),
    ]
    assert "row 2" in dataset.warnings[0]
    swallowed = read('text,label\n"opened,a\nlost,b\nclosed",a\nfine,b\n')
    assert any("stray quote" in warning for warning in swallowed.warnings)


def test_ragged_rows_stop_unless_the_label_is_last(read):
    text = "text\tlabel\nfirst text\ta\nsecond text\tvote\tb\n"
    with pytest.raises(UserError, match=r"Row 3 has 3 cells.*--label-column last"):
        read(text, "data.tsv")
    assert read(text, "data.tsv", label_columns=("last",)).labels == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Моя посылка так и не пришла, и никто не отвечает на письма"),
        ("shift_jis", "注文した荷物がまだ届いていません。いつ届くのか教えてください。"),
        ("cp1252", "Die Größe paßt überhaupt nicht – “schade”"),
    ],
)
def test_other_encodings_are_found_and_reported(read, encoding, text):
    dataset = read(delimited([("text", "label"), *[(text, "a")] * 3]).encode(encoding))
    assert dataset.examples[0].text == text
    assert "--encoding" in dataset.warnings[0]


def test_an_accent_far_into_the_file_decides_the_encoding(read):
    text = (
        "text,label\n" + "The parcel has not arrived and nobody answers,a\n" * 2000 + "déjà vu,b\n"
    )
    assert read(text.encode("cp1252")).examples[-1].text == "déjà vu"


@pytest.mark.parametrize(
    "text", ["it’s late", "costs £5", "costs €5", "José Muñoz", "Müller", "São Paulo", "20°C"]
)
def test_a_few_western_letters_are_read_as_windows_wrote_them(read, text):
    content = f"text,label\nThe parcel has not arrived,a\n{text},b\n".encode("cp1252")
    assert read(content).examples[-1].text == text


def test_a_byte_that_is_not_utf8_is_reported(read):
    content = "text,label\ncafé crème brûlée,a\n".encode() + b"\xff,b\n"
    assert "not UTF-8" in read(content).warnings[0]
    with pytest.raises(UserError, match=r"Line 3.*0xff"):
        read(content, encoding="utf-8")


def test_a_sheet_is_chosen_by_name_or_number(read):
    content = workbook(train=[["text", "label"], *ROWS], test=[["text", "label"], ROWS[0]])
    with pytest.raises(UserError, match=r"'train', 'test'.*--sheet"):
        read(content, "data.xlsx")
    assert pairs(read(content, "data.xlsx", sheet="TRAIN")) == ROWS
    assert pairs(read(content, "data.xlsx", sheet="3")) == ROWS[:1]


def test_a_text_that_was_saved_as_a_formula_is_not_lost(read):
    content = workbook(rows=[["text", "label"], ["=) so happy", "a"]])
    assert pairs(read(content, "data.xlsx")) == [("=) so happy", "a")]


def test_a_label_then_a_space_then_the_text(read):
    dataset = read("PLACE Where is it , then ?\nTIME When is it ?\n", "data.label", separator=" ")
    assert pairs(dataset) == [("Where is it , then ?", "PLACE"), ("When is it ?", "TIME")]


@pytest.mark.parametrize(
    "files",
    [
        {"bad/1.txt": "so dull\n", "good/1.txt": "so good", "good/.DS_Store": "\0", "README": "x"},
        {"bad.txt": "so dull\n", "good.txt": "so good\n"},
        {"reviews.bad": "so dull\n", "reviews.good": "so good\n"},
    ],
)
def test_folders_of_classes(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert pairs(read_labelled(tmp_path, ReadOptions())) == [
        ("so dull", "bad"),
        ("so good", "good"),
    ]


def test_a_folder_of_splits_points_one_level_down(tmp_path):
    for name in ("train/good", "test/good"):
        (tmp_path / name).mkdir(parents=True)
    with pytest.raises(UserError, match="one folder for each class"):
        read_labelled(tmp_path, ReadOptions())


def bomb():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(20 << 20))
    return buffer.getvalue()


REFUSED = {
    "empty.csv": ("", "no rows"),
    "header.csv": ("text,label\n", "no rows"),
    "unquoted.csv": ("text,label\nfine,a\nwell, no,b\n", "Row 3 has 3 cells"),
    "padded.csv": ("text,label,\nfine,a,\nwell, no,b,\n", "Row 3 has 3 cells"),
    "cut.csv": ('text,label\nfine,a\n"well, no, it', "Row 3 has a quote"),
    "damaged.csv": (("text,label\n" + "crème,a\n" * 20_000).encode() + b"\xff,b", "20002.*0xff"),
    "broken.jsonl": ('{"text": "a", "label": "x"}\n{"text": \n', "Line 2 is not valid JSON"),
    "nested.jsonl": ('{"text": {"a": 1}, "label": "x"}\n', "Row 1 has a list or an object"),
    "deep.json": ("[" * 40 + "]" * 40, "nested more than 32"),
    "deeper.json": ("[" * 100_000, "nested more than 32"),
    "giant.csv": (f"text,label\n{'x' * (MAX_TEXT_CHARACTERS + 1)},a\n", "Row 2.*limit"),
    "ids.csv": (
        "text,label\n" + "".join(f"some words,id{n}\n" for n in range(MAX_LABELS + 1)),
        "limit is 5,000",
    ),
    "bomb.xlsx": (bomb(), "unpacks to 20 MB"),
    "cut.xlsx": (SAVED["sheet.xlsx"][:900], "damaged"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as"),
    "noise.csv": (bytes(range(256)) * 9, "not a text file"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_names_the_file_and_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        read(content, name)


def test_a_folder_whose_files_are_all_left_out_names_them(tmp_path):
    (tmp_path / "intents").mkdir()
    for name in ("billing", "login"):
        (tmp_path / "intents" / f"{name}.json").write_text('["A text."]')
    with pytest.raises(UserError, match=r"Name one of its files: 'intents/billing\.json'"):
        read_labelled(tmp_path, ReadOptions())
