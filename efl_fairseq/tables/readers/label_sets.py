"""Reads the several labels of one cell: a list in any notation, or names between separators."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.tables.readers.lines import FASTTEXT_PREFIX

Names = tuple[str, ...]

SEPARATORS = "|;,\n"
# doccano joins labels with it. At the end of `C#` it joins nothing.
HASH = re.compile(r"(?<=[^\s#])#(?=[^\s#])")

_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+)(?:\.0?)?(?![\d.])"""
# numpy writes no commas, and Python would join its strings into one.
_ARRAY = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))+\s*\]")
_NUMPY_SCALAR = re.compile(r"np\.(?:str_|int64|float64)\(('[^']*'|\"[^\"]*\"|[-\d.]+)\)")
# Python's parser needs many times a text's size in memory.
_LONGEST_LITERAL = 100_000
_BRACKETED = re.compile(r"\[[^][]*\]|\{[^{}]*\}")
# No label has more separators in it than this.
_MOST_PIECES = 12
# No question has more options. Among more labels than this, two rare ones meet by chance.
_MOST_OPTIONS = 30


def structured(cell: object) -> object:
    """Returns the list or object that JSON, Python or numpy wrote into a cell, or else the cell."""
    text = cell.strip() if isinstance(cell, str) else ""
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return cell
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_LITERAL:
            return cell
    if _ARRAY.fullmatch(text):
        return ["".join(item) for item in re.findall(_ITEM, text)]
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    if isinstance(value, set | list | tuple):
        return sorted(value, key=str) if isinstance(value, set) else list(value)
    return value if type(value) is dict else cell


def as_list(cell: object) -> Names | None:
    """Returns the items of a list, of one such as `['a', 'b']` in a text, or fastText's labels."""
    if isinstance(value := structured(cell), list):
        return tuple(filter(None, map(cell_text, value)))
    if isinstance(cell, str) and cell.strip().startswith(FASTTEXT_PREFIX):
        labels = cell.strip().split(FASTTEXT_PREFIX)[1:]
        return tuple(FASTTEXT_PREFIX + name.strip(" \t,;|") for name in labels)
    return None


def are_bare_lists(texts: Collection[str], separator: str | None) -> bool:
    """Says whether they are like `[a, b]`, as Java, Spark and Postgres write. `[bug]` is a name."""
    is_split = any((separator or ",") in text or len(text) == 2 for text in texts)
    return is_split and all(map(_BRACKETED.fullmatch, texts))


def _pieces(text: str, separator: str | None) -> list[str]:
    """Cuts at each separator outside brackets and quotes. The pieces keep their spaces."""
    if not separator or separator not in text:
        return [text]
    if separator == "#":
        return HASH.split(text)
    if separator == ";" and not text.startswith("#"):
        # SharePoint writes `a;#b`.
        text = text.replace(";#", ";")
    if '"' not in text and "(" not in text:
        return [piece for piece in text.split(separator) if piece.strip()]
    mark = re.escape(separator)
    piece = rf'(?:^|{mark})(?:\s*"([^"]*)"\s*(?={mark}|$)|((?:\([^()]*\)|(?!{mark}).)+))'
    return [quoted or plain for quoted, plain in re.findall(piece, text, re.DOTALL)]


def split_cell(
    text: str,
    separator: str | None,
    known: Collection[str] = (),
    joints: Collection[tuple[str, ...]] = (),
) -> Names:
    """Splits a text into labels, but not inside one whose key is `known`, nor at the `joints`."""
    pieces, mark, labels = _pieces(text, separator), separator or "", []
    while pieces:
        sizes = range(min(len(pieces), _MOST_PIECES), 1, -1) if known else ()
        size = next((n for n in sizes if label_key(mark.join(pieces[:n])) in known), 1)
        while joints and tuple(map(label_key, pieces[size - 1 : size + 1])) in joints:
            size += 1
        labels.append(mark.join(pieces[:size]).strip())
        del pieces[:size]
    return tuple(filter(None, labels))


def split_cells(counts: Counter[str], mark: str | None, known: Collection[str]) -> dict[str, Names]:
    """Splits each text into labels, and keeps whole an option that holds the separator `mark`."""
    joints = _joints(counts, mark, known) if mark in (",", ";") else ()
    return {text: split_cell(text, mark, known, joints) for text in counts}


def _joints(counts: Counter[str], mark: str, known: Collection[str]) -> set[tuple[str, ...]]:
    """Returns the pairs of neighbouring pieces that are halves of one option.

    They are punctuated as prose, and the first never ends a cell, nor the second starts one. Either
    the second goes on in lower case, or they are among few options and always come together.
    """
    pieces: Counter[str] = Counter()
    pairs: Counter[tuple[str, str]] = Counter()
    firsts, lasts, lower, is_capitalised = set(), set(), set(), True
    for text in counts:
        keys = list(map(label_key, cell := _pieces(text, mark)))
        firsts.update(keys[:1])
        lasts.update(keys[-1:])
        is_capitalised &= not text[:1].islower()
        pieces.update(dict.fromkeys(keys, counts[text]))
        for pair, piece in zip(pairwise(keys), cell[1:], strict=True):
            is_lower = piece.strip()[:1].islower()
            if piece[:1] == " " and (is_lower or mark == ","):
                pairs[pair] += counts[text]
                lower.update([pair] if is_lower else [])
    are_few = sum(count > 1 for count in pieces.values()) <= _MOST_OPTIONS
    return {
        (a, b)
        for (a, b), count in pairs.items()
        if not (a in lasts or b in firsts or a in known or b in known)
        if (are_few and 1 < count == pieces[a] == pieces[b]) or (is_capitalised and (a, b) in lower)
    }


def likeliest_separator(texts: Counter[str], *, are_tags: bool) -> str | None:
    """Returns the mark whose parts recur most in other cells, and of equals the commonest."""
    counts = {mark: sum(mark in text for text in texts) for mark in SEPARATORS}
    if marks := [mark for mark in SEPARATORS if counts[mark]]:
        splits = {mark: split_cells(texts, mark, ()).values() for mark in marks}
        return max(marks, key=lambda mark: (parts_recur(splits[mark]), counts[mark]))
    # Ticket systems keep tags in lower case, with only a space between them.
    words = [tuple(text.split()) for text in texts]
    if are_tags and all(map(str.islower, texts)) and parts_recur(words):
        return " "
    # In `FOOD#PRICE` and `FOOD#QUALITY`, no part is a label by itself.
    parts = {part for text in texts if HASH.search(text) for part in HASH.split(text)}
    return None if parts.isdisjoint(texts) else "#"


def parts_recur(sets: Collection[Names]) -> bool:
    """Says whether the parts of the cells are labels in their own right, met in other company."""
    cells = {frozenset(map(label_key, names)) for names in sets}
    company = Counter(part for cell in cells for part in cell)
    several = [cell for cell in cells if len(cell) > 1]
    parts, alone = set().union(*several), set().union(*cells.difference(several))
    are_alone = sum(cell <= alone for cell in several) >= len(several) / 2 > 0
    return are_alone or sum(company[part] > 1 for part in parts) > 0.6 * len(parts)


def unpack_indicators(sets: list[Names | None]) -> list[Names | None]:
    """Reads lists such as `[0, 1, 0]` as marking labels by position, from 0. Others stay."""
    keys = [tuple(map(label_key, names)) for names in sets if names is not None]
    if len(set(map(len, keys))) != 1 or len(keys[0]) < 2 or set().union(*keys) != {"0", "1"}:
        return sets
    return [
        names and tuple(str(i) for i, mark in enumerate(names) if label_key(mark) == "1")
        for names in sets
    ]
