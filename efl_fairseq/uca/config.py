"""UCA's options. fairseq turns each field into a flag, so the types are plain ones."""

import math
from dataclasses import dataclass, field, fields

from efl_fairseq.errors import UserError, listed

PAIR_FORMS = ("appendix", "section-5.1")


@dataclass
class UcaConfig:
    uca: bool = field(
        default=False, metadata={"help": "add rows by unsupervised contrastive augmentation"}
    )
    uca_positives: int = field(
        default=8, metadata={"help": "lightly edited rows added for each class, each epoch"}
    )
    uca_negatives: int = field(
        default=8, metadata={"help": "negative rows added for each class, each epoch"}
    )
    uca_text_pair_share: float = field(
        default=0.5,
        metadata={"help": "share of single-text positives that pair a text with its own edit"},
    )
    uca_random_pair_share: float = field(
        default=0.7,
        metadata={"help": "share of negatives that are random pairs, not heavy edits"},
    )
    uca_pair_form: str = field(
        default="appendix",
        metadata={
            "help": "'appendix' edits one side of a pair; 'section-5.1' pairs a side with its edit"
        },
    )
    uca_synonyms: str = field(
        default="",
        metadata={
            "help": "a file of synonyms or a WordNet folder; by default an installed WordNet"
        },
    )

    uca_delete_characters: float = field(
        default=0.1, metadata={"help": "weight of character deletion in the mix"}
    )
    uca_reorder_spans: float = field(
        default=0.1, metadata={"help": "weight of span reordering in the mix"}
    )
    uca_delete_words: float = field(
        default=0.4, metadata={"help": "weight of word deletion in the mix"}
    )
    uca_reorder_words: float = field(
        default=0.4, metadata={"help": "weight of word reordering in the mix"}
    )
    uca_delete_span: float = field(
        default=0.0, metadata={"help": "weight of span deletion in the mix"}
    )
    uca_substitute_synonyms: float = field(
        default=0.0, metadata={"help": "weight of synonym substitution in the mix"}
    )

    uca_light_delete_characters_rate: float = field(
        default=0.15, metadata={"help": "light edit: share of characters deleted"}
    )
    uca_light_reorder_spans_rate: float = field(
        default=0.05, metadata={"help": "light edit: share of characters in a swapped span"}
    )
    uca_light_reorder_spans_pairs: int = field(
        default=3, metadata={"help": "light edit: pairs of spans swapped"}
    )
    uca_light_delete_words_rate: float = field(
        default=0.15, metadata={"help": "light edit: share of words deleted"}
    )
    uca_light_reorder_words_rate: float = field(
        default=0.0, metadata={"help": "light edit: share of words in a swapped run; 0 is one"}
    )
    uca_light_reorder_words_pairs: int = field(
        default=2, metadata={"help": "light edit: pairs of runs of words swapped"}
    )
    uca_light_delete_span_rate: float = field(
        default=0.15, metadata={"help": "light edit: share of words in the deleted span"}
    )
    uca_light_substitute_synonyms_rate: float = field(
        default=0.15, metadata={"help": "light edit: share of words replaced"}
    )

    uca_heavy_delete_characters_rate: float = field(
        default=0.4, metadata={"help": "heavy edit: share of characters deleted"}
    )
    uca_heavy_reorder_spans_rate: float = field(
        default=0.25, metadata={"help": "heavy edit: share of characters in a swapped span"}
    )
    uca_heavy_reorder_spans_pairs: int = field(
        default=3, metadata={"help": "heavy edit: pairs of spans swapped"}
    )
    uca_heavy_delete_words_rate: float = field(
        default=0.4, metadata={"help": "heavy edit: share of words deleted"}
    )
    uca_heavy_reorder_words_rate: float = field(
        default=0.4, metadata={"help": "heavy edit: share of words in a swapped run; 0 is one"}
    )
    uca_heavy_reorder_words_pairs: int = field(
        default=2, metadata={"help": "heavy edit: pairs of runs of words swapped"}
    )
    uca_heavy_delete_span_rate: float = field(
        default=0.4, metadata={"help": "heavy edit: share of words in the deleted span"}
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
