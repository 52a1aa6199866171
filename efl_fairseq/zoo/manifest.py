"""Describes a stored network, and upgrades the record of any earlier version to today's."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.families import FAMILIES, EncoderConfig
from efl_fairseq.zoo.names import NAMED

HEADS = ("entailment", "classifier", "prompt", "embedding")
# The entries of `about` that hold digests of training rows.
DIGESTS = ("corrections", "unmeasured")


@dataclass(frozen=True)
class Scoring:
    """Says how a model was trained to score its labels."""

    head: str = "entailment"
    separate_passes: bool = False
    max_text_tokens: int = 512


@dataclass(frozen=True)
class EmbedderSettings:
    """Says how a sentence encoder reads a text. `max_tokens` counts the special tokens too."""

    pooling: str = "mean"
    prompt: str = ""
    max_tokens: int | None = None


@dataclass(frozen=True)
class Blend:
    """Gives an embedder the share `weight` of a score. A `shortlist` of 0 is every label."""

    weight: float
    shortlist: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.weight <= 1 or self.shortlist < 0:
            raise ValueError("A blend is out of range.")


@dataclass(frozen=True)
class Calibration:
    """Turns a score into `score / temperature + offset` before it becomes a probability.

    `offset` and `threshold`, the probability from which a label applies, are for multi-label tasks.
    """

    temperature: float = 1.0
    offset: float = 0.0
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not (self.temperature > 0 and math.isfinite(self.offset + self.threshold)):
            raise ValueError("A calibration is out of range.")


@dataclass(frozen=True)
class Origin:
    """The checkpoint on the Hub that a network was converted or tuned from."""

    name: str
    revision: str | None = None
    license: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name


@dataclass(frozen=True)
class Manifest:
    """Says how a network is built, how it reads a text, and what it was trained for.

    `heads` gives each stored head's number of outputs. A converted checkpoint has no `spec`.
    A model with a `blend` has an embedder in a sub-folder. `about` records how the model was made,
    and nothing in it affects a score. `trained_on` has the digests of the training rows, so that
    evaluation can warn of them.
    """

    encoder: EncoderConfig
    heads: dict[str, int]
    spec: TaskSpec | None = None
    scoring: Scoring = field(default_factory=Scoring)
    blend: Blend | None = None
    calibration: Calibration = field(default_factory=Calibration)
    about: dict[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = frozenset()
    reading: EmbedderSettings = field(default_factory=EmbedderSettings)
    origin: Origin | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"trained_on": " ".join(sorted(self.trained_on))}

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> "Manifest":
        """Reads what `to_dict` gave, in this or any earlier release."""
        body = upgrade(body)
        encoder = EncoderConfig(**body["encoder"])
        if encoder.attention_heads < 1 or encoder.width % encoder.attention_heads:
            raise ValueError("The attention heads do not divide the width.")
        if encoder.family not in FAMILIES or not 0 <= encoder.dropout < 1:
            raise ValueError("The encoder is none that can be built.")
        return cls(
            encoder=encoder,
            heads=dict(body["heads"]),
            spec=TaskSpec.from_dict(body["spec"]) if body["spec"] else None,
            scoring=Scoring(**body["scoring"]),
            blend=Blend(**body["blend"]) if body["blend"] else None,
            calibration=Calibration(**body["calibration"]),
            about=dict(body["about"]),
            trained_on=frozenset(body["trained_on"].split()),
            reading=EmbedderSettings(**body["reading"]),
            origin=Origin(**body["origin"]) if body["origin"] else None,
        )


def upgrade(body: dict[str, Any]) -> dict[str, Any]:
    """Returns a stored record of any version as this release would have written it.

    It goes by what the record lacks, since the manifest in a fairseq checkpoint states no version.
    """
    if "frozen" in body:
        parts = [{"origin": None, "borrowed": None, **part} for part in body["parts"]]
        return body | {"parts": parts}
    before_2: dict[str, Any] = {"blend": None, "calibration": {}, "trained_on": "", "reading": {}}
    # The weights of a zoo name can still be looked for, though no revision was recorded.
    start = body["about"].get("converted_from") or body["about"].get("started_from")
    name = NAMED.get(start, start)
    before_3 = {"origin": {"name": name} if name in NAMED.values() else None, "borrowed": None}
    return before_2 | before_3 | body
