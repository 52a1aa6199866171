"""The families of checkpoints that the packed encoder runs, and the sizes of one checkpoint.

All families share BERT's layer. They differ in how a pair is written, in how a token's place
reaches attention, and in the head.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Family:
    """What sets one family of checkpoints apart from the others."""

    # transformers' names for its members.
    model_types: tuple[str, ...]
    # The first, padding and last token. A checkpoint may borrow another family's tokenizer.
    special_tokens: tuple[str, str, str]
    # How many separators stand between the two texts of a pair, unless `typed_pairs` applies.
    separators: int = 2
    # Whether a learnt vector says which text of a pair a token is in.
    token_types: bool = False
    # Whether one separator and a change of type part a pair.
    typed_pairs: bool = False
    # The row of the position table that the first token takes. None is the one after padding's id.
    first_position: int | None = 0
    # "biased" attention adds a learnt number for each distance. "disentangled" attention compares
    # queries and keys with a learnt vector for each distance, and has no position table.
    attention: Literal["plain", "biased", "disentangled"] = "plain"
    # Whether the checkpoint's own heads are run too, and not only its encoder.
    heads: bool = False
    # What stands between the two layers of a sentence head.
    head_activation: Callable[[Tensor], Tensor] = torch.tanh


_ANGLED, _SQUARE = ("<s>", "<pad>", "</s>"), ("[CLS]", "[PAD]", "[SEP]")
FAMILIES = {
    "roberta": Family(
        ("roberta", "xlm-roberta"), _ANGLED, token_types=True, first_position=None, heads=True
    ),
    "bert": Family(("bert",), _SQUARE, token_types=True, typed_pairs=True),
    "mpnet": Family(("mpnet",), _ANGLED, first_position=2, attention="biased"),
    "deberta": Family(
        ("deberta-v2",),
        _SQUARE,
        separators=1,
        attention="disentangled",
        heads=True,
        head_activation=functional.gelu,
    ),
}


def family_of(model_type: object) -> str | None:
    """Returns the name of the family that runs one of transformers' model types, if any does."""
    return next((name for name, f in FAMILIES.items() if model_type in f.model_types), None)


@dataclass(frozen=True)
class EncoderConfig:
    """The sizes of one encoder. `family` is an entry of `FAMILIES`.

    `separator` is the token after which the second token type begins, if the model has one.
    `position_buckets` is the number of distances that DeBERTa tells apart on each side.
    """

    vocabulary: int
    width: int
    layers: int
    attention_heads: int
    hidden_width: int
    position_rows: int = 514
    first_position: int = 2
    norm_eps: float = 1e-5
    dropout: float = 0.1
    attention_dropout: float = 0.1
    family: str = "roberta"
    separator: int | None = None
    other_languages: bool | None = None
    position_buckets: int = 0

    @property
    def max_positions(self) -> int:
        return self.position_rows - self.first_position

    @property
    def separators(self) -> int:
        """Counts the separators between the two texts of a pair."""
        return FAMILIES[self.family].separators if self.separator is None else 1

    @property
    def multilingual(self) -> bool:
        """Tells whether it reads other languages than English."""
        # Older folders do not say. XLM-R's vocabulary is five times an English one.
        return self.vocabulary > 100_000 if self.other_languages is None else self.other_languages

    @property
    def layer_flops(self) -> int:
        """Counts the matrix-product operations of one token in one layer, attention left out."""
        return 2 * self.width * (4 * self.width + 2 * self.hidden_width)
