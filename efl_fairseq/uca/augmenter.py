"""Unsupervised contrastive augmentation: its options, and the rows that it adds to each epoch."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import PAIR_FORMS, PAIR_FORMS_HELP, TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.uca import edits
from efl_fairseq.uca.synonyms import load_synonyms

Edit = Callable[[str, random.Random], str]

# How often a negative is drawn again before another kind takes its place.
_TRIES = 20


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class UcaConfig:
    """UCA's options. fairseq turns each field into a flag, so the types are plain ones."""

    uca: bool = _option(False, "add rows by unsupervised contrastive augmentation")
    uca_positives: int = _option(8, "lightly edited rows added for each class, each epoch")
    uca_negatives: int = _option(8, "negative rows added for each class, each epoch")
    uca_text_pair_share: float = _option(
        0.5, "share of single-text positives that pair a text with its own edit"
    )
    uca_random_pair_share: float = _option(
        0.7, "share of negatives that are random pairs, not heavy edits"
    )
    uca_pair_form: str = _option(PAIR_FORMS[0], PAIR_FORMS_HELP)
    uca_synonyms: str = _option(
        "", "a file of synonyms or a WordNet folder; by default an installed WordNet"
    )

    uca_delete_characters: float = _option(0.1, "weight of character deletion in the mix")
    uca_reorder_spans: float = _option(0.1, "weight of span reordering in the mix")
    uca_delete_words: float = _option(0.4, "weight of word deletion in the mix")
    uca_reorder_words: float = _option(0.4, "weight of word reordering in the mix")
    uca_delete_span: float = _option(0.0, "weight of span deletion in the mix")
    uca_substitute_synonyms: float = _option(0.0, "weight of synonym substitution in the mix")

    uca_light_delete_characters_rate: float = _option(
        0.15, "light edit: share of characters deleted"
    )
    uca_light_reorder_spans_rate: float = _option(
        0.05, "light edit: share of characters in a swapped span"
    )
    uca_light_reorder_spans_pairs: int = _option(3, "light edit: pairs of spans swapped")
    uca_light_delete_words_rate: float = _option(0.15, "light edit: share of words deleted")
    uca_light_reorder_words_rate: float = _option(
        0.0, "light edit: share of words in a swapped run; 0 is one"
    )
    uca_light_reorder_words_pairs: int = _option(2, "light edit: pairs of runs of words swapped")
    uca_light_delete_span_rate: float = _option(
        0.15, "light edit: share of words in the deleted span"
    )
    uca_light_substitute_synonyms_rate: float = _option(0.15, "light edit: share of words replaced")

    uca_heavy_delete_characters_rate: float = _option(
        0.4, "heavy edit: share of characters deleted"
    )
    uca_heavy_reorder_spans_rate: float = _option(
        0.25, "heavy edit: share of characters in a swapped span"
    )
    uca_heavy_reorder_spans_pairs: int = _option(3, "heavy edit: pairs of spans swapped")
    uca_heavy_delete_words_rate: float = _option(0.4, "heavy edit: share of words deleted")
    uca_heavy_reorder_words_rate: float = _option(
        0.4, "heavy edit: share of words in a swapped run; 0 is one"
    )
    uca_heavy_reorder_words_pairs: int = _option(2, "heavy edit: pairs of runs of words swapped")
    uca_heavy_delete_span_rate: float = _option(
        0.4, "heavy edit: share of words in the deleted span"
    )


def checked_copy(config: UcaConfig) -> UcaConfig:
    """Copies the options out of any object that has them, and refuses those out of range."""
    values = {option.name: getattr(config, option.name) for option in fields(UcaConfig)}
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if name.endswith(("_rate", "_share")) and not 0 <= value <= 1:
            raise UserError(f"{flag} is {value}. It must be from 0 to 1.")
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise UserError(f"{flag} is {value}. It must be a number, 0 or more.")
    copy = UcaConfig(**values)
    if copy.uca_pair_form not in PAIR_FORMS:
        raise UserError(
            f"--uca-pair-form is {copy.uca_pair_form!r}. It must be one of {listed(PAIR_FORMS)}."
        )
    return copy


@dataclass(frozen=True)
class UcaRow:
    """An added row. If `entails` is None, it is an ordinary row with the target `example.label`.

    Otherwise it is a text-to-text pair, which has no label and takes the binary entailment loss.
    """

    example: Example
    entails: bool | None


def _mix(config: UcaConfig, strength: str) -> dict[Edit, float]:
    """Returns the light or heavy edits that are switched on, with their weights."""
    operations: list[Callable[..., str]] = [
        edits.delete_characters,
        edits.reorder_spans,
        edits.delete_words,
        edits.reorder_words,
        edits.delete_span,
    ]
    # Synonyms keep the meaning however many there are, so they cannot make a negative.
    if strength == "light":
        operations.append(edits.substitute_synonyms)
    mix: dict[Edit, float] = {}
    for operation in operations:
        name = operation.__name__
        if weight := getattr(config, f"uca_{name}"):
            settings: dict[str, Any] = {"rate": getattr(config, f"uca_{strength}_{name}_rate")}
            if operation in (edits.reorder_spans, edits.reorder_words):
                settings["pairs"] = getattr(config, f"uca_{strength}_{name}_pairs")
            if operation is edits.substitute_synonyms:
                settings["synonyms"] = load_synonyms(config.uca_synonyms)
            mix[partial(operation, **settings)] = weight
    return mix


def _edit(mix: dict[Edit, float], text: str, rng: random.Random) -> str:
    return rng.choices(list(mix), list(mix.values()))[0](text, rng)


class Augmenter:
    """Makes the added rows of one training set: first every class's positives, then the negatives.

    `entailment_head` is false for standard fine-tuning and LM-BFF, which get only ordinary rows.
    The caller looks at the switch, `config.uca`.
    """

    def __init__(
        self,
        config: UcaConfig,
        examples: Sequence[Example],
        spec: TaskSpec,
        *,
        entailment_head: bool,
    ) -> None:
        self._config = config = checked_copy(config)
        self._light, self._heavy = _mix(config, "light"), _mix(config, "heavy")
        if not self._light:
            raise UserError(
                "Every UCA operation has the weight 0. Raise one, such as --uca-delete-words."
            )
        self._spec, self._entailment_head = spec, entailment_head
        self._examples = [example for example in examples if example.text.strip()]
        groups = strata(self._examples, spec).values() if self._examples else ()
        self._classes = [rows for rows in groups if rows]
        self._classes_of: list[set[int]] = [set() for _ in self._examples]
        for number, rows in enumerate(self._classes):
            for row in rows:
                self._classes_of[row].add(number)
        self._text_to_text = entailment_head and not spec.pair
        self._self_pairs = (
            entailment_head and spec.is_inference and config.uca_pair_form == "section-5.1"
        )
        self._negatives = config.uca_negatives if self._text_to_text or spec.is_inference else 0

    def __len__(self) -> int:
        return len(self._classes) * (self._config.uca_positives + self._negatives)

    def row(self, seed: int, epoch: int, index: int) -> UcaRow:
        """Returns an added row. It depends only on the arguments, so a resumed run repeats it."""
        if not 0 <= index < len(self):
            raise IndexError(index)
        turn, number = divmod(int(index), len(self._classes))
        # A class's rows take turns as the source, so that none is used twice before all are used.
        rows, turns = self._classes[number], len(self) // len(self._classes)
        order = random.Random(f"{seed}/{epoch}/class {number}").sample(rows, min(turns, len(rows)))
        source = order[turn % len(order)]
        rng = random.Random(f"{seed}/{epoch}/row {index}")
        negative = self._negative(source, rng) if turn >= self._config.uca_positives else None
        # A light edit also stands in where no true negative exists, as with one text of one letter.
        return negative or self._positive(self._examples[source], rng)

    def _positive(self, source: Example, rng: random.Random) -> UcaRow:
        with_itself = self._self_pairs or (
            self._text_to_text and rng.random() < self._config.uca_text_pair_share
        )
        example = self._edited(source, self._light, rng, with_itself=with_itself)
        return UcaRow(example, True if with_itself else None)

    def _edited(
        self, source: Example, mix: dict[Edit, float], rng: random.Random, *, with_itself: bool
    ) -> Example:
        """Edits one side of the row: in place, or as the hypothesis of its own original."""
        second = source.second or ""
        on_second = bool(second.strip()) and rng.random() < 0.5
        side = second if on_second else source.text
        edited = _edit(mix, side, rng)
        if with_itself:
            return Example(side, second=edited, row=source.row, weight=source.weight)
        return replace(source, second=edited) if on_second else replace(source, text=edited)

    def _negative(self, source: int, rng: random.Random) -> UcaRow | None:
        if rng.random() < self._config.uca_random_pair_share:
            pair = self._random_pair(source, rng) or self._corrupted(source, rng)
        else:
            pair = self._corrupted(source, rng) or self._random_pair(source, rng)
        if pair is None:
            return None
        spec = self._spec
        if spec.pair and spec.kind == "regression" and spec.value_range:
            return UcaRow(replace(pair, label=float(spec.value_range[0])), None)
        if self._entailment_head:
            return UcaRow(replace(pair, label=None), False)
        # The label before entailment. Of three that is neutral: such a pair contradicts nothing.
        return UcaRow(replace(pair, label=spec.labels[-2]), None)

    def _random_pair(self, source: int, rng: random.Random) -> Example | None:
        first = self._examples[source]
        others = [rows for n, rows in enumerate(self._classes) if n not in self._classes_of[source]]
        for _ in range(_TRIES if others else 0):
            other = rng.choice(rng.choice(others))
            partner = self._examples[other]
            second = partner.second if self._spec.pair else partner.text
            # Inference sets reuse a premise across classes; its hypotheses may well follow from it.
            related = partner.text == first.text or second in (first.text, first.second)
            if not related and self._classes_of[source].isdisjoint(self._classes_of[other]):
                return Example(first.text, second=second, row=first.row, weight=first.weight)
        return None

    def _corrupted(self, source: int, rng: random.Random) -> Example | None:
        first = self._examples[source]
        with_itself = self._text_to_text or self._self_pairs
        for _ in range(_TRIES if self._heavy else 0):
            pair = self._edited(first, self._heavy, rng, with_itself=with_itself)
            # Word edits leave a one-word text as it is, and that is no negative.
            if pair != first and pair.text.split() != (pair.second or "").split():
                return pair
        return None
