"""Checks half precision on a GPU, and times it, on random weights so that nothing is downloaded.

Convergence is judged on pairs, and speed on four described labels in one pass. Random weights soon
learn which words a pair holds, but not how to match a description.
"""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from efl_fairseq.benchmarks.speed import peers, timing
from efl_fairseq.classifier.loading import NLI_LABELS, load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import DTYPES
from efl_fairseq.plugin.binarized import binarize
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.training.job import run_fairseq
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.training.train import fit
from efl_fairseq.zoo import from_hf
from efl_fairseq.zoo.folder import write_model
from efl_fairseq.zoo.hf_names import DEBERTA_V3

TOPICS = ("north", "south", "east", "west")
FILLER = [f"word{index}" for index in range(40)]
DESCRIBED = TaskSpec("classification", TOPICS, tuple(f"It lies to the {t}" for t in TOPICS))
INFERENCE = TaskSpec("classification", NLI_LABELS[3], pair=True)
# Half-precision probabilities may differ from fp32's by this much on average.
TOLERANCE = 0.02
# The large models of these families have the same layers, and differ in their table of tokens.
VOCABULARIES = {"roberta": 50_265, "xlm-roberta": 250_002, "deberta": 128_100}

# Some of a report's figures and, under "checks", whether they pass.
Findings = dict[str, Any]


@dataclass(frozen=True)
class Size:
    """How large the model and the checks are. The defaults are those of a large model."""

    layers: int = 24
    width: int = 1024
    vocabulary: int | None = None
    learning_rate: float = 1e-5
    epochs: int = 60
    timed_epochs: int = 5
    timed_rows: int = 2048
    most_words: int = 60


def check(
    family: str, size: Size, precision: str, device: str, *, compile: bool
) -> Iterator[Findings]:
    """Runs the checks on one family of encoders, and yields each one's findings as it ends."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = _Bench(Path(scratch), family, size, precision, device)
        yield bench.convergence("fp32")
        yield bench.convergence(precision)
        yield bench.training_agreement()
        yield bench.training_speed()
        yield bench.prediction_agreement()
        yield bench.prediction_speed(compile=compile)
        for name in ("instant", "fast", "default"):
            yield bench.frozen_recipe(name)


class _Bench:
    """A random checkpoint and its data in `folder`. Later checks use the earlier ones' models."""

    def __init__(self, folder: Path, family: str, size: Size, precision: str, device: str) -> None:
        self.folder, self.size, self.precision, self.device = folder, size, precision, device
        self.train, self.unseen = _rows(32, size, seed=0), _rows(128, size, seed=1)
        self.reference, self.start = folder / "transformers", folder / "start"
        texts = [*(row.text for row in self.train), *DESCRIBED.descriptions]
        _write_random_checkpoint(self.reference, family, size, texts)
        start = from_hf.convert(self.reference, "random weights")
        write_model(self.start, start.manifest, start.weights, start.tokenizer)
        binarize(folder / "topics", DESCRIBED, {"train": self.train}, start.tokenizer, {})
        binarize(folder / "pairs", INFERENCE, {"train": _pairs(self.train)}, start.tokenizer, {})

    def convergence(self, precision: str) -> Findings:
        run = self._fine_tune("pairs", precision, self.size.epochs)
        converges = run["last_loss"] < run["first_loss"] / 4
        return {"checks": {f"{precision}_converges": converges}, "training": {precision: run}}

    def training_agreement(self) -> Findings:
        full, half = (
            self._probabilities(f"pairs-{precision}", precision, _pairs(self.unseen)).argmax(1)
            for precision in ("fp32", self.precision)
        )
        same = float(np.mean(half == full))
        checks = {"training_agrees_with_fp32": same >= 0.95}
        return {"checks": checks, "same_label_as_fp32_training": same}

    def prediction_agreement(self) -> Findings:
        gaps = []
        for model, rows in (
            ("pairs-fp32", _pairs(self.unseen)),
            (f"topics-{self.precision}", self.unseen),
        ):
            half, full = (self._probabilities(model, p, rows) for p in (self.precision, "fp32"))
            gaps.append(float(np.abs(half - full).mean()))
        checks = {"prediction_agrees_with_fp32": max(gaps) <= TOLERANCE}
        return {"checks": checks, "mean_probability_gap": max(gaps)}

    def training_speed(self) -> Findings:
        run = self._fine_tune("topics", self.precision, self.size.timed_epochs)
        ours, theirs = run["updates_per_second"], self._reference_updates_per_second()
        return {
            "updates_per_second": {"ours": ours, "transformers": theirs},
            "times_faster_than_transformers": {"train": ours / theirs},
        }

    def prediction_speed(self, *, compile: bool) -> Findings:
        texts = [row.text for row in _rows(self.size.timed_rows, self.size, seed=2)]
        model = self.folder / f"topics-{self.precision}"
        opened = partial(load, model, device=self.device, precision=self.precision)
        pipeline = peers.Pipeline(
            str(self.reference), torch.device(self.device), DTYPES[self.precision]
        )
        sides = {
            f"pipeline_{n}": pipeline.labeller(DESCRIBED.descriptions, n) for n in (16, 64, 256)
        }
        sides["ours"] = peers.ours(opened())
        if compile:
            sides["ours_compiled"] = peers.ours(opened(compile=True))
        _, seconds = timing.in_turn({side: partial(run, texts) for side, run in sides.items()}, 3)
        rates = {side: len(texts) / taken for side, taken in seconds.items()}
        theirs = max(rate for side, rate in rates.items() if side.startswith("pipeline"))
        return {
            "texts_per_second": rates,
            "times_faster_than_transformers": {"predict": rates["ours"] / theirs},
        }

    def frozen_recipe(self, name: str) -> Findings:
        """Trains a recipe with the one checkpoint as both entailment model and embedder."""
        options = Options(
            name,
            model=str(self.start) if RECIPES[name].entailment else None,
            embedder=str(self.start),
            device=self.device,
            precision=self.precision,
            owns_process=True,
        )
        model, training = timing.timed(partial(fit, self.train, DESCRIBED, options))
        half, predicting = timing.timed(partial(model.probabilities, self.unseen))
        gap = float(np.abs(half - model.on(self.device, "fp32").probabilities(self.unseen)).mean())
        answers = zip(model.decide(half), self.unseen, strict=True)
        accuracy = float(np.mean([label == row.label for label, row in answers]))
        figures = {
            "accuracy": accuracy,
            "mean_probability_gap": gap,
            "seconds_to_train": training,
            "texts_per_second": len(self.unseen) / predicting,
        }
        checks = {f"{name}_learns_and_agrees_with_fp32": accuracy >= 0.9 and gap <= TOLERANCE}
        return {"checks": checks, "recipes": {name: figures}}

    def _probabilities(self, model: str, precision: str, rows: Sequence[Example]) -> np.ndarray:
        classifier = load(self.folder / model, device=self.device, precision=precision)
        return classifier.probabilities(rows)

    def _fine_tune(self, task: str, precision: str, epochs: int) -> dict[str, float]:
        """Trains the model `TASK-PRECISION`, and returns the figures of fairseq's log."""
        model, log = self.folder / f"{task}-{precision}", self.folder / f"{task}-{precision}.log"
        settings = Hyperparameters(self.size.learning_rate, epochs=epochs, separate_passes=False)
        line = command_line(
            self.folder / task,
            model,
            str(self.start),
            settings.options(),
            seed=1,
            gpu=self.device == "cuda",
            precision=precision,
        )
        run_fairseq(line, log)
        logged = (line.partition("| train_inner | ")[2] for line in log.read_text().splitlines())
        steps = [json.loads(step) for step in logged if step]
        losses, tail = [float(step["loss"]) for step in steps], max(1, len(steps) // 10)
        return {
            "first_loss": float(np.mean(losses[:tail])),
            "last_loss": float(np.mean(losses[-tail:])),
            "updates_per_second": float(np.median([float(step["ups"]) for step in steps])),
        }

    def _reference_updates_per_second(self) -> float:
        """Times transformers on the same loss: a pass for each label, autocast and fused Adam."""
        device, descriptions = self.device, list(DESCRIBED.descriptions)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(self.reference)
        model.to(device).train()
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.reference)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
        scaler = torch.amp.GradScaler(device, enabled=self.precision == "fp16")

        def update(batch: list[Example]) -> None:
            premises = [row.text for row in batch for _ in descriptions]
            ids = tokenizer(premises, descriptions * len(batch), padding=True, return_tensors="pt")
            targets = torch.tensor([TOPICS.index(row.label) for row in batch], device=device)
            with torch.autocast(device, DTYPES[self.precision]):
                scores = model(**ids.to(device)).logits[:, -1].view(len(batch), -1)
                loss = torch.nn.functional.cross_entropy(scores, targets)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

        batches = [self.train[start : start + 8] for start in range(0, len(self.train), 8)]
        seconds = [timing.timed(partial(update, b))[1] for b in batches * self.size.timed_epochs]
        return 1 / float(np.median(seconds))


def _rows(count: int, size: Size, seed: int) -> list[Example]:
    """Makes texts that hold their topic's name, many times over, among words that mean nothing."""
    rng, rows = random.Random(seed), []
    chances = [len(FILLER), *[1] * len(FILLER)]
    for index in range(count):
        topic = TOPICS[index % len(TOPICS)]
        words = rng.choices(
            [topic, *FILLER], chances, k=rng.randint(size.most_words // 3, size.most_words)
        )
        rows.append(Example(" ".join(words), topic))
    return rows


def _pairs(rows: list[Example]) -> list[Example]:
    names = dict(zip(TOPICS, NLI_LABELS[3], strict=False))
    return [Example(FILLER[0], names[str(r.label)], r.text) for r in rows if r.label in names]


def _write_random_checkpoint(folder: Path, family: str, size: Size, texts: list[str]) -> None:
    """Writes an entailment model in transformers' layout, with a tokenizer for `texts`."""
    folder.mkdir()
    settings: dict[str, Any]
    if family == "deberta":
        words = sorted({word for text in texts for word in text.split()})
        pieces = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", *(f"▁{word}" for word in words)]
        vocabulary = [(piece, 0.0) for piece in pieces]
        transformers.DebertaV2Tokenizer(vocab=vocabulary, unk_id=3).save_pretrained(folder)
        settings = {"position_buckets": 256, "pooler_hidden_size": size.width, **DEBERTA_V3}
    else:
        bpe = tokenizers.ByteLevelBPETokenizer()
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        bpe.train_from_iterator(texts, 400, 1, special_tokens=specials, show_progress=False)
        bpe.save_model(str(folder))
        settings = {"max_position_embeddings": 514, "type_vocab_size": 1}
    config = transformers.AutoConfig.for_model(
        "deberta-v2" if family == "deberta" else "roberta",
        vocab_size=size.vocabulary or VOCABULARIES[family],
        hidden_size=size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=max(1, size.width // 64),
        intermediate_size=4 * size.width,
        id2label=dict(enumerate(NLI_LABELS[3])),
        label2id={name: index for index, name in enumerate(NLI_LABELS[3])},
        **settings,
    )
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
