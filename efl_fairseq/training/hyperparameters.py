"""Hyper-parameters, as `fairseq-train` options."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError

RECIPES = ("blend", "paper")
USUAL_ROWS, SELF_TRAINING_ROWS, STUDENT_ROWS = 256, 2000, 10_000

# With more labels than this, entailment is asked about the embedder's shortlist.
MANY_LABELS = 16
SHORTLIST = {"classification": 5, "multilabel": 10}
# The embedder's share of a score. A shortlist holds the labels that are hardest to tell apart, so
# there entailment only tips the balance.
WEIGHT, SHORTLIST_WEIGHT = 0.6, 0.75
# Both are surer than they are right, and entailment alone is the surer. See docs/recipe.md.
BLEND_TEMPERATURE, ENTAILMENT_TEMPERATURE = 1.5, 3.0
STUDENT_RATE = 1e-4
# The contrastive loss holds a whole batch in memory. Sentence encoders read 256 tokens or so.
CONTRASTIVE_ROWS, CONTRASTIVE_TOKENS, EMBEDDED_TOKENS = 48, 4096, 256
_SHORT = ("--max-text-tokens", str(EMBEDDED_TOKENS))
_PRECISIONS = {"fp32": (), "fp16": ("--fp16",), "bf16": ("--bf16",)}


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float = 1e-5
    batch_size: int = 8
    epochs: int = 10
    separate_passes: bool = True
    frozen_layers: int = 0
    weight_decay: float = 0.0
    # With this many updates, the rate warms up for 6% of them and then falls to zero.
    decay_updates: int = 0
    most_updates: int = 0
    others: tuple[str, ...] = ()

    def options(self) -> list[str]:
        options = ["--optimizer", "adam", "--lr", f"{self.learning_rate:g}"]
        options += ["--batch-size", str(self.batch_size), "--max-epoch", str(self.epochs)]
        if self.separate_passes:
            options += ["--separate-passes"]
        if self.frozen_layers:
            options += ["--freeze-layers", str(self.frozen_layers)]
        if self.weight_decay:
            options += ["--weight-decay", f"{self.weight_decay:g}"]
        if self.decay_updates:
            options += ["--lr-scheduler", "polynomial_decay"]
            options += ["--total-num-update", str(self.decay_updates)]
            options += ["--warmup-updates", str(round(0.06 * self.decay_updates))]
        if self.most_updates:
            options += ["--max-update", str(self.most_updates)]
        return [*options, *self.others]


def few_shot(
    name: str, kind: Kind, *, rows: int, layers: int, blended: bool = False
) -> Hyperparameters:
    """The default takes fewer epochs as rows grow, so that its time grows more slowly than they."""
    if name not in RECIPES:
        raise UserError(f"There is no recipe {name!r}. Choose {' or '.join(RECIPES)}.")
    if name == "paper":
        return Hyperparameters()
    # Longer training makes entailment so sure of its mistakes that it outvotes the embedder.
    epochs = min(5 if blended else 10, max(3, round(1000 / rows)))
    recipe = Hyperparameters(3e-5, epochs=epochs, separate_passes=False, frozen_layers=layers // 2)
    if blended or kind != "classification":
        return recipe
    return replace(recipe, others=("--temperature", f"{ENTAILMENT_TEMPERATURE:g}"))


def contrastive(*, rows: int, labels: int) -> Hyperparameters:
    """A number of updates, not of epochs, so that the time stays flat as rows grow."""
    batches = math.ceil(rows / CONTRASTIVE_ROWS)
    rate, updates = 5e-5, 20 if batches == 1 else 30
    if labels > MANY_LABELS:  # Full tuning can end up worse than none. See docs/recipe.md.
        rate, updates = 2e-5, 15
    return Hyperparameters(
        rate,
        batch_size=math.ceil(rows / batches),
        epochs=math.ceil(updates / batches),
        separate_passes=False,
        most_updates=updates,
        others=(
            *("--criterion", "contrastive_fewshot", "--head", "embedding", *_SHORT),
            *("--max-tokens", str(CONTRASTIVE_TOKENS)),
        ),
    )


def blend_options(embedder: Path, shortlist: int) -> list[str]:
    weight = SHORTLIST_WEIGHT if shortlist else WEIGHT
    options = ["--embedder", str(embedder), "--embedder-weight", f"{weight:g}"]
    if shortlist:  # The softmax over so many labels is flat enough as it is.
        return [*options, "--shortlist", str(shortlist)]
    return [*options, "--temperature", f"{BLEND_TEMPERATURE:g}"]


def student(rows: int, epochs: int | None) -> Hyperparameters:
    epochs = epochs or min(30, max(2, round(6000 / rows)))
    updates = math.ceil(rows / 32) * epochs
    # The classifier head is one that transformers has too, so a student can be exported there.
    others = ("--head", "classifier", *_SHORT)
    return Hyperparameters(
        STUDENT_RATE, 32, epochs, separate_passes=False, decay_updates=updates, others=others
    )


def full_data(items: int, epochs: int) -> Hyperparameters:
    """The paper's settings for a whole training set of `items` items."""
    updates = math.ceil(items / 32) * epochs
    return Hyperparameters(batch_size=32, epochs=epochs, weight_decay=0.1, decay_updates=updates)


def items_per_row(spec: TaskSpec, recipe: Hyperparameters) -> int:
    """With more than two described classes, the paper's recipe adds a negative for each row."""
    many = spec.kind == "classification" and len(spec.descriptions) > 2
    return 2 if many and recipe.separate_passes else 1


def command_line(
    data: Path,
    save_dir: Path,
    pretrained: str,
    options: Sequence[str],
    *,
    seed: int,
    gpu: bool,
    precision: str | None = None,
) -> list[str]:
    """The arguments of `fairseq-train`, for one device. A GPU's usual precision is fp16."""
    for path in (str(data), str(save_dir), pretrained):
        if "${" in path:
            raise UserError(f"fairseq reads the ${{ in {path} as a variable. Use another name.")
    criterion = [] if "--criterion" in options else ["--criterion", "entailment_fewshot"]
    return [
        *(str(data), "--user-dir", "efl_fairseq"),
        *("--task", "entailment_fewshot", *criterion),
        *("--arch", "efl_roberta", "--pretrained", pretrained),
        *options,
        *_PRECISIONS[precision or ("fp16" if gpu else "fp32")],
        *([] if gpu else ["--cpu"]),
        # fairseq's default is the number of GPUs, even with --cpu.
        *("--distributed-world-size", "1"),
        *("--seed", str(seed), "--disable-validation", "--save-dir", str(save_dir)),
    ]
