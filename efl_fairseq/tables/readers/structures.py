"""Lists and objects that were written into a cell as text, by JSON, Python or numpy."""

import ast
import json
import re
import warnings

_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+)(?:\.0?)?(?![\d.])"""
# numpy writes no commas, and Python would join its strings into one.
_ARRAY = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))+\s*\]")
_NUMPY_SCALAR = re.compile(r"np\.(?:str_|int64|float64)\(('[^']*'|\"[^\"]*\"|[-\d.]+)\)")
# Python's parser needs many times a text's size in memory.
_LONGEST_LITERAL = 100_000


def structured(cell: object) -> object:
    """The list or the object that a text spells. Any other cell comes back as it is."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in (
        "[]",
        "{}",
        "()",
    ):
        return cell
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_LITERAL:
            return cell
    if _ARRAY.fullmatch(text):
        return ["".join(item) for item in re.findall(_ITEM, text)]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    if isinstance(value, set):
        return sorted(value, key=str)
    return (
        list(value) if isinstance(value, list | tuple) else value if type(value) is dict else cell
    )
