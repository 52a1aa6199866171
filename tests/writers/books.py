"""Files for the tests, and edits to a workbook's XML for what openpyxl cannot write."""

from zipfile import ZipFile

from openpyxl import Workbook, load_workbook

from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.writers import open_copy

SHEET = "xl/worksheets/sheet1.xml"
TEXTS = ["my parcel is late", "the invoice is wrong again", "please reset my password"]


def write_rows(path, rows, format=None, columns=None, after=lambda: None):
    """Writes rows as `efl predict` does, with no column added."""
    records = (Record(number, row, "", None) for number, row in enumerate(rows, 2))
    source = Rows(columns or list(rows[0]), [], records)
    with open_copy(source, None, path, (), format=format, overwrite=True) as copy:
        for record in copy:
            copy.write(record, {})
        after()
    return path


def book(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def tickets():
    return book(["id", "text"], *enumerate(TEXTS))


def saved(workbook, folder, name="in.xlsx"):
    workbook.save(folder / name)
    return folder / name


def parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patch(path, part, old, new):
    """With no `old`, the part is added."""
    contents = parts(path)
    assert old.encode() in contents.get(part, b"")
    contents[part] = contents.get(part, b"").replace(old.encode(), new.encode())
    with ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def values(path):
    return [list(row) for row in load_workbook(path).worksheets[0].values]
