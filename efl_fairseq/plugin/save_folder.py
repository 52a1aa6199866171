"""One training run's save folder: whose it is, when it is written to, and what is left in it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils

from efl_fairseq import __version__
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.plugin.embedding_head import fit_head
from efl_fairseq.plugin.patches.checkpoints import WEIGHTS_BESIDE
from efl_fairseq.plugin.patches.precision import precision_name, unrounded_weights
from efl_fairseq.plugin.patches.updates import DIVERGED
from efl_fairseq.zoo.folder import EMBEDDER, MODEL_FILES, write_model
from efl_fairseq.zoo.resolve import short_name

FORMAT = Format("efl-run", 1)
RECORD, LAST = "run.json", "checkpoint_last.pt"

# A checkpoint is 12 bytes a trained parameter. Writing one should take a tenth of a run at most.
DISK_BYTES_PER_SECOND = 400e6
SECONDS_TRAINED_PER_SECOND_SAVED = 10


class Run:
    def __init__(self, cfg: Any, data: Binarized) -> None:
        self.cfg, self.data, self.split = cfg, data, cfg.dataset.train_subset
        self.folder = Path(cfg.checkpoint.save_dir)
        self.writes = cfg.distributed_training.distributed_rank == 0 and not cfg.checkpoint.no_save
        self.saved_at = time.monotonic()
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
        }
        self._check_folder()

    def _check_folder(self) -> None:
        given, inside = self.cfg.task.embedder, self.folder / EMBEDDER
        if given and Path(given).resolve() == inside.resolve():
            raise UserError(f"{inside} is where the embedder's copy goes. Keep it elsewhere.")
        if not any((self.folder / name).exists() for name in (LAST, EMBEDDER, *MODEL_FILES)):
            return
        if not (self.folder / RECORD).is_file():
            raise UserError(f"{self.folder} holds other files. Choose another --save-dir.")
        # A record of release 0.1 names no reading. It keeps its head, and takes any negatives.
        readings = {"--negatives": self.cfg.task.negatives, "--binary-head": "log-odds"}
        stored = readings | FORMAT.read(self.folder / RECORD)
        if other := [name for name, value in self.identity.items() if stored.get(name) != value]:
            raise UserError(
                f"{self.folder} holds a run with other {', '.join(other)}. "
                "Choose another --save-dir."
            )

    def begin(self) -> None:
        if self.writes:
            FORMAT.write(self.folder / RECORD, self.identity)
        # fairseq's own saving keeps 4 GB an epoch, and can leave the last checkpoint half copied.
        # It is left on only for the files that the user asks for.
        options = self.cfg.checkpoint
        wants_best = options.keep_best_checkpoints > 0 or options.best_checkpoint_metric != "loss"
        options.no_last_checkpoints = True
        options.no_epoch_checkpoints |= options.keep_last_epochs <= 0
        options.no_save |= not (
            wants_best or options.keep_last_epochs > 0 or options.keep_interval_updates > 0
        )

    def after_update(self, trainer: Any, epochs: Any, stopping: bool) -> None:
        if not self.writes:
            return
        limits = self.cfg.optimization
        last_epoch = epochs.epoch == limits.max_epoch or trainer.get_lr() <= limits.stop_min_lr
        if stopping or (last_epoch and epochs.end_of_epoch()):
            self._finish(trainer, epochs)
        elif self._is_due(trainer, epochs):
            trainer.consolidate_optimizer()
            trainer.save_checkpoint(str(self.folder / LAST), _progress(epochs))
            self.saved_at = time.monotonic()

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
        """Writes the model, then shrinks the checkpoint to a pointer to its weights."""
        trainer.zero_grad()
        task, model = trainer.task, trainer.get_model()
        dataset = task.dataset(self.split)
        seen = task.manifest.trained_on | {
            e.digest() for e in dataset.split.examples if not e.scores
        }
        about = self._about(trainer, epochs)
        weights = unrounded_weights(trainer)
        # No later gradient can show that the last update went wrong.
        if not all(tensor.isfinite().all() for tensor in model.parameters()):
            raise UserError(DIVERGED)
        if task.contrastive:
            weights |= fit_head(model, dataset)
        if task.embedder:
            task.embedder.copy_to(self.folder / EMBEDDER)
            seen |= task.embedder.manifest.trained_on
            about["embedder"] = task.embedder.manifest.about.get("started_from")
        manifest = replace(task.manifest, about=about, trained_on=seen)
        write_model(self.folder, manifest, weights, self.data.tokenizer)
        self.cfg.checkpoint.no_save_optimizer_state = True
        state = trainer.state_dict() | {"model": WEIGHTS_BESIDE}
        state["extra_state"] = {"train_iterator": epochs.state_dict()}
        checkpoint_utils.torch_persistent_save(state, str(self.folder / LAST))

    def _about(self, trainer: Any, epochs: Any) -> dict[str, Any]:
        cfg = self.cfg
        return self.data.about | {
            "started_from": self.identity["--pretrained"],
            "training_rows": self.data.rows[self.split],
            "seed": cfg.common.seed,
            "epochs": epochs.epoch,
            "updates": trainer.get_num_updates(),
            "batch_size": cfg.dataset.batch_size,
            "learning_rate": cfg.optimization.lr[0],
            "frozen_layers": cfg.model.freeze_layers,
            "augmentation": "UCA" if cfg.task.uca else "none",
            "precision": precision_name(cfg.common),
            "made_with": f"efl-fairseq {__version__}",
        }


def _progress(epochs: Any) -> dict[str, Any]:
    state = {"train_iterator": epochs.state_dict()}
    if hasattr(checkpoint_utils.save_checkpoint, "best"):
        state["best"] = checkpoint_utils.save_checkpoint.best
    return state
