"""Checks half precision on a model with random weights, so that nothing is downloaded."""

import json
import random
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch

from efl_fairseq.benchmarks.speed import peers, timing
from efl_fairseq.benchmarks.speed.gpu_recipes import check_recipes
from efl_fairseq.benchmarks.speed.peers import transformers
from efl_fairseq.classifier.loading import NLI_LABELS, load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import DTYPES
from efl_fairseq.plugin.binarized import binarize
from efl_fairseq.training.fairseq_process import run_fairseq
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.zoo import from_hf
from efl_fairseq.zoo.folder import write_model

TOPICS = ("north", "south", "east", "west")
FILLER = [f"word{index}" for index in range(40)]
# Half-precision probabilities may differ from fp32's by this much on average.
TOLERANCE = 0.02
# XLM-R large is RoBERTa-large with a larger table of tokens.
VOCABULARIES = {"roberta": 50_265, "xlm-roberta": 250_002}


@dataclass(frozen=True)
class Size:
    """The defaults are RoBERTa-large's."""

    layers: int = 24
    width: int = 1024
    vocabulary: int = VOCABULARIES["roberta"]
    learning_rate: float = 1e-5
    epochs: int = 60
    timed_rows: int = 2048


def _rows(count: int, seed: int) -> list[Example]:
    """A text is its topic's name, many times over, among words that mean nothing."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        topic = TOPICS[index % len(TOPICS)]
        words = rng.choices(
            [topic, *FILLER], [len(FILLER), *[1] * len(FILLER)], k=rng.randint(20, 60)
        )
        rows.append(Example(" ".join(words), topic))
    return rows


def _write_random_checkpoint(folder: Path, size: Size, texts: list[str]) -> None:
    bpe = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    bpe.train_from_iterator(
        texts, 400, min_frequency=1, special_tokens=specials, show_progress=False
    )
    folder.mkdir()
    bpe.save_model(str(folder))
    config = transformers.RobertaConfig(
        vocab_size=size.vocabulary,
        hidden_size=size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=max(1, size.width // 64),
        intermediate_size=4 * size.width,
        max_position_embeddings=514,
        type_vocab_size=1,
        id2label=dict(enumerate(NLI_LABELS[3])),
        label2id={name: index for index, name in enumerate(NLI_LABELS[3])},
    )
    torch.manual_seed(0)
    transformers.RobertaForSequenceClassification(config).save_pretrained(folder)


def _train(
    folder: Path, task: str, recipe: Hyperparameters, precision: str, device: str
) -> dict[str, float]:
    places = folder / task, folder / f"{task}-{precision}", str(folder / "start")
    line = command_line(*places, recipe.options(), seed=1, gpu=device == "cuda")
    line = [word for word in line if word != "--fp16"] + [f"--{precision}"] * (precision != "fp32")
    log = folder / f"{task}-{precision}.log"
    run_fairseq(line, log)
    found = (line.partition("| train_inner | ")[2] for line in log.read_text().splitlines())
    steps = [json.loads(step) for step in found if step]
    losses, tail = [float(step["loss"]) for step in steps], max(1, len(steps) // 10)
    return {
        "first_loss": float(np.mean(losses[:tail])),
        "last_loss": float(np.mean(losses[-tail:])),
        "updates_per_second": float(np.median([float(step["ups"]) for step in steps])),
    }


def _reference_updates_per_second(
    folder: Path, spec: TaskSpec, rows: list[Example], precision: str, device: str
) -> float:
    """transformers on the same loss: a pass for each label, autocast, and fused Adam."""
    model = (
        transformers.AutoModelForSequenceClassification.from_pretrained(folder).to(device).train()
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    scaler = torch.amp.GradScaler(device, enabled=precision == "fp16")

    def update(batch: list[Example]) -> None:
        premises = [row.text for row in batch for _ in spec.labels]
        ids = tokenizer(
            premises, list(spec.descriptions) * len(batch), padding=True, return_tensors="pt"
        )
        targets = torch.tensor([spec.labels.index(row.label) for row in batch], device=device)
        with torch.autocast(device, DTYPES[precision]):
            scores = model(**ids.to(device)).logits[:, -1].view(len(batch), -1)
            loss = torch.nn.functional.cross_entropy(scores, targets)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    batches = [rows[start : start + 8] for start in range(0, len(rows), 8)] * 3
    return 1 / float(np.median([timing.timed(partial(update, batch))[1] for batch in batches]))


def _prediction_rates(
    folder: Path, spec: TaskSpec, size: Size, precision: str, device: str, compile: bool
) -> dict[str, float]:
    texts = [row.text for row in _rows(size.timed_rows, seed=2)]
    opened = partial(load, folder / f"topics-{precision}", device=device, precision=precision)
    pipeline = peers.Pipeline(str(folder / "hf"), torch.device(device), DTYPES[precision])
    sides = {f"pipeline_{n}": pipeline.labeller(spec.descriptions, n) for n in (16, 64, 256)}
    sides["ours"] = peers.ours(opened())
    if compile:
        sides["ours_compiled"] = peers.ours(opened(compile=True))
    _, taken = timing.in_turn({side: partial(label, texts) for side, label in sides.items()}, 3)
    return {side: len(texts) / seconds for side, seconds in taken.items()}


def _pairs(rows: list[Example]) -> list[Example]:
    names = dict(zip(TOPICS, NLI_LABELS[3], strict=False))
    return [Example(FILLER[0], names[str(r.label)], r.text) for r in rows if r.label in names]


def check(size: Size, precision: str, device: str, *, compile: bool) -> dict[str, Any]:
    """Convergence is judged on pairs, and speed on four described labels in one pass.

    Random weights soon learn which words a pair holds, but not how to match a description.
    """
    spec = TaskSpec("classification", TOPICS, tuple(f"It lies to the {t}" for t in TOPICS))
    inference = TaskSpec("classification", NLI_LABELS[3], pair=True)
    train, unseen = _rows(32, seed=0), _rows(128, seed=1)
    recipe = Hyperparameters(size.learning_rate, epochs=size.epochs, separate_passes=False)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        texts = [*(row.text for row in train), *spec.descriptions]
        _write_random_checkpoint(folder / "hf", size, texts)
        start = from_hf.convert(folder / "hf", "random weights")
        write_model(folder / "start", start.manifest, start.weights, start.tokenizer)
        binarize(folder / "topics", spec, {"train": train}, start.tokenizer, {})
        binarize(folder / "pairs", inference, {"train": _pairs(train)}, start.tokenizer, {})
        training = {p: _train(folder, "pairs", recipe, p, device) for p in ("fp32", precision)}
        timed = _train(folder, "topics", replace(recipe, epochs=5), precision, device)

        def probabilities(model: str, run_in: str, rows: list[Example]) -> np.ndarray:
            return load(folder / model, device=device, precision=run_in).probabilities(rows)

        full, half = (probabilities(f"pairs-{p}", p, _pairs(unseen)).argmax(1) for p in training)
        same = float(np.mean(half == full))
        gap = max(
            float(
                np.abs(
                    probabilities(model, precision, rows) - probabilities(model, "fp32", rows)
                ).mean()
            )
            for model, rows in (("pairs-fp32", _pairs(unseen)), (f"topics-{precision}", unseen))
        )
        theirs = _reference_updates_per_second(folder / "hf", spec, train, precision, device)
        rates = _prediction_rates(folder, spec, size, precision, device, compile)
        recipes = check_recipes(folder / "start", spec, train, unseen, device, precision)

    pipeline = max(rate for side, rate in rates.items() if side.startswith("pipeline"))
    return {
        "checks": {
            **{f"{p}_converges": t["last_loss"] < t["first_loss"] / 4 for p, t in training.items()},
            "training_agrees_with_fp32": same >= 0.95,
            "prediction_agrees_with_fp32": gap <= TOLERANCE,
            **{
                f"{name}_learns_and_agrees_with_fp32": own["accuracy"] >= 0.9
                and own["mean_probability_gap"] <= TOLERANCE
                for name, own in recipes.items()
            },
        },
        "training": training,
        "recipes": recipes,
        "same_label_as_fp32_training": same,
        "mean_probability_gap": gap,
        "texts_per_second": rates,
        "updates_per_second": {"ours": timed["updates_per_second"], "transformers": theirs},
        "times_faster_than_transformers": {
            "predict": rates["ours"] / pipeline,
            "train": timed["updates_per_second"] / theirs,
        },
    }
