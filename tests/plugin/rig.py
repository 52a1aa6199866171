"""Binarizes rows and trains on them with fairseq-train."""

import json
import logging
import sys
from unittest import mock

from safetensors.torch import load_file

from efl_fairseq.plugin.binarized import binarize
from efl_fairseq.training.job import run_fairseq
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import ticket_spec, tickets


class Rig:
    def __init__(self, folder, start, spec=None, gpu=False, **splits):
        self.device = "--distributed-world-size 1" if gpu else "--cpu"
        self.folder, self.start, self.bin = folder, start, folder / "bin"
        splits = splits or {"train": tickets()}
        tokenizer = resolve(start).tokenizer()
        binarize(self.bin, spec or ticket_spec(), splits, tokenizer, {}, overwrite=True)

    def line(self, options="", name="model"):
        fixed = (
            "--user-dir efl_fairseq --task entailment_fewshot --criterion entailment_fewshot "
            "--arch efl_roberta --optimizer adam --lr 1e-3 --batch-size 4 --max-epoch 2"
        )
        places = ["--pretrained", str(self.start), "--save-dir", str(self.folder / name)]
        return [str(self.bin), *fixed.split(), *self.device.split(), *places, *options.split()]

    def train(self, options="", name="model"):
        run_fairseq(self.line(options, name), self.folder / f"{name}.log")
        return self.folder / name

    def weights(self, name="model"):
        return load_file(self.folder / name / "model.safetensors")

    def validation(self, name="model"):
        return last_validation((self.folder / f"{name}.log").read_text())


def validation_line(data, path):
    fixed = "--user-dir efl_fairseq --task entailment_fewshot --batch-size 5 --log-format json"
    return [str(data), "--path", str(path), *fixed.split()]


def validate(data, path, *options, split="valid"):
    """What fairseq-validate reports, run in this process."""
    root, lines, options = logging.getLogger(), [], (*options, "--valid-subset", split)
    with (
        mock.patch.multiple(root, handlers=[], level=root.level),
        mock.patch.object(
            sys, "argv", ["fairseq-validate", *validation_line(data, path), *options]
        ),
        mock.patch("fairseq.logging.progress_bar.logger.info", lines.append),
    ):
        from fairseq_cli.validate import cli_main

        cli_main()
    return last_validation("\n".join(lines), split)


def last_validation(log, split="valid"):
    line = [line for line in log.splitlines() if f'"{split}_loss"' in line][-1]
    stats = json.loads(line[line.index("{") :])
    return {key.removeprefix(f"{split}_"): float(value) for key, value in stats.items()}
