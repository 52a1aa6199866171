"""Label cells to labels, and the kind of task that they make."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from efl_fairseq.corpus.cells import cell_text, name_rows, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import label_sets, names
from efl_fairseq.tables.readers.fasttext import PREFIX
from efl_fairseq.tables.readers.kinds import guess_kind
from efl_fairseq.tables.readers.label_sets import Names
from efl_fairseq.tables.readers.nested import inner_name
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.profile import Column
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row

Labels = tuple[Kind, Sequence[Label | None]]

_MISSING = frozenset(
    {"nan", "null", "<na>", "\\n", "#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!"}
)
# Missing among numbers, but among names each could be a class.
_PERHAPS_MISSING = frozenset({"na", "n/a", "none", "-", "?"})


@dataclass
class LabelReader:
    """`named` are the numbers of classes that the file has names for.

    With `lists_are_classes`, as in most exports, a list does not by itself make a task multi-label.
    """

    options: ReadOptions
    spec: TaskSpec | None
    warnings: list[str]
    named: Collection[str] = ()
    lists_are_classes: bool = False

    @cached_property
    def known(self) -> set[str]:
        return set(map(label_key, self.spec.labels)) if self.spec else set()

    @property
    def kind(self) -> Kind | None:
        spec, asked = self.spec, self.options.kind
        if spec and asked not in ("auto", spec.kind):
            raise UserError(f"The model is for {spec.kind}, not {asked}. Leave out --kind.")
        kind = spec.kind if spec else None if asked == "auto" else asked
        if self.options.empty_is_none and kind not in (None, "multilabel"):
            raise UserError(f"--empty-is-none is for multi-label tasks, not {kind}. Leave it out.")
        return "multilabel" if self.options.empty_is_none else kind

    def read(self, rows: list[Row], columns: list[Column]) -> Labels:
        """One label, or None, for each row."""
        kind, separator = self.kind, self.options.label_separator
        if len(columns) > 1 or (kind == "multilabel" and _is_lone_flag(columns[0])):
            flags = {column.name for column in columns}
            marks = [label_sets.read_flags(row, flags) for row in rows]
            return self._from_sets(rows, [self._or_none(names) for names in marks], kind)
        cells = [_cell(row, columns[0]) for row in rows]
        texts = self._without_missing(rows, list(map(cell_text, cells)), columns[0])
        distinct = set(filter(None, texts))
        lists = self._lists(cells, texts, distinct)
        has_lists = any(names is not None for names in lists)
        if kind is None and self.named and not has_lists and all(map(str.isdigit, distinct)):
            kind = "classification"
        if kind is None and not has_lists and not separator:
            kind, separator = guess_kind(list(filter(None, texts)), self.warnings)
        if kind == "regression":
            alone = [n[0] if n and len(n) == 1 else t for n, t in zip(lists, texts, strict=True)]
            return kind, list(map(_amount, rows, alone))
        if kind == "classification" and not separator and not has_lists:
            return kind, [text or None for text in texts]
        if not has_lists:
            separator = separator or label_sets.likeliest_separator(distinct)
        sets = [
            self._or_none(names)
            if names is not None or not cell_text(cell)
            else self._split(text, separator)
            for cell, names, text in zip(cells, lists, texts, strict=True)
        ]
        if all(text.startswith(PREFIX) for text in distinct):
            self.lists_are_classes = True
        return self._from_sets(rows, label_sets.unpack_indicators(sets), kind)

    def _or_none(self, names: Names | None) -> Names | None:
        return () if names is None and self.options.empty_is_none else names

    def _split(self, text: str, separator: str | None) -> Names | None:
        is_whole = label_key(text) in self.known
        return label_sets.split_cell(text, None if is_whole else separator) if text else None

    def _lists(
        self, cells: list[object], texts: list[str], distinct: set[str]
    ) -> list[Names | None]:
        separator = self.options.label_separator
        whole = {text for text in distinct if label_key(text) in self.known} | {""}
        lists = [
            None if text in whole and not isinstance(cell, list) else label_sets.as_list(cell)
            for cell, text in zip(cells, texts, strict=True)
        ]
        if self.kind == "classification" or not label_sets.are_bare_lists(distinct, separator):
            return lists
        return [
            label_sets.split_cell(text[1:-1], separator or ",")
            if names is None and text not in whole
            else names
            for names, text in zip(lists, texts, strict=True)
        ]

    def _without_missing(self, rows: list[Row], texts: list[str], column: Column) -> list[str]:
        asked = set(map(label_key, self.options.missing_labels))
        distinct = {text for text in set(texts) if text and label_key(text) not in self.known}
        missing = {text for text in distinct if text.lower() in _MISSING}
        missing |= {text for text in set(texts) if text and label_key(text) in asked}
        doubtful = {text for text in distinct - missing if text.lower() in _PERHAPS_MISSING}
        others = set(texts) - missing - doubtful - {""}
        if others and all(parse_number(text) is not None for text in others):
            missing |= doubtful
        elif others and (kept := sorted(text for text in doubtful if text.lower() != "none")):
            self.warnings.append(
                f"{listed(kept)} is read as a label. "
                f"If it means none, give --missing-label={shlex.quote(kept[0])}."
            )
        minus = {text for text in distinct if label_key(text) == "-1"}
        cure = ""
        if (
            minus
            and not asked
            and self._is_minus_missing({*map(label_key, others - minus)}, column)
        ):
            missing, cure = missing | minus, " If -1 is a class, give --missing-label=''."
        if missing:
            where = [row.number for row, text in zip(rows, texts, strict=True) if text in missing]
            self.warnings.append(
                f"{listed(sorted(missing))} is read as no label, in {name_rows(where)}.{cure}"
            )
        return ["" if text in missing else text for text in texts]

    def _is_minus_missing(self, others: set[str], column: Column) -> bool:
        """Hugging Face gives -1 to a row without a label. Sentiment is often -1, 0 and 1."""
        if self.kind == "regression" or not all(map(str.isdigit, others)) or "-1" in self.named:
            return False
        if self.named or self.known:
            return True
        if column.key not in names.LABEL_RANKS[0] or (others and "0" not in others):
            return False
        if others and others <= {"0", "1"}:
            self.warnings.append(
                "-1 is read as a class. If it means no label, give --missing-label=-1."
            )
            return False
        return True

    def _from_sets(self, rows: list[Row], sets: list[Names | None], kind: Kind | None) -> Labels:
        if kind == "regression":
            raise UserError("Regression takes one column of numbers. Give one --label-column.")
        sizes = {len(names) for names in sets if names is not None}
        if kind is None and sizes == {1} and self.lists_are_classes:
            kind = "classification"
        elif kind is None and sizes == {1}:
            self.warnings.append(
                "Each row has exactly one label. If that always holds, give --kind classification."
            )
        elif kind is None and sizes == {0, 1} and len(set(filter(None, sets))) > 1:
            self.warnings.append(
                "No row has two labels, and an empty list or a row of zeros is read as: none "
                "applies. If such rows are not labelled yet, give --kind classification."
            )
        if kind != "classification":
            return "multilabel", sets
        for row, given in zip(rows, sets, strict=True):
            if given and len(given) > 1:
                raise UserError(
                    f"Row {row.number} has the labels {listed(given)}, and classification takes "
                    "one. Keep one, or train with --kind multilabel."
                )
        return kind, [given[0] if given else None for given in sets]


def _is_lone_flag(column: Column) -> bool:
    return column.is_flag and column.key not in ("label", "labels") and not column.is_question


def _cell(row: Row, column: Column) -> object:
    cell = row.fields.get(column.name)
    value = structured(cell)
    items = value if isinstance(value, list) else [cell]
    if any(isinstance(item, dict | list | tuple) for item in items):
        inner = inner_name(column.name, cell, names.LABEL | {"name"})
        raise UserError(
            f"Row {row.number} has nested values, not a label or a list of labels, under "
            f"{column.name!r}. "
            + (
                f"Give --label-column {shlex.quote(inner)}."
                if inner
                else "Give each text a label or a list of labels; spans cannot be learnt."
            )
        )
    return cell


def _amount(row: Row, text: str) -> float | None:
    number = parse_number(text)
    if text and number is None:
        raise UserError(
            f"Row {row.number} has the label {text[:40]!r}, and regression needs a finite number. "
            "Mend it or, if the labels are classes, give --kind classification."
        )
    return number
