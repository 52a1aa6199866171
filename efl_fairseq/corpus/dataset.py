"""Makes labelled rows ready for use, and notes what a user should know about them."""

import difflib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from efl_fairseq.corpus.cells import MAX_LABEL_CHARACTERS, MAX_TEXT_CHARACTERS, counted, name_rows
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import MAX_LABELS, Kind
from efl_fairseq.errors import UserError, listed

_WHOLE_WITH_POINT = re.compile(r"([+-]?[0-9]+)(\.0+|,00?)")
# Each is compared with every other label, which among thousands would take minutes.
_MOST_SPELLINGS_CHECKED = 100

# Why a row with a text has no label.
Reason = Literal["unlabelled", "rejected", "skipped", "unfinished", "guessed", "disputed"]
_SET_ASIDE = {
    "unlabelled": "with no label",
    "rejected": "that a labeller rejected",
    "skipped": "that a labeller skipped or cancelled",
    "unfinished": "whose answer was not submitted",
    "guessed": "with only a model's guess",
    "disputed": "on which labellers are evenly split",
}


class NoLabels(UserError):
    """There are texts, and nobody has labelled them."""


@dataclass(frozen=True)
class Dataset:
    """Holds the labelled rows of a file, and what was learnt while reading it.

    Attributes:
        labels: The number of rows of each label, in natural order: 2 comes before 10.
        unlabelled, blank: The numbers of rows set aside for having no label and no text.
        text_columns, pair_column: Header names, which are empty if the file has no header.
        roles: For display, the columns that were the "text", "pair" and "label", and "unused".
        set_aside: `unlabelled`, divided by reason.
        format: The tool whose export was read.
        renamed: The name of each label that the file writes as a number or with a prefix.
        is_label_guessed: Whether the column of labels was chosen by its values alone.
        corrections: The digests of the rows whose label a person gave in place of a model's.
        guesses: The digests of the rows whose label is only a model's.
        outsiders: The rows that a person put in no class.
    """

    examples: list[Example]
    kind: Kind
    pair: bool = False
    labels: dict[str, int] = field(default_factory=dict)
    unlabelled: int = 0
    text_columns: tuple[str, ...] = ()
    pair_column: str | None = None
    warnings: list[str] = field(default_factory=list)
    blank: int = 0
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    set_aside: dict[str, int] = field(default_factory=dict)
    format: str | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    is_label_guessed: bool = False
    corrections: frozenset[str] = frozenset()
    guesses: frozenset[str] = frozenset()
    outsiders: Sequence[Example] = ()

    def digests(self) -> frozenset[str]:
        """Returns the digests of the labelled rows and of those in no class."""
        return frozenset(row.digest() for row in (*self.examples, *self.outsiders))


def _tidy(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", label).split())
    whole = _WHOLE_WITH_POINT.fullmatch(label)
    return whole[1] if whole else label


def label_key(label: str) -> str:
    """Returns a key that ignores letter case and spacing, and is the same for `1` and `1.0`."""
    return _tidy(unicodedata.normalize("NFKC", label).replace("\u200b", "")).casefold()


def label_names(label: Label | None) -> tuple[str, ...]:
    """Returns the names in a row's label, of which a multi-label row may have any number."""
    if label is None:
        return ()
    return label if isinstance(label, tuple) else (str(label),)


def misspellings(
    labels: Sequence[str], counts: Mapping[str, int], known: Sequence[str] = ()
) -> dict[str, str]:
    """Maps each of `labels` that is a letter or two from a known or far commoner one to that."""
    likely: dict[str, str] = {}
    for label in labels[:_MOST_SPELLINGS_CHECKED]:
        commoner = [x for x, count in counts.items() if count >= 3 * max(counts[label], 1)]
        others = {label_key(other): other for other in [*commoner, *known]}
        for key in difflib.get_close_matches(label_key(label), others, cutoff=0.75):
            if _is_slip(label_key(label), key):
                likely.setdefault(label, others[key])
    return likely


def _is_slip(first: str, second: str) -> bool:
    """Another number, short word or prefix makes another label: "level 2", "off", "unhappy"."""
    shared = set(first.split()) & set(second.split())
    first, second = (" ".join(x for x in key.split() if x not in shared) for key in (first, second))
    shorter, longer = sorted((first, second), key=len)
    if len(longer) <= 3 or re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    if longer.endswith(shorter) and len(longer) > len(shorter) + 1:
        return False
    blocks = difflib.SequenceMatcher(None, first, second).get_matching_blocks()
    return len(longer) - sum(block.size for block in blocks) <= 2


def natural_order(label: str) -> tuple[object, ...]:
    """Returns a sort key by which "class 2" comes before "class 10"."""
    key = label_key(label)
    if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", key):
        return 0, float(key), label
    return 1, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), key), label


def check_length(text: str, row: int) -> None:
    """Refuses a text that is past the limit."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UserError(
            f"Row {row} has a text of {len(text):,} characters, and the limit is "
            f"{MAX_TEXT_CHARACTERS:,}. Shorten or split it."
        )


def assemble(
    examples: Iterable[Example],
    kind: Kind,
    *,
    known_labels: Sequence[str] = (),
    reasons: Mapping[int, Reason] | None = None,
) -> Dataset:
    """Merges spellings of a label, onto `known_labels` where it can, and sets empty rows aside.

    Only labels that have rows are counted. An empty multi-label tuple says that none applies.
    """
    kept, blank = [], []
    aside: dict[str, list[int]] = defaultdict(list)
    for example in examples:
        if not all(_has_text(text, example.row) for text in _texts(example)):
            blank.append(example.row)
        elif _is_missing(example.label):
            aside[(reasons or {}).get(example.row, "unlabelled")].append(example.row)
        else:
            _check_label(example)
            kept.append(example)
    groups = [(why, aside[reason]) for reason, why in _SET_ASIDE.items() if reason in aside]
    cure = " --use-guesses takes the guesses." if "guessed" in aside else ""
    if not kept:
        told = ", ".join(f"{counted(len(rows), 'row')} {why}" for why, rows in groups)
        told = (
            f": there {'is' if told.startswith('1 ') else 'are'} {told}" if reasons and told else ""
        )
        raise NoLabels(f"No row has both a text and a label{told}.{cure}")
    warnings = [
        f"Set aside {counted(len(rows), 'row')} {why} ({name_rows(rows)})."
        + (cure if why == _SET_ASIDE["guessed"] else "")
        for why, rows in (*groups, ("with no text", blank))
        if rows
    ]
    labels: dict[str, int] = {}
    if kind != "regression":
        kept = _merge_spellings(kept, kind, known_labels, warnings)
        counts = Counter(name for example in kept for name in label_names(example.label))
        labels = {label: counts[label] for label in sorted(counts, key=natural_order)}
        warnings += [] if known_labels else _thin_classes(labels, kind)
    warnings += _repeats(kept)
    pair = any(example.second is not None for example in kept)
    set_aside = {reason: len(rows) for reason, rows in aside.items()}
    unlabelled = sum(set_aside.values())
    return Dataset(
        kept,
        kind,
        pair,
        labels,
        unlabelled,
        warnings=warnings,
        blank=len(blank),
        set_aside=set_aside,
    )


def _check_label(example: Example) -> None:
    if (length := max(map(len, label_names(example.label)), default=0)) > MAX_LABEL_CHARACTERS:
        raise UserError(
            f"Row {example.row} has a label of {length:,} characters, and the limit is "
            f"{MAX_LABEL_CHARACTERS:,}. Shorten it, or check which column is the label."
        )


def _texts(example: Example) -> tuple[str, ...]:
    return (example.text,) if example.second is None else (example.text, example.second)


def _has_text(text: object, row: int) -> bool:
    if not isinstance(text, str):
        raise UserError(f"Row {row} has {text!r} in place of a text. Mend or remove it.")
    check_length(text, row)
    return bool(text.strip())


def _is_missing(label: Label | None) -> bool:
    if isinstance(label, float):
        return math.isnan(label)
    return label is None or (isinstance(label, str) and not label_key(label))


def _merge_spellings(
    examples: list[Example], kind: Kind, known_labels: Sequence[str], warnings: list[str]
) -> list[Example]:
    written = Counter(name for example in examples for name in label_names(example.label))
    groups: dict[str, list[str]] = defaultdict(list)
    # The commonest spelling comes first, and the order of the rows has no say.
    for name in sorted(written, key=lambda name: (-written[name], name.swapcase())):
        groups[label_key(name)].append(name)
    if len(groups) > MAX_LABELS:
        raise UserError(
            f"There are {len(groups):,} different labels, and the limit is {MAX_LABELS:,}. "
            "Check that --label-column names the right column."
        )
    known = {label_key(label): label for label in known_labels}
    spelling = {}
    for key, names in sorted(groups.items()):
        chosen = known.get(key, _tidy(names[0]))
        spelling.update(dict.fromkeys(names, chosen))
        if len(names) > 1:
            warnings.append(f"The labels {listed(names)} are read as one: {listed([chosen])}.")
    # A model may have been given labels that fold together. Each still stands for itself.
    spelling.update({label: label for label in known_labels})

    def respelled(label: Label | None) -> Label:
        if kind == "classification":
            return spelling[str(label)]
        names = {spelling[name] for name in label_names(label)} - {""}
        return tuple(sorted(names, key=natural_order))

    return [replace(example, label=respelled(example.label)) for example in examples]


def _thin_classes(labels: dict[str, int], kind: Kind) -> list[str]:
    warnings = []
    if len(labels) == 1 and kind == "classification":
        warnings.append(
            f"There is only one class, {listed(labels)}. Add rows or a description for another."
        )
    if single := [label for label, count in labels.items() if count == 1]:
        warnings.append(
            f"Only one example has the label {listed(single)}. Add more, if it is meant."
        )
    for label, likely in misspellings(single, labels).items():
        warnings.append(f"The label {listed([label])} may be a slip for {listed([likely])}.")
    return warnings


def _repeats(examples: list[Example]) -> list[str]:
    first_rows: dict[tuple[str, ...], dict[Label | None, int]] = defaultdict(dict)
    repeated = []
    for example in examples:
        rows = first_rows[_texts(example)]
        if example.label in rows:
            repeated.append(example.row)
        rows.setdefault(example.label, example.row)
    warnings = []
    if repeated:
        warnings.append(f"An earlier row is repeated in {name_rows(repeated)}. Repeats are kept.")
    if torn := [rows for rows in first_rows.values() if len(rows) > 1]:
        warnings.append(
            f"The same text has different labels in {name_rows(list(torn[0].values()))} "
            f"({listed(torn[0], 3)})"
            + (f"; {counted(len(torn), 'text')} in all." if len(torn) > 1 else ".")
        )
    return warnings
