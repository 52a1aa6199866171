"""Values inside a row's objects, made columns: `data.text`, or a labelling tool's whole `data`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.profile import profile
from efl_fairseq.tables.readers.table import Row, Table

Route = tuple[str, ...]


def with_inner_columns(table: Table, asked: Iterable[str]) -> Table:
    """The objects stay too, so that output keeps all that the input had."""
    head = table.peek()
    if not any(isinstance(cell, dict) for row in head for cell in row.fields.values()):
        return table
    routes = _wrapped(table, head)
    for name in asked:
        route = tuple(name.split("."))
        if name not in table.columns and any(
            _follow(row.fields, route) is not None for row in head
        ):
            routes[name] = route

    def rows() -> Iterator[Row]:
        for row in table.rows:
            lacking = [name for name in routes if row.fields.get(name) is None]
            yield Row(row.number, row.fields | {n: _follow(row.fields, routes[n]) for n in lacking})

    return replace(table, columns=list(dict.fromkeys([*table.columns, *routes])), rows=rows())


def _wrapped(table: Table, head: list[Row]) -> dict[str, Route]:
    """Nothing, if the rows have a text of their own."""
    routes: dict[str, Route] = {}
    for row in head:
        for wrapper in names.WRAPPERS:
            if isinstance(inner := row.fields.get(wrapper), dict):
                routes |= {str(key): (wrapper, key) for key in inner}
    if routes and not {"annotations", "responses"} & set(table.columns):
        for column in profile(table, head):
            is_named = column.key in names.TEXT | names.TITLE | names.PAIRED
            if column.is_prose or (is_named and column.words):
                return {}
    return routes


def _follow(value: object, route: Route) -> object:
    for key in route:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def inner_name(column: str, cell: object, usual: frozenset[str]) -> str | None:
    """How a user would name the likeliest plain value inside an object."""
    if not isinstance(cell, dict):
        return None
    keys = [
        key for key, value in cell.items() if not isinstance(value, dict) and "." not in str(key)
    ]
    keys = [key for key in keys if names.name_key(str(key)) in usual] or keys
    return f"{column}.{keys[0]}" if len(keys) == 1 else None
