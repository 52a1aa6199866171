"""JSON values to rows, in the shapes that pandas, Hugging Face and people write."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.class_names import feature_names
from efl_fairseq.tables.readers.grid import grid_table
from efl_fairseq.tables.readers.json_values import Values
from efl_fairseq.tables.readers.options import Request
from efl_fairseq.tables.readers.splits import is_split, split_table
from efl_fairseq.tables.readers.table import ANY_COLUMN, HEAD_ROWS, Row, Table

_CLASS_NAMES = ("label_names", "class_names", "id2label", "classes", "labels")


def document_table(document: Any, request: Request) -> Table:
    """The rows of a whole document, numbered from 1."""
    if not isinstance(document, dict):
        return _list_table(document if isinstance(document, list) else [document], request)
    document = _unwrapped(document)
    if parts := _splits(document):
        openers = {name: partial(_part_table, document[name], request) for name in parts}
        table = split_table(openers, request)
    else:
        table = _list_table(_unfold(document), request)
    if parts or any(map(_is_rows, document.values())):
        table.class_names = _class_names(document)
    return table


def values_table(values: Values, request: Request, columns: list[str] | None = None) -> Table:
    """Without `columns`, those of the first rows stand for all."""
    head = list(islice(values, HEAD_ROWS))
    values = chain(head, values)
    if head and _is_cells(head[0][1]):
        grid = ((n, value if isinstance(value, list) else [value]) for n, value in values)
        return grid_table(grid, request.options, request.wanted, request.warnings)
    rows = (Row(number, _fields(number, value)) for number, value in values)
    named = any(isinstance(value, dict | list) for _, value in head)
    return Table(columns or all_keys(head) or [], named, rows)


def all_keys(values: Iterable[tuple[int, Any]]) -> list[str] | None:
    """None if the rows are lists of cells."""
    keys: dict[str, object] = {}
    for number, value in values:
        if not keys and _is_cells(value):
            return None
        keys.update(dict.fromkeys(_fields(number, value)))
    return list(keys)


def _list_table(rows: list[Any], request: Request) -> Table:
    return values_table(enumerate(rows, 1), request, all_keys(enumerate(rows, 1)))


def _part_table(part: Any, request: Request) -> Table:
    return _list_table(_unfold(part) if isinstance(part, dict) else part, request)


def _is_cells(value: Any) -> bool:
    """A list is a row of cells, unless it is spaCy's `[text, {"cats": ...}]`."""
    is_annotated = isinstance(value, list) and list(map(type, value)) == [str, dict]
    return isinstance(value, list) and not (is_annotated and "cats" in value[1])


def _fields(number: int, value: Any) -> dict[str, object]:
    if _is_cells(value):
        raise UserError(f'Row {number} is a list among objects. Write it as {{"text": ...}}.')
    if isinstance(value, list):
        return {"text": value[0], **value[1]}
    return value if isinstance(value, dict) else {"text": value}


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    """Rasa keeps its rows a level down, beside synonyms and patterns."""
    if isinstance(rasa := document.get("rasa_nlu_data"), dict):
        keys = ("common_examples", "intent_examples")
        examples = [row for key in keys if _is_rows(rasa.get(key)) for row in rasa[key]]
        return {"rows": examples} if examples else {}
    return document


def _is_one_row(document: dict[str, Any]) -> bool:
    """Whether it has a text of its own, or a labelling tool's object of texts."""
    inner = [document.get(key) for key in names.WRAPPERS]
    return any(
        names.name_key(key) in names.TEXT and isinstance(value, str)
        for fields in (document, *inner)
        if isinstance(fields, dict)
        for key, value in fields.items()
    )


def _splits(document: dict[str, Any]) -> list[str]:
    """The keys that each hold a table, if they are splits or there are several."""
    filled = [key for key, value in document.items() if isinstance(value, list | dict) and value]
    named = [key for key in filled if is_split(key)]
    # `train` is also a class, beside `bus`.
    holds_texts = any(isinstance(document[k], list) and type(document[k][0]) is str for k in named)
    if named and (not holds_texts or named == filled):
        return [] if "text" in document else named
    tables = [key for key in filled if _is_rows(document[key]) and key != "features"]
    return tables if len(tables) > 1 and not _is_one_row(document) else []


def _class_names(document: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The names that a document gives beside its rows, for labels that are numbers."""
    if _is_rows(document.get("features")):
        described = (each for each in document["features"] if isinstance(each, dict))
        return {str(each.get("name")): feature_names(each.get("type")) for each in described}
    for key in _CLASS_NAMES:
        given = document.get(key)
        if isinstance(given, list):
            given = {str(number): name for number, name in enumerate(given)}
        if isinstance(given, dict) and set(map(type, given.values())) == {str}:
            return {ANY_COLUMN: given}
    return {}


def _unfold(document: dict[str, Any]) -> list[Any]:
    values = list(document.values())
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        return [document["columns"], *document["data"]]
    if _is_one_row(document):
        return [document]
    if tables := [v for k, v in document.items() if _is_rows(v) and k != "features"]:
        return list(tables[0])
    keys = {names.name_key(key) for key in document}
    if values and all(isinstance(value, dict) for value in values):
        indices = dict.fromkeys(chain.from_iterable(values))
        if not all(map(str.isdigit, indices)) and not keys & names.TEXT:
            return values
        return [{name: column.get(i) for name, column in document.items()} for i in indices]
    if values and all(isinstance(value, list) for value in values):
        if len(values) == 1 and values[0] and isinstance(values[0][0], list):
            return list(values[0])
        if len(values) > 1 and not ("text" in keys or keys & names.LABEL):
            return [{"text": text, "label": k} for k, texts in document.items() for text in texts]
        if len(set(map(len, values))) > 1:
            raise UserError(f"The lists {listed(document)} differ in length. Make them match.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    sentences = sum(" " in key for key in document) > len(document) / 2
    if sentences and len(set(map(repr, values))) < len(values):
        return [{"text": text, "label": label} for text, label in document.items()]
    return [document] if document else []
