"""Turns label cells into labels, and finds the kind of task: classes, sets of labels or amounts."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from efl_fairseq.corpus.cells import cell_text, name_rows, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import label_sets, names
from efl_fairseq.tables.readers.columns import Column
from efl_fairseq.tables.readers.label_sets import Names
from efl_fairseq.tables.readers.lines import FASTTEXT_PREFIX
from efl_fairseq.tables.readers.table import ReadOptions, Row

Labels = tuple[Kind, Sequence[Label | None]]

_MISSING = names.word_set("nan null <na> \\n #n/a #ref! #value! #div/0! #name? #num!")
# Missing among numbers, but among names each could be a class.
_PERHAPS_MISSING = names.word_set("na n/a none - ?")
# More whole numbers than this may as well be amounts as classes.
_FEW_CLASSES = 20


@dataclass
class LabelReader:
    """Reads the labels of a file, as those of the model's `spec` if there is one.

    `class_names` has the name that the file gives to a label's key, such as a number. With
    `lists_are_classes`, a list does not by itself make a task multi-label. `renamed` gathers the
    labels that got another name.
    """

    options: ReadOptions
    spec: TaskSpec | None
    warnings: list[str]
    class_names: Mapping[str, str]
    lists_are_classes: bool
    renamed: dict[str, str] = field(default_factory=dict)

    @cached_property
    def known(self) -> set[str]:
        return set(map(label_key, self.spec.labels)) if self.spec else set()

    @cached_property
    def kind(self) -> Kind | None:
        """Returns the kind of task that the model or the user has settled."""
        spec, asked = self.spec, self.options.kind
        if spec and asked not in ("auto", spec.kind):
            raise UserError(f"The model is for {spec.kind}, not {asked}. Leave out --kind.")
        kind = spec.kind if spec else None if asked == "auto" else asked
        if self.options.empty_is_none and kind not in (None, "multilabel"):
            raise UserError(f"--empty-is-none is for multi-label tasks, not {kind}. Leave it out.")
        return "multilabel" if self.options.empty_is_none else kind

    def read(self, rows: list[Row], columns: Sequence[Column]) -> Labels:
        """Returns the kind of task, and for each row its label or None."""
        first = columns[0]
        if mark := first.stop_sequence.strip():
            self.warnings.append(f"{mark!r} ends every label, and is left out as a stop sequence.")
        is_flag = first.is_flag and first.key not in ("label", "labels") and not first.is_question
        if len(columns) > 1 or (self.kind == "multilabel" and is_flag):
            kind, labels = self._from_sets(rows, self._across(rows, columns), self.kind)
        else:
            kind, labels = self._from_cells(rows, first)
        return kind, list(map(self._rename, labels))

    def _across(self, rows: list[Row], columns: Sequence[Column]) -> list[Names | None]:
        """Reads columns that each stand for one label, or that each hold one of a row's labels."""
        filled = [column for column in columns if column.values]
        marked = [c for c in filled if c.is_flag or (c.is_box and c.values[0].isdigit())]
        are_flags = 2 * len(marked) >= len(filled)
        self.lists_are_classes |= not are_flags
        sets: list[Names | None] = [None] * len(rows)
        for column in columns:
            is_box = column.is_box
            for index, text in enumerate(self._texts(rows, column)):
                if not text:
                    continue
                if (key := label_key(text)) in names.NO and (are_flags or is_box):
                    given: Names = ()
                elif not are_flags or (is_box and not key.isdigit()):
                    given = label_sets.as_list(text) or label_sets.split_cell(
                        text, self.options.label_separator
                    )
                elif is_box or key in names.YES:
                    given = (column.name,)
                else:
                    raise UserError(
                        f"Row {rows[index].number} has {key[:40]!r} under {column.name!r}. With a "
                        "column for each label, a cell is 0 or 1. Mend it, or give one "
                        "--label-column."
                    )
                sets[index] = tuple(dict.fromkeys((*(sets[index] or ()), *given)))
        return list(map(self._or_none, sets))

    def _from_cells(self, rows: list[Row], column: Column) -> Labels:
        kind, separator = self.kind, self.options.label_separator
        cells, texts = [row.fields.get(column.name) for row in rows], self._texts(rows, column)
        lists = self._lists(cells, texts)
        has_lists = any(labels is not None for labels in lists)
        counts = Counter(t for t, labels in zip(texts, lists, strict=True) if t and labels is None)
        if kind is None and self.class_names and not has_lists and all(map(str.isdigit, counts)):
            kind = "classification"
        if kind == "classification" and not separator:
            separator = self._separator_of_known(counts)
        elif kind != "regression" and not separator and not has_lists:
            separator = label_sets.likeliest_separator(counts, are_tags=column.key == "tags")
        if is_stated := bool(self.options.label_separator):
            split = {text: label_sets.split_cell(text, separator, self.known) for text in counts}
        else:
            split = label_sets.split_cells(counts, separator, self.known)
        if kind is None and not has_lists and not is_stated:
            kind = self._guess_kind(counts, split, separator)
            separator = separator if kind == "multilabel" else None
        if kind == "regression":
            alone = [n[0] if n and len(n) == 1 else t for n, t in zip(lists, texts, strict=True)]
            return kind, list(map(_amount, rows, alone))
        if kind == "classification" and not separator and not has_lists:
            return kind, [text or None for text in texts]
        holding = {name for labels in split.values() for name in labels if str(separator) in name}
        if whole := sorted(name for name in holding if label_key(name) not in self.known):
            self.warnings.append(
                f"{listed(whole)} is read as one label. "
                f"If it is several, give --label-separator {separator!r}."
            )
        sets = [
            self._or_none(labels) if labels is not None or not cell_text(cell) else split.get(text)
            for cell, labels, text in zip(cells, lists, texts, strict=True)
        ]
        self.lists_are_classes |= all(text.startswith(FASTTEXT_PREFIX) for text in texts if text)
        return self._from_sets(rows, label_sets.unpack_indicators(sets), kind)

    def _separator_of_known(self, counts: Counter[str]) -> str | None:
        """Returns the mark, if any, with which a cell joins two of the model's classes."""
        for mark in label_sets.SEPARATORS:
            for text in (t for t in counts if mark in t and label_key(t) not in self.known):
                if set(map(label_key, label_sets.split_cell(text, mark))) <= self.known:
                    return mark
        return None

    def _guess_kind(self, counts: Counter[str], split: dict[str, Names], mark: str | None) -> Kind:
        """Finds the kind that plain cells make. `split` has their parts between `mark`."""
        numbers = {text: number for text in counts if (number := parse_number(text)) is not None}
        fractions = {text for text, number in numbers.items() if not number.is_integer()}
        # Some forms end every option with the separator.
        is_split = label_sets.parts_recur(split.values()) or all(t[-1] == mark for t in counts)
        if fractions and len(numbers) == len(counts):
            if is_split and sum(counts[t] for t in counts if "," in t) < counts.total() / 2:
                raise UserError(
                    f"The label {min(fractions)!r} could be a number with a decimal comma or two "
                    "labels. Give --kind regression or --kind multilabel."
                )
            return "regression"
        # Among decimal commas, `about 3,5` is a slip and no set of labels.
        has_slips = any("," in text for text in numbers) and any(
            character.isalpha() for text in counts.keys() - numbers for character in text
        )
        if mark and is_split and not has_slips:
            self.warnings.append(
                f"Cells are split at {mark!r} into several labels. "
                "--kind classification keeps them whole."
            )
            return "multilabel"
        if fractions and len(numbers) > len(counts) / 2:
            return "regression"
        mark = mark or ("#" if any(map(label_sets.HASH.search, counts)) else None)
        if mark and len(numbers) < len(counts):
            example = min(text for text in counts if mark in text)
            self.warnings.append(
                f"{example[:60]!r} is read as one label. If it is several, "
                f"give --label-separator {mark!r}."
            )
        if len(numbers) == len(counts) and len(values := set(numbers.values())) > _FEW_CLASSES:
            is_counted = min(values) in (0, 1) and max(values) <= 1.2 * len(values)
            if not is_counted or counts.total() < 2 * len(values):
                raise UserError(
                    f"The labels are {len(values):,} different whole numbers, which could be "
                    "classes or amounts. Give --kind classification or --kind regression."
                )
            self.warnings.append(
                "The whole numbers are read as classes. For amounts: --kind regression."
            )
        return "classification"

    def _or_none(self, labels: Names | None) -> Names | None:
        return () if labels is None and self.options.empty_is_none else labels

    def _lists(self, cells: list[object], texts: list[str]) -> list[Names | None]:
        """Returns the items of each cell that is a list, and None for the others."""
        separator, distinct = self.options.label_separator, set(filter(None, texts))
        whole = {text for text in distinct if label_key(text) in self.known} | {""}
        are_bare = self.kind != "classification" and label_sets.are_bare_lists(distinct, separator)

        def items(cell: object, text: str) -> Names | None:
            if text in whole and not isinstance(cell, list):
                return None
            labels = label_sets.as_list(cell if isinstance(cell, list) else text)
            if labels is None and are_bare:
                return label_sets.split_cell(text[1:-1], separator or ",")
            return labels

        return list(map(items, cells, texts))

    def _texts(self, rows: list[Row], column: Column) -> list[str]:
        """Returns a column's cells as texts, blank where a cell stands for no label."""
        for row in rows:
            value = label_sets.structured(cell := row.fields.get(column.name))
            items = value if isinstance(value, list) else [cell]
            if any(isinstance(item, dict | list | tuple) for item in items):
                raise UserError(
                    f"Row {row.number} has nested values under {column.name!r}. Give each text a "
                    "label or a list of labels; spans cannot be learnt."
                )
        texts = list(map(column.text, rows))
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
        minus, cure = {text for text in distinct if label_key(text) == "-1"}, ""
        if minus and not asked and self._is_hidden({*map(label_key, others - minus)}, column):
            missing, cure = missing | minus, " If -1 is a class, give --missing-label=''."
        if missing:
            where = [row.number for row, text in zip(rows, texts, strict=True) if text in missing]
            self.warnings.append(
                f"{listed(sorted(missing))} is read as no label, in {name_rows(where)}.{cure}"
            )
        return ["" if text in missing else text for text in texts]

    def _is_hidden(self, others: set[str], column: Column) -> bool:
        """Says whether -1 means no label, as Hugging Face has it. Sentiment is often -1, 0, 1."""
        is_counted = self.kind != "regression" and all(map(str.isdigit, others))
        if not is_counted or "-1" in self.class_names:
            return False
        if self.class_names or self.known:
            return True
        if column.key not in names.SUREST_LABEL or (others and "0" not in others):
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
        sizes = {len(labels) for labels in sets if labels is not None}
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
        for row, labels in zip(rows, sets, strict=True):
            if labels and len(labels) > 1:
                raise UserError(
                    f"Row {row.number} has the labels {listed(labels)}, and classification takes "
                    "one. Keep one, or train a new model with --kind multilabel."
                )
        return kind, [labels[0] if labels else None for labels in sets]

    def _rename(self, label: Label | None) -> Label | None:
        if isinstance(label, tuple):
            return tuple(map(self._name, label))
        return self._name(label) if isinstance(label, str) else label

    def _name(self, written: str) -> str:
        """Returns the name behind a number or a prefix, unless the model knows it as written."""
        if not self.class_names and not written.startswith(FASTTEXT_PREFIX):
            return written
        name = self.class_names.get(label_key(written)) or written.removeprefix(FASTTEXT_PREFIX)
        if label_key(written) in self.known or name == written:
            return written
        self.renamed[written] = name
        return name


def _amount(row: Row, text: str) -> float | None:
    number = parse_number(text)
    if text and number is None:
        raise UserError(
            f"Row {row.number} has the label {text[:40]!r}, and regression needs a finite number. "
            "Mend it or, if the labels are classes, give --kind classification."
        )
    return number


def names_beside(
    column: Column, columns: Collection[Column], rows: Sequence[Row]
) -> tuple[Column, dict[str, str]] | None:
    """Finds a column such as `label_text`, which gives each number one name of its own."""

    def items(row: Row, column: Column) -> Names:
        return label_sets.as_list(cell := row.fields.get(column.name)) or (cell_text(cell),)

    stem = column.key.removesuffix("s").removesuffix("id")
    keys = {stem + s + ending for s in ("", "s") for ending in ("text", "name", "str")}
    for other in (c for c in columns if column.title and c.key.removesuffix("s") in keys):
        pairs = {
            (label_key(number), name)
            for row in rows
            for number, name in zip(items(row, column), items(row, other), strict=False)
            if name
        }
        class_names = {number: name for number, name in pairs if number.isdigit()}
        taken = set(map(label_key, class_names.values()))
        if 0 < len(taken) == len(class_names) == sum(n not in ("-1", "") for n, _ in pairs):
            # With a name of its own, -1 is a class. Looked up in a list, it gets the last name.
            minus = [name for number, name in pairs if number == "-1"]
            if len(minus) == 1 and label_key(minus[0]) not in taken and _is_name(minus[0]):
                class_names["-1"] = minus[0]
            return other, class_names
    return None


def _is_name(text: str) -> bool:
    return not re.fullmatch(r"un(label|known).*|no.?label|none|null|n/?an?|-1|\?", text.lower())
