"""Label cells to labels, and the kind of task that they make."""

from collections.abc import Collection, Sequence

from efl_fairseq.corpus.cells import cell_text, name_rows, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.readers import label_sets
from efl_fairseq.corpus.readers.options import ReadOptions
from efl_fairseq.corpus.readers.profile import Column
from efl_fairseq.corpus.readers.table import Row
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError, listed

Labels = tuple[Kind, Sequence[Label | None]]

# More whole numbers than this may as well be amounts as classes.
_FEW_CLASSES = 20
_MISSING = frozenset(
    {"nan", "null", "<na>", "\\n", "#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!"}
)
# Missing among numbers, but among names each could be a class.
_PERHAPS_MISSING = frozenset({"na", "n/a", "none", "-", "?"})


def read_labels(
    rows: list[Row],
    columns: list[Column],
    options: ReadOptions,
    spec: TaskSpec | None,
    warnings: list[str],
) -> Labels:
    """One label, or None, for each row."""
    if spec and options.kind not in ("auto", spec.kind):
        raise UserError(f"The model is for {spec.kind}, not {options.kind}. Leave out --kind.")
    kind = spec.kind if spec else None if options.kind == "auto" else options.kind
    known = set(map(label_key, spec.labels)) if spec else set()
    separator = options.label_separator
    if len(columns) > 1 or (kind == "multilabel" and _is_lone_flag(columns[0])):
        return _from_sets(rows, [label_sets.read_flags(r, columns) for r in rows], kind, warnings)
    cells = [_cell(row, columns[0]) for row in rows]
    texts = _without_missing(rows, list(map(cell_text, cells)), known, warnings)
    lists = list(map(label_sets.as_list, cells))
    has_lists = any(names is not None for names in lists)
    if kind is None and not has_lists and not separator:
        kind, separator = _guess(list(filter(None, texts)), warnings)
    if kind == "regression":
        return kind, [_amount(row, text) for row, text in zip(rows, texts, strict=True)]
    if kind == "classification" and not separator and not has_lists:
        return kind, [text or None for text in texts]
    if not has_lists:
        separator = separator or label_sets.likeliest_separator(set(texts))
    sets = [
        names
        if names is not None or not text
        else label_sets.split_cell(text, None if label_key(text) in known else separator)
        for names, text in zip(lists, texts, strict=True)
    ]
    return _from_sets(rows, label_sets.unpack_indicators(sets), kind, warnings)


def _is_lone_flag(column: Column) -> bool:
    return column.is_flag and column.key not in ("label", "labels")


def _cell(row: Row, column: Column) -> object:
    cell = row.fields.get(column.name)
    if any(isinstance(item, dict | list) for item in (cell if isinstance(cell, list) else [cell])):
        raise UserError(
            f"Row {row.number} has nested values, not a label or a list of labels, under "
            f"{column.name!r}. Mend the row, or choose another column with --label-column."
        )
    return cell


def _without_missing(
    rows: list[Row], texts: list[str], known: Collection[str], warnings: list[str]
) -> list[str]:
    distinct = {text for text in set(texts) if text and label_key(text) not in known}
    missing = {text for text in distinct if text.lower() in _MISSING}
    doubtful = {text for text in distinct if text.lower() in _PERHAPS_MISSING}
    others = set(texts) - missing - doubtful - {""}
    if others and all(parse_number(text) is not None for text in others):
        missing |= doubtful
    elif others and (kept := sorted(text for text in doubtful if text.lower() != "none")):
        warnings.append(f"{listed(kept)} is read as a label. If it means none, empty those cells.")
    if missing:
        where = [row.number for row, text in zip(rows, texts, strict=True) if text in missing]
        warnings.append(f"{listed(sorted(missing))} is read as no label, in {name_rows(where)}.")
    return ["" if text in missing else text for text in texts]


def _guess(texts: list[str], warnings: list[str]) -> tuple[Kind, str | None]:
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


def _amount(row: Row, text: str) -> float | None:
    number = parse_number(text)
    if text and number is None:
        raise UserError(
            f"Row {row.number} has the label {text[:40]!r}, and regression needs a finite number. "
            "Mend it or, if the labels are classes, give --kind classification."
        )
    return number


def _from_sets(
    rows: list[Row], sets: list[label_sets.Names | None], kind: Kind | None, warnings: list[str]
) -> Labels:
    if kind == "regression":
        raise UserError("Regression takes one column of numbers. Give one --label-column.")
    if kind != "classification":
        if kind is None and {len(names) for names in sets if names is not None} == {1}:
            warnings.append(
                "Each row has exactly one label. If that always holds, give --kind classification."
            )
        return "multilabel", sets
    for row, names in zip(rows, sets, strict=True):
        if names and len(names) > 1:
            raise UserError(
                f"Row {row.number} has the labels {listed(names)}, and classification takes one. "
                "Keep one, or train with --kind multilabel."
            )
    return kind, [names[0] if names else None for names in sets]
