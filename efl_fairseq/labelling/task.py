"""From a project's classes and answers to the rows and the task spec that a recipe takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from efl_fairseq.corpus.dataset import Dataset, assemble
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.labelling.sheet import Layout
from efl_fairseq.labelling.state import State


class Labelled(NamedTuple):
    """`descriptions` also names the classes that have no rows.

    `none` are the rows in none of the classes, where a model can learn from them: single texts,
    and two rows of some class. A multi-label task has them in `data`.
    """

    data: Dataset
    descriptions: dict[str, str]
    none: list[Example]


def labelled_rows(rows: Mapping[int, Example], state: State, layout: Layout) -> Labelled:
    examples, none = [], []
    for row, classes in sorted(state.labelled.items()):
        names = state.names(classes)
        if layout.kind == "multilabel":
            examples.append(replace(rows[row], label=names))
        elif names:
            examples.append(replace(rows[row], label=names[0]))
        elif learns_none(state, layout.pair):
            none.append(rows[row])
    known = [item.name for item in state.classes.values()]
    data = assemble(examples, layout.kind, known_labels=known) if examples else None
    pair = (layout.pair_column,) if layout.pair_column else ()
    data = replace(
        data or Dataset([], layout.kind, layout.pair),
        text_columns=layout.text_columns,
        pair_column=layout.pair_column,
        roles={k: v for k, v in (("text", layout.text_columns), ("pair", pair)) if v},
    )
    described = [c for c in state.classes.values() if c.description or not state.counts[c.id]]
    return Labelled(data, {item.name: item.sentence for item in described}, none)


def learns_none(state: State, pair: bool) -> bool:
    return not pair and max(state.counts.values(), default=0) > 1


def is_ready(state: State, layout: Layout) -> bool:
    """Whether there are enough classes to choose between."""
    return len(state.classes) >= (1 if layout.kind == "multilabel" else 2)


def task_spec(state: State, layout: Layout) -> TaskSpec:
    classes = state.classes.values()
    names = Dataset([], layout.kind, layout.pair, {c.name: state.counts[c.id] for c in classes})
    described = any(item.description for item in classes) or not layout.pair
    return make_spec(names, {item.name: item.sentence for item in classes} if described else {})
