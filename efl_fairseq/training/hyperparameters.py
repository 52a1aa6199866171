"""The hyper-parameters of every run of fairseq-train, and the command line that carries them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError

# Up to here the rows are few: an embedder has learnt what it can, and a constant rate does well.
USUAL_ROWS = 256
# How many unlabelled texts are used, since the teacher must read each of them.
SELF_TRAINING_ROWS, STUDENT_ROWS = 2000, 10_000
# With more labels than this, entailment is asked only about the embedder's shortlist.
MANY_LABELS = 16
SHORTLIST = {"classification": 5, "multilabel": 10}
# Tuned entailment is surer than it is right, so its logits are divided by this.
ENTAILMENT_TEMPERATURE = 3.0
# The embedder's share of a blend's logits, and what their sum is divided by. Together they give
# entailment the same third, and the embedder 0.4.
EMBEDDER_WEIGHT, BLEND_TEMPERATURE = 0.55, 1.35
# A shortlist holds the labels that are hardest to tell apart, so entailment only tips the balance.
SHORTLIST_EMBEDDER_WEIGHT = 0.75
# An encoder that is wider than this is a large one, which takes a lower rate.
BASE_WIDTH = 768
STUDENT_RATE = 1e-4
# The contrastive loss holds a whole batch in memory. Sentence encoders read 256 tokens or so.
CONTRASTIVE_ROWS, CONTRASTIVE_TOKENS, EMBEDDED_TOKENS = 48, 4096, 256
_SHORT_TEXTS = ["--max-text-tokens", str(EMBEDDED_TOKENS)]


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one run. The defaults are the paper's for a few rows.

    With `decay_updates`, the rate warms up for 6% of that many updates and then falls to zero.
    `others` are further options of fairseq-train.
    """

    learning_rate: float = 1e-5
    batch_size: int = 8
    epochs: int = 10
    separate_passes: bool = True
    frozen_layers: int = 0
    weight_decay: float = 0.0
    decay_updates: int = 0
    most_updates: int = 0
    others: Sequence[str] = ()

    def options(self) -> list[str]:
        """Spells the settings as options of fairseq-train."""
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

    def decaying(self, items: int) -> "Hyperparameters":
        """Returns these settings with a rate that reaches zero in the last epoch over `items`."""
        return replace(self, decay_updates=math.ceil(items / self.batch_size) * self.epochs)


def full_data(items: int, epochs: int) -> Hyperparameters:
    """Returns the paper's settings for a whole training set of `items` items."""
    return Hyperparameters(batch_size=32, epochs=epochs, weight_decay=0.1).decaying(items)


def one_pass(spec: TaskSpec, *, rows: int, layers: int, width: int) -> Hyperparameters:
    """Returns the settings that tune an encoder's upper half, with all labels in one pass."""
    # Longer training makes entailment so sure of its mistakes that it outvotes the embedder. Pairs
    # and scores have no embedder, and ask something new of the head, so a few rows get more epochs.
    epochs = 4 if spec.suits_embedder else min(10, max(4, round(1000 / rows)))
    return Hyperparameters(
        learning_rate=5e-5 if width <= BASE_WIDTH else 3e-5,
        batch_size=8 if rows <= USUAL_ROWS else 16,
        epochs=epochs,
        separate_passes=False,
        frozen_layers=layers // 2,
        weight_decay=0.01,
        others=["--clip-norm", "1"],
    )


def blend_options(embedder: Path, shortlist: int) -> list[str]:
    """Returns the options that put a tuned embedder beside the entailment model."""
    weight = SHORTLIST_EMBEDDER_WEIGHT if shortlist else EMBEDDER_WEIGHT
    options = ["--embedder", str(embedder), "--embedder-weight", f"{weight:g}"]
    if shortlist:  # The softmax over so many labels is flat enough as it is.
        return [*options, "--shortlist", str(shortlist)]
    return [*options, "--temperature", f"{BLEND_TEMPERATURE:g}"]


def embedded_sizes(lengths: Sequence[int]) -> list[int]:
    """Returns the tokens that an embedder reads of texts of these lengths, with its own two."""
    return [min(length, EMBEDDED_TOKENS) + 2 for length in lengths]


def contrastive(*, sizes: Sequence[int], labels: int) -> Hyperparameters:
    """Returns an embedder's settings: 10 to 20 updates, or one epoch if that is longer.

    `sizes` has the tokens of each row.
    """
    batches = math.ceil(len(sizes) / CONTRASTIVE_ROWS)
    # Long texts make more batches. One that the token limit ends is less than a row short of it.
    cut_short = sum(sizes) // (CONTRASTIVE_TOKENS - max(sizes))
    rate, updates = 5e-5, 10 if batches == 1 else 20  # More overfit, on spare training rows.
    if labels > MANY_LABELS:  # Among many labels, full tuning can end up worse than none.
        rate, updates = 2e-5, 15
    loss = ["--criterion", "contrastive_fewshot", "--head", "embedding"]
    return Hyperparameters(
        learning_rate=rate,
        batch_size=math.ceil(len(sizes) / batches),
        epochs=math.ceil(updates / batches),
        separate_passes=False,
        most_updates=max(updates, batches + cut_short),
        others=[*loss, *_SHORT_TEXTS, "--max-tokens", str(CONTRASTIVE_TOKENS)],
    )


def student(rows: int, epochs: int | None) -> Hyperparameters:
    """Returns a student's settings. It has the classifier head, which transformers has too."""
    return Hyperparameters(
        learning_rate=STUDENT_RATE,
        batch_size=32,
        epochs=epochs or min(30, max(2, round(6000 / rows))),
        separate_passes=False,
        others=["--head", "classifier", *_SHORT_TEXTS],
    ).decaying(rows)


def items_per_row(spec: TaskSpec, settings: Hyperparameters) -> int:
    """Counts a row's items: among more than two described classes, the paper adds a negative."""
    many = spec.kind == "classification" and len(spec.descriptions) > 2
    return 2 if many and settings.separate_passes else 1


def device_options(*, gpu: bool, precision: str | None = None) -> list[str]:
    """Returns the options for a device and a precision. A GPU's usual precision is fp16."""
    precision = precision or ("fp16" if gpu else "fp32")
    options = [] if precision == "fp32" else [f"--{precision}"]
    return options if gpu else [*options, "--cpu"]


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
    """Returns the arguments of fairseq-train, for one device."""
    for path in (str(data), str(save_dir), pretrained):
        if "${" in path:
            raise UserError(f"fairseq reads the ${{ in {path} as a variable. Use another name.")
    line = [str(data), "--user-dir", "efl_fairseq", "--task", "entailment_fewshot"]
    if "--criterion" not in options:
        line += ["--criterion", "entailment_fewshot"]
    line += ["--arch", "efl_roberta", "--pretrained", pretrained, *options]
    line += device_options(gpu=gpu, precision=precision)
    # fairseq's default is the number of GPUs, even with --cpu.
    line += ["--distributed-world-size", "1", "--seed", str(seed)]
    return [*line, "--disable-validation", "--no-save-optimizer-state", "--save-dir", str(save_dir)]
