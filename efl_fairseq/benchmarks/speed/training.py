"""Whole training processes on SST-2 at K=8: ours against stock fairseq's sentence_prediction."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.speed import timing
from efl_fairseq.benchmarks.splits import Places, Rows, draw
from efl_fairseq.plugin.binarized import binarize, write_ids
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.zoo.folder import ModelFolder
from efl_fairseq.zoo.resolve import resolve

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


def _write_stock_data(folder: Path, rows: Rows, model: ModelFolder) -> None:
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
    """Our weights under fairseq's names, with whatever else its model insists on loading."""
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
    """The stock run is at its best: no loader workers, no validation, one save at the end."""
    model, rows = resolve(name), draw(Settings("sst2"), Places(data))
    gpu, paper = torch.cuda.is_available(), Hyperparameters()
    report: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        saved = folder / "saved"
        binarize(folder / "bin", rows.spec, {"train": rows.train}, model.tokenizer(), {})
        _write_stock_data(folder / "stock", rows, model)
        _write_stock_checkpoint(folder / "stock.pt", folder / "stock", model)
        stock = [
            *(
                folder / "stock",
                *_stock_options(model),
                "--finetune-from-model",
                folder / "stock.pt",
            ),
            *replace(paper, separate_passes=False).options(),
            *("--num-workers", 0, "--disable-validation", "--save-dir", saved),
            *("--no-epoch-checkpoints", "--save-interval", paper.epochs),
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
