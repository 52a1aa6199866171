"""Finds the rows in JSON and JSON Lines, and in Rasa's YAML and Markdown.

A document may have its records at any depth, beside lists of other things. They are the list that
holds texts. Without such a list, the document has one of the shapes that pandas and people write.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from efl_fairseq.corpus.cells import MAX_NESTING
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.data_sets import feature_names, joined, split_table
from efl_fairseq.tables.readers.grid import grid_table
from efl_fairseq.tables.readers.nested import chat_turns, holds_text
from efl_fairseq.tables.readers.table import ANY_COLUMN, HEAD_ROWS, Request, Row, Table, numbered

# Each value with the number of its row.
Values = Iterator[tuple[int, Any]]

_CLASS_NAMES = ("label_names", "class_names", "id2label", "classes", "labels")
_RASA_YAML = re.compile(r"^nlu:[ \t]*(#.*)?\r?$", re.MULTILINE)
_RASA_MARKDOWN = re.compile(r"^##[ \t]*intent:", re.MULTILINE)
# `[Berlin](city)`, `[Berlin]{"entity": "city"}`, or with a list of such objects.
_RASA_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\}\])")


def parse_json(text: str, line: int = 1) -> Any:
    """Parses a text that starts at `line` of its file."""
    try:
        # Hand-made files have raw tabs and line breaks in their strings.
        level = [value := json.loads(text, strict=False)]
        for _ in range(MAX_NESTING + 1):
            inner = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
            if not inner:
                return value
            level = list(chain.from_iterable(inner))
    except json.JSONDecodeError as error:
        raise UserError(
            f"Line {line + error.lineno - 1} is not valid JSON at column {error.colno} "
            f"({error.msg.removesuffix(' at')}). Mend it, or give --input-format if it is not JSON."
        ) from None
    except ValueError:
        raise UserError(f"The JSON from line {line} has a number too long to read.") from None
    except RecursionError:
        pass
    raise UserError(f"The JSON from line {line} is nested more than {MAX_NESTING} deep, the limit.")


def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except UserError:
        return False
    return True


def line_values(lines: Iterable[str]) -> Values:
    return ((n, parse_json(line.rstrip(), n)) for n, line in enumerate(lines, 1) if line.strip())


def values_table(values: Values, request: Request, columns: list[str] | None = None) -> Table:
    """Makes a row of each value. Without `columns`, those of the first rows stand for all."""
    head = list(islice(values, HEAD_ROWS))
    values = chain(head, values)
    if head and _is_cells(head[0][1]):
        return grid_table(((n, v if isinstance(v, list) else [v]) for n, v in values), request)
    rows = (Row(number, _fields(number, value)) for number, value in values)
    named = any(isinstance(value, dict | list) for _, value in head)
    return Table(columns or all_keys(head) or [], named, rows)


def all_keys(values: Iterable[tuple[int, Any]]) -> list[str] | None:
    """Returns the keys of all the rows, or None if the rows are lists of cells."""
    keys: dict[str, object] = {}
    for number, value in values:
        if not keys and _is_cells(value):
            return None
        keys.update(dict.fromkeys(_fields(number, value)))
    return list(keys)


def _is_cells(value: Any) -> bool:
    """Says whether it is a list, other than one of objects or spaCy's `[text, {"cats": ...}]`."""
    is_annotated = isinstance(value, list) and list(map(type, value)) == [str, dict]
    return isinstance(value, list) and not (
        _is_rows(value) or (is_annotated and "cats" in value[1])
    )


def _fields(number: int, value: Any) -> dict[str, object]:
    if _is_cells(value):
        raise UserError(f'Row {number} is a list among objects. Write it as {{"text": ...}}.')
    if isinstance(value, list):
        return {"items": value} if _is_rows(value) else {"text": value[0], **value[1]}
    return value if isinstance(value, dict) else {"text": value}


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def document_table(document: Any, request: Request) -> Table:
    """Reads the rows of a whole document, numbered from 1."""
    if not isinstance(document, dict):
        return _part_table(document if isinstance(document, list) else [document], request)
    if isinstance(rasa := document.get("rasa_nlu_data"), dict):
        keys = ("common_examples", "intent_examples")
        return _part_table([r for k in keys if _is_rows(rasa.get(k)) for r in rasa[k]], request)
    parts = _splits(document) or _record_lists(document, request)
    if not parts:
        return _part_table(document, request)
    titles = list(parts) if request.options.split in parts else _titles(parts)
    openers = {
        title: partial(_part_table, part, request, path)
        for title, (path, part) in zip(titles, parts.items(), strict=True)
    }
    if any(map(names.is_split, titles)) or request.options.split in titles:
        table = split_table(openers, request)
    elif len(parts) == 1:
        table = openers[titles[0]]()
    elif len({frozenset(part[0]) for part in parts.values()}) == 1 and not any(
        _has_key(part[0], names.CLEAR_LABEL) for part in parts.values()
    ):
        table = joined({title: opener() for title, opener in openers.items()}, "group")
    else:
        table = split_table(openers, request)
    return replace(table, class_names=_class_names(document))


def _titles(paths: Collection[str]) -> list[str]:
    """Names each dotted path by the last of its keys that tells it from the others."""
    levels = zip(*(reversed(path.split(".")) for path in paths), strict=False)
    return list(next((keys for keys in levels if len(set(keys)) == len(paths)), paths))


def _part_table(part: Any, request: Request, path: str = "") -> Table:
    rows = _unfold(part) if isinstance(part, dict) else part
    table = values_table(enumerate(rows, 1), request, all_keys(enumerate(rows, 1)))
    return replace(table, path=path)


def _has_key(record: Any, vocabulary: frozenset[str]) -> bool:
    return isinstance(record, dict) and any(names.name_key(key) in vocabulary for key in record)


def _is_one_row(document: dict[str, Any]) -> bool:
    """Says whether it has a text of its own, or a labelling tool's object of texts."""
    return any(
        names.name_key(key) in names.TEXT and isinstance(value, str)
        for fields in (document, *map(document.get, names.WRAPPERS))
        if isinstance(fields, dict)
        for key, value in fields.items()
    )


def _is_keyed(node: dict[str, Any]) -> bool:
    """Says whether it holds records by their ids."""
    first = list(islice(node.values(), 20))
    if len(first) < 2 or not all(isinstance(record, dict) for record in first):
        return False
    shared = set(first[0]).intersection(*first)
    return any(
        isinstance(first[0][key], str) and holds_text({key: first[0][key]}) for key in shared
    )


def _splits(document: dict[str, Any]) -> dict[str, Any]:
    """Returns the parts of a document that are named as splits."""
    filled = [key for key, value in document.items() if isinstance(value, list | dict) and value]
    named = list(filter(names.is_split, filled))
    # `train` is also a class, beside `bus`.
    holds_texts = any(isinstance(document[k], list) and type(document[k][0]) is str for k in named)
    if "text" in document or (holds_texts and named != filled):
        return {}
    return {name: document[name] for name in named}


def _object_lists(node: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in node.items():
        if _is_rows(value) and key != "features" and not any(chat_turns(value[:2])):
            yield path + key, value
        elif isinstance(value, dict) and _is_keyed(value):
            yield path + key, list(value.values())
        elif isinstance(value, dict):
            yield from _object_lists(value, f"{path}{key}.")


def _record_lists(document: dict[str, Any], request: Request) -> dict[str, list[Any]]:
    """Returns the lists of objects that may be a document's rows, by their dotted paths."""
    lists = {} if _is_keyed(document) else dict(_object_lists(document))
    options, keys = request.options, {path: path.rpartition(".")[2] for path in lists}
    for path in lists:
        is_named = any(name.startswith(f"{path}.") for name in options.text_columns)
        if is_named or options.split == path:
            return {path: lists[path]}
    if any(options.split in path.split(".") for path in lists):
        return lists
    usual = [path for path in lists if names.ends_with(keys[path], names.RECORDS)]
    paths = [path for path in lists if holds_text(lists[path][:50])]
    if _is_one_row(document):
        if _has_key(document, names.CLEAR_LABEL):
            return {}
        # Its own text may be only a description of the data, or a service's "OK".
        paths = [
            path for path in paths if path in usual or _has_key(lists[path][0], names.CLEAR_LABEL)
        ]
    elif not holds_text(document):
        paths = usual or list(lists)
    if len(paths) > 1 and len(best := [path for path in paths if path in usual]) == 1:
        others = listed(path for path in paths if path not in best)
        request.warnings.append(f"Read {best[0]!r} and not {others}. --split chooses another.")
        paths = best
    return {path: lists[path] for path in paths}


def _class_names(document: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Returns the names that a document gives beside its rows, for labels that are numbers."""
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
    """Returns the rows of an object: of columns, of classes, of texts, or that is itself a row."""
    values, keys = list(document.values()), set(map(names.name_key, document))
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        return [document["columns"], *document["data"]]
    if _is_one_row(document) or any(map(_is_rows, values)):
        return [document]
    inner = [value for value in values if isinstance(value, dict | list)]
    for node in (document, *inner):
        classes = node.items() if isinstance(node, dict) else ()
        if classes and all(_has_key(entry, names.EXAMPLES) for _, entry in classes):
            return [{"name": name} | entry for name, entry in classes]
    if (
        len(inner) == 1
        and isinstance(inner[0], dict)
        and set(map(type, inner[0].values())) == {list}
    ):
        return _unfold(inner[0])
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


def is_rasa(start: str, ending: str) -> bool:
    is_marked = _RASA_YAML.search(start) or _RASA_MARKDOWN.search(start)
    return ending in (".yml", ".yaml") or bool(is_marked)


def rasa_table(text: str) -> Table:
    """Reads the examples of each intent, and no synonyms, patterns, lookup tables or stories."""
    is_markdown = _RASA_MARKDOWN.search(text) and not _RASA_YAML.search(text)
    rows = numbered(
        {"text": _RASA_ENTITY.sub(r"\1", example).strip(), "intent": intent}
        for example, intent in (_rasa_markdown if is_markdown else _rasa_yaml)(text)
    )
    return Table(["text", "intent"], True, rows, format="Rasa")


def _rasa_yaml(text: str) -> Iterator[tuple[str, str]]:
    import yaml

    try:
        # This loader makes only strings, lists and mappings, so the intent `yes` stays a word.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1}" if mark else "This"
        raise UserError(f"{place} is not valid YAML. Mend it.") from None
    if not isinstance(document, dict) or not isinstance(document.get("nlu"), list):
        raise UserError(
            "This YAML has no list under `nlu`, and only Rasa's training data is read from YAML. "
            "Save the rows as CSV or JSON."
        )
    for entry in document["nlu"]:
        if not (isinstance(entry, dict) and isinstance(intent := entry.get("intent"), str)):
            continue
        # The examples are a block of lines that start with a dash, or a list with metadata.
        if isinstance(examples := entry.get("examples") or [], str):
            lines = [line.strip() for line in examples.split("\n")]
            examples = [line.removeprefix("-") for line in lines if line and line[0] != "#"]
        for item in examples:
            example = item.get("text") if isinstance(item, dict) else item
            if not isinstance(example, str):
                raise UserError(
                    f"An example of the intent {intent[:60]!r} is not a text. "
                    "Write `examples: |` above the list."
                )
            yield example, intent


def _rasa_markdown(text: str) -> Iterator[tuple[str, str]]:
    intent = None
    for line in re.sub("<!--.*?-->", "", text, flags=re.DOTALL).split("\n"):
        if heading := re.match(r"##\s*(\w+):(.*)", line):
            intent = heading[2].strip() if heading[1] == "intent" else None
        elif intent and (item := re.match(r"\s*[-*+]\s*(.*)", line)):
            yield item[1], intent
