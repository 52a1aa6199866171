"""Rasa's training data in YAML, or in the Markdown that came before it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.table import Row, Table

_YAML = re.compile(r"^nlu:[ \t]*(#.*)?\r?$", re.MULTILINE)
_MARKDOWN = re.compile(r"^##[ \t]*intent:", re.MULTILINE)
_HEADING = re.compile(r"##\s*(\w+):(.*)")
_ITEM = re.compile(r"\s*[-*+]\s*(.*)")
# `[Berlin](city)`, `[Berlin]{"entity": "city"}`, or with a list of such objects.
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\}\])")

Example = tuple[str, str]


def is_rasa(start: str, ending: str) -> bool:
    return ending in (".yml", ".yaml") or bool(_YAML.search(start) or _MARKDOWN.search(start))


def rasa_table(lines: Iterable[str]) -> Table:
    """Synonyms, patterns, lookup tables and stories are no examples."""
    text = "".join(lines)
    is_markdown = _MARKDOWN.search(text) and not _YAML.search(text)
    rows = (
        Row(number, {"text": _ENTITY.sub(r"\1", example).strip(), "intent": intent})
        for number, (example, intent) in enumerate((_markdown if is_markdown else _yaml)(text), 1)
    )
    return Table(["text", "intent"], True, rows, format="Rasa")


def _parse(text: str) -> Any:
    import yaml

    try:
        # This loader makes only strings, lists and mappings, so the intent `yes` stays a word.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1}" if mark else "This"
        raise UserError(f"{place} is not valid YAML. Mend it.") from None


def _yaml(text: str) -> Iterator[Example]:
    document = _parse(text)
    if not isinstance(document, dict) or not isinstance(document.get("nlu"), list):
        raise UserError(
            "This YAML has no list under `nlu`, and only Rasa's training data is read from YAML. "
            "Save the rows as CSV or JSON."
        )
    for entry in document["nlu"]:
        if isinstance(entry, dict) and isinstance(intent := entry.get("intent"), str):
            yield from ((example, intent) for example in _examples(entry.get("examples"), intent))


def _examples(given: Any, intent: str) -> Iterator[str]:
    """A block of lines that start with a dash, or a list whose items may carry metadata."""
    if isinstance(given, str):
        lines = [line.strip() for line in given.split("\n")]
        yield from (line.removeprefix("-") for line in lines if line and line[0] != "#")
        return
    for item in given or ():
        example = item.get("text") if isinstance(item, dict) else item
        if not isinstance(example, str):
            raise UserError(
                f"An example of the intent {intent[:60]!r} is not a text. "
                "Write `examples: |` above the list."
            )
        yield example


def _markdown(text: str) -> Iterator[Example]:
    intent = None
    for line in re.sub("<!--.*?-->", "", text, flags=re.DOTALL).split("\n"):
        if heading := _HEADING.match(line):
            intent = heading[2].strip() if heading[1] == "intent" else None
        elif intent and (item := _ITEM.match(line)):
            yield item[1], intent
