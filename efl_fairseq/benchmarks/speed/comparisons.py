"""The parts of `efl speed`: prediction against its peers, and training against stock fairseq."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from efl_fairseq.benchmarks import catalogue, layouts
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.speed import timing
from efl_fairseq.benchmarks.splits import Places, RunRows, draw
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import DTYPES
from efl_fairseq.training.budget import matrix_rate
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.zoo.folder import ModelFolder
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)

BENCHMARKS = ("sst2", "agnews")
BATCH_SIZES = {"cpu": (2, 4, 8, 16, 32), "cuda": (16, 64, 256)}
LABEL_COUNTS = (2, 6, 20, 77)


def _task(name: str, data: Path, rows: int) -> tuple[list[Example], dict[str, str]]:
    benchmark = catalogue.get(name)
    examples = cap(layouts.load(benchmark, data / name).evaluation[""], rows)
    return examples, dict(zip(benchmark.spec.labels, benchmark.spec.descriptions, strict=True))


def _best_batch_size(
    make: Callable[[int], Callable[..., Any]], texts: Sequence[str], sizes: Sequence[int]
) -> int:
    make(sizes[0])(texts[:2])
    _, taken = timing.in_turn({size: partial(make(size), texts) for size in sizes}, rounds=1)
    return min(taken, key=taken.__getitem__)


def _operations(scorer: FineTuned, examples: Sequence[Example]) -> int:
    """Counts the matrix products that are really done, without any on padding."""
    config, formulation, total = scorer.network.config, scorer.formulation, 0
    for example in examples:
        for sequence in formulation.sequences(*formulation.encode(example)):
            tokens = len(sequence)
            asking = tokens * (config.layers - 1) + sequence.outputs
            total += asking * (config.layer_flops + 4 * tokens * config.width)
            # In the last layer, the other tokens still give their keys and values.
            total += (tokens - sequence.outputs) * 4 * config.width**2
    return total


def against_peers(model: str, data: Path, rows: int, rounds: int) -> dict[str, Any]:
    """Times prediction. Each peer takes the batch size that was its fastest on half the texts."""
    from efl_fairseq.benchmarks.speed import peers

    report: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for name in BENCHMARKS:
        examples, descriptions = _task(name, data, rows)
        texts = [example.text for example in examples]
        classifier = load(model, descriptions=descriptions)
        scorer = cast(FineTuned, classifier.scorer)
        device = scorer.device
        if not others:
            others["pipeline"] = peers.Pipeline(model, device, DTYPES[scorer.precision])
            if device.type == "cpu":
                others["onnxruntime"] = peers.OnnxRuntime(model)
        sides, sizes = {"ours": peers.ours(classifier)}, {}
        sides["ours"](texts)
        for peer, runner in others.items():
            make = partial(runner.labeller, list(descriptions.values()))
            sizes[peer] = _best_batch_size(make, texts[: (rows + 1) // 2], BATCH_SIZES[device.type])
            sides[peer] = make(sizes[peer])
        logger.info("Timing %s, with the batch sizes %s.", name, sizes)

        probe = partial(
            matrix_rate,
            device,
            scorer.precision,
            scorer.network.pass_budget(training=False),
            repeats=40,
        )
        works = {"rate": probe} | {side: partial(label, texts) for side, label in sides.items()}
        labels, taken = timing.in_turn(works, rounds)
        rate = float(np.median(labels["rate"]))
        report[name] = {
            "rows": len(texts),
            "precision": scorer.precision,
            "texts_per_second": {side: round(len(texts) / taken[side], 2) for side in sides},
            "times_faster_than": {peer: round(taken[peer] / taken["ours"], 2) for peer in others},
            "batch_sizes": sizes,
            "same_label_as": {
                p: float(np.mean(np.equal(labels[p], labels["ours"]))) for p in others
            },
            "matrix_gflops": round(rate / 1e9),
            "share_of_matrix_rate": round(_operations(scorer, examples) / taken["ours"] / rate, 3),
        }
    return report


def accuracy(model: str, data: Path, rows: int) -> dict[str, Any]:
    """Compares one pass with separate passes, and int8 with fp32, without training."""
    ways: dict[str, dict[str, Any]] = {
        "one_pass": {},
        "separate_passes": {"one_pass": False},
        "one_pass_int8": {"precision": "int8"},
    }
    report: dict[str, Any] = {}
    for name in BENCHMARKS:
        examples, descriptions = _task(name, data, rows)
        report[name], first = {"rows": len(examples)}, None
        for way, options in ways.items():
            classifier = load(model, descriptions=descriptions, device="cpu", **options)
            labels, taken = timing.timed(partial(_labels, classifier, examples))
            first = labels if first is None else first
            report[name][way] = {
                "accuracy": float(np.mean(labels == [example.label for example in examples])),
                "same_label_as_one_pass": float(np.mean(labels == first)),
                "texts_per_second": round(len(examples) / taken, 2),
            }
    return report


def _labels(classifier: Classifier, examples: Sequence[Example]) -> np.ndarray:
    return np.array(classifier.decide(classifier.probabilities(examples)))


def scaling(model: str, data: Path, rows: int) -> list[dict[str, Any]]:
    """Times whole `efl predict` processes on BANKING77's texts, with its first descriptions."""
    examples, descriptions = _task("banking77", data, 10 * rows)
    cases = [(rows, count) for count in LABEL_COUNTS] + [(10 * rows, LABEL_COUNTS[0])]
    report = []
    with tempfile.TemporaryDirectory() as folder:
        texts, described = Path(folder, "texts.jsonl"), Path(folder, "descriptions.json")
        for size, count in cases:
            chosen = cap(examples, size)
            texts.write_text("".join(json.dumps({"text": e.text}) + "\n" for e in chosen))
            described.write_text(json.dumps(dict(list(descriptions.items())[:count])))
            arguments = ["predict", model, texts, "--descriptions", described]
            taken = timing.process("efl_fairseq.cli.main", "main", arguments)
            report.append({"rows": len(chosen), "labels": count, **taken})
    return report


_STOCK_NAMES = {
    "encoder.embeddings.tokens": "encoder.sentence_encoder.embed_tokens",
    "encoder.embeddings.positions": "encoder.sentence_encoder.embed_positions",
    "encoder.embeddings.norm": "encoder.sentence_encoder.layernorm_embedding",
    "encoder.layers": "encoder.sentence_encoder.layers",
    ".query.": ".self_attn.q_proj.",
    ".attended.": ".self_attn.out_proj.",
    ".attended_norm.": ".self_attn_layer_norm.",
    ".expand.": ".fc1.",
    ".contract.": ".fc2.",
    ".norm.": ".final_layer_norm.",
    "heads.entailment.dense": "classification_heads.mnli.dense",
    "heads.entailment.out": "classification_heads.mnli.out_proj",
}


def _stock_options(model: ModelFolder) -> list[object]:
    config = model.manifest.encoder
    return [
        *("--task", "sentence_prediction", "--criterion", "sentence_prediction"),
        *("--arch", "roberta_large", "--max-positions", config.max_positions),
        *("--encoder-layers", config.layers, "--encoder-embed-dim", config.width),
        *("--encoder-ffn-embed-dim", config.hidden_width),
        *("--encoder-attention-heads", config.attention_heads),
        *("--classification-head-name", "mnli"),
        *("--num-classes", model.manifest.heads["entailment"]),
        *("--init-token", 0, "--separator-token", 2),
    ]


def _write_stock_data(folder: Path, rows: RunRows, model: ModelFolder) -> None:
    from efl_fairseq.plugin.binarized import write_ids

    tokenizer, classes = model.tokenizer(), model.manifest.heads["entailment"]
    texts = {
        "input0": [row.text for row in rows.train],
        "input1": [rows.spec.descriptions[-1]] * len(rows.train),
    }
    ids = {part: [(*x, tokenizer.eos) for x in tokenizer.encode(t)] for part, t in texts.items()}
    # A label is its id in a dictionary that starts with four special symbols.
    positive = [row.label == rows.spec.labels[-1] for row in rows.train]
    ids["label"] = [(4 + (classes - 1) * is_positive, tokenizer.eos) for is_positive in positive]
    for part, sequences in ids.items():
        (folder / part).mkdir(parents=True)
        # The task adds <mask> by itself.
        size = classes if part == "label" else model.manifest.encoder.vocabulary - 5
        (folder / part / "dict.txt").write_text("".join(f"s{i} 1\n" for i in range(size)))
        for split in ("train", "valid"):
            write_ids(folder / part / split, sequences)


def _write_stock_checkpoint(file: Path, data: Path, model: ModelFolder) -> None:
    """Writes our weights under fairseq's names, with whatever else its model insists on loading."""
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf

    arguments = [str(x) for x in (data, *_stock_options(model))]
    args = options.parse_args_and_arch(options.get_training_parser(), arguments)
    cfg = convert_namespace_to_omegaconf(args)
    state = tasks.setup_task(cfg.task).build_model(cfg.model).state_dict()
    for name, tensor in model.weights().items():
        for ours, theirs in _STOCK_NAMES.items():
            name = name.replace(ours, theirs)
        for letter, half in zip("kv", tensor.chunk(2), strict=True) if "key_value" in name else ():
            state[name.replace("key_value", f"self_attn.{letter}_proj")].copy_(half)
        if name in state:
            state[name].copy_(tensor)
    history = [{"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}}]
    extra = {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}}
    torch.save({"model": state, "optimizer_history": history, "extra_state": extra}, file)


def against_stock(name: str, data: Path) -> dict[str, Any]:
    """Times whole training processes on SST-2 at K=8, against stock fairseq's sentence_prediction.

    The stock run is at its best: no loader workers, no validation, and one save at the end, which
    like ours is without the optimizer's state.
    """
    from efl_fairseq.plugin.binarized import binarize  # Imports fairseq, which takes a while.

    model, rows = resolve(name), draw(Settings("sst2"), Places(data))
    if model.manifest.encoder.family != "roberta":
        raise UserError(f"Stock fairseq cannot train {name}. Choose other parts with --only.")
    gpu, paper = torch.cuda.is_available(), Hyperparameters()
    report: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        saved = folder / "saved"
        binarize(folder / "bin", rows.spec, {"train": rows.train}, model.tokenizer(), {})
        _write_stock_data(folder / "stock", rows, model)
        _write_stock_checkpoint(folder / "stock.pt", folder / "stock", model)
        stock = [
            folder / "stock",
            *_stock_options(model),
            *("--finetune-from-model", folder / "stock.pt"),
            *replace(paper, separate_passes=False).options(),
            *("--num-workers", 0, "--disable-validation", "--save-dir", saved),
            *("--no-epoch-checkpoints", "--save-interval", paper.epochs),
            "--no-save-optimizer-state",
            *(("--fp16", "--distributed-world-size", 1) if gpu else ("--cpu",)),
        ]
        frozen = replace(paper, frozen_layers=model.manifest.encoder.layers // 2)
        commands: dict[str, list[Any]] = {"stock": stock} | {
            side: command_line(folder / "bin", saved, name, recipe.options(), seed=1, gpu=gpu)
            for side, recipe in (("paper", paper), ("frozen", frozen))
        }
        for side, arguments in commands.items():
            report[side] = timing.process("fairseq_cli.train", "cli_main", arguments)
            size = sum(file.stat().st_size for file in saved.iterdir())
            report[side]["saved_gb"] = round(size / 1e9, 2)
            report[side]["times_faster"] = round(
                report["stock"]["seconds"] / report[side]["seconds"], 2
            )
            shutil.rmtree(saved)
    return report
