"""Undoes what publishing did to a benchmark's texts: escapes, HTML and tokenization."""

import html
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

_TAG = re.compile(r"</?(?:a|b|br|em|font|i|img|nobr|p|strong)(?:\s[^<>]*|/)?>", re.IGNORECASE)
_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4})')


def _entities(text: str) -> str:
    # Without the semicolon, html.unescape would also rewrite the "&copy=" of a web address.
    return re.sub(r"&#?\w{1,32};", lambda match: html.unescape(match[0]), text)


def _broken_entities(text: str) -> str:
    """AG News has a space where the ampersand was."""
    return re.sub(r"(?:^| )(#\d+|quot|amp|lt|gt|nbsp|hellip);", r"&\1;", text)


def _tags(text: str) -> str:
    """Only HTML's own tags, since news has stock symbols in angle brackets."""
    return _TAG.sub(" ", text)


def _escapes(text: str) -> str:
    def undo(match: re.Match[str]) -> str:
        code = match[0][1:]
        return chr(int(code[1:], 16)) if code[0] == "u" else " " if code in "nrt" else code

    # The round trip joins the two escaped halves of an emoji.
    return _ESCAPE.sub(undo, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _backslashes(text: str) -> str:
    """AG News has a bare backslash for a line break, and one before each dollar sign."""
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
    # Moses knows neither the Penn Treebank's quotation marks nor its "do n't".
    text = re.sub(r"``|''", '"', text)
    text = re.sub(r"(?<=\w) n ?'t\b", "n't", text)
    return str(_moses().detokenize(text.split(), unescape=False))
