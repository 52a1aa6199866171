"""The fairseq task `entailment_fewshot`, which trains on binarized rows and leaves a model."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from fairseq.data.iterators import EpochBatchIterator
from fairseq.tasks import FairseqTask, register_task

from efl_fairseq.classifier.formulation import DescriptionFormulation, Formulation
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.sampling import in_handfuls, labels_with_rows
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.network.packing import by_length, within_budget
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.plugin.criterions import CONTRASTIVE
from efl_fairseq.plugin.datasets import (
    EntailmentDataset,
    ItemDataset,
    ShortlistDataset,
    UcaDataset,
    hard_candidates,
    training_dataset,
)
from efl_fairseq.plugin.patches.commands import gather, gather_any_size
from efl_fairseq.plugin.patches.trainer import memory_guard
from efl_fairseq.plugin.save_folder import SaveFolder
from efl_fairseq.plugin.task_options import (
    EntailmentFewshotConfig,
    check_options,
    choose_start,
    open_embedder,
)
from efl_fairseq.zoo.folder import ModelFolder
from efl_fairseq.zoo.manifest import Blend, Calibration, Manifest, Scoring
from efl_fairseq.zoo.resolve import resolve


@register_task("entailment_fewshot", dataclass=EntailmentFewshotConfig)
class EntailmentFewshotTask(FairseqTask):
    """Loads the data, and decides how the model reads it.

    The `manifest` describes the model, and its `formulation` turns a row into token sequences and
    logits into label scores. Prediction builds the network and the formulation from the same
    manifest, with the same function.
    """

    manifest: Manifest
    formulation: Formulation

    def __init__(self, cfg: Any) -> None:
        super().__init__(cfg)
        self.data = Binarized(Path(cfg.data))
        # These stay None when a checkpoint is only being validated.
        self.start: ModelFolder | None = None
        self.save_folder: SaveFolder | None = None
        self.embedder: ModelFolder | None = None
        self.contrastive = self.keeps_head = False
        self.labels_with_rows: list[int] = []
        self.epoch = 0
        # What `fairseq-validate` has added up so far.
        self.totals: dict[str, Any] = {}

    @classmethod
    @plain_exit()
    def setup_task(cls, cfg: Any, **kwargs: Any) -> Self:
        return cls(cfg)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        """Checks the options and the data, and builds a model to train or to validate."""
        # Not a decorator, behind which fairseq would not find `from_checkpoint`.
        with plain_exit():
            if from_checkpoint:
                gather_any_size()
            else:
                self._plan_training(self.cfg._get_root())
            self._check_data()
            model = super().build_model(cfg, from_checkpoint)
            if self.save_folder:
                self.save_folder.begin(self.embedder)
            return model

    def _plan_training(self, cfg: Any) -> None:
        """Works out the manifest of the model to be trained. `cfg` is fairseq's whole config."""
        self.keeps_head = choose_start(cfg)
        check_options(cfg, self.data)
        self.contrastive = cfg.criterion._name == CONTRASTIVE
        if cfg.task.embedder:
            self.embedder = open_embedder(cfg.task.embedder, self.data.spec)
        self.save_folder = SaveFolder(cfg, self.data)
        self.start = resolve(cfg.model.pretrained)
        self.vocabulary = self.start.tokenizer().fingerprint()
        self.manifest = replace(
            self.start.manifest,
            spec=self.data.spec,
            scoring=Scoring(cfg.task.head, cfg.task.separate_passes, cfg.task.max_text_tokens),
            blend=Blend(cfg.task.embedder_weight, cfg.task.shortlist) if self.embedder else None,
            calibration=Calibration(cfg.task.temperature),
        )

    def _check_data(self) -> None:
        if self.vocabulary != self.data.tokenizer.fingerprint():
            raise UserError(
                f"{self.data.path} was binarized with another vocabulary than the model's. "
                "Binarize it again, with this model as --model."
            )
        # A checkpoint that was never trained on a task takes that of the data.
        data, model = self.data.spec, self.manifest.spec or self.data.spec
        self.manifest = replace(self.manifest, spec=model)
        if (model.kind, model.pair) != (data.kind, data.pair) or {*data.labels} - {*model.labels}:
            raise UserError(f"{self.data.path} has other labels than the model. Use its own task.")

    def _training_set(self, name: str, cfg: Any) -> EntailmentDataset:
        split, formulation, size = self.data.split(name), self.formulation, self.cfg.shortlist
        if self.embedder and size and isinstance(formulation, DescriptionFormulation):
            on_gpu = torch.cuda.is_available() and not cfg.common.cpu
            device = f"cuda:{torch.cuda.current_device()}" if on_gpu else "cpu"
            precision = "fp16" if cfg.common.fp16 else "fp32"
            embedder = load(self.embedder.path, device=device, precision=precision)
            shortlists = hard_candidates(embedder, split.examples, self.data.spec, size)
            return ShortlistDataset(split, formulation, shortlists)
        return training_dataset(split, formulation, cfg.common.seed, self.cfg.negatives)

    @plain_exit()
    def load_dataset(self, split: str, combine: bool = False, **kwargs: Any) -> None:
        """Loads a split. Only the one that is trained on gets negatives, shortlists or UCA."""
        cfg = self.save_folder.cfg if self.save_folder else None
        if cfg and split == cfg.dataset.train_subset:
            dataset = self._training_set(split, cfg)
            self.labels_with_rows = _labels_with_rows(dataset)
            texts = map(dataset.ids, range(len(dataset.split.examples)))
            self.formulation.warn_shortened(sum(self.formulation.fit(*t) != t for t in texts))
            if self.cfg.uca:
                self.datasets[split] = UcaDataset(dataset, self.cfg, cfg.common.seed)
            else:
                self.datasets[split] = dataset
        elif not (cfg and cfg.dataset.disable_validation):
            self.datasets[split] = EntailmentDataset(self.data.split(split), self.formulation)

    @property
    def most_validation_rows(self) -> int:
        """Gives the largest validation split's size, since fairseq adds up all their tallies."""
        return max(self.data.rows[name] for name in self.datasets if name != self.train_split)

    @property
    def train_split(self) -> str | None:
        return self.save_folder.split if self.save_folder else None

    def begin_epoch(self, epoch: int, model: Any) -> None:
        self.epoch = epoch

    def get_batch_iterator(
        self,
        dataset: ItemDataset,
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        seed: int = 1,
        epoch: int = 1,
        num_shards: int = 1,
        shard_id: int = 0,
        skip_remainder_batch: bool = False,
        **unused: Any,
    ) -> EpochBatchIterator:
        """Makes new batches each epoch. fairseq's own are cached, and drop rows that are too long.

        There are no workers: an item is cheap, and a fork of a large model is not.
        """
        dataset.set_epoch(epoch)
        order = np.random.default_rng([seed, epoch]).permutation(len(dataset)).tolist()
        training = dataset is self.datasets.get(self.train_split)
        sizes = None
        if max_tokens or not training:
            sizes = [dataset.num_tokens(index) for index in range(len(dataset))]
            order.sort(key=sizes.__getitem__)
        if self.contrastive and isinstance(dataset, EntailmentDataset):
            order = in_handfuls(dataset.split.examples, self.data.spec, hash((seed, epoch)))
        return EpochBatchIterator(
            dataset,
            dataset.collater,
            list(within_budget(order, sizes, max_tokens, max_sentences)),
            seed=seed,
            num_shards=num_shards,
            shard_id=shard_id,
            epoch=epoch,
            skip_remainder_batch=skip_remainder_batch,
        )

    @plain_exit()
    def train_step(
        self, sample: dict[str, Any], model: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, int, dict[str, Any]]:
        """Runs a large batch in parts, whose gradients add up to the whole batch's."""
        items, logs = sample["items"], []
        parts = by_length([item.tokens for item in items], model.pass_budget(training=True))
        if self.contrastive:  # Its loss is no sum over rows, so the model makes the parts.
            parts = [list(range(len(items)))]
        for part in parts:
            wait = part is not parts[-1] and hasattr(model, "no_sync")
            with model.no_sync() if wait else nullcontext():
                chosen = {"items": [items[index] for index in part]}
                logs.append(super().train_step(chosen, model, *args, **kwargs)[2])
        log = {key: sum(part[key] for part in logs) for key in logs[0]}
        return log["loss"], len(items), log

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        # Smaller passes are no cure here, and a step that was half made cannot be repeated.
        with memory_guard():
            super().optimizer_step(*args, **kwargs)

    def valid_step(
        self, sample: dict[str, Any], model: Any, criterion: Any
    ) -> tuple[Any, int, dict[str, Any]]:
        """Adds up the tallies for `fairseq-validate`, which would show and keep each batch's."""
        if self.save_folder:
            return super().valid_step(sample, model, criterion)
        if not sample:  # This process has one batch fewer than the others.
            return 0.0, 0, {}
        loss, size, log = super().valid_step(sample, model, criterion)
        for key, value in (log | {"loss": float(loss)}).items():
            self.totals[key] = self.totals.get(key, 0) + value
        return loss, size, {"loss": self.totals["loss"] / self.totals["nsentences"]}

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        if not self.save_folder:
            logging_outputs, self.totals = [*filter(None, gather(self.totals))], {}
        super().reduce_metrics(logging_outputs, criterion)

    def state_dict(self) -> dict[str, Any]:
        """Returns what a checkpoint needs beside its weights to be a model by itself."""
        tokenizer = self.data.tokenizer
        return {
            "manifest": self.manifest.to_dict(),
            "vocabulary": self.vocabulary,
            "tokenizer": {tokenizer.file_name: tokenizer.content},
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.manifest = Manifest.from_dict(state_dict["manifest"])
        self.vocabulary = state_dict["vocabulary"]

    @property
    def source_dictionary(self) -> None:
        return None

    target_dictionary = source_dictionary


def _labels_with_rows(dataset: EntailmentDataset) -> list[int]:
    """Returns the labels that have training rows. The loss leaves the others alone."""
    spec = dataset.formulation.spec
    labels = labels_with_rows(dataset.split.examples, spec)
    if spec.kind == "classification" and len(labels) < 2:
        raise UserError("All training rows have one label. Add rows of another.")
    return labels
