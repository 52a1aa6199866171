"""An encoder with a head, as a fairseq model. All sizes come from `--pretrained`."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Optional, Self

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import ARCH_CONFIG_REGISTRY, BaseFairseqModel, register_model
from fairseq.models import register_model_architecture as register_architecture
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.networks import head_outputs
from efl_fairseq.errors import UserError
from efl_fairseq.network.encoder import EncoderConfig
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
        default=None, metadata={"help": "where to start: a zoo name, a Hub name or a model folder"}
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
    @classmethod
    def build_model(cls, cfg: EflRobertaConfig, task: Any) -> Self:
        """Without a starting point in the task, the weights come later, from a checkpoint."""
        manifest, formulation, start = task.manifest, task.formulation, task.start
        head, config = formulation.scoring.head, manifest.encoder
        if cfg.dropout is not None:
            config = replace(config, dropout=cfg.dropout, attention_dropout=cfg.dropout)
        own_classes = head in ("classifier", "embedding")
        if config.family != "roberta" and not own_classes:
            raise UserError(
                f"{cfg.pretrained} is a sentence encoder. Use it with --head embedding or "
                "classifier, or start from roberta.large.mnli."
            )
        binary = task.cfg.binary_head if start else None
        classes = formulation.spec.outputs if own_classes else 2 if binary == "new" else 3
        if own_classes:
            kept = task.keeps_head and start and head in manifest.heads
            is_new = start and not (kept and start.manifest.spec.labels == formulation.spec.labels)
        else:
            is_new = start and (binary == "new" or (cfg.new_head and head == "entailment"))
        outputs = classes if is_new else head_outputs(manifest, formulation, str(cfg.pretrained))
        if binary == "drop-neutral":
            outputs = 2

        model = cls(config, head, outputs, manifest.reading.pooling)
        model.tokens_per_pass = cfg.tokens_per_pass
        if start:
            weights = start.weights() | (_new_head(head, config, classes) if is_new else {})
            model.adopt(_without_neutral(weights) if binary == "drop-neutral" else weights)
            model.freeze(cfg.freeze_layers)
            # The contrastive loss does not reach the head, which is fitted when training ends.
            model.heads.requires_grad_(not task.contrastive)
        if cfg.compile:
            model.compile_layers()
        stored = outputs if isinstance(outputs, int) else config.vocabulary
        task.manifest = replace(manifest, heads={head: stored})
        return model

    def forward(self, sequences: Sequence[TokenSequence], *, vectors: bool = False) -> Tensor:
        """A loss on `vectors` needs the whole batch, so parts alone would not bound its memory.

        With `tokens_per_pass`, each part is dropped and then computed again for its gradient.
        """
        if not (vectors and self.training and self.tokens_per_pass):
            return super().forward(sequences, vectors=vectors)

        def encode(part: list[int], _on_device: Tensor) -> Tensor:
            return Network.forward(self, [sequences[index] for index in part], vectors=True)

        # torch replays the dropout of the devices that it finds among the arguments.
        like = self.encoder.embeddings.tokens.weight
        parts = by_length([len(sequence) for sequence in sequences], self.tokens_per_pass)
        found = [checkpoint(encode, part, like, use_reentrant=False) for part in parts]
        order = [index for part in parts for index in part]
        return torch.cat(found)[sorted(range(len(order)), key=order.__getitem__)]

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        if self.encoder.embeddings.tokens.weight.is_meta:
            return self.adopt(state_dict)
        return torch.nn.Module.load_state_dict(self, state_dict)

    @classmethod
    def hub_models(cls) -> dict[str, str]:
        return dict(NAMED)

    @classmethod
    def from_pretrained(
        cls,
        model_name_or_path: str | os.PathLike[str] = DEFAULT,
        *,
        descriptions: Mapping[str, str] | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> Classifier:
        """The hub interface, for a zoo name, a Hub name or a folder."""
        return load(
            model_name_or_path, descriptions=descriptions, device=device, precision=precision
        )


def _new_head(head: str, config: EncoderConfig, classes: int) -> dict[str, Tensor]:
    weights = {}
    dense = {} if head == "embedding" else {"dense": config.width}
    for layer, rows in (dense | {"out": classes}).items():
        weights[f"heads.{head}.{layer}.weight"] = 0.02 * torch.randn(rows, config.width)
        weights[f"heads.{head}.{layer}.bias"] = torch.zeros(rows)
    return weights


def _without_neutral(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A head's classes are stored with contradiction first and entailment last."""
    names = ("heads.entailment.out.weight", "heads.entailment.out.bias")
    return weights | {name: weights[name][[0, -1]] for name in names}


def _architecture(pretrained: str | None, args: Namespace) -> None:
    args.pretrained = getattr(args, "pretrained", None) or pretrained
    correct_device_options(args)


ARCH_CONFIG_REGISTRY[NAME] = partial(_architecture, None)
for _arch, _pretrained in ARCHITECTURES.items():
    register_architecture(NAME, _arch)(partial(_architecture, _pretrained))
