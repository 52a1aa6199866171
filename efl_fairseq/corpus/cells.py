"""Reads what a cell of a table holds: its text, its number and its language."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import regex

# Limits on input, well above real use. What is past them is refused before work starts.
MAX_TEXT_CHARACTERS = 1_000_000
MAX_LABEL_CHARACTERS = 1_000
MAX_NESTING = 32

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")

HINT = "The texts do not look like English. For other languages, use --model xlmr.large.xnli."

_ENGLISH = (
    "the and of to is it that you for with this was are not have my be on at but they we what "
    "how from i in a an as can he she his her will would has had"
)
# Frequent words of other languages in Latin script that are not English words too.
_OTHER = (
    "der das und ist nicht ich ein eine zu mit auf für sie es wir aber auch mein meine sehr "
    "le la les des et est une je pas que qui il du pour dans ne avec vous très "
    "el los las y en de por para una del se lo pero muy está su mi "
    "di che è non sono della não uma um com em os muito het een niet ik voor "
    "och är att det jag inte og ikke er på nie się jest że bir ve bu çok "
    "yang dan tidak ini saya na ya wa kwa ni katika"
)
_COMMON = {word: word in _ENGLISH.split() for word in f"{_ENGLISH} {_OTHER}".split()}


def cell_text(value: object) -> str:
    """Returns the cell as a trimmed text, the same whichever system or format it came from."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if not text.isascii():
        text = _SURROGATE.sub("\ufffd", text).replace("\xa0", " ").replace("\ufeff", "")
        text = unicodedata.normalize("NFC", text)
    return text.strip()


def parse_number(text: str) -> float | None:
    """Returns the finite number in a text, with a decimal point or comma, or else None."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def count_words(text: str) -> float:
    """Counts the words. In scripts that are written without spaces, two characters make one."""
    return len(text.split()) + len(_UNSPACED_SCRIPT.findall(text)) / 2


def looks_foreign(texts: Iterable[str]) -> bool:
    """Returns whether the texts are plainly not English.

    It errs towards no: a few foreign rows, names, codes or keywords do not count.
    """
    sample = " ".join(text[:300] for text in islice(texts, 1000)).lower()
    sample = regex.sub(r"https?://\S+|[@#]\w+", " ", sample)
    letters = len(regex.findall(r"\p{L}", sample))
    if len(regex.findall(r"\p{Latin}", sample)) < letters / 2:
        return letters >= 10
    words = Counter(regex.findall(r"\p{L}+", sample))
    english = sum(count for word, count in words.items() if _COMMON.get(word))
    other = [count for word, count in words.items() if _COMMON.get(word) is False]
    accented = sum(count for word, count in words.items() if not word.isascii())
    return (len(other) >= 4 and sum(other) > max(1.5 * english, words.total() / 15)) or (
        accented > max(8, 2 * english, words.total() / 5)
    )


def counted(count: int, noun: str) -> str:
    """Returns the count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_rows(rows: Sequence[int], count: int | None = None) -> str:
    """Names the first few of `count` rows for a message."""
    count = len(rows) if count is None else count
    more = f" and {count - 5:,} more" if count > 5 else ""
    return f"row{'' if count == 1 else 's'} {', '.join(map(str, rows[:5]))}{more}"
