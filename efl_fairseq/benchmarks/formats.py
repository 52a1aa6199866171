"""Reads the file formats in which benchmarks are published, and undoes their markup.

Nothing here is guessed: a catalogue entry states the layout, and a file that differs is refused.
"""

import csv
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from efl_fairseq.errors import UserError

# A name in the header, a key of a JSON line, or a position from 0 (-1 is the last).
Column = str | int


@dataclass(frozen=True)
class Layout:
    """One published form of a benchmark: a `[[layouts]]` table of its entry.

    `train`, `evaluation` and `unsplit` each list the names that a file may have. In a name,
    `{label}` stands for each key of `values`, and `{language}` for whatever is found there.
    """

    format: str
    train: Sequence[str] = ()
    evaluation: Sequence[str] = ()
    # A corpus with no published split, and the rows of each class that are held out of it.
    unsplit: Sequence[str] = ()
    held_out: int = 0
    equal_classes: bool = False
    header: bool = False
    # Tried on a line that is not UTF-8, so that translations can be UTF-8 all the same.
    encoding: str = "utf-8"
    title: Column | None = None
    text: Column = 0
    second: Column | None = None
    # The first of these that the row has.
    label: Sequence[Column] = ()
    language: Column | None = None
    # From the labels in the file to the benchmark's, where they differ; and those left out.
    values: Mapping[str, str] = field(default_factory=dict)
    dropped: Sequence[str] = ()
    # From a language's name in a path to its code.
    languages: Mapping[str, str] = field(default_factory=dict)


class PublishedRow(NamedTuple):
    """A row as it is published. `line` is for messages."""

    path: Path
    line: int
    label: str
    text: str
    second: str | None = None
    title: str | None = None
    language: str | None = None


def malformed(path: Path, line: int, problem: str) -> UserError:
    """Returns the error for a line that is not as its layout says."""
    return UserError(f"{path}, line {line}, {problem}. Mend it, or download the file again.")


def paths(layout: Layout, folder: Path, name: str) -> dict[str, Path]:
    """Returns the path of each class where classes are kept apart, or else one path, under ""."""
    labels = layout.values if "{label}" in name else ("",)
    return {label: folder / name.replace("{label}", label) for label in labels}


def read(layout: Layout, folder: Path, name: str) -> Iterator[PublishedRow]:
    """Yields the rows of the file of this name, or of each class's file."""
    for label, path in paths(layout, folder, name).items():
        try:
            for record in _READERS[layout.format](layout, path):
                yield record._replace(label=label) if label else record
        except OSError as error:
            raise UserError(
                f"{error.filename or path} cannot be read: {error.strerror}. "
                "Check the path, or download the benchmark again."
            ) from error


def _lines(layout: Layout, path: Path) -> Iterator[str]:
    # Only a line feed ends a line: these files hold other breaks, such as U+0085, inside texts.
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield line.decode("utf-8-sig")
            except UnicodeDecodeError:
                try:
                    yield line.decode(layout.encoding)
                except UnicodeDecodeError:
                    raise malformed(path, number, "is not UTF-8 text") from None


def _record(layout: Layout, path: Path, line: int, cells: Mapping[Column, object]) -> PublishedRow:
    def cell(column: Column) -> str:
        value = cells.get(column)
        if not isinstance(value, str | int | float):
            raise malformed(path, line, f"has no column {column!r}")
        return value if isinstance(value, str) else json.dumps(value)

    label = next((column for column in layout.label if column in cells), layout.label[0])
    optional = (layout.second, layout.title, layout.language)
    extras = (None if column is None else cell(column) for column in optional)
    return PublishedRow(path, line, cell(label).strip(), cell(layout.text), *extras)


def _table(
    layout: Layout, path: Path, rows: Iterator[tuple[int, list[str]]]
) -> Iterator[PublishedRow]:
    header: list[str] = []
    width = 0
    for line, row in rows:
        if not "".join(row).strip():
            continue
        width = width or len(row)
        if layout.header and not header:
            header = row
            if layout.text not in header:
                raise malformed(path, line, f"is not a header with the column {layout.text!r}")
            continue
        # Where the label is "whatever comes last", the published rows do differ in width.
        if len(row) != width and -1 not in layout.label:
            raise malformed(path, line, f"has {len(row)} columns where the first has {width}")
        cells: dict[Column, object] = {-1: row[-1]}
        cells.update(enumerate(row))
        cells.update(zip(header, row, strict=False))
        yield _record(layout, path, line, cells)


def _tsv(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    """Splits lines at tabs. GLUE has no quoting: a quotation mark is an ordinary character."""
    rows = (line.rstrip("\r\n").split("\t") for line in _lines(layout, path))
    return _table(layout, path, enumerate(rows, 1))


def _csv(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    reader = csv.reader(_lines(layout, path), strict=True)
    try:
        yield from _table(layout, path, ((reader.line_num, row) for row in reader))
    except csv.Error as error:
        raise malformed(path, reader.line_num, f"is not CSV ({error})") from error


def _jsonl(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    for number, line in enumerate(_lines(layout, path), 1):
        if line.strip():
            try:
                cells = json.loads(line)
            except (ValueError, RecursionError):
                cells = None
            if not isinstance(cells, dict):
                raise malformed(path, number, "is not a JSON object")
            yield _record(layout, path, number, cells)


def _text_lines(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    """Reads a row from each line, blank ones too, since the published sizes count them."""
    return (
        PublishedRow(path, number, "", line) for number, line in enumerate(_lines(layout, path), 1)
    )


def _text_files(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    for file in sorted(path.iterdir()):
        if file.suffix == ".txt" and not file.name.startswith("."):
            yield PublishedRow(file, 1, "", "".join(_lines(layout, file)))


def _prefixed(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    """Reads TREC's `COARSE:fine question`."""
    for record in _text_lines(layout, path):
        if record.text.strip():
            label, _, text = record.text.partition(" ")
            yield record._replace(label=label.partition(":")[0], text=text)


def _parallel(layout: Layout, path: Path) -> Iterator[PublishedRow]:
    """Reads TweetEval's `*_text.txt`, with `*_labels.txt` beside it."""
    labels_path = path.with_name(path.name.removesuffix("text.txt") + "labels.txt")
    texts, labels = list(_lines(layout, path)), list(_lines(layout, labels_path))
    if len(texts) != len(labels):
        raise UserError(
            f"{path} has {len(texts)} lines and {labels_path} has {len(labels)}. "
            "Each text needs its label on the same line."
        )
    for number, (label, text) in enumerate(zip(labels, texts, strict=True), 1):
        yield PublishedRow(labels_path, number, label.strip(), text)


_READERS: dict[str, Callable[[Layout, Path], Iterator[PublishedRow]]] = {
    "tsv": _tsv,
    "csv": _csv,
    "jsonl": _jsonl,
    "lines": _text_lines,
    "files": _text_files,
    "prefixed": _prefixed,
    "parallel": _parallel,
}


_TAG = re.compile(r"</?(?:a|b|br|em|font|i|img|nobr|p|strong)(?:\s[^<>]*|/)?>", re.IGNORECASE)
_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4})')


def _entities(text: str) -> str:
    # Without the semicolon, html.unescape would also rewrite the "&copy=" of a web address.
    return re.sub(r"&#?\w{1,32};", lambda match: html.unescape(match[0]), text)


def _broken_entities(text: str) -> str:
    """Restores the ampersand of an entity, where AG News has a space."""
    return re.sub(r"(?:^| )(#\d+|quot|amp|lt|gt|nbsp|hellip);", r"&\1;", text)


def _tags(text: str) -> str:
    """Removes only HTML's own tags, since news has stock symbols in angle brackets."""
    return _TAG.sub(" ", text)


def _escapes(text: str) -> str:
    def undo(match: re.Match[str]) -> str:
        code = match[0][1:]
        return chr(int(code[1:], 16)) if code[0] == "u" else " " if code in "nrt" else code

    # The round trip joins the two escaped halves of an emoji.
    return _ESCAPE.sub(undo, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _backslashes(text: str) -> str:
    """Removes the backslash that AG News has for a line break, and before each dollar sign."""
    return text.replace("\\$", "$").replace("\\", " ")


_STEPS: dict[str, Callable[[str], str]] = {
    "backslashes": _backslashes,
    "broken-entities": _broken_entities,
    "entities": _entities,
    "escapes": _escapes,
    "tags": _tags,
}


def clean(text: str, markup: Iterable[str]) -> str:
    """Undoes each named kind of markup in turn, and leaves single spaces between words."""
    for name in markup:
        text = _STEPS[name](text)
    return " ".join(text.split())


@cache
def _moses() -> Any:
    # Imported here because it takes most of a second, and detokenizing is optional.
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(lang="en")


def detokenize(text: str) -> str:
    """Joins up the punctuation that a corpus ships split off."""
    # Moses knows neither the Penn Treebank's quotation marks nor its "do n't".
    text = re.sub(r"``|''", '"', text)
    text = re.sub(r"(?<=\w) n ?'t\b", "n't", text)
    return str(_moses().detokenize(text.split(), unescape=False))
