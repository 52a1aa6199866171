"""What one benchmark run is: a method, and everything else that decides its result."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.corpus.spec import (
    BINARY_HEADS,
    NEGATIVES,
    PAIR_FORMS,
    REGRESSION_SCALES,
    draws_negatives,
)
from efl_fairseq.errors import UserError
from efl_fairseq.training.recipes import RECIPES, Recipe
from efl_fairseq.zoo.names import ZERO_SHOT

# Keeps a user's own benchmark apart from the catalogue's of the same name.
TASK_PREFIX = "task-"
MAJORITY, NO_LABELS = "majority", "no-labels"
# The settings that choose a reading of the paper. Each is an option of fairseq-train.
READINGS = ("negatives", "binary_head", "regression_scale", "uca_pair_form")

# For each of some settings, the values to sweep.
Grid = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class Method:
    """A starting point, and either a recipe of `efl train` or options for the paper's command."""

    title: str
    entailment_start: bool = False
    options: tuple[str, ...] = ()
    recipe: str = "paper"
    # The checkpoint of a peer. Ours follow from the other settings.
    start: str | None = None


_CLASSIFIER = ("--head", "classifier")
RECIPE_METHODS = {
    name: Method(f"{name.capitalize()} recipe", entailment_start=True, recipe=name)
    for name, recipe in RECIPES.items()
    if not recipe.follows_paper
}
METHODS = {
    MAJORITY: Method("Majority"),
    NO_LABELS: Method("No labels", entailment_start=True),
    "finetune": Method("Fine-tuning", options=_CLASSIFIER),
    "stilts-nli": Method("STILTS-NLI", entailment_start=True, options=_CLASSIFIER),
    "stilts-close": Method("STILTS-close", options=_CLASSIFIER),
    "lm-bff": Method("LM-BFF", options=("--head", "prompt")),
    "efl-no-pt": Method("EFL without entailment training", options=("--new-head",)),
    "efl": Method("EFL", entailment_start=True),
    **RECIPE_METHODS,
}
# Results of other libraries, which `examples/peers/` writes.
PEERS = {
    "setfit": Method("SetFit", start="sentence-transformers/all-mpnet-base-v2"),
    "transformers": Method("Fine-tuning in transformers", start=ZERO_SHOT),
}
# Up to these versions, a recipe's result named RoBERTa where the recipe was left to choose.
_NAMED_ROBERTA_UNTIL = {"default": 2, "instant": 1, "fast": 1, "blend": 1}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result. Two runs with equal settings are the same run.

    Attributes:
        k: Training rows a class. None is the whole training set.
        model: The checkpoint to start from. None lets a recipe choose, as it does for a user.
        source: A benchmark that `model` is trained on first, on all or `source_rows` of its rows.
        multilingual: "zero-shot" or "translate-train".
        spare: Scores on training rows that were not drawn, which is how a setting may be chosen.
        unlabelled, distill: Numbers of spare training texts, for self-training and for a student.
        max_train: The number of training rows that all draws are made from.
        read_options: How a task folder's files are read, as JSON, where flags said so.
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
    capitalize: bool = False
    swap_pair: bool = False
    negatives: str = NEGATIVES[0]
    binary_head: str = BINARY_HEADS[0]
    regression_scale: str = REGRESSION_SCALES[0]
    uca_pair_form: str = PAIR_FORMS[0]
    spare: bool = False
    train_file: str | None = None
    epochs: int | None = None
    embedder: str | None = None
    unlabelled: int | None = None
    distill: int | None = None
    max_train: int | None = None
    recipe_version: int = 1
    read_options: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS | PEERS:
            raise UserError(f"There is no method {self.method!r}. Choose {', '.join(METHODS)}.")

    @property
    def recipe(self) -> Recipe:
        return RECIPES[(METHODS | PEERS)[self.method].recipe]

    @property
    def is_own_task(self) -> bool:
        return self.benchmark.startswith(TASK_PREFIX)

    @property
    def is_one_command(self) -> bool:
        """Tells whether its training is one fairseq-train line, as in the paper's methods."""
        trains = self.method not in (MAJORITY, NO_LABELS)
        return trains and self.recipe.follows_paper and not (self.unlabelled or self.distill)

    @property
    def held_out(self) -> bool:
        """Tells whether the scored rows are new to it. XLM-R's XNLI checkpoint has seen them."""
        return (self.benchmark, self.model) != ("xnli", "xlmr.large.xnli")

    @property
    def name(self) -> str:
        """Names its files. Settings at their default are not hashed, so new ones rename nothing."""
        usual = asdict(Settings(self.benchmark))
        chosen = {key: value for key, value in asdict(self).items() if value != usual[key]}
        digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
        version = f"-v{self.recipe_version}" if self.recipe_version > 1 else ""
        method = self.method + version + ("-uca" if self.uca else "")
        shots = "full" if self.k is None else self.k
        return f"{self.benchmark}-{method}-k{shots}-seed{self.seed}-{digest}"

    def current(self) -> "Settings":
        """Returns them for a new run: checked, and with the checkpoint and the recipe's version."""
        settings = self._without_idle_negatives()
        if self.method == NO_LABELS:  # Nothing is drawn or trained, so one run serves a sweep.
            untrained = {"uca": False, "epochs": None, "embedder": None, "unlabelled": None}
            settings = replace(settings, k=0, seed=1, **untrained)  # type: ignore[arg-type]
        settings._check()
        return replace(settings.with_model(), recipe_version=self.recipe.version)

    @classmethod
    def stored(cls, body: Mapping[str, Any]) -> "Settings":
        """Reads the settings of any earlier release as the same run would have them today."""
        # Negatives were drawn once before there was a choice.
        settings = cls(**{"negatives": "once", **body})._without_idle_negatives()
        version = settings.recipe_version
        chose = version <= _NAMED_ROBERTA_UNTIL.get(settings.method, 0)
        if chose and settings.model == "roberta.large.mnli":
            settings = replace(settings, model=None)
        if (settings.method, version) == ("default", 1):
            settings = replace(settings, method="blend")
        return settings

    def with_model(self) -> "Settings":
        """Names the method's usual checkpoint, unless one is named or a recipe will choose."""
        if self.method == MAJORITY:
            return replace(self, model=None)
        if self.model:
            return self
        if self.method in PEERS:
            return replace(self, model=PEERS[self.method].start)
        trained = METHODS[self.method].entailment_start and not self.source
        if self.multilingual:
            usual = "xlmr.large.xnli" if trained else "xlmr.large"
        elif not trained:
            usual = "roberta.large"
        elif self.method in RECIPE_METHODS:
            return self
        else:
            usual = ZERO_SHOT if self.method == NO_LABELS else "roberta.large.mnli"
        return replace(self, model=usual)

    def options(self) -> list[str]:
        """Returns what the method and these settings add to the fairseq-train line."""
        options = list(METHODS[self.method].options)
        if self.uca:
            options += ["--uca"]
        for name, value in self.readings().items():
            options += [f"--{name.replace('_', '-')}", value]
        return options

    def readings(self) -> dict[str, str]:
        """Returns the readings of the paper that are not the usual ones."""
        chosen = {name: getattr(self, name) for name in READINGS}
        return {name: value for name, value in chosen.items() if value != getattr(Settings, name)}

    def source_run(self) -> "Settings | None":
        """Returns the run that makes this one's start: entailment training, or STILTS's source."""
        if self.source is None:
            return None
        method = "efl-no-pt" if METHODS[self.method].entailment_start else "finetune"
        return Settings(self.source, method, k=None, model=self.model, source_rows=self.source_rows)

    def _without_idle_negatives(self) -> "Settings":
        """Resets the choice of negatives, unless it is EFL on more than two classes."""
        draws = self.method in ("efl", "efl-no-pt")
        if draws and catalogue.has(self.benchmark):
            draws = draws_negatives(catalogue.get(self.benchmark).spec)
        return self if draws else replace(self, negatives=NEGATIVES[0])

    def _check(self) -> None:
        if self.method == "stilts-close" and not self.source:
            raise UserError("stilts-close trains on another task first. Name it with --source.")
        if self.embedder and self.recipe.follows_paper:
            raise UserError("The paper's methods have no embedder. Add --method default.")
        if self.unlabelled and self.recipe.follows_paper and self.method != "efl":
            raise UserError("--unlabelled is for efl and the recipes. Add --method default.")
        if (self.uca or self.epochs) and not self.recipe.tunes_entailment:
            raise UserError(
                f"{self.method} does not tune the entailment model. Leave out --uca and --epochs, "
                "or choose --method blend."
            )
        if self.uca_pair_form != PAIR_FORMS[0] and not self.uca:
            raise UserError("--uca-pair-form is a form of augmentation. Add --uca.")
        if (self.spare or self.unlabelled or self.distill) and self.k is None:
            raise UserError("The whole training set leaves no spare rows. Give a K.")


def expand(grid: Grid) -> list[Settings]:
    """Returns a run for every combination of the grid's values that means something."""
    runs = []
    for values in product(*grid.values()):
        run = Settings(**dict(zip(grid, values, strict=True)))
        if run.source:
            run = replace(run, source=catalogue.get(run.source).name)
        else:
            run = replace(run, source_rows=None)
        if not run.is_own_task:
            benchmark = catalogue.get(run.benchmark)
            run = replace(run, benchmark=benchmark.name, read_options=None)
            if benchmark.trains_on and not run.multilingual:
                run = replace(run, multilingual="zero-shot")
            if (run.description,) == benchmark.spec.descriptions[-1:]:
                run = replace(run, description=None)
        if run.source != run.benchmark:
            runs.append(run.current())
    return runs
