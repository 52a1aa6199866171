"""A folder for each class with a text in each file, or a file for each class with one a line."""

from collections.abc import Iterator
from pathlib import Path

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers.decoding import (
    HEAD_BYTES,
    MAX_LINE_CHARACTERS,
    find_encoding,
    open_text,
    read_lines,
)
from efl_fairseq.tables.readers.table import Row, Table

_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".yml", ".yaml"}
_NOT_TEXT = {".pdf", ".doc", ".docx", ".xls", ".png", ".jpg", ".jpeg", ".gif", ".zip", ".gz"}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


def folder_table(folder: Path, encoding: str | None, labelled: bool, warnings: list[str]) -> Table:
    """Rows are numbered in the order of the file names."""
    loose = [path for path in _entries(folder) if path.is_file()]
    classes = [path for path in _entries(folder) if path.is_dir()]
    if tables := [path.name for path in loose if path.suffix.lower() in _TABLES and not classes]:
        raise UserError(f"This is a folder. Name one of its files: {listed(tables)}.")
    if len(classes) > 1 or (classes and len(loose) < 2):
        files = {path: group.name for group in classes for path in _class_files(group)}
        unused, by_line = loose, False
    else:
        notes = [path for path in loose if path.stem.lower() in ("readme", "license")]
        loose = [path for path in loose if path not in notes]
        files = _labels_from_names(loose) if labelled else dict.fromkeys(loose, "")
        unused, by_line = classes + notes, labelled
    skipped = {path for path in files if path.suffix.lower() in _NOT_TEXT | _TABLES}
    if left_out := [str(path.relative_to(folder)) for path in (*unused, *sorted(skipped))]:
        warnings.append(f"Left out {listed(left_out, 4)}: not plain texts of a class.")

    def rows() -> Iterator[dict[str, object]]:
        guesses: list[str] = []
        for path, label in files.items():
            if path not in skipped:
                name = path.relative_to(folder).as_posix()
                for text in _texts(path, name, encoding, by_line, guesses):
                    yield {"file": name, "text": text} | ({"label": label} if label else {})
        warnings.extend(dict.fromkeys(guesses))

    columns = ["file", "text", "label"] if any(files.values()) else ["file", "text"]
    return Table(columns, True, (Row(n, row) for n, row in enumerate(rows(), 1)))


def _entries(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [p for p in paths if not p.name.startswith(".") and p.name.lower() not in _CLUTTER]


def _class_files(group: Path) -> list[Path]:
    entries = _entries(group)
    if inner := [path.name for path in entries if path.is_dir()]:
        raise UserError(
            f"{group.name!r} holds the folders {listed(inner, 4)}, not texts alone. "
            f"Name the folder that has one folder for each class, such as {group}."
        )
    return entries


def _labels_from_names(files: list[Path]) -> dict[Path, str]:
    """`good.txt` and `bad.txt`, or `reviews.good` and `reviews.bad`."""
    if any("label" in path.stem.lower() for path in files):
        raise UserError(
            "The labels seem to be in a file of their own. Put them beside their texts, "
            "as in: paste texts.txt labels.txt > data.tsv"
        )
    by_ending = len(files) > 1 and len({path.stem for path in files}) == 1
    return {path: path.suffix[1:] if by_ending else path.stem for path in files}


def _texts(
    path: Path, name: str, encoding: str | None, by_line: bool, warnings: list[str]
) -> Iterator[str]:
    try:
        if not by_line and path.stat().st_size > MAX_LINE_CHARACTERS:
            raise UserError("The file is too large to be one text. Shorten or split it.")
        with path.open("rb") as stream:
            head = stream.read(HEAD_BYTES)
            encoding = encoding or find_encoding(head, stream, warnings)
            lines = read_lines(open_text(head, stream, encoding))
            yield from (line.rstrip("\r\n") for line in lines) if by_line else ["".join(lines)]
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
