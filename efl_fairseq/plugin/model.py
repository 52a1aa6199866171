"""The fairseq model `efl_roberta`: an encoder of any family with one head.

It is the `Network` that prediction runs, with fairseq's base class added. All sizes come from
`--pretrained`.
"""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Optional, Self

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import ARCH_CONFIG_REGISTRY, BaseFairseqModel, register_model
from fairseq.models import register_model_architecture as register_architecture
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from efl_fairseq.classifier.hub import HubInterface
from efl_fairseq.classifier.networks import build
from efl_fairseq.errors import UserError
from efl_fairseq.network.families import FAMILIES, EncoderConfig
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence, by_length
from efl_fairseq.plugin.patches.commands import correct_device_options
from efl_fairseq.zoo.names import DEFAULT, NAMED

NAME = "efl_roberta"
# `--arch efl_xlmr_base` is short for `--arch efl_roberta --pretrained xlmr.base`.
ARCHITECTURES = {
    f"efl_{name.replace('.', '_')}": name
    for name in NAMED
    if name.startswith(("roberta", "xlmr", "deberta"))
}


@dataclass
class EflRobertaConfig(FairseqDataclass):
    pretrained: Optional[str] = field(
        default=None,
        metadata={"help": "where to start: a zoo or Hub name, a folder or a checkpoint"},
    )
    new_head: bool = field(
        default=False,
        metadata={"help": "start the entailment head from random weights, as a plain model needs"},
    )
    freeze_layers: int = field(
        default=0,
        metadata={"help": "fix the embeddings and this many layers, and compute their output once"},
    )
    dropout: Optional[float] = field(
        default=None, metadata={"help": "dropout everywhere, in place of the checkpoint's rates"}
    )
    tokens_per_pass: int = field(
        default=0,
        metadata={
            "help": "run a batch in parts of this many tokens, to bound memory; "
            "0 means 1024 on a CPU and 16384 on a GPU"
        },
    )
    compile: bool = field(default=False, metadata={"help": "run the layers through torch.compile"})


@register_model(NAME, dataclass=EflRobertaConfig)
class EflRobertaModel(Network, BaseFairseqModel):
    """The model that fairseq trains, and the door to the hub interface."""

    @classmethod
    def build_model(cls, cfg: EflRobertaConfig, task: Any) -> Self:
        """Builds the task's model, and gives the task its formulation.

        Without a starting point in the task, the weights come later, from a checkpoint.
        """
        weights = _starting_weights(cfg, task) if task.start else None
        manifest = task.manifest
        if cfg.dropout is not None:
            encoder = replace(manifest.encoder, dropout=cfg.dropout, attention_dropout=cfg.dropout)
            manifest = replace(manifest, encoder=encoder)
        model, task.formulation = build(manifest, task.data.tokenizer, str(cfg.pretrained), cls)
        model.tokens_per_pass = cfg.tokens_per_pass
        if weights:
            model.adopt(weights).freeze(cfg.freeze_layers)
            # The contrastive loss does not reach the head, which is fitted for each checkpoint.
            model.heads.requires_grad_(not task.contrastive)
        if cfg.compile:
            model.compile_layers()
        return model

    def forward(self, sequences: Sequence[TokenSequence], *, vectors: bool = False) -> Tensor:
        """Runs the network. A loss on `vectors` needs the whole batch, however many its parts.

        So with `tokens_per_pass`, each part is dropped and then computed again for its gradient.
        """
        if not (vectors and self.training and self.tokens_per_pass):
            return super().forward(sequences, vectors=vectors)

        def encode(part: list[int], _on_device: Tensor) -> Tensor:
            return Network.forward(self, [sequences[index] for index in part], vectors=True)

        # torch replays the dropout of the devices that it finds among the arguments.
        like = self.encoder.embeddings.tokens.weight
        parts = by_length([len(sequence) for sequence in sequences], self.tokens_per_pass)
        encoded = [checkpoint(encode, part, like, use_reentrant=False) for part in parts]
        order = [index for part in parts for index in part]
        return torch.cat(encoded)[sorted(range(len(order)), key=order.__getitem__)]

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        if self.encoder.embeddings.tokens.weight.is_meta:
            return self.adopt(state_dict)
        return torch.nn.Module.load_state_dict(self, state_dict)

    @classmethod
    def hub_models(cls) -> dict[str, str]:
        """Returns the zoo's names, each with its repository on huggingface.co."""
        return dict(NAMED)

    @classmethod
    def from_pretrained(
        cls,
        model_name_or_path: str | os.PathLike[str] = DEFAULT,
        checkpoint_file: str | None = None,
        data_name_or_path: str | None = None,
        *,
        descriptions: Mapping[str, str] | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> HubInterface:
        """Opens a model as the hub interface, the object that `torch.hub.load` also gives.

        Args:
            model_name_or_path: A zoo name, a Hub name, a model folder or a checkpoint's file.
            checkpoint_file: A checkpoint in that folder, such as "checkpoint_best.pt".
            data_name_or_path: Taken as in fairseq, and not needed: a model holds its own labels
                and tokenizer.
            descriptions: A sentence for each label. They add to or replace the model's own.
            device: "auto", "cpu", "cuda" or "cuda:N".
            precision: That in which texts are labelled: "auto", "fp32", "fp16", "bf16" or "int8".
        """
        source = model_name_or_path
        # fairseq's own default, model.pt, stands for the folder's model.
        if checkpoint_file not in (None, "model.pt"):
            source = Path(source, checkpoint_file).expanduser()
            if not source.is_file():
                raise UserError(f"{source} does not exist. Check the path.")
        return HubInterface(source, descriptions, device=device, precision=precision)


def _starting_weights(cfg: EflRobertaConfig, task: Any) -> dict[str, Tensor]:
    """Returns the weights that training starts from, and notes their one head in the manifest."""
    start, manifest = task.start.manifest, task.manifest
    head, spec, binary = manifest.scoring.head, manifest.spec, task.cfg.binary_head
    has_task_classes = head in ("classifier", "embedding")
    if not (has_task_classes or FAMILIES[start.encoder.family].heads):
        raise UserError(
            f"{cfg.pretrained} is a sentence encoder. Use it with --head embedding or "
            "classifier, or start from roberta.large.mnli."
        )
    weights, classes = task.start.weights(), start.heads.get(head)
    if has_task_classes:
        same_task = classes and start.spec and start.spec.labels == spec.labels
        if cfg.new_head or not (task.keeps_head and same_task):
            classes = spec.outputs
            weights |= _new_head(head, start.encoder, classes)
    elif head == "entailment" and (cfg.new_head or binary == "new"):
        classes = 2 if binary == "new" else 3
        weights |= _new_head(head, start.encoder, classes)
    if classes and binary == "drop-neutral":
        # A head's classes are stored with contradiction first and entailment last.
        names, classes = ("heads.entailment.out.weight", "heads.entailment.out.bias"), 2
        weights |= {name: weights[name][[0, -1]] for name in names}
    task.manifest = replace(manifest, heads={head: classes} if classes else {})
    return dict(weights)


def _new_head(head: str, config: EncoderConfig, classes: int) -> dict[str, Tensor]:
    weights = {}
    dense = {} if head == "embedding" else {"dense": config.width}
    for layer, rows in (dense | {"out": classes}).items():
        weights[f"heads.{head}.{layer}.weight"] = 0.02 * torch.randn(rows, config.width)
        weights[f"heads.{head}.{layer}.bias"] = torch.zeros(rows)
    return weights


def _architecture(pretrained: str | None, args: Namespace) -> None:
    args.pretrained = getattr(args, "pretrained", None) or pretrained
    correct_device_options(args)


ARCH_CONFIG_REGISTRY[NAME] = partial(_architecture, None)
for _arch, _pretrained in ARCHITECTURES.items():
    register_architecture(NAME, _arch)(partial(_architecture, _pretrained))
