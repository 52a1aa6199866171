"""A training run's save folder: whose it is, when it is written to, and what is left in it."""

import logging
import time
from argparse import Namespace
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, utils
from torch import Tensor

from efl_fairseq import __version__
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.plugin.criterions import fit_embedding_head
from efl_fairseq.plugin.patches.trainer import DIVERGED, precision_name, unrounded_weights
from efl_fairseq.zoo.folder import (
    EMBEDDER,
    MODEL_FILES,
    WEIGHTS,
    ModelFolder,
    is_model,
    write_model,
)
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.resolve import short_name

logger = logging.getLogger(__name__)

FORMAT = Format("efl-run", 1)
RECORD, LAST = "run.json", "checkpoint_last.pt"

# A checkpoint is 12 bytes a trained parameter. Writing one should take a tenth of a run at most.
DISK_BYTES_PER_SECOND = 400e6
SECONDS_TRAINED_PER_SECOND_SAVED = 10


class SaveFolder:
    """Writes a run's last checkpoint and its model, and refuses the folder of another run.

    `cfg` is fairseq's whole config. `stock_options` say which checkpoints fairseq itself writes.
    """

    def __init__(self, cfg: Any, data: Binarized) -> None:
        self.cfg, self.data, self.split = cfg, data, cfg.dataset.train_subset
        self.path = Path(cfg.checkpoint.save_dir)
        self.writes = cfg.distributed_training.distributed_rank == 0 and not cfg.checkpoint.no_save
        self.saved_at = time.monotonic()
        self.stock_options = _stock_options(cfg.checkpoint)
        self.identity = {
            "data or descriptions": data.fingerprint(self.split),
            "--pretrained": short_name(cfg.model.pretrained),
            "--seed": cfg.common.seed,
            "--lr": list(cfg.optimization.lr),
            "--head": cfg.task.head,
            "--new-head": cfg.model.new_head,
            "--freeze-layers": cfg.model.freeze_layers,
            "--separate-passes": cfg.task.separate_passes,
            "--uca": cfg.task.uca,
            "--criterion": cfg.criterion._name,
            "--embedder": short_name(cfg.task.embedder) if cfg.task.embedder else None,
            "--shortlist": cfg.task.shortlist,
            "--negatives": cfg.task.negatives,
            "--binary-head": cfg.task.binary_head,
            "--regression-scale": cfg.task.regression_scale,
        }
        self._check()

    def _check(self) -> None:
        embedder, copy = self.cfg.task.embedder, self.path / EMBEDDER
        if embedder and Path(embedder).resolve() == copy.resolve():
            raise UserError(f"{copy} is where the embedder's copy goes. Keep it elsewhere.")
        ours = ("checkpoint*.pt", EMBEDDER, *MODEL_FILES)
        if not any(any(self.path.glob(pattern)) for pattern in ours):
            return
        if not (self.path / RECORD).is_file():
            raise UserError(f"{self.path} holds other files. Choose another --save-dir.")
        # Earlier records lack these. Such a run keeps its head and its loss, with any negatives.
        unnamed = {
            "--negatives": self.cfg.task.negatives,
            "--binary-head": "log-odds",
            "--regression-scale": "probability",
        }
        stored = unnamed | FORMAT.read(self.path / RECORD)
        if other := [name for name, value in self.identity.items() if stored.get(name) != value]:
            raise UserError(
                f"{self.path} holds a run with other {', '.join(other)}. Choose another --save-dir."
            )

    def begin(self, embedder: ModelFolder | None) -> None:
        """Claims the folder. A blend's embedder goes in now, since each checkpoint needs it."""
        if self.writes:
            # A finished run's record is left alone: its date says when training began.
            if not is_model(self.path):
                FORMAT.write(self.path / RECORD, self.identity)
            if embedder:
                embedder.copy_to(self.path / EMBEDDER)

    def after_update(self, trainer: Any, epochs: Any, stopping: bool) -> None:
        """Writes the model if training is over, or else the last checkpoint if one is due."""
        if not self.writes:
            return
        limits = self.cfg.optimization
        last_epoch = epochs.epoch == limits.max_epoch or trainer.get_lr() <= limits.stop_min_lr
        if stopping or (last_epoch and epochs.end_of_epoch()):
            self._finish(trainer, epochs)
        elif self._is_due(trainer, epochs):
            # This checkpoint is there to resume from, so it always has the optimizer's state.
            self._save_last(_training_state(trainer, epochs, with_optimizer=True))

    def _is_due(self, trainer: Any, epochs: Any) -> bool:
        options = self.cfg.checkpoint
        if options.save_interval_updates > 0:
            return bool(trainer.get_num_updates() % options.save_interval_updates == 0)
        if options.save_interval > 1:
            return bool(epochs.end_of_epoch() and epochs.epoch % options.save_interval == 0)
        size = sum(p.numel() * (12 if p.requires_grad else 4) for p in trainer.model.parameters())
        pause = SECONDS_TRAINED_PER_SECOND_SAVED * size / DISK_BYTES_PER_SECOND
        return bool(time.monotonic() - self.saved_at > max(pause, 1))

    def _finish(self, trainer: Any, epochs: Any) -> None:
        trainer.zero_grad()
        # No later gradient can show that the last update went wrong.
        if not all(tensor.isfinite().all() for tensor in trainer.get_model().parameters()):
            raise UserError(DIVERGED)
        options = self.cfg.checkpoint
        small = options.no_save_optimizer_state or options.no_last_checkpoints
        state = _training_state(trainer, epochs, with_optimizer=not small)
        manifest = Manifest.from_dict(state["task_state"]["manifest"])
        write_model(self.path, manifest, state["model"], self.data.tokenizer)
        if small:  # It names the file of its weights, so that they are stored once.
            state["model"] = WEIGHTS
            del state["task_state"]["tokenizer"]
        self._save_last(state)
        logger.info("Saved the model in %s", self.path)

    def _save_last(self, state: dict[str, Any]) -> None:
        checkpoint_utils.torch_persistent_save(utils.move_to_cpu(state), str(self.path / LAST))
        logger.info("Saved checkpoint %s", self.path / LAST)
        self.saved_at = time.monotonic()

    def snapshot(self, trainer: Any) -> tuple[Manifest, dict[str, Tensor]]:
        """Returns the model as it stands, whole, so that any checkpoint can serve as a model."""
        task, weights = trainer.task, unrounded_weights(trainer)
        seen = task.manifest.trained_on | self._row_digests
        if task.embedder:
            seen |= task.embedder.manifest.trained_on
        manifest = replace(task.manifest, about=self._about(trainer), trained_on=seen)
        if task.cfg.vectors_only:
            return replace(manifest, heads={}, spec=None), weights
        if task.contrastive:
            weights |= fit_embedding_head(trainer.get_model(), task.dataset(self.split))
        return manifest, weights

    @cached_property
    def _row_digests(self) -> set[str]:
        return {row.digest() for row in self.data.examples(self.split) if not row.scores}

    def _about(self, trainer: Any) -> dict[str, Any]:
        cfg, task = self.cfg, trainer.task
        about = self.data.about | {
            "started_from": self.identity["--pretrained"],
            "training_rows": self.data.rows[self.split],
            "seed": cfg.common.seed,
            "epochs": task.epoch,
            "updates": trainer.get_num_updates(),
            "batch_size": cfg.dataset.batch_size,
            "learning_rate": cfg.optimization.lr[0],
            "frozen_layers": cfg.model.freeze_layers,
            "augmentation": "UCA" if cfg.task.uca else "none",
            "precision": precision_name(cfg.common),
            "made_with": f"efl-fairseq {__version__}",
        }
        if task.embedder:
            about["embedder"] = task.embedder.manifest.about.get("started_from")
        return about


def _stock_options(options: Any) -> Namespace:
    """Leaves fairseq the best checkpoint, and the numbered ones that the user asks to keep.

    By itself it would keep 4 GB an epoch, and could leave the last checkpoint half copied.
    """
    stock = Namespace(**options)
    stock.no_last_checkpoints = True
    stock.no_epoch_checkpoints |= options.keep_last_epochs <= 0
    if options.keep_interval_updates <= 0:
        stock.save_interval_updates = 0
    return stock


def _training_state(trainer: Any, epochs: Any, *, with_optimizer: bool) -> dict[str, Any]:
    """Returns a checkpoint's content, as fairseq's own saving would build it."""
    trainer.consolidate_optimizer()
    state: dict[str, Any] = trainer.state_dict()
    state.pop("last_optimizer_state", None)
    if with_optimizer:
        state["last_optimizer_state"] = trainer.optimizer.state_dict()
    state["extra_state"]["train_iterator"] = epochs.state_dict()
    if hasattr(checkpoint_utils.save_checkpoint, "best"):
        state["extra_state"]["best"] = checkpoint_utils.save_checkpoint.best
    return state
