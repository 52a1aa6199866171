"""The task's options, and the checks that stop a mistaken command line before it trains."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

import torch
from fairseq.dataclass import FairseqDataclass
from omegaconf import MISSING

from efl_fairseq.corpus.spec import (
    BINARY_HEADS,
    BINARY_HEADS_HELP,
    NEGATIVES,
    NEGATIVES_HELP,
    REGRESSION_SCALES,
    REGRESSION_SCALES_HELP,
    TaskSpec,
    asks_yes_or_no,
    draws_negatives,
)
from efl_fairseq.errors import UserError
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.plugin.criterions import CONTRASTIVE, metric_names
from efl_fairseq.plugin.model import ARCHITECTURES
from efl_fairseq.uca.augmenter import UcaConfig
from efl_fairseq.zoo.folder import ModelFolder, is_model
from efl_fairseq.zoo.manifest import HEADS


@dataclass
class EntailmentFewshotConfig(UcaConfig, FairseqDataclass):
    data: str = field(default=MISSING, metadata={"help": "a folder of binarized data"})
    separate_passes: bool = field(
        default=False,
        metadata={
            "help": "the paper's method: a pass for each description, each judged alone, "
            "in place of one pass with a softmax over the labels"
        },
    )
    negatives: str = field(default=NEGATIVES[0], metadata={"help": NEGATIVES_HELP})
    binary_head: str = field(default=BINARY_HEADS[0], metadata={"help": BINARY_HEADS_HELP})
    regression_scale: str = field(
        default=REGRESSION_SCALES[0], metadata={"help": REGRESSION_SCALES_HELP}
    )
    head: str = field(
        default="entailment",
        metadata={
            "help": "entailment (EFL), classifier (a new head), prompt (LM-BFF) or embedding (a "
            "linear layer on the pooled state)"
        },
    )
    max_text_tokens: int = field(
        default=512, metadata={"help": "shorten a text to this; a description is never shortened"}
    )
    embedder: Optional[str] = field(
        default=None,
        metadata={"help": "a trained embedder's folder, to put in the model and blend with"},
    )
    embedder_weight: float = field(
        default=0.5, metadata={"help": "the embedder's share of a score"}
    )
    shortlist: int = field(
        default=0, metadata={"help": "ask entailment about only the embedder's best N labels"}
    )
    temperature: float = field(
        default=1.0, metadata={"help": "divide scores by this in prediction, to calibrate them"}
    )
    vectors_only: bool = field(
        default=False,
        metadata={"help": "with contrastive_fewshot: fit no head, and leave a plain embedder"},
    )


def _name(node: Any) -> str | None:
    return getattr(node, "_name", None)


def choose_start(cfg: Any) -> bool:
    """Sets `cfg.model.pretrained` from any of fairseq's ways to name the starting point.

    Returns whether it was named as a checkpoint to fine-tune, which keeps a head of any kind.
    """
    if not str(_name(cfg.model)).startswith("efl_"):
        raise UserError(f"This task cannot train --arch {_name(cfg.model)}. Use efl_roberta.")
    options, fine_tuned = cfg.checkpoint, cfg.checkpoint.finetune_from_model
    restored = options.restore_file if options.restore_file != "checkpoint_last.pt" else None
    if restored and not Path(restored).is_file():
        raise UserError(f"--restore-file {restored} does not exist. Check the path.")
    if restored and options.reset_optimizer and options.reset_dataloader:
        # This is how fairseq's RoBERTa examples start from a checkpoint.
        fine_tuned, options.restore_file = restored, "checkpoint_last.pt"
        options.reset_optimizer = options.reset_dataloader = False
        options.reset_meters = options.reset_lr_scheduler = False
    options.finetune_from_model = None
    named = cfg.model.pretrained or ARCHITECTURES.get(cfg.model._name)
    cfg.model.pretrained = fine_tuned or named or restored
    if not cfg.model.pretrained:
        raise UserError(
            "Name the model to start from with --pretrained, such as roberta.large.mnli, the "
            "folder of an earlier run or one of its checkpoints."
        )
    return bool(fine_tuned)


def check_options(cfg: Any, data: Binarized) -> None:
    """Refuses options that cannot work. `cfg` is fairseq's whole config.

    It also turns validation off if the data has no such split.
    """
    common, optimization, checkpoint = cfg.common, cfg.optimization, cfg.checkpoint
    if _name(cfg.criterion) not in ("entailment_fewshot", CONTRASTIVE):
        raise UserError(
            f"This task cannot use --criterion {_name(cfg.criterion)}. Use entailment_fewshot."
        )
    if (common.fp16 or common.amp) and (common.cpu or not torch.cuda.is_available()):
        raise UserError("--fp16 and --amp need a CUDA GPU, and none is in use. Leave them out.")
    if cfg.task.head not in HEADS:
        raise UserError(f"--head {cfg.task.head} is not known. Choose {', '.join(HEADS)}.")
    if cfg.task.max_text_tokens < 1:
        raise UserError("--max-text-tokens must be 1 or more.")
    _check_embedding(cfg, data.spec)
    _check_paper_variants(cfg.task, data.spec)
    if _name(cfg.optimizer) is None:
        raise UserError("No optimizer is named. Add --optimizer adam --lr 1e-5.")
    stops = (optimization.max_epoch, optimization.max_update, optimization.stop_time_hours)
    if max(*stops, checkpoint.patience) <= 0:
        raise UserError("Training would never end. Add --max-epoch 10, or --max-update.")

    data.check_split(cfg.dataset.train_subset)
    if cfg.dataset.valid_subset == "valid" and not data.rows.get("valid"):
        cfg.dataset.disable_validation = True
    if cfg.dataset.disable_validation and checkpoint.patience > 0:
        raise UserError("--patience needs validation rows. Name them with --valid-subset.")
    if not cfg.dataset.disable_validation:
        _check_best_metric(cfg, data.spec)


def _check_best_metric(cfg: Any, spec: TaskSpec) -> None:
    metric = cfg.checkpoint.best_checkpoint_metric
    known = ["loss"] if _name(cfg.criterion) == CONTRASTIVE else ["loss", *metric_names(spec)]
    if metric not in known:
        raise UserError(
            f"Validation does not report {metric} on this task. As --best-checkpoint-metric, "
            f"choose {', '.join(known)}."
        )
    # Without the flag that says so, fairseq would keep the least accurate checkpoint as the best.
    cfg.checkpoint.maximize_best_checkpoint_metric = metric not in ("loss", "mse")


def _check_paper_variants(task: Any, spec: TaskSpec) -> None:
    many, two = "more than two described classes", "classes other than NLI's three"
    regresses = spec.kind == "regression"
    for option, value, choices, applies, where in (
        ("--negatives", task.negatives, NEGATIVES, draws_negatives(spec), many),
        ("--binary-head", task.binary_head, BINARY_HEADS, asks_yes_or_no(spec), two),
        ("--regression-scale", task.regression_scale, REGRESSION_SCALES, regresses, "a regression"),
    ):
        if value not in choices:
            raise UserError(f"{option} {value} is not known. Choose {', '.join(choices)}.")
        papers_method = task.separate_passes and task.head == "entailment"
        if value != choices[0] and not (papers_method and applies):
            raise UserError(
                f"{option} is for --separate-passes with the entailment head, on {where}. "
                "Leave it out."
            )


def _check_embedding(cfg: Any, spec: TaskSpec) -> None:
    task = cfg.task
    if _name(cfg.criterion) == CONTRASTIVE:
        if task.head != "embedding" or task.uca:
            raise UserError(f"--criterion {CONTRASTIVE} takes --head embedding, and no --uca.")
        if not spec.suits_embedder:
            raise UserError(f"--criterion {CONTRASTIVE} is for classes of single texts.")
    elif task.vectors_only:
        raise UserError(f"--vectors-only is for --criterion {CONTRASTIVE}. Leave it out.")
    if task.embedder and not (task.head == "entailment" and spec.suits_embedder):
        raise UserError("--embedder is for the entailment head, on classes of single texts.")
    if not 0 <= task.embedder_weight <= 1:
        raise UserError("--embedder-weight must be from 0 to 1.")
    if not task.temperature > 0:
        raise UserError("--temperature must be above 0.")
    if task.shortlist:
        if not task.embedder or task.separate_passes or task.uca:
            raise UserError("--shortlist takes an --embedder, and no --separate-passes or --uca.")
        if not 2 <= task.shortlist < spec.outputs:
            raise UserError(f"--shortlist must be 2 or more, and below the {spec.outputs} labels.")


def open_embedder(path: str, spec: TaskSpec) -> ModelFolder:
    """Opens the folder that `--embedder` names, which must have been trained on this task."""
    folder = ModelFolder.open(Path(path)) if is_model(Path(path)) else None
    if folder is None or folder.manifest.scoring.head != "embedding" or not folder.manifest.spec:
        raise UserError(
            f"--embedder {path} is not a trained embedder. Make one with --head embedding "
            f"--criterion {CONTRASTIVE}."
        )
    trained = folder.manifest.spec
    if (trained.kind, trained.pair) != (spec.kind, spec.pair) or {*trained.labels} - {*spec.labels}:
        raise UserError(f"--embedder {path} was trained on another task. Train it on this data.")
    return folder
