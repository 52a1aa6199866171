"""Notices text that is plainly not English, for which the default model is the wrong one."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import regex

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


def looks_foreign(texts: Iterable[str]) -> bool:
    """Errs towards no: a few foreign rows, names, codes or keywords do not count."""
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
