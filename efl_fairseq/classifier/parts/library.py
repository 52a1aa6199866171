"""A frozen part that runs in its own library, for what the packed encoder cannot read exactly."""

import copy
import json
import logging
import threading
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
import xxhash
from torch import nn

from efl_fairseq.classifier.parts.library_files import quietly
from efl_fairseq.classifier.parts.part import Role
from efl_fairseq.network.device import DTYPES, fastest
from efl_fairseq.zoo.checksums import checksum
from efl_fairseq.zoo.tokenizer import knows_other_languages

logger = logging.getLogger(__name__)

# Settings that say where a model came from or how it was last called, and not what it computes.
_INCIDENTAL = {"_name_or_path", "transformers_version", "architectures", "truncation", "padding"}


class LibraryPart:
    """`model` stays in fp32 on the CPU, as it is saved. Another precision runs on a copy."""

    role: ClassVar[Role]

    def __init__(
        self, model: Any, tokenizer: Any, name: str, width: int, settings: list[dict[str, Any]]
    ) -> None:
        """`settings` are all that its features depend on, beside its weights and tokenizer."""
        self.model = model.requires_grad_(False).eval()
        self.tokenizer, self.name, self.width = tokenizer, name, width
        self.device, self.precision = torch.device("cpu"), "fp32"
        # A tokenizer of transformers holds the options of the call that is under way.
        self._lock = threading.RLock()
        self.multilingual = knows_other_languages(self._ids)

        weights = xxhash.xxh3_128()
        for tensor in model.state_dict().values():
            weights.update(tensor.flatten().view(torch.uint8).numpy())
        rules = getattr(tokenizer, "backend_tokenizer", tokenizer)
        pieces = json.loads(rules.to_str()) if hasattr(rules, "to_str") else rules.get_vocab()
        kept = [
            {k: str(v) for k, v in s.items() if k not in _INCIDENTAL} for s in (*settings, pieces)
        ]
        self.fingerprint = checksum([self.role, weights.hexdigest(), kept])

    def _ids(self, texts: list[str]) -> list[list[int]]:
        with self._lock:
            if callable(self.tokenizer):
                return list(
                    self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
                )
            return [row.ids for row in self.tokenizer.encode_batch(texts, add_special_tokens=False)]

    def count_tokens(self, text: str) -> int:
        return len(self._ids([text])[0])

    def on(self, device: str, precision: str) -> Self:
        if precision == "int8":
            logger.warning("%s has no int8 form, and runs in fp32.", self.name)
            device, precision = "cpu" if device == "auto" else device, "fp32"
        moved = copy.copy(self)
        vars(moved).pop("runner", None)
        moved.device, moved.precision = fastest(device, precision, self.width)
        return moved

    @cached_property
    def runner(self) -> Any:
        """Buffers keep their precision, which rotary positions need."""
        if (self.device.type, self.precision) == ("cpu", "fp32"):
            return self.model
        cast = {
            id(weight): nn.Parameter(weight.to(self.device, DTYPES[self.precision]), False)
            for weight in self.model.parameters()
        }
        return copy.deepcopy(self.model, cast).to(self.device)

    def _write(self, folder: Path) -> None:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        with self._lock, quietly(f"Could not write {self.name} to {folder}"):
            self._write(folder)
        # safetensors makes its files private to their owner.
        for file in folder.rglob("*.safetensors"):
            file.chmod(next(folder.glob("*.json")).stat().st_mode)


def detach_from_files(model: nn.Module) -> None:
    """Weights that are mapped from a file would change if it were written over."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
