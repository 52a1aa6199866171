"""Chooses the column that holds the labels, or the columns over which they are spread.

Columns that belong together are first made one candidate: `Tag 1` and `Tag 2`, or the tick boxes of
one question. A candidate is then chosen by its name or, failing that, by its repeating values.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import mean

from efl_fairseq.corpus.cells import count_words
from efl_fairseq.corpus.dataset import NoLabels, label_key
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.columns import Column, doubt, resolve, shown
from efl_fairseq.tables.readers.table import ReadOptions
from efl_fairseq.tables.readers.text_columns import TextColumns

# Enough for any sheet. JSON may have as many columns as rows.
_MOST_CANDIDATES, _MOST_GROUPED = 100, 1000
_ORDINALS = names.word_set(
    "first second third fourth fifth 1st 2nd 3rd main primary secondary tertiary additional extra "
    "other a b c d e"
)
# `Topics [billing]`, `Topics (choice=billing)` and `Which topics apply? - billing`.
_OPTION = re.compile(
    r"(.+?)(?: ?\[([^\d[][^[]*)\]| \(choice=(.+)\)| - (?:Selected Choice - )?(.+))", re.DOTALL
)
_VOTERS = names.word_set("rater coder annotator labeller labeler judge reviewer worker vote")


def choose_labels(
    columns: list[Column],
    texts: TextColumns,
    options: ReadOptions,
    spec: TaskSpec | None,
    is_export: bool,
    warnings: list[str],
) -> tuple[list[Column], bool]:
    """Returns the columns of labels, and whether only their values speak for them."""
    rest = [column for column in columns if column not in texts.all and not column.is_tools]
    inner = [column for column in rest if column.route]
    kind = spec.kind if spec else options.kind
    # What stands beside a text inside an object is as much the row's as the text is.
    levels = ((), texts.first[0].route[:-1])
    outer = [c for c in rest if c.route[:-1] in levels and not names.is_guess(c.title)]
    free = _grouped(outer, kind == "multilabel")
    # A form may also list a question's ticked options in one cell, with only spaces between them.
    questions = {c.title: c for c in free if c.parts and _option(c.parts[0])[0]}
    free = [column for column in free if questions.get(column.title, column) is column]
    is_guessed = False
    if options.label_columns:
        chosen = [resolve(columns, name, "--label-column") for name in options.label_columns]
        chosen = [questions.get(column.title, column) for column in chosen]
        rivals = [group for group in free if set(group.parts) & set(chosen)]
        # A name stands for all the columns that share it, or that follow it without a name.
        if rivals and len(chosen) == 1 and not options.label_columns[0].isdecimal():
            name = names.name_key(options.label_columns[0])
            chosen += [c for c in rivals[0].parts if _is_unnamed(c) or name in _shared_names(c)]
    elif rivals := [column for column in rest if column.is_question]:
        # Labellers may have been asked several things, and for a note.
        rivals = [column for column in rivals if column.repeats or not column.is_prose] or rivals
        chosen = _only(_fitting(rivals, spec) or _named(rivals, []) or rivals)
    else:
        flags = [column for column in free if column.is_flag and not column.is_bookkeeping]
        chosen = _fitting(free, spec) or _only(_named(free, flags) or _named_inside(inner))
        if not chosen:
            chosen, is_guessed = _unnamed(free, rest, flags, kind, options, is_export)
        rivals = [column for column in free if _is_rival(column, chosen)]
        if is_guessed and chosen[0].title and len(rest) > 1:
            warnings.append(
                f"The label is {shown(chosen)}, since its values repeat. "
                "If the sheet has no labels yet, start with efl label."
            )
    if (spread := chosen[0].parts) and not any(part.is_flag for part in spread):
        warnings.append(f"The labels are read from all of {shown(spread)}.")
    chosen = list(dict.fromkeys(part for column in chosen for part in column.parts or [column]))
    rivals = [part for column in rivals for part in column.parts or [column] if part not in chosen]
    if rivals := [c for c in rivals if c.values and c.by_row != chosen[0].by_row]:
        warnings.append(
            f"The label is {shown(chosen)}, and not {shown(rivals)}. "
            "--label-column chooses another, or several if it is repeated."
        )
    return [_inside(column, inner) for column in chosen], is_guessed


def labels_so_far(
    columns: list[Column], texts: TextColumns, classes: Collection[str] = ()
) -> tuple[list[Column], list[Column]]:
    """Returns the columns that surely hold labels, in a sheet that may have none, and that may.

    `classes` are the user's own. Of labels that are spread out, all the columns are sure.
    """
    known, taken = set(map(label_key, classes)), {column.name for column in texts.all}
    rest = [c for c in columns if c.name not in taken and not names.is_guess(c.title)]
    free = [column for column in _grouped(rest, False) if column.values][:_MOST_CANDIDATES]
    named = [c for c in free if c.is_called(names.CLEAR_LABEL | {"completion", "assistant"})]
    holding = [c for c in free if _holds(c, known) or (not c.title and c.distinct <= known)]
    sure = (
        [column for column in free if column.is_flag and label_key(column.title) in known]
        or _named(named, [])[:1]
        or (holding if len(holding) == 1 else [])
    )
    possible = [c for c in _usable(free) if c not in sure and not (c.is_prose or doubt(c, free))]
    return [part for column in sure for part in column.parts or [column]], possible


def option_names(columns: Sequence[Column]) -> dict[str, str]:
    """Returns, by label key, the option that each of one question's 0/1 columns stands for."""
    options = [_option(column) for column in columns]
    if len(columns) < 2 or len({question for question, _ in options}) > 1 or not options[0][0]:
        return {}
    return {label_key(c.name): name for c, (_, name) in zip(columns, options, strict=True)}


def _option(column: Column) -> tuple[str, str]:
    """Returns the question and the option that a header names, or two empty texts."""
    match = _OPTION.fullmatch(column.wording or column.title)
    # In a header of one row, `Product - Quality` is as likely to be a label's whole name.
    if not match or (match[4] and not (column.wording or "?" in match[1])):
        return "", ""
    # The question may come with a code for each option, as in `Q2[SQ001]. Which apply? [billing]`.
    return re.sub(r"\[\w+\]", "", match[1]), match[2] or match[3] or match[4]


def _shared_names(column: Column) -> list[str]:
    return [names.name_key(name) for name in (column.wording, _option(column)[0])]


def _is_unnamed(column: Column) -> bool:
    return column.name == f"column_{column.number}"


def _stem(column: Column) -> str:
    """Returns the name that `Tag 1`, `tags[2]` and `Secondary tag` share."""
    is_repeated = column.wording and column.title.startswith(column.wording)
    name = column.wording if is_repeated else column.title
    words = names.words_of(re.sub(r"(?<=\D)\d+$", "", name))
    return " ".join(word for word in words if not (word.isdigit() or word in _ORDINALS))


def _grouped(columns: list[Column], is_multilabel: bool) -> list[Column]:
    """Puts one column, which has them as its parts, in place of those that belong together."""
    grouped = columns[_MOST_GROUPED:]
    for (bond, name), parts in _runs(columns[:_MOST_GROUPED]).items():
        first, filled = parts[0], [part for part in parts if part.values]
        is_group = len(filled) > 1 and (bond == "question" or _are_apart(filled))
        if not is_group or (bond == "stem" and not _are_spread(filled, is_multilabel)):
            grouped += parts
            continue
        title = name if bond == "question" else first.title
        cells = [cell for part in parts for cell in part.cells]
        grouped.append(replace(first, title=title, cells=cells, wording=name, parts=parts))
    return sorted(grouped, key=lambda column: column.number)


def _runs(columns: list[Column]) -> dict[tuple[str, str], list[Column]]:
    """Sorts the columns by what may bind them: a question, a name's stem, or being tick boxes."""
    runs: dict[tuple[str, str], list[Column]] = defaultdict(list)
    key = ("", "")
    for column in columns:
        bond = key[0] if runs and runs[key][-1].number == column.number - 1 else ""
        (question, option), stem = _option(column), _stem(column)
        varies = len(column.distinct) > 1 or len(column.values) < len(column.rows)
        # What people write under "Other" is no option, even if only one of them does.
        is_box = column.is_box and varies and not option.startswith("Other")
        is_ticked = is_box or (column.is_flag and varies) or label_key(option) in column.distinct
        continues = (is_box or not column.values) if bond == "boxes" else _is_unnamed(column)
        if question and is_ticked:
            key = ("question", question)
        elif column.is_flag or column.is_measure or column.holds_objects:
            key = ("alone", column.name)
        elif continues and bond in ("boxes", "stem"):
            pass
        elif is_box and ("stem", stem) not in runs and not _is_named(stem):
            key = ("boxes", column.name)
        else:
            key = ("stem", column.name if _is_unnamed(column) else stem)
        runs[key].append(column)
    return runs


def _is_named(name: str) -> bool:
    return names.ends_with(name, names.CLEAR_LABEL)


def _are_apart(parts: list[Column]) -> bool:
    """Says whether a row seldom has one value twice, as it would with a column for each voter."""
    rows = [list(filter(None, row)) for row in zip(*(part.by_row for part in parts), strict=True)]
    rows = [labels for row in rows if len(labels := [k for k in row if k not in names.NO]) > 1]
    return sum(len(set(row)) < len(row) for row in rows) <= len(rows) / 5


def _are_spread(parts: list[Column], is_multilabel: bool) -> bool:
    """Says whether columns with one name, or with none, each hold another of a row's labels."""
    first, later = parts[0], parts[1:]
    is_wordy = mean(map(count_words, first.values)) >= 6
    if first.is_bookkeeping or is_wordy or not _VOTERS.isdisjoint(_stem(first).split()):
        return False
    if any(first.distinct & part.distinct for part in later):
        # `Q1` and `Q2` are two questions, though they have the same answers.
        return len(_stem(first)) > 2 or _is_unnamed(later[0])
    # `Category 2` may be a finer level, each of whose values belongs to one `Category`.
    pairs = {pair for pair in zip(first.by_row, later[0].by_row, strict=True) if pair[1]}
    is_level = len(pairs) == len(later[0].distinct)
    is_named = (
        later[0].wording == first.title != ""
        or names.ends_with(_stem(first), ("label", "labels", "tag", "tags"))
        or (_is_named(_stem(first)) and not is_level)
    )
    is_optional = all(len(part.values) < len(first.values) for part in later)
    return is_optional and (is_multilabel or (is_named and not _is_unnamed(later[0])))


def _is_rival(column: Column, chosen: list[Column]) -> bool:
    """Says whether a column that was not chosen looks as if it held labels too."""
    first, last = chosen[0], (chosen[-1].parts or chosen)[-1]
    if column in chosen or not column.values or column.is_bookkeeping or column.holds_objects:
        return False
    is_beside = column.number == last.number + 1 and not column.is_prose
    return (
        column.key in names.USUAL_LABEL
        or any(map(str.isalpha, "".join(column.distinct & first.distinct - names.YES - names.NO)))
        or (bool(first.title) and _stem(column) == _stem(first))
        or (bool(_option(last)[0]) and _option(column)[0] == _option(last)[0])
        or (is_beside and (column.is_sparse or (_is_unnamed(column) and column.repeats)))
    )


def _holds(column: Column, known: set[str]) -> bool:
    """Says whether most of its values are known labels. Any count or flag holds 0 and 1."""
    is_telling = not all(map(str.isdigit, column.distinct))
    return is_telling and len(column.distinct & known) > len(column.distinct) / 2


def _fitting(free: list[Column], spec: TaskSpec | None) -> list[Column]:
    """Returns the columns that are named after a model's labels, or the one that holds them."""
    known = set(map(label_key, spec.labels if spec else ()))
    flags = [column for column in free if column.is_flag and label_key(column.title) in known]
    if len(flags) == len(known) or len(flags) > 1:
        return flags
    if any(column.key in names.SUREST_LABEL for column in free):
        return []
    holding = [column for column in free if _holds(column, known)]
    return holding if len(holding) == 1 else []


def _named(free: list[Column], flags: list[Column]) -> list[Column]:
    """Returns the columns that have the surest of the names for labels."""
    filled = [column for column in free if column.values]
    # Among several 0/1 columns, `quality` or `product_type` is one label like the others.
    single = [column for column in filled if column not in flags or len(flags) == 1]
    return (
        [column for column in filled if column.key in names.SUREST_LABEL]
        or [column for column in filled if column.key in names.USUAL_LABEL]
        or [column for column in single if column.is_called(names.CLEAR_LABEL)]
        or [column for column in free if column.key in names.SUREST_LABEL]
        or [column for column in single if column.key == "assistant" and not column.is_prose]
        or [column for column in single if column.key in names.WEAK_LABEL and not column.is_prose]
        or [
            column for column in free if column.key in ("class", "category", "intent") and not flags
        ]
    )


def _named_inside(inner: list[Column]) -> list[Column]:
    usable = [column for column in _usable(inner) if not names.is_guess(column.title)]
    return _named([column for column in usable if column.is_called(names.CLEAR_LABEL)], [])


def _inside(column: Column, inner: list[Column]) -> Column:
    """Returns the value inside a column of objects that is the label, or the column itself."""
    within = _usable([other for other in inner if other.name.startswith(f"{column.name}.")])
    if not (column.holds_objects and within):
        return column
    same = [other for other in within if other.key == column.key]
    return _only(same or _named(within, []) or [c for c in within if not c.is_measure] or within)[0]


def _only(candidates: list[Column]) -> list[Column]:
    if len(candidates) > 1:
        raise UserError(
            f"The columns {shown(candidates)} could each be the label. Choose one, as in "
            f"--label-column {candidates[-1].argument}, or repeat the flag to take them all."
        )
    return candidates


def _usable(columns: list[Column]) -> list[Column]:
    return [
        column
        for column in columns
        if column.values and not (column.is_bookkeeping or column.holds_objects)
        if not all(map(names.is_split, column.distinct - {"unassigned"}))
    ]


def _unnamed(
    free: list[Column],
    rest: list[Column],
    flags: list[Column],
    kind: str,
    options: ReadOptions,
    is_export: bool,
) -> tuple[list[Column], bool]:
    """Chooses among columns none of which has a label's name, and says if only values speak."""
    others = rest[:_MOST_CANDIDATES]
    guesses = [c for c in rest if c.values and names.is_guess(c.title) and not c.is_measure]
    if guesses := [column for column in guesses if not column.route]:
        if options.use_guesses:
            return _only(guesses), False
        if not any(
            column.repeats and column.values and not doubt(column, others) for column in free
        ):
            raise NoLabels(
                f"There are no labels but a model's guesses, in {shown(guesses)}. "
                "--use-guesses takes them."
            )
    is_lone = len(free) == 1 and free[0].values and not free[0].title
    usable = free if is_lone else _usable(free)
    likely = [c for c in usable if c.is_measure or (c.repeats and (c.parts or len(c.distinct) > 1))]
    likely = [column for column in likely if not column.is_sparse] or likely
    loose = [column for column in flags if not column.parts]
    are_all = kind == "multilabel" or (kind != "regression" and set(likely) <= set(loose))
    if len(loose) > 1 and are_all and not any(column.parts for column in likely):
        return loose, False
    candidates = (likely or [c for c in usable if not c.is_prose] or usable)[:_MOST_CANDIDATES]
    # Most sheets that have no labels do have a column that repeats, such as the customer.
    doubts = {column: doubt(column, others) for column in candidates}
    if not (clear := [column for column in candidates if not doubts[column]]):
        raise NoLabels(_no_labels(doubts, others))
    if is_export:
        return _only(clear), False
    if len(candidates) > 1:
        raise NoLabels(
            f"The columns {shown(candidates)} could each be the label. "
            f"If one is, choose it, as in --label-column {clear[-1].argument}."
        )
    return candidates, True


def _no_labels(doubts: dict[Column, str | None], others: list[Column]) -> str:
    """Says why there are no labels, and which column might hold them after all."""
    inner = [c for c in _usable(others) if c.route and c.repeats and len(c.distinct) > 1]
    doubts = {
        column: "is inside an object" for column in inner if not doubt(column, others)
    } | doubts
    if not doubts:
        return "There is no column of labels beside the text."
    column = next(iter(doubts))
    return (
        f"There is no column of labels: {shown([column])} {doubts[column]}. "
        f"If it is the label after all, give --label-column {column.argument}."
    )
