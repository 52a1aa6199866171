"""UCA's six edits of a text.

A character is a grapheme cluster, so an accent, a vowel sign or a joined emoji stays whole. A word
is what spaces set apart or, in a script written without spaces, one character. A rate above zero
always touches at least one unit, and a deletion always leaves one.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import regex

T = TypeVar("T")

_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibt}]"
_UNSPACED = regex.compile(_UNSPACED_SCRIPTS)
_CHARACTER = regex.compile(r"\X")
_LETTERS = rf"(?:(?=\w)(?!{_UNSPACED_SCRIPTS})\X)+"
# Unlike a word, a term leaves out the punctuation around it, so that it can be looked up.
_TERM = regex.compile(rf"{_LETTERS}(?:['’-]{_LETTERS})*|\X")
_MOST_TERMS_IN_A_PHRASE = 8


class _Word(NamedTuple):
    text: str
    unspaced: bool
    gap: str = ""


def _split(text: str) -> list[_Word]:
    words: list[_Word] = []
    for character in _CHARACTER.findall(text):
        if character.isspace():
            if words:
                words[-1] = words[-1]._replace(gap=words[-1].gap + character)
        elif _UNSPACED.match(character):
            words.append(_Word(character, unspaced=True))
        elif words and not words[-1].gap and not words[-1].unspaced:
            words[-1] = _Word(words[-1].text + character, unspaced=False)
        else:
            words.append(_Word(character, unspaced=False))
    return words


def _join(words: Sequence[_Word]) -> str:
    parts = [word.text for word in words[:1]]
    for left, right in pairwise(words):
        # Two words that an edit has made neighbours must not run together.
        gap = left.gap or ("" if left.unspaced or right.unspaced else " ")
        parts += [gap, right.text]
    return "".join(parts)


def _count(rate: float, total: int, most: int) -> int:
    return max(0, min(max(1, round(rate * total)), most)) if rate > 0 else 0


def _without(items: Sequence[T], dropped: Iterable[int]) -> list[T]:
    places = set(dropped)
    return [item for place, item in enumerate(items) if place not in places]


def _swapped(items: Sequence[T], rng: random.Random, pairs: int, rate: float) -> list[T]:
    """Swaps one pair after another, as three pairs of quarters cannot all lie apart."""
    result = list(items)
    width = min(max(1, round(rate * len(result))), len(result) // 2)
    for _ in range(pairs if width else 0):
        first, second = sorted(rng.sample(range(len(result) - 2 * width + 2), 2))
        left, right = slice(first, first + width), slice(second + width - 1, second + 2 * width - 1)
        result[left], result[right] = result[right], result[left]
    return result


def delete_characters(text: str, rng: random.Random, *, rate: float) -> str:
    """Deletes `rate` of the characters, here and there."""
    characters = _CHARACTER.findall(text)
    visible = [place for place, character in enumerate(characters) if not character.isspace()]
    if not visible:
        return text
    candidates = _without(range(len(characters)), [rng.choice(visible)])
    dropped = rng.sample(candidates, _count(rate, len(characters), len(candidates)))
    return "".join(_without(characters, dropped))


def delete_words(text: str, rng: random.Random, *, rate: float) -> str:
    """Deletes `rate` of the words, here and there."""
    words = _split(text)
    count = _count(rate, len(words), len(words) - 1)
    return _join(_without(words, rng.sample(range(len(words)), count))) if count else text


def delete_span(text: str, rng: random.Random, *, rate: float) -> str:
    """Deletes one run of words."""
    words = _split(text)
    count = _count(rate, len(words), len(words) - 1)
    start = rng.randint(0, len(words) - count)
    return _join(words[:start] + words[start + count :]) if count else text


def reorder_words(text: str, rng: random.Random, *, pairs: int, rate: float = 0.0) -> str:
    """Swaps pairs of runs of words. Each run holds `rate` of the words, and at least one."""
    words = _split(text)
    swapped = _swapped(words, rng, pairs, rate)
    return text if swapped == words else _join(swapped)


def reorder_spans(text: str, rng: random.Random, *, pairs: int, rate: float) -> str:
    """Swaps pairs of runs of characters. Each run holds `rate` of them, and at least one."""
    return "".join(_swapped(_CHARACTER.findall(text), rng, pairs, rate))


def substitute_synonyms(
    text: str, rng: random.Random, *, rate: float, synonyms: Mapping[str, Sequence[str]]
) -> str:
    """Replaces up to `rate` of the words. The keys of `synonyms` are in lower case."""
    pieces = _phrases(text, synonyms)
    known = [place for place, piece in enumerate(pieces) if synonyms.get(piece.lower())]
    for place in rng.sample(known, _count(rate, len(_split(text)), len(known))):
        pieces[place] = _cased_like(pieces[place], rng.choice(synonyms[pieces[place].lower()]))
    return "".join(pieces)


def _phrases(text: str, synonyms: Mapping[str, Sequence[str]]) -> list[str]:
    """Cuts the text at the longest known phrases, which finds words where no spaces mark them."""
    terms = _TERM.findall(text)
    pieces: list[str] = []
    start = 0
    while start < len(terms):
        ends = range(min(start + _MOST_TERMS_IN_A_PHRASE, len(terms)), start, -1)
        end = next((e for e in ends if "".join(terms[start:e]).lower() in synonyms), start + 1)
        pieces.append("".join(terms[start:end]))
        start = end
    return pieces


def _cased_like(old: str, new: str) -> str:
    if len(old) > 1 and old.isupper():
        return new.upper()
    return new[0].upper() + new[1:] if old[0].isupper() else new
