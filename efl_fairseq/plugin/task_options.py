"""The task's options."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

import torch
from fairseq.dataclass import FairseqDataclass
from omegaconf import MISSING

from efl_fairseq.corpus import paper_variants
from efl_fairseq.corpus.paper_variants import (
    BINARY_HEADS,
    BINARY_HEADS_HELP,
    NEGATIVES,
    NEGATIVES_HELP,
)
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.uca.config import UcaConfig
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
    head: str = field(
        default="entailment",
        metadata={
            "help": "entailment (EFL), classifier (a new head), prompt (LM-BFF) or embedding (a "
            "linear layer on the mean state)"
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


CONTRASTIVE = "contrastive_fewshot"


def _name(node: Any) -> str | None:
    return getattr(node, "_name", None)


def check_options(cfg: Any, data: Binarized) -> None:
    """`cfg` is fairseq's whole config. Validation is turned off if the data has none."""
    common, optimization, checkpoint = cfg.common, cfg.optimization, cfg.checkpoint
    if not str(_name(cfg.model)).startswith("efl_"):
        raise UserError(f"This task cannot train --arch {_name(cfg.model)}. Use efl_roberta.")
    if _name(cfg.criterion) not in ("entailment_fewshot", CONTRASTIVE):
        raise UserError(
            f"This task cannot use --criterion {_name(cfg.criterion)}. Use entailment_fewshot."
        )
    if checkpoint.finetune_from_model or not cfg.model.pretrained:
        raise UserError(
            "Name the model to start from with --pretrained, such as roberta.large.mnli or the "
            "folder of an earlier run. --finetune-from-model is not used."
        )
    restore = checkpoint.restore_file
    if restore != "checkpoint_last.pt" and not Path(restore).is_file():
        raise UserError(f"--restore-file {restore} does not exist. Check the path.")
    if (common.fp16 or common.amp) and (common.cpu or not torch.cuda.is_available()):
        raise UserError("--fp16 and --amp need a CUDA GPU, and none is in use. Leave them out.")
    if cfg.task.head not in HEADS:
        raise UserError(f"--head {cfg.task.head} is not known. Choose {', '.join(HEADS)}.")
    if cfg.task.max_text_tokens < 1:
        raise UserError("--max-text-tokens must be 1 or more.")
    _check_embedding(cfg, data.spec)
    _check_readings(cfg.task, data.spec)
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


def _check_readings(task: Any, spec: TaskSpec) -> None:
    many, two = "more than two described classes", "classes other than NLI's three"
    for option, value, choices, applies, where in (
        (
            "--negatives",
            task.negatives,
            paper_variants.NEGATIVES,
            paper_variants.draws_negatives,
            many,
        ),
        (
            "--binary-head",
            task.binary_head,
            paper_variants.BINARY_HEADS,
            paper_variants.asks_yes_or_no,
            two,
        ),
    ):
        if value not in choices:
            raise UserError(f"{option} {value} is not known. Choose {', '.join(choices)}.")
        papers_method = task.separate_passes and task.head == "entailment"
        if value != choices[0] and not (papers_method and applies(spec)):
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
