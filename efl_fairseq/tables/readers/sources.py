"""Opens a file, a folder or standard input as a table, whatever its format."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import arrow, decoding, delimited, json_rows, json_values, rasa
from efl_fairseq.tables.readers.fasttext import fasttext_table, is_fasttext
from efl_fairseq.tables.readers.folders import folder_table
from efl_fairseq.tables.readers.grid import grid_table
from efl_fairseq.tables.readers.names import name_key
from efl_fairseq.tables.readers.nested import with_inner_columns
from efl_fairseq.tables.readers.options import ReadOptions, Request
from efl_fairseq.tables.readers.splits import rows_of_split
from efl_fairseq.tables.readers.table import HEAD_ROWS, Row, Table
from efl_fairseq.tables.readers.workbook import open_sheet

_ENDINGS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF-": "a PDF file. Save its texts as CSV or xlsx",
}
_UNREAD_ENDINGS = {
    ".zip": "a zip archive. Unpack it first",
    ".spacy": "spaCy's binary format. Save each text and its `cats` as JSON Lines",
}
_TIGHT_SEPARATOR = re.compile("[,;|](?! )")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["\]])')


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
    has_model: bool = False,
) -> Iterator[Table]:
    """`expected` names help to find the header. Some warnings come only with the last row."""
    asked = [name for name in options.columns if not name.isdecimal() and name != "last"]
    wanted = {name_key(name) for name in (*asked, *expected)} - {""}
    request = Request(options, wanted, labelled, has_model, warnings)
    with ExitStack() as stack:
        if path is None or not path.is_dir():
            stream = _standard_input() if path is None else stack.enter_context(path.open("rb"))
            table = _Source(path.suffix.lower() if path else "", request, stream, stack).table()
        elif files := arrow.data_files(path):
            table = arrow.data_set_table(path, files, request)
        else:
            table = folder_table(path, options.encoding, labelled, warnings)
        table = with_inner_columns(table, (*asked, *expected))
        yield rows_of_split(table, options.split) if options.split and not table.split else table


def _standard_input() -> IO[bytes]:
    return getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())


def _line_table(lines: Iterator[str], named: bool) -> Table:
    """Every line is a row, blank or not, so that output lines up with input."""
    name = (next(lines, "").strip() if named else "") or "text"
    numbered = enumerate(lines, 1 + named)
    return Table([name], named, (Row(n, {name: line.rstrip("\r\n")}) for n, line in numbered))


class _Source:
    def __init__(self, ending: str, request: Request, stream: IO[bytes], stack: ExitStack) -> None:
        self.ending, self.request, self.stream, self.stack = ending, request, stream, stack
        self.options, self.wanted, self.warnings = request.options, request.wanted, request.warnings
        self.head = stream.read(decoding.HEAD_BYTES)

    def table(self) -> Table:
        head, ending, form = self.head, self.ending, self.options.input_format
        is_zip = head.startswith(b"PK\x03\x04")
        for mark, advice in _UNREAD.items():
            if head.startswith(mark):
                raise UserError(f"This is {advice}.")
        if ending in _UNREAD_ENDINGS and form is None:
            raise UserError(f"This is {_UNREAD_ENDINGS[ending]}.")
        if (form or ending[1:]) == "xlsx" or is_zip:
            grid = open_sheet(self._seekable(), self.options.sheet, self.wanted, self.warnings)
            sheet = self.stack.enter_context(grid)
            table = grid_table(sheet, self.options, self.wanted, self.warnings)
            return replace(table, sheet=getattr(sheet, "title", None))
        if head.startswith(arrow.MARKS) or (form or ending[1:]) in ("parquet", "arrow"):
            return arrow.arrow_table(self._seekable())
        encoding = self.options.encoding or decoding.find_encoding(head, self.stream, self.warnings)
        start = head.decode(encoding, "ignore").lstrip("\ufeff")
        if start.startswith("```") and form != "lines":
            raise UserError("Line 1 is a Markdown code fence. Delete the ``` lines.")
        if len(re.findall("[\x01-\x08\x0e-\x1a]", start)) > 8 + len(start) / 20:
            raise UserError("This is not a text file. Save it as CSV, JSON Lines or xlsx.")
        form = form or _ENDINGS.get(ending)
        if form in ("json", "jsonl") or (form is None and _JSON_START.match(start)):
            return self._json(start, encoding, form == "jsonl" or ending == ".jsonl")
        lines = decoding.read_lines(self._text(encoding))
        if form is None and rasa.is_rasa(start, ending):
            return rasa.rasa_table(lines)
        return self._delimited(lines, form)

    def _seekable(self) -> IO[bytes]:
        """A pipe is copied to disk for a format that is read from its end, or twice."""
        if not self.stream.seekable():
            spool = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(decoding.Replay(self.head, self.stream), spool)
            spool.seek(len(self.head))
            self.stream = spool
        return self.stream

    def _text(self, encoding: str) -> IO[str]:
        return decoding.open_text(self.head, self.stream, encoding)

    def _json(self, start: str, encoding: str, named_lines: bool) -> Table:
        """The content tells JSON from JSON Lines, since each is often saved as the other."""
        opening = start.lstrip()[:1]
        first, _, more = start.strip().replace("\r", "\n").partition("\n")
        is_lists = (more and json_values.is_json(first)) or (named_lines and first[:2] == '["')
        if opening == "[" and not is_lists:
            self._seekable()
            return self._values(lambda: json_values.array_values(self._text(encoding)))
        by_line = named_lines and opening == "{"
        limit = decoding.MAX_LINE_CHARACTERS if by_line else -1
        position = self.stream.tell() if self.stream.seekable() else None
        lines = decoding.read_lines(self._text(encoding), limit)
        head: list[str] = []
        filled = 0
        while filled < 2 and (line := next(lines, None)) is not None:
            head.append(line)
            filled += bool(line.strip())
        first = next((line for line in head if line.strip()), "")
        if filled and not (filled == 2 and json_values.is_json(first)):
            if by_line and first.strip() != "{":
                json_values.parse_json(first.rstrip(), head.index(first) + 1)
            document = json_values.parse_json("".join(chain(head, lines)))
            return json_rows.document_table(document, self.request)
        if position is None:
            return json_rows.values_table(json_values.line_values(chain(head, lines)), self.request)
        self.stream.seek(position)
        return self._values(
            lambda: json_values.line_values(decoding.read_lines(self._text(encoding), limit))
        )

    def _values(self, read: Callable[[], json_values.Values]) -> Table:
        """A key may first appear in the last row, and output columns are fixed at the start."""
        position = self.stream.tell()
        columns = json_rows.all_keys(read())
        self.stream.seek(position)
        return json_rows.values_table(read(), self.request, columns)

    def _delimited(self, lines: Iterator[str], form: str | None) -> Table:
        head = list(islice(lines, HEAD_ROWS))
        separator = self.options.separator
        if not self.options.input_format and separator in (None, " ") and is_fasttext(head):
            return fasttext_table(chain(head, lines), keep_blank=not self.request.labelled)
        if form != "lines" and head and (hint := delimited.EXCEL_HINT.fullmatch(head[0])):
            separator, head = separator or hint[1], head[1:]
        if form == "tsv" and any("\t" in line for line in head):
            separator = separator or "\t"
        # Most sentences hold commas, so what may be plain prose needs a header to be a table.
        is_prose = not self.options.columns and not any(map(_TIGHT_SEPARATOR.search, head))
        doubtful = (form is None or is_prose) and self.options.header is None
        doubtful &= not self.request.labelled
        separator = separator or delimited.find_separator(head, self.wanted, need_header=doubtful)
        lines = chain(head, lines)
        if form is None and separator == delimited.NO_SEPARATOR:
            is_headed = bool(head) and head[0].strip().strip('"').lower() in {"text", *self.wanted}
            form = "csv" if is_headed and len(head) > 1 else "lines"
        if form == "lines":
            return _line_table(lines, bool(self.options.header))
        grid = delimited.split_lines(lines, separator, self.warnings)
        return grid_table(grid, self.options, self.wanted, self.warnings, separator)
