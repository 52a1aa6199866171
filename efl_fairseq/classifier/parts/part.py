"""Says what a head needs of a frozen encoder, whichever library runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

import torch
from torch import Tensor

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.zoo.manifest import Origin
from efl_fairseq.zoo.tokenizer import Ids

Role = Literal["entailment", "embedder"]
# Each view of some rows: float32 on the CPU, [rows, size].
Features = dict[str, Tensor]

# Which layers are read, as shares of the depth. The upper ones have narrowed to what the encoder
# was trained for, and the middle ones still hold what a new task needs.
TEXT_DEPTHS = {"entailment": (1 / 2, 2 / 3, 3 / 4), "embedder": (1 / 2, 2 / 3, 5 / 6)}
VERDICT_DEPTHS = (3 / 4, 5 / 6, 23 / 24)
# With more labels, the states of all their descriptions are too large to keep.
MOST_DESCRIBED = 16


def layers_at(depths: Sequence[float], layers: int) -> list[int]:
    """Returns the layers at these depths, counted from 1. The last is left out if it can be."""
    return sorted({max(1, min(layers - 1, round(depth * layers))) for depth in depths})


@dataclass(frozen=True, slots=True)
class Tokenized(Example):
    """A row with one part's ids for its two texts, so that the part need not tokenize it again."""

    ids: tuple[Ids, Ids] = ((), ())


class Part(Protocol):
    """A frozen encoder. It holds its weights, and reading changes nothing.

    An embedder gives `vector`, the sentence vector at unit length, and `inner`, the mean of the
    tokens in some inner layers. It is given single texts, and needs no task.

    An entailment encoder gives `logits`, a column for each of the task's outputs; `text`, the mean
    of the text's tokens in some inner layers; and, up to MOST_DESCRIBED labels, `verdicts`, the
    states from which it judges each description or, with none, the pair.

    Only `vector` and `logits` are required.
    """

    @property
    def role(self) -> Role: ...

    @property
    def name(self) -> str:
        """Names it for people."""

    @property
    def fingerprint(self) -> str:
        """Identifies it: parts that give the same features in one precision share it."""

    @property
    def origin(self) -> Origin | None:
        """Names the checkpoint on the Hub that it came from, if it did."""

    @property
    def multilingual(self) -> bool: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def precision(self) -> str: ...

    def tokenize(self, rows: Sequence[Example]) -> list[Tokenized]:
        """Returns the rows with their ids, in one call to the tokenizer."""

    def room(self, spec: TaskSpec | None = None) -> int:
        """Returns the most tokens of a row's texts that it reads at once."""

    def read(self, rows: Sequence[Example], spec: TaskSpec | None = None) -> Features:
        """Returns the views of rows, each cut to `room`. `read_features` reads long ones whole."""

    def on(self, device: str, precision: str) -> Self: ...

    def save(self, folder: Path) -> None: ...
