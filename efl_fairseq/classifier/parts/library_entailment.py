"""Any entailment checkpoint, through transformers. Each description takes a pass of its own."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from efl_fairseq.classifier.formulation import check_descriptions, inference_scores, log_odds
from efl_fairseq.classifier.parts.library import LibraryPart, detach_from_files
from efl_fairseq.classifier.parts.library_files import fetch, quietly, refuse_code
from efl_fairseq.classifier.parts.part import (
    MOST_DESCRIBED,
    TEXT_DEPTHS,
    VERDICT_DEPTHS,
    Features,
    layers_at,
)
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.network import CPU_TOKENS, GPU_TOKENS
from efl_fairseq.network.packing import by_length
from efl_fairseq.zoo.from_hf import entailment_order
from efl_fairseq.zoo.sentence_encoders import settings_in

# For a checkpoint that states no length limit. It is what nearly all of them were trained on.
USUAL_TOKENS = 512
# RoBERTa and its kin leave this many rows of the position table unused.
UNUSED_POSITIONS = 2


class LibraryEntailment(LibraryPart):
    role = "entailment"

    def __init__(self, model: Any, tokenizer: Any, name: str, order: list[int]) -> None:
        """`order` has the head's classes, with entailment last."""
        config, self.order = model.config, order
        positions = getattr(config, "max_position_embeddings", 0) or 0
        self.limit: int = tokenizer.model_max_length
        if self.limit > (positions if positions > 0 else 1e6):
            self.limit = positions - UNUSED_POSITIONS if positions > 0 else USUAL_TOKENS
        settings = [config.to_dict(), {"limit": self.limit}]
        super().__init__(model, tokenizer, name, config.hidden_size, settings)

    @classmethod
    def open(cls, source: str, name: str, *, mapped: bool = False) -> Self:
        folder = fetch(source, weights=False)
        refuse_code(folder, name)
        order = entailment_order(settings_in(folder / "config.json").get("id2label") or {})
        if order is None:
            raise UserError(
                f"{name} has no entailment head. Use a checkpoint trained on NLI whose id2label "
                "names its classes, such as roberta.large.mnli."
            )
        folder, library = fetch(source), import_module("transformers")
        local = {"trust_remote_code": False, "local_files_only": True}
        with quietly(f"transformers could not load {name}"):
            tokenizer = library.AutoTokenizer.from_pretrained(
                folder, split_special_tokens=True, padding_side="right", **local
            )
            model, report = library.AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **local
            )
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{name} lacks a tensor for {missing[0]}. Download or copy it again.")
        if not mapped:
            detach_from_files(model)
        return cls(model, tokenizer, name, order)

    def _write(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def room(self, spec: TaskSpec) -> int:
        if spec.is_inference and spec.outputs > len(self.order):
            raise UserError(
                f"The task has three inference classes, and the head of {self.name} has two. "
                "Use a three-class checkpoint, such as roberta.large.mnli."
            )
        described = self._ids([*spec.descriptions]) if spec.descriptions else []
        check_descriptions(spec.descriptions, described, self.limit)
        special: int = self.tokenizer.num_special_tokens_to_add(pair=True)
        return self.limit - special - max(map(len, described), default=0)

    @torch.no_grad()
    def read(self, rows: Sequence[Example], spec: TaskSpec) -> Features:
        if spec.is_inference:
            pairs = [(row.text, row.second or "") for row in rows]
        else:
            premises = [" ".join(filter(None, (row.text, row.second))) for row in rows]
            pairs = [(text, described) for text in premises for described in spec.descriptions]
        with self._lock:
            encoded = self.tokenizer(pairs, truncation=True, max_length=self.limit)
        premise_lengths = [len(ids) for ids in self._ids([premise for premise, _ in pairs])]
        budget = GPU_TOKENS if self.device.type == "cuda" else CPU_TOKENS
        # Without a padding token, each pair runs alone.
        padded = self.tokenizer.pad_token_id is not None
        batches = by_length([*map(len, encoded.input_ids)], budget if padded else 1)
        found = []
        for indices in batches:
            chosen = {key: [column[index] for index in indices] for key, column in encoded.items()}
            inputs = self.tokenizer.pad(chosen, padding=padded, return_tensors="pt")
            lengths = torch.tensor([premise_lengths[index] for index in indices])
            found.append(self._views(inputs.to(self.device), lengths.to(self.device), spec))
        order = torch.tensor([index for indices in batches for index in indices]).argsort()
        views = {view: torch.cat([batch[view] for batch in found])[order] for view in found[0]}
        views = {view: x.unflatten(0, (len(rows), -1)) for view, x in views.items()}

        logits = views.pop("logits")  # [rows, pairs a row, classes]
        if spec.is_inference:
            scores = inference_scores(logits[:, 0], spec)
        else:
            scores = logits[..., -1] if spec.kind == "classification" else log_odds(logits)
        states = {view: x.mean(1) if view == "text" else x.flatten(1) for view, x in views.items()}
        return {"logits": scores} | states

    def _views(self, inputs: Any, premise_lengths: Tensor, spec: TaskSpec) -> Features:
        """Of each pair in a batch. A model that keeps no state for each token gives only logits."""
        output, ids = self.runner(**inputs, output_hidden_states=True), inputs["input_ids"]
        found = {"logits": output.logits[:, self.order]}
        reading = output.get("encoder_hidden_states") or output.get("hidden_states")
        judging = output.get("decoder_hidden_states") or reading
        if reading and all(x.shape[:2] == ids.shape for x in (*reading, *judging)):
            real = inputs.get("attention_mask", torch.ones_like(ids))
            text = real * (real.cumsum(1) <= premise_lengths[:, None] + 1)
            pool = (text / text.sum(1, keepdim=True))[:, None]
            layers = layers_at(TEXT_DEPTHS["entailment"], len(reading) - 1)
            found["text"] = torch.cat([(pool @ reading[n].float())[:, 0] for n in layers], dim=1)
            if spec.outputs <= MOST_DESCRIBED:
                # An encoder judges at its first token, and a decoder at its last.
                first = judging is reading and int(ids[0, 0]) == self.tokenizer.cls_token_id
                at = torch.arange(len(ids)), 0 if first else real.sum(1) - 1
                layers = layers_at(VERDICT_DEPTHS, len(judging) - 1)
                found["verdicts"] = torch.cat([judging[n][at] for n in layers], dim=1)
        return {view: x.float().cpu() for view, x in found.items()}
