"""Which column holds the label, or which columns hold a 0 or 1 for one label each."""

from collections.abc import Collection

from efl_fairseq.corpus.dataset import NoLabels, label_key
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.no_labels import doubt, starts_with_labels
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.profile import Column, resolve, shown
from efl_fairseq.tables.readers.text_columns import TextColumns

# Enough for any sheet. JSON may have as many columns as rows.
_MOST_CANDIDATES = 100


def choose_labels(
    columns: list[Column],
    texts: TextColumns,
    options: ReadOptions,
    spec: TaskSpec | None,
    is_export: bool,
    warnings: list[str],
) -> tuple[list[Column], bool]:
    """The columns, and whether only their values speak for them."""
    if options.label_columns:
        return [resolve(columns, name, "--label-column") for name in options.label_columns], False
    rest = [column for column in columns if column not in texts.all and not column.is_tools]
    free = [column for column in rest if not names.is_guess(column.title)]
    if questions := [column for column in rest if column.is_question]:
        return _question(questions, spec, warnings), False
    if spec and (fitting := _fitting(free, spec)):
        return fitting, False
    kind = spec.kind if spec else options.kind
    flags = [column for column in free if column.is_flag and not column.is_bookkeeping]
    if named := _named(free, flags):
        _name_rivals(named, [c for c in free if c.key in names.LABEL_RANKS[1]], warnings)
        return _only(named), False
    if guesses := [c for c in rest if c.values and names.is_guess(c.title) and not c.is_measure]:
        if options.use_guesses:
            return _only(guesses), False
        if not any(column.repeats and column.values and not doubt(column, rest) for column in free):
            raise NoLabels(
                f"There are no labels but a model's guesses, in {shown(guesses)}. "
                "--use-guesses takes them."
            )
    usable = [c for c in free if c.values and not c.is_bookkeeping and not c.holds_objects]
    if len(free) == 1 and free[0].values and not free[0].title:
        usable = free
    likely = [
        column
        for column in usable
        if column.is_measure or (column.repeats and len(column.distinct) > 1)
    ]
    likely = [column for column in likely if not column.is_sparse] or likely
    if len(flags) > 1 and kind != "regression" and (kind == "multilabel" or {*likely} <= {*flags}):
        return flags, False
    if not usable:
        raise NoLabels(_no_column(columns, options))
    candidates = likely or [column for column in usable if not column.is_prose] or usable
    if is_export and (clear := [c for c in candidates if not doubt(c, rest[:_MOST_CANDIDATES])]):
        return _only(clear), False
    return _by_values(candidates[:_MOST_CANDIDATES], rest[:_MOST_CANDIDATES], warnings), True


def _question(questions: list[Column], spec: TaskSpec | None, warnings: list[str]) -> list[Column]:
    """Labellers may have been asked several things, and for a note."""
    if len(questions) > 1:
        closed = [column for column in questions if column.repeats or not column.is_prose]
        questions = closed or questions
    chosen = (spec and _fitting(questions, spec)) or _named(questions, []) or questions
    _name_rivals(chosen, questions, warnings)
    return _only(chosen)


def _name_rivals(chosen: list[Column], others: list[Column], warnings: list[str]) -> None:
    if len(chosen) == 1 and (rivals := [column for column in others if column not in chosen]):
        warnings.append(
            f"The label is {shown(chosen)}, and not {shown(rivals)}. "
            "--label-column chooses another."
        )


def _no_column(columns: list[Column], options: ReadOptions) -> str:
    message = "There is no column of labels beside the text."
    if len(columns) == 1 and not options.separator and starts_with_labels(columns[0].values):
        return f"{message} If each line is a label and then its text, give --separator space."
    return message


def _by_values(candidates: list[Column], others: list[Column], warnings: list[str]) -> list[Column]:
    """Most sheets that have no labels do have a column that repeats, such as the customer."""
    doubts = {column: doubt(column, others) for column in candidates}
    first = candidates[0]
    if all(doubts.values()):
        raise NoLabels(
            f"There is no column of labels: {shown([first])} {doubts[first]}. "
            f"If it is the label after all, give --label-column {first.argument}."
        )
    if len(candidates) > 1:
        best = [column for column in candidates if not doubts[column]][-1]
        raise NoLabels(
            f"The columns {shown(candidates)} could each be the label. "
            f"If one is, choose it, as in --label-column {best.argument}."
        )
    if first.title and len(others) > 1:
        warnings.append(
            f"The label is {shown(candidates)}, since its values repeat. "
            "If the sheet has no labels yet, start with efl label."
        )
    return candidates


def _fitting(free: list[Column], spec: TaskSpec) -> list[Column]:
    """The columns that are named after a model's labels, or the only one that holds them."""
    known = set(map(label_key, spec.labels))
    flags = [column for column in free if column.is_flag and label_key(column.title) in known]
    if len(flags) == len(known) or len(flags) > 1:
        return flags
    if any(column.key in names.LABEL_RANKS[0] for column in free):
        return []
    holding = [
        column
        for column in free
        if len(column.distinct & known) > len(column.distinct) / 2
        # Any count or flag holds 0 and 1.
        and not all(map(str.isdigit, column.distinct))
    ]
    return holding if len(holding) == 1 else []


def _named(free: list[Column], flags: list[Column]) -> list[Column]:
    surest, usual, weakest = names.LABEL_RANKS
    filled = [column for column in free if column.values]
    # Among several 0/1 columns, `quality` or `product_type` is one label like the others.
    several = set(flags) if len(flags) > 1 else set()
    single = [column for column in filled if column not in several]
    return (
        [column for column in filled if column.key in surest]
        or [column for column in filled if column.key in usual]
        or [column for column in single if names.ends_with(column.title, surest | usual)]
        or [column for column in free if column.key in surest]
        or [column for column in single if column.key in weakest and not column.is_prose]
        or [
            column for column in free if column.key in ("class", "category", "intent") and not flags
        ]
    )


def _only(candidates: list[Column]) -> list[Column]:
    if len(candidates) > 1:
        raise UserError(
            f"The columns {shown(candidates)} could each be the label. "
            f"Choose one, as in --label-column {candidates[-1].argument}."
        )
    return candidates


def labels_so_far(
    columns: list[Column], texts: TextColumns, classes: Collection[str] = ()
) -> tuple[list[Column], list[Column]]:
    """Returns the columns that surely hold labels in a sheet that may have none, and those that
    possibly do. `classes` are the user's own."""
    known, taken = set(map(label_key, classes)), {column.name for column in texts.all}
    free = [c for c in columns if c.name not in taken and c.values and not names.is_guess(c.title)]
    flags = [column for column in free if column.is_flag and label_key(column.title) in known]
    usual = names.LABEL_RANKS[0] | names.LABEL_RANKS[1]
    named = [column for column in free if names.ends_with(column.title, usual)]
    holding = [c for c in free if known and len(c.distinct & known) > len(c.distinct) / 2]
    holding = [c for c in holding if not (c.title and all(map(str.isdigit, c.distinct)))]
    sure = flags or _named(named, [])[:1] or (holding if len(holding) == 1 else [])
    possible = [
        column
        for column in free[:_MOST_CANDIDATES]
        if column not in sure and not (column.is_bookkeeping or column.is_prose)
        if not doubt(column, free[:_MOST_CANDIDATES])
    ]
    return sure, possible
