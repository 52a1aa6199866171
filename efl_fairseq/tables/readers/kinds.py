"""The kind of task that plain label cells make: classes, amounts or sets of labels."""

from collections.abc import Collection

from efl_fairseq.corpus.cells import parse_number
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import label_sets

# More whole numbers than this may as well be amounts as classes.
_FEW_CLASSES = 20


def guess_kind(texts: list[str], warnings: list[str]) -> tuple[Kind, str | None]:
    """The kind of task and, for a multi-label one, what separates the labels in a cell."""
    distinct, filled = set(texts), len(texts)
    numbers = {text: number for text in distinct if (number := parse_number(text)) is not None}
    fractions = {text for text, number in numbers.items() if not number.is_integer()}
    separator = label_sets.likeliest_separator(distinct)
    is_plain = separator is not None and label_sets.parts_recur(distinct, separator)
    if fractions and len(numbers) == len(distinct):
        if is_plain and sum("," in text for text in texts) < filled / 2:
            raise UserError(
                f"The label {min(fractions)!r} could be a number with a decimal comma or two "
                "labels. Give --kind regression or --kind multilabel."
            )
        return "regression", None
    if is_plain and not any(_is_dirty(text, numbers) for text in distinct - set(numbers)):
        warnings.append(
            f"Cells are split at {separator!r} into several labels. "
            "--kind classification keeps them whole."
        )
        return "multilabel", separator
    if fractions and len(numbers) > len(distinct) / 2:
        return "regression", None
    separator = separator or ("#" if any(map(label_sets.HASH.search, distinct)) else None)
    if separator and len(numbers) < len(distinct):
        example = min(text for text in distinct if separator in text)
        warnings.append(
            f"{example[:60]!r} is read as one label. If it is several, "
            f"give --label-separator {separator!r}."
        )
    if len(numbers) == len(distinct) and len(values := set(numbers.values())) > _FEW_CLASSES:
        if min(values) not in (0, 1) or max(values) > 1.2 * len(values) or filled < 2 * len(values):
            raise UserError(
                f"The labels are {len(values):,} different whole numbers, which could be classes "
                "or amounts. Give --kind classification or --kind regression."
            )
        warnings.append("The whole numbers are read as classes. For amounts: --kind regression.")
    return "classification", None


def _is_dirty(text: str, numbers: Collection[str]) -> bool:
    """Whether it is a slip among decimal commas, such as `about 3,5`, and not a set of labels."""
    return any("," in number for number in numbers) and any(map(str.isalpha, text))
