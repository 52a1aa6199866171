"""Brings out what is nested in a table's rows: texts in objects, in lists and in chats, and labels.

A value inside an object becomes a column with a dotted name, such as `ticket.body`. The object
stays too, so that output keeps all that the input had. Where the texts are in a list, each item
becomes a row, with the fields of the row that held it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from efl_fairseq.corpus.cells import MAX_NESTING, count_words
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.answers import objects
from efl_fairseq.tables.readers.columns import Column, profile_table
from efl_fairseq.tables.readers.label_sets import structured
from efl_fairseq.tables.readers.table import (
    HEAD_ROWS,
    ReadOptions,
    Request,
    Route,
    Row,
    Table,
    Tally,
    numbered,
)

_SPEAKERS = dict.fromkeys(("user", "human"), "user") | dict.fromkeys(
    ("assistant", "model", "gpt", "chatbot", "bot"), "assistant"
)
_SPEECH = ("content", "value", "parts", "text", "message")
# A reply of more words is an answer, and no label.
_LABEL_WORDS = 8
# Lists whose items are pieces of one text or of its annotation, and never rows.
_PIECES = names.word_set("parts tokens words spans entities options labels choices")
_SPAN_STARTS = names.word_set("start startoffset offset beginoffset")
# Enough for any record. Objects whose keys are ids have as many routes as values.
_MOST_ROUTES = 200


def with_inner_texts(table: Table, request: Request, expected: Iterable[str]) -> Table:
    """Gives columns to the nested values that were asked for, or that are the rows' only texts."""
    head = (table := _with_parsed_cells(table)).peek()
    if not any(isinstance(cell, dict | list) for row in head for cell in row.fields.values()):
        return table
    asked, paths = [*request.options.columns, *expected], [table.path]
    for _ in range(MAX_NESTING):
        table = _with_pieces(_with_chat(_with_routes(table, _wrapped(table)), request.warnings))
        # A dotted name may start from the top of the document, or from any list on the way.
        shortened = {n: n[len(p) + 1 :] for n in asked for p in paths if n.startswith(f"{p}.")}
        texts = [shortened.get(name, name) for name in request.options.text_columns]
        if not (route := _list_of_texts(table, texts, [shortened.get(n, n) for n in expected])):
            break
        table, path = _unrolled(table, route), ".".join(route)
        request.warnings.append(f"Each item of {path!r} is read as a row.")
        paths += [path, *(f"{outer}.{path}" for outer in paths if outer)]
    outer, inner = profile_table(table, head := table.peek()), _inner_columns(table, head)
    routes = {c.name: c.route for c in text_candidates([*outer, *inner]) if c.route}
    known = {column.name: column.route or (column.name,) for column in (*outer, *inner)}
    for name in asked:
        short = "text" if name in paths else shortened.get(name, name)
        route = known.get(short) or tuple(short.split("."))
        if name not in table.columns and any(_follow(r.fields, route) is not None for r in head):
            routes[name] = route
    return _with_routes(replace(table, routes=routes), routes)


def with_inner_labels(
    table: Table, rows: list[Row], options: ReadOptions
) -> tuple[Table, list[Row]]:
    """Gives a column to each value inside the rows' objects that could be a label."""
    sample = rows[:: len(rows) // HEAD_ROWS + 1]
    plain = (c for c in profile_table(table, sample) if c.key in names.CLEAR_LABEL and c.values)
    if not options.label_columns and any(not column.holds_objects for column in plain):
        return table, rows
    inner = _inner_columns(table, sample)
    spans = {
        column.route[:-1] for column in inner if names.name_key(column.route[-1]) in _SPAN_STARTS
    }
    inner = [column for column in inner if column.route[:-1] not in spans and not column.is_prose]
    if not (routes := {c.name: c.route for c in inner if c.name not in table.columns}):
        return table, rows
    table = _with_routes(replace(table, rows=iter(rows), routes=table.routes | routes), routes)
    return table, list(table.rows)


def text_candidates(columns: list[Column]) -> list[Column]:
    """Leaves out the inner columns, except the texts of rows that have none of their own."""
    outer = [column for column in columns if not column.route]
    has_text = any(column.is_text for column in outer)
    inner = [
        column
        for column in columns
        if column.route and column.is_text
        if not has_text or names.name_key(column.route[0]) in names.TEXT
    ]
    return [column for column in outer if not column.holds_objects] + inner if inner else outer


def holds_text(value: object) -> bool:
    """Says whether it has prose anywhere, a string under a text's name, or a text file's name."""
    return any(
        count_words(leaf) >= 4 or leaf.endswith(".txt") or names.name_key(route[-1]) in names.TEXT
        for route, _, leaf in _leaves(value, ("",))
        if isinstance(leaf, str)
    )


def _leaves(value: object, route: Route, at: Route = ()) -> Iterator[tuple[Route, Route, object]]:
    """Yields each plain value with its route, and the route of the first list on the way."""
    if isinstance(value, dict):
        for key, inner in islice(value.items(), _MOST_ROUTES):
            yield from _leaves(inner, (*route, str(key)), at)
    elif isinstance(value, list):
        for item in value[:20]:
            yield from _leaves(item, route, at or route)
    else:
        yield route, at, value


def _follow(value: object, route: Route) -> object:
    """Returns what is at the end of a route. Through a list, that is a list of all the ends."""
    if isinstance(value, list) and route:
        ends = [end for item in value if (end := _follow(item, route)) is not None]
        return [item for end in ends for item in (end if isinstance(end, list) else [end])]
    if not route:
        return value
    return _follow(value.get(route[0]), route[1:]) if isinstance(value, dict) else None


def _inner_columns(table: Table, rows: Sequence[Row]) -> list[Column]:
    nested = (
        item for row in rows for item in row.fields.items() if isinstance(item[1], dict | list)
    )
    routes = dict.fromkeys(route for name, cell in nested for route, _, _ in _leaves(cell, (name,)))
    # What a wrapper holds may have columns already.
    inner = [r for r in routes if r[1:] and not (r[0] in names.WRAPPERS and r[1] in table.columns)]
    return [
        Column(name, name, 0, [_follow(row.fields, route) for row in rows], rows, route=route)
        for route in sorted(inner, key=len)[:_MOST_ROUTES]
        for name in [".".join(route)]
    ]


def _with_routes(table: Table, routes: dict[str, Route]) -> Table:
    def filled(row: Row) -> Row:
        lacking = [name for name in routes if row.fields.get(name) is None]
        return row._replace(
            fields=row.fields | {n: _follow(row.fields, routes[n]) for n in lacking}
        )

    columns = list(dict.fromkeys([*table.columns, *routes]))
    return replace(table, columns=columns, rows=map(filled, table.rows)) if routes else table


def _with_parsed_cells(table: Table) -> Table:
    """Parses the objects that a flat file holds as JSON, if it has no text outside them."""
    head = table.peek()
    cells = (item for row in head[:1] for item in row.fields.items())
    nested = [name for name, cell in cells if str(cell)[:2] in ('{"', "{'", "[{")]
    if not (nested and table.named) or any(c.is_text for c in profile_table(table, head)):
        return table
    rows = (
        row._replace(fields=row.fields | {n: structured(row.fields.get(n)) for n in nested})
        for row in table.rows
    )
    return replace(table, rows=rows)


def _with_pieces(table: Table) -> Table:
    """Adds the column `text` where each row has its text in pieces, cut around its entities."""

    key = "parts" if "parts" in table.columns else "data"
    if "text" in table.columns or key not in table.columns:
        return table

    def pieces(row: Row) -> list[str]:
        return [str(each["text"]) for each in objects(row.fields.get(key)) if "text" in each]

    texts = list(map(pieces, table.peek()))
    # `data` may as well be a page of whole texts, but those do not meet at a space.
    joints = [a[-1:] + b[:1] for text in texts for a, b in pairwise(text)]
    is_cut = key == "parts" or sum(" " in joint for joint in joints) > len(joints) / 2
    if not (any(texts) and is_cut):
        return table
    rows = (row._replace(fields=row.fields | {"text": "".join(pieces(row))}) for row in table.rows)
    return replace(table, columns=[*table.columns, "text"], rows=rows)


def _wrapped(table: Table) -> dict[str, Route]:
    """Returns the routes into a labelling tool's `data`, unless the rows have their own text."""
    head = table.peek()
    routes: dict[str, Route] = {
        str(key): (wrapper, key)
        for row in head
        for wrapper in names.WRAPPERS
        if isinstance(inner := row.fields.get(wrapper), dict)
        for key in inner
    }
    if routes and not {"annotations", "responses"} & set(table.columns):
        return {} if any(column.is_text for column in profile_table(table, head)) else routes
    return routes


def _list_of_texts(table: Table, asked: list[str], expected: list[str]) -> Route:
    """Returns the route of the list whose items should be the rows, if there is one."""
    cells: dict[tuple[Route, Route], list[object]] = defaultdict(list)
    for row in (head := table.peek()):
        for route, at, leaf in _leaves(row.fields, ()):
            if not (route[0] in names.WRAPPERS and route[1:] and route[1] in table.columns):
                cells[route, at].append(leaf)
    texts = {}
    for (route, at), leaves in islice(cells.items(), 10 * _MOST_ROUTES):
        name, key = ".".join(route), names.name_key(route[-1])
        # Where `text` itself is a list, it is a mistake that is reported with its row.
        if at and name in (*asked, *expected) and (at != route or key not in names.TEXT):
            return at
        if Column(name, name, 0, leaves, head, route=route).is_text:
            texts[route] = at
    lists = [at for at in dict.fromkeys(texts.values()) if at and at[-1] not in _PIECES]
    examples = [at for at in lists if names.ends_with(at[-1], names.EXAMPLES)]
    if asked or "text" in table.columns or (() in texts.values() and not examples):
        return ()
    lists = examples or [at for at in lists if at not in texts]
    lists = [at for at in lists if names.ends_with(at[-1], names.RECORDS)] or lists
    if len(lists) > 1:
        options = listed(".".join(route) for route, at in texts.items() if at in lists)
        raise UserError(f"There are texts in several lists. Give --text-column one of {options}.")
    return lists[0] if lists else ()


def _unrolled(table: Table, route: Route) -> Table:
    def without(fields: Any, route: Route) -> Any:
        rest = {key: value for key, value in fields.items() if key != route[0]}
        if route[1:] and isinstance(inner := fields.get(route[0]), dict):
            return rest | {route[0]: without(inner, route[1:])}
        return rest

    def records() -> Iterator[dict[str, object]]:
        for row in table.rows:
            shared, items = without(row.fields, route), _follow(row.fields, route)
            for wrapper in names.WRAPPERS:
                # What a wrapper holds has been copied out of it.
                if isinstance(shared.get(wrapper), dict) and route[0] in shared[wrapper]:
                    del shared[wrapper]
            is_class = names.ends_with(route[-1], names.EXAMPLES)
            if is_class and not any(names.name_key(key) in names.CLEAR_LABEL for key in shared):
                name = "displayName" if "displayName" in shared else "name"
                shared = {"label" if key == name else key: cell for key, cell in shared.items()}
            for item in items if isinstance(items, list) else []:
                if isinstance(item, dict):
                    yield shared | item
                else:
                    # A list beside a list of texts may have an item for each, and is no label set.
                    yield {k: v for k, v in shared.items() if type(v) is not list} | {"text": item}

    unrolled = replace(table, rows=numbered(records()))
    columns = dict.fromkeys(name for row in unrolled.peek() for name in row.fields)
    return replace(unrolled, columns=list(columns))


def chat_turns(value: object) -> Iterator[tuple[str, str]]:
    """Yields who speaks, "user" or "assistant", and what, for each turn of a chat in the value."""
    if isinstance(value, list):
        yield from filter(None, map(_turn, value))
    elif turn := _turn(value):
        yield turn
    elif isinstance(value, dict):
        for inner in value.values():
            yield from chat_turns(inner)


def _turn(value: object) -> tuple[str, str] | None:
    if not isinstance(value, dict):
        return None
    role = next((str(value[key]) for key in ("role", "from", "author") if key in value), "")
    # A message with a label of its own is a row.
    if not (speaker := _SPEAKERS.get(role.lower())) or names.CLEAR_LABEL & value.keys():
        return None
    said = _leaves({key: value[key] for key in _SPEECH if key in value}, ())
    pieces = [leaf for route, _, leaf in said if route[-1] in _SPEECH and isinstance(leaf, str)]
    return (speaker, "\n".join(pieces)) if pieces else None


def _with_chat(table: Table, warnings: list[str]) -> Table:
    """Adds the columns `text`, for what the user says, and `assistant`, for the last reply."""
    head = table.peek()
    speakers = {who for row in head for who, _ in chat_turns(row.fields)}
    if "user" not in speakers or any(
        column.key in names.TEXT - {"prompt"} and column.words
        for column in profile_table(table, head)
    ):
        return table

    def rows() -> Iterator[Row]:
        shots = Tally()
        for row in table.rows:
            turns = list(chat_turns(row.fields))
            questions = [said for who, said in turns if who == "user"]
            replies = [said for who, said in turns if who == "assistant"]
            if questions[1:] and replies and max(map(count_words, replies)) <= _LABEL_WORDS:
                # Earlier turns that are answered with labels are examples for a language model.
                questions = questions[-1:]
                shots.add(row.number)
            added: dict[str, object] = {"text": "\n".join(questions)}
            if "assistant" in speakers:
                is_answered = bool(turns) and turns[-1][0] == "assistant"
                added["assistant"] = structured(replies[-1]) if is_answered else None
            yield Row(row.number, row.fields | added)
        shots.report(
            warnings, "Only the last question and its answer are read from the chat in {}."
        )

    added = ["text", "assistant"] if "assistant" in speakers else ["text"]
    return replace(table, columns=list(dict.fromkeys([*table.columns, *added])), rows=rows())
