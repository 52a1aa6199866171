"""What one benchmark run is: a method, and everything else that decides its result."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.corpus.paper_variants import BINARY_HEADS, NEGATIVES, draws_negatives
from efl_fairseq.errors import UserError
from efl_fairseq.training.recipes import RECIPES


@dataclass(frozen=True)
class Method:
    """A method is a starting point and a few options over the shared task."""

    title: str
    entailment_start: bool = False
    options: tuple[str, ...] = ()
    recipe: str = "paper"


_CLASSIFIER = ("--head", "classifier")
METHODS = {
    "majority": Method("Majority"),
    "finetune": Method("Fine-tuning", options=_CLASSIFIER),
    "stilts-nli": Method("STILTS-NLI", entailment_start=True, options=_CLASSIFIER),
    "stilts-close": Method("STILTS-close", options=_CLASSIFIER),
    "lm-bff": Method("LM-BFF", options=("--head", "prompt")),
    "efl-no-pt": Method("EFL without entailment training", options=("--new-head",)),
    "efl": Method("EFL", entailment_start=True),
    **{
        name: Method(f"{name.capitalize()} recipe", entailment_start=True, recipe=name)
        for name in ("default", "instant", "fast", "blend")
    },
}
# Results of other libraries, which `examples/peers/` writes.
PEERS = {"setfit": Method("SetFit")}


@dataclass(frozen=True)
class Settings:
    """`k=None` is the whole training set.

    `source` is a benchmark that `model` is trained on first, on all or `source_rows` of its rows.
    `multilingual` is "zero-shot" or "translate-train". `spare` scores the run on training rows
    that were not drawn, which is how a setting may be chosen. `unlabelled` and `distill` are
    numbers of spare training texts, for self-training and for a student. `max_train` is the number
    of training rows that all draws are made from. Version 1 of the recipe "default" is "blend".
    `negatives` defaults to what results that name none were run with. See `usual_negatives`.
    """

    benchmark: str
    method: str = "efl"
    k: int | None = 8
    seed: int = 1
    model: str | None = None
    uca: bool = False
    max_eval: int | None = None
    description: str | None = None
    source: str | None = None
    source_rows: int | None = None
    multilingual: str | None = None
    detokenize: bool = False
    swap_pair: bool = False
    negatives: str = "once"
    binary_head: str = BINARY_HEADS[0]
    spare: bool = False
    train_file: str | None = None
    epochs: int | None = None
    embedder: str | None = None
    unlabelled: int | None = None
    distill: int | None = None
    max_train: int | None = None
    recipe_version: int = 1

    def __post_init__(self) -> None:
        if self.method not in METHODS | PEERS:
            raise UserError(f"There is no method {self.method!r}. Choose {', '.join(METHODS)}.")
        if self.method == "stilts-close" and not self.source:
            raise UserError("stilts-close trains on another task first. Name it with --source.")
        if self.embedder and self.recipe == "paper":
            raise UserError("The paper's methods have no embedder. Add --method default.")
        if self.unlabelled and self.recipe == "paper" and self.method != "efl":
            raise UserError("--unlabelled is for efl and the recipes. Add --method default.")
        if self.recipe in ("instant", "fast") and (self.uca or self.epochs):
            raise UserError(f"{self.method} tunes no weights. Leave out --uca and --epochs.")
        if (self.spare or self.unlabelled or self.distill) and self.k is None:
            raise UserError("The whole training set leaves no spare rows. Give a K.")

    @property
    def recipe(self) -> str:
        return (METHODS | PEERS)[self.method].recipe

    @property
    def usual_negatives(self) -> str:
        """Today's reading where it can matter. Other runs keep the names that they had."""
        if self.method not in ("efl", "efl-no-pt"):
            return Settings.negatives
        known = self.benchmark in catalogue.names()
        matters = not known or draws_negatives(catalogue.get(self.benchmark).spec)
        return NEGATIVES[0] if matters else Settings.negatives

    @property
    def held_out(self) -> bool:
        """The usual multilingual checkpoint was trained on XNLI's evaluation sets."""
        return (self.benchmark, self.model) != ("xnli", "xlmr.large.xnli")

    def current(self) -> "Settings":
        """For a new run: with the checkpoint named, and today's version of the recipe."""
        if self.method == "default" and (self.uca or self.epochs or self.source):
            return replace(self, method="blend").current()  # These tune the entailment model.
        return replace(self.with_model(), recipe_version=RECIPES[self.recipe].version)

    @classmethod
    def stored(cls, body: Mapping[str, Any]) -> "Settings":
        settings = cls(**body)
        old = (settings.method, settings.recipe_version) == ("default", 1)
        return replace(settings, method="blend") if old else settings

    def with_model(self) -> "Settings":
        """Names the paper's checkpoint for the method, unless one is named."""
        if self.method == "majority":
            return replace(self, model=None)
        if self.method in PEERS:
            return self
        trained = METHODS[self.method].entailment_start and not self.source
        if self.multilingual:
            usual = "xlmr.large.xnli" if trained else "xlmr.large"
        else:
            usual = "roberta.large.mnli" if trained else "roberta.large"
        return replace(self, model=self.model or usual)

    def options(self) -> list[str]:
        """What the method and these settings add to the recipe's fairseq-train line."""
        options = [*METHODS[self.method].options, *["--uca"] * self.uca]
        if self.negatives != self.usual_negatives:
            options += ["--negatives", self.negatives]
        if self.binary_head != BINARY_HEADS[0]:
            options += ["--binary-head", self.binary_head]
        return options

    def source_run(self) -> "Settings | None":
        """The run that makes this one's starting point: entailment training, or STILTS's source."""
        if self.source is None:
            return None
        method = "efl-no-pt" if METHODS[self.method].entailment_start else "finetune"
        run = Settings(self.source, method, k=None, model=self.model, source_rows=self.source_rows)
        return replace(run, negatives=run.usual_negatives)

    @property
    def name(self) -> str:
        """Settings at their default are left out of the hash, so a new setting renames nothing."""
        usual = asdict(Settings(self.benchmark))
        chosen = {key: value for key, value in asdict(self).items() if value != usual[key]}
        digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
        version = f"-v{self.recipe_version}" * (self.recipe_version > 1)
        method = self.method + version + "-uca" * self.uca
        return f"{self.benchmark}-{method}-k{self.k or 'full'}-seed{self.seed}-{digest}"
