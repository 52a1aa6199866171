"""Any sentence encoder, through sentence-transformers."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import torch
from torch.nn import functional

from efl_fairseq.classifier.parts.library import LibraryPart, detach_from_files
from efl_fairseq.classifier.parts.library_files import fetch, quietly, refuse_code
from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.network import CPU_TOKENS, GPU_TOKENS
from efl_fairseq.network.packing import by_length
from efl_fairseq.zoo.names import NAMED
from efl_fairseq.zoo.sentence_encoders import prompt_of

# Attention's memory grows with the square of the length, and a longer text is read in chunks.
MOST_TOKENS = 8192
# The prompt is saved as the default one, so that it outlasts the name that it was known by.
PROMPT = "efl"


class LibraryEmbedder(LibraryPart):
    role = "embedder"

    def __init__(self, model: Any, name: str, prompt: str) -> None:
        self.prompt, tokenizer = prompt, model.tokenizer
        self.limit = int(min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS))
        if prompt:
            model.prompts[PROMPT], model.default_prompt_name = prompt, PROMPT
        self._special = 0
        if callable(tokenizer):
            self._special = tokenizer.num_special_tokens_to_add()
            # A text that spells a special token is plain text, unless the model relies on them.
            marked = any(token in prompt for token in tokenizer.all_special_tokens)
            tokenizer.split_special_tokens = not (marked or tokenizer.chat_template)
        settings = [{"prompt": prompt, "limit": self.limit, "size": model.truncate_dim}]
        settings += [module.get_config_dict() for module in model]
        if inner := model.transformers_model:
            settings.append(inner.config.to_dict())
        super().__init__(model, tokenizer, name, model.get_embedding_dimension() or 0, settings)

    @classmethod
    def open(cls, source: str, name: str, *, mapped: bool = False) -> Self:
        refuse_code(fetch(source, weights=False), name)
        folder = fetch(source)
        with quietly(f"sentence-transformers could not load {name}"):
            model = import_module("sentence_transformers").SentenceTransformer(
                str(folder),
                device="cpu",
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"dtype": torch.float32},
            )
            if not mapped:
                detach_from_files(model)
            return cls(model.float(), name, prompt_of(folder, NAMED.get(name, name)))

    def _write(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)

    def count_tokens(self, text: str) -> int:
        return super().count_tokens(self.prompt + text)

    def room(self, spec: TaskSpec) -> int:
        return self.limit - self._special

    def read(self, rows: Sequence[Example], spec: TaskSpec) -> Features:
        texts = [row.text for row in rows]
        sizes = [self.count_tokens(text) + self._special for text in texts]
        batches = by_length(sizes, GPU_TOKENS if self.device.type == "cuda" else CPU_TOKENS)
        options = {"prompt": self.prompt, "convert_to_tensor": True, "show_progress_bar": False}
        with self._lock:
            found = [
                self.runner.encode([texts[i] for i in batch], batch_size=len(batch), **options)
                for batch in batches
            ]
        order = torch.tensor([index for batch in batches for index in batch]).argsort()
        return {"vector": functional.normalize(torch.cat(found).float().cpu()[order], dim=1)}
