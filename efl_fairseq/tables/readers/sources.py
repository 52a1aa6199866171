"""Opens a file, a folder or standard input as a table, whatever its format."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import data_sets, documents, names
from efl_fairseq.tables.readers.answers import mapping
from efl_fairseq.tables.readers.columns import profile_table
from efl_fairseq.tables.readers.delimited import delimited_table
from efl_fairseq.tables.readers.lines import (
    HEAD_BYTES,
    MAX_LINE_CHARACTERS,
    Replay,
    fasttext_table,
    find_encoding,
    is_fasttext,
    line_table,
    read_lines,
)
from efl_fairseq.tables.readers.nested import with_inner_texts
from efl_fairseq.tables.readers.table import HEAD_ROWS, ReadOptions, Request, Row, Table, numbered

_ENDINGS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"} | dict.fromkeys(
    (".json", ".jsonl", ".ndjson"), "json"
)
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF-": "a PDF file. Save its texts as CSV or xlsx",
    b"SQLite format 3\0": "a database or a labelling project, not a table. Give its rows as CSV",
}
_UNREAD_ENDINGS = {
    ".zip": "a zip archive. Unpack it first",
    ".spacy": "spaCy's binary format. Save each text and its `cats` as JSON Lines",
}
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["\]])')
_TABLES = {*_ENDINGS, ".xlsx", ".yml", ".yaml"}
_NOT_TEXT = {".pdf", ".doc", ".docx", ".xls", ".png", ".jpg", ".jpeg", ".gif", ".zip", ".gz"}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
# `0.txt` to `10.txt` may each hold the texts of one rating.
_MOST_NUMBERED_CLASSES = 11


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Puts the file's name before the message of any fault in reading it."""
    name = path or "standard input"
    try:
        yield
    except UserError as error:
        raise type(error)(f"{name}: {error}") from None
    except UnicodeError:
        raise UserError(f"{name}: The text does not fit its encoding. Give --encoding.") from None
    except OSError as error:
        raise UserError(f"{error.filename or name}: {error.strerror or error}.") from None


@contextmanager
def open_table(
    path: Path | None,
    options: ReadOptions,
    warnings: list[str],
    *,
    labelled: bool,
    expected: Collection[str] = (),
    for_scoring: bool = False,
) -> Iterator[Table]:
    """Opens `path`, or standard input for None. Some warnings come only with the last row.

    `expected` are column names that help to find the header and the sheet.
    """
    asked = [name for name in options.columns if not name.isdecimal() and name != "last"]
    wanted = {names.name_key(name) for name in (*asked, *expected)} - {""}
    request = Request(options, wanted, labelled, for_scoring, warnings)
    with ExitStack() as stack:
        if path is None:
            stream = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
            table = _Source("", request, stream, stack).table()
        elif path.is_dir():
            table = _folder_table(path, request, stack)
        else:
            table = _file_table(path, request, stack)
        table = with_inner_texts(table, request, list(filter(None, expected)))
        if path and table.named:
            table = _with_linked_texts(table, path if path.is_dir() else path.parent, request)
        is_split = options.split and not table.split
        yield data_sets.rows_of_split(table, str(options.split)) if is_split else table


def _file_table(path: Path, request: Request, stack: ExitStack) -> Table:
    return _Source(
        path.suffix.lower(), request, stack.enter_context(path.open("rb")), stack
    ).table()


class _Source:
    """Finds the format of one stream, from its ending and its first bytes."""

    def __init__(self, ending: str, request: Request, stream: IO[bytes], stack: ExitStack) -> None:
        self.ending, self.request, self.stream, self.stack = ending, request, stream, stack
        self.head = stream.read(HEAD_BYTES)

    def table(self) -> Table:
        head, ending, request, options = self.head, self.ending, self.request, self.request.options
        form = options.input_format
        for mark, advice in _UNREAD.items():
            if head.startswith(mark):
                raise UserError(f"This is {advice}.")
        if ending in _UNREAD_ENDINGS and form is None:
            raise UserError(f"This is {_UNREAD_ENDINGS[ending]}.")
        if (form or ending[1:]) == "xlsx" or head.startswith(b"PK\x03\x04"):
            # openpyxl is slow to import.
            from efl_fairseq.tables.readers.workbook import workbook_table

            return workbook_table(self._seekable(), request, self.stack)
        if head.startswith(data_sets.ARROW_MARKS) or (form or ending[1:]) in ("parquet", "arrow"):
            return data_sets.arrow_table(self._seekable())
        encoding = options.encoding or find_encoding(head, self.stream, request.warnings)
        start = head.decode(encoding, "ignore").lstrip("\ufeff")
        if start.startswith("```") and form != "lines":
            raise UserError("Line 1 is a Markdown code fence. Delete the ``` lines.")
        if len(re.findall("[\x01-\x08\x0e-\x1a]", start)) > 8 + len(start) / 20:
            raise UserError("This is not a text file. Save it as CSV, JSON Lines or xlsx.")
        form = form or _ENDINGS.get(ending)
        if form in ("json", "jsonl") or (form is None and _JSON_START.match(start)):
            is_lines = (form == "jsonl" or ending == ".jsonl") and start.lstrip().startswith("{")
            return self._json(encoding, is_lines)
        lines = read_lines(head, self.stream, encoding)
        if form == "lines":
            return line_table(lines, bool(options.header))
        if form is None and documents.is_rasa(start, ending):
            return documents.rasa_table("".join(lines))
        first = list(islice(lines, HEAD_ROWS))
        if not options.input_format and options.separator in (None, " ") and is_fasttext(first):
            return fasttext_table(first, lines, request)
        return delimited_table(first, lines, form, request)

    def _seekable(self) -> IO[bytes]:
        """Returns the stream, or a copy of a pipe, for a format that is read from its end."""
        if not self.stream.seekable():
            spool = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(Replay(self.head, self.stream), spool)
            self.stream = spool
        return self.stream

    def _json(self, encoding: str, is_named_lines: bool) -> Table:
        """Tells JSON from JSON Lines by the content, since each is often saved as the other."""
        limit = MAX_LINE_CHARACTERS if is_named_lines else -1
        position = self.stream.tell() if self.stream.seekable() else None
        lines = read_lines(self.head, self.stream, encoding, limit)
        head: list[str] = []
        filled: list[str] = []
        while len(filled) < 2 and (line := next(lines, None)) is not None:
            head.append(line)
            filled += [line] if line.strip() else []
        lines = chain(head, lines)
        if filled and not (filled[1:] and documents.is_json(filled[0])):
            if is_named_lines and filled[1:] and filled[0].strip() != "{":
                documents.parse_json(filled[0].rstrip(), head.index(filled[0]) + 1)
            return documents.document_table(documents.parse_json("".join(lines)), self.request)
        columns = None
        if position is not None:
            # A key may first appear in the last row, and output columns are fixed at the start.
            columns = documents.all_keys(documents.line_values(lines))
            self.stream.seek(position)
            lines = read_lines(self.head, self.stream, encoding, limit)
        return documents.values_table(documents.line_values(lines), self.request, columns)


def _folder_table(folder: Path, request: Request, stack: ExitStack) -> Table:
    """Reads a data set, a folder or a file for each class, or a file for each record or text."""
    if shards := data_sets.data_files(folder):
        return data_sets.data_set_table(folder, shards, request)
    loose = [path for path in _entries(folder) if path.is_file()]
    groups = [path for path in _entries(folder) if path.is_dir()]
    notes = [path for path in loose if path.stem.lower() in ("readme", "license")]
    tables = [path for path in loose if path.suffix.lower() in _TABLES]
    if len(tables) == 1 and any(chain(folder.glob("*.txt"), folder.glob("*/*.txt"))):
        # One table among the texts may name each text's file, and give its label.
        trial = replace(request, warnings=[])
        if len(groups) < 2 and _file_column(table := _file_table(tables[0], trial, stack)):
            request.warnings.extend(trial.warnings)
            return table
    if len(groups) > 1 or (groups and len(loose) < 2):
        files = {path: group.name for group in groups for path in _class_files(group)}
        unused = loose
    else:
        files, unused = {path: "" for path in loose if path not in notes}, groups + notes
    if not groups and (partners := _partners(list(files))):
        return _table_of(_partnered_texts(partners, request))
    records = [
        path for path in files if path.suffix.lower() in ("", ".json") or path.stem.isdigit()
    ]
    is_split = any(names.is_split(path.stem) for path in records)
    are_records = len(records) > 1 and not is_split and all(map(_is_object, records[:20]))
    if tables and not groups and not are_records:
        raise UserError(
            f"This is a folder. Name one of its files: {listed(p.name for p in tables)}."
        )
    if not are_records:
        records = [path for path in files if path.suffix.lower() not in _NOT_TEXT | _TABLES]
    if left_out := [*unused, *sorted(files.keys() - set(records))]:
        others = listed((str(path.relative_to(folder)) for path in left_out), 4)
        if not records:
            raise UserError(f"This folder has no plain texts. Name one of its files: {others}.")
        what = "records in JSON" if are_records else "plain texts of a class"
        request.warnings.append(f"Left out {others}: not {what}.")
    by_line = request.labelled and not (are_records or any(files.values()) or _are_texts(records))
    files = _labels_from_names(records) if by_line else {path: files[path] for path in records}
    # A record may have a label of its own, and its folder be only a batch or a day.
    label = "folder" if are_records else "label"

    def rows() -> Iterator[dict[str, object]]:
        for path, group in files.items():
            name = path.relative_to(folder).as_posix()
            contents: list[dict[str, object]]
            with naming(Path(name)):
                lines = _file_lines(path, request, whole=not by_line)
                if not are_records:
                    texts = [line.rstrip("\r\n") for line in lines] if by_line else ["".join(lines)]
                    contents = [{"text": text} for text in texts]
                elif not isinstance(record := documents.parse_json("".join(lines)), dict):
                    raise UserError("This is not a JSON object, as the other files are. Move it.")
                else:
                    contents = [record]
            yield from ({"file": name, **c} | ({label: group} if group else {}) for c in contents)

    return _table_of(rows())


def _table_of(records: Iterator[dict[str, object]]) -> Table:
    table = Table(["file", "text"], True, numbered(records))
    table.columns = list({name: 0 for row in table.peek() for name in row.fields}) or table.columns
    return table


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


def _partners(files: list[Path]) -> dict[Path, Path]:
    """Returns the other file of each text, where `1.txt` has its label in `1.json` or the like."""
    partners = {path.with_suffix(".txt"): path for path in files if path.suffix != ".txt"}
    is_paired = len(partners) > 3 and {*partners, *partners.values()} <= set(files)
    return {path: partners.get(path, path) for path in files if is_paired and path.suffix == ".txt"}


def _partnered_texts(partners: dict[Path, Path], request: Request) -> Iterator[dict[str, object]]:
    for path, partner in partners.items():
        with naming(Path(path.name)):
            text, note = ("".join(_file_lines(p, request, whole=True)) for p in (path, partner))
        fields = {} if partner == path else mapping(note) or {partner.suffix[1:]: note}
        yield {"file": path.name, **fields, "text": text}


def _are_texts(files: list[Path]) -> bool:
    """Says whether each file is one text and no class: they are many and numbered, or one line."""

    def is_one_line(path: Path) -> bool:
        with path.open("rb") as stream:
            return b"\n" not in stream.read(HEAD_BYTES).strip()

    is_numbered = len({re.sub(r"\d+", "", path.name) for path in files}) == 1
    return (is_numbered and len(files) > _MOST_NUMBERED_CLASSES) or (
        len(files) > 3 and all(map(is_one_line, files))
    )


def _labels_from_names(files: list[Path]) -> dict[Path, str]:
    """Returns the class of `good.txt` and `bad.txt`, or of `reviews.good` and `reviews.bad`."""
    if any("label" in path.stem.lower() for path in files):
        raise UserError(
            "The labels seem to be in a file of their own. Put them beside their texts, "
            "as in: paste texts.txt labels.txt > data.tsv"
        )
    by_ending = len(files) > 1 and len({path.stem for path in files}) == 1
    return {path: path.suffix[1:] if by_ending else path.stem for path in files}


def _is_object(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(re.match(rb'[\xef\xbb\xbf\xfe\xff\s\0]*\{[\s\0]*"', stream.read(256)))


def _file_lines(path: Path, request: Request, whole: bool) -> list[str]:
    """Reads one of a folder's files. If it is `whole`, all its lines are one text."""
    if whole and path.stat().st_size > MAX_LINE_CHARACTERS:
        raise UserError("The file is too large to be one text. Shorten or split it.")
    guesses: list[str] = []
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
        encoding = request.options.encoding or find_encoding(head, stream, guesses)
        request.warnings.extend(guess for guess in guesses if guess not in request.warnings)
        return list(read_lines(head, stream, encoding))


def _file_column(table: Table) -> str | None:
    """Returns the column that names a text file for each row, if the rows have no texts."""
    head = table.peek()
    if not any(".txt" in str(cell) for row in head[:1] for cell in row.fields.values()):
        return None
    columns = [column for column in profile_table(table, head) if column.values]
    linking = [c for c in columns if all(value.endswith(".txt") for value in c.values)]
    has_text = any(column.is_text for column in columns if column not in linking)
    return linking[0].name if linking and not has_text and "text" not in table.columns else None


def _with_linked_texts(table: Table, folder: Path, request: Request) -> Table:
    """Adds the texts of the files that a column names. They are in the table's own folder."""
    if request.options.text_columns not in ((), ("text",)) or not (column := _file_column(table)):
        return table

    def with_text(row: Row) -> Row:
        if not (name := cell_text(row.fields.get(column)).replace("\\", "/")):
            return row
        for path in (folder / name, folder / PurePosixPath(name).name):
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                with naming(Path(name)):
                    text = "".join(_file_lines(path, request, whole=True))
                return row._replace(fields=row.fields | {"text": text})
        raise UserError(
            f"The texts are in other files, named under {column!r}, and {name!r} of row "
            f"{row.number} is not in {folder}. Put the files there."
        )

    rows = map(with_text, table.rows)
    return replace(table, columns=[*table.columns, "text"], rows=rows, is_linked=True)
