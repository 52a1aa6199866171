"""JSON and JSON Lines, in the shapes that pandas, Hugging Face and people write."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from efl_fairseq.corpus.limits import MAX_NESTING
from efl_fairseq.corpus.readers import names
from efl_fairseq.corpus.readers.table import HEAD_ROWS, Row, Table
from efl_fairseq.errors import UserError, listed

Values = Iterator[tuple[int, Any]]


def parse_json(text: str, line: int = 1) -> Any:
    """`line` is where `text` starts in its file."""
    too_deep = UserError(
        f"The JSON from line {line} is nested more than {MAX_NESTING} deep, which is the limit."
    )
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise UserError(
            f"Line {line + error.lineno - 1} is not valid JSON at column {error.colno} "
            f"({error.msg.removesuffix(' at')}). Mend it, or give --input-format if it is not JSON."
        ) from None
    except ValueError:
        raise UserError(f"The JSON from line {line} has a number too long to read.") from None
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        if not nested:
            return value
        level = list(chain.from_iterable(nested))
    raise too_deep


def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except UserError:
        return False
    return True


def line_values(lines: Iterable[str]) -> Values:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, parse_json(line.rstrip(), number)


def document_values(document: Any) -> Values:
    """The rows of a whole document, numbered from 1."""
    if isinstance(document, dict):
        document = _unfold(document)
    return enumerate(document if isinstance(document, list) else [document], 1)


def _unfold(document: dict[str, Any]) -> list[Any]:
    values = list(document.values())
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        return [document["columns"], *document["data"]]
    if any(names.name_key(k) in names.TEXT and isinstance(v, str) for k, v in document.items()):
        return [document]
    tables = [k for k, v in document.items() if isinstance(v, list) and v and type(v[0]) is dict]
    if len(tables) > 1:
        raise UserError(f"There are rows under each of {listed(tables)}. Save one as a file.")
    if tables:
        return list(document[tables[0]])
    keys = {names.name_key(key) for key in document}
    if values and all(isinstance(value, dict) for value in values):
        indices = dict.fromkeys(chain.from_iterable(values))
        if not all(map(str.isdigit, indices)) and not keys & names.TEXT:
            return values
        return [{name: column.get(i) for name, column in document.items()} for i in indices]
    if values and all(isinstance(value, list) for value in values):
        if len(values) > 1 and not ("text" in keys or keys & names.LABEL):
            return [{"text": text, "label": k} for k, texts in document.items() for text in texts]
        if len(set(map(len, values))) > 1:
            raise UserError(f"The lists {listed(document)} differ in length. Make them match.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    sentences = sum(" " in key for key in document) > len(document) / 2
    if sentences and len(set(map(repr, values))) < len(values):
        return [{"text": text, "label": label} for text, label in document.items()]
    return [document] if document else []


def _fields(number: int, value: Any) -> dict[str, object]:
    if isinstance(value, list):
        raise UserError(f'Row {number} is a list among objects. Write it as {{"text": ...}}.')
    return value if isinstance(value, dict) else {"text": value}


def all_keys(values: Iterable[tuple[int, Any]]) -> list[str]:
    return list({key: None for number, value in values for key in _fields(number, value)})


def object_table(values: Values, columns: list[str] | None) -> Table:
    """Without `columns`, those of the first rows stand for all."""
    head = list(islice(values, HEAD_ROWS))
    rows = (Row(number, _fields(number, value)) for number, value in chain(head, values))
    named = any(isinstance(value, dict) for _, value in head)
    return Table(columns or all_keys(head), named, rows)
