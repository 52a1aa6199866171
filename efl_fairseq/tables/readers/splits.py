"""Which split of a data set is read: `train`, the one asked for, or all of them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.options import Request
from efl_fairseq.tables.readers.table import Row, Table

_TRAINING = re.compile("train(ing)?(set|data|split)?")
_SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|unsupervised)(set|data)?")


def is_split(name: str) -> bool:
    words = names.words_of(name) if len(name) < 50 else []
    return len(words) <= 2 and any(map(_SPLIT.fullmatch, words))


def split_table(splits: Mapping[str, Callable[[], Table]], request: Request) -> Table:
    """Only the splits that are read are opened."""
    asked = request.options.split
    training = [name for name in splits if _TRAINING.fullmatch(names.name_key(name))]
    if asked is not None:
        chosen = next((name for name in splits if name.casefold() == asked.casefold()), None)
        if chosen is None:
            raise UserError(f"There is no split {asked!r}. Give --split one of {listed(splits)}.")
    elif len(splits) == 1:
        chosen = next(iter(splits))
    elif not request.labelled and all(map(is_split, splits)):
        return _joined({name: opener() for name, opener in splits.items()})
    # A model that is scored on its training rows looks better than it is.
    elif len(training) == 1 and not request.has_model:
        chosen = training[0]
        others = listed(name for name in splits if name != chosen)
        request.warnings.append(
            f"Read the split {chosen!r} and not {others}. --split chooses another."
        )
    else:
        raise UserError(f"There are rows under each of {listed(splits)}. Choose one with --split.")
    return replace(splits[chosen](), split=chosen)


def _joined(tables: dict[str, Table]) -> Table:
    def rows() -> Iterator[dict[str, object]]:
        for name, table in tables.items():
            yield from (row.fields | {"split": name} for row in table.rows)

    columns = [column for table in tables.values() for column in table.columns]
    named = all(table.named for table in tables.values())
    numbered = (Row(n, row) for n, row in enumerate(rows(), 1))
    return Table(list(dict.fromkeys([*columns, "split"])), named, numbered)


def rows_of_split(table: Table, asked: str) -> Table:
    """For a table that says in a column which split each row is of."""
    column = next((name for name in table.columns if names.name_key(name) == "split"), None)
    if column is None:
        raise UserError("There are no splits, and no column `split`. Leave out --split.")

    def rows() -> Iterator[Row]:
        seen: dict[str, None] = {}
        for row in table.rows:
            seen[name := cell_text(row.fields.get(column)).casefold()] = None
            if name == asked.casefold():
                yield row
        if asked.casefold() not in seen:
            raise UserError(f"There is no split {asked!r}. Give --split one of {listed(seen)}.")

    return replace(table, rows=rows(), split=asked)
