"""Frozen parts that run in their own library, for what the packed encoder cannot read exactly.

An entailment checkpoint runs in transformers, with a pass for each description. A sentence encoder
runs in sentence-transformers. Code that comes with a checkpoint is never run.
"""

import copy
import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.classifier.formulation import (
    check_descriptions,
    check_inference_classes,
    inference_scores,
    log_odds,
)
from efl_fairseq.classifier.parts.part import (
    MOST_DESCRIBED,
    TEXT_DEPTHS,
    VERDICT_DEPTHS,
    Features,
    Role,
    Tokenized,
    layers_at,
)
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import DTYPES, fastest
from efl_fairseq.network.network import CPU_TOKENS, GPU_TOKENS
from efl_fairseq.network.packing import by_length, within_budget
from efl_fairseq.zoo.checksums import checksum
from efl_fairseq.zoo.from_hf import entailment_order, prompt_of, settings_in
from efl_fairseq.zoo.manifest import Origin
from efl_fairseq.zoo.tokenizer import Ids, knows_other_languages, with_plain_specials

logger = logging.getLogger(__name__)

# For a checkpoint that states no length limit. It is what nearly all of them were trained on.
USUAL_TOKENS = 512
# RoBERTa and its kin leave this many rows of the position table unused.
UNUSED_POSITIONS = 2
# Attention's memory grows with the square of the length, and a longer text is read in chunks.
MOST_TOKENS = 8192
# An embedder's prompt is saved as the default one, so that it outlasts the name it was known by.
PROMPT = "efl"
# Settings that say where a model came from or how it was last called, and not what it computes.
_INCIDENTAL = {"_name_or_path", "transformers_version", "architectures", "truncation", "padding"}
_LOCAL = {"trust_remote_code": False, "local_files_only": True}
# The libraries' logging settings belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


class LibraryPart:
    """Holds what both kinds of library part share. `Part` describes the calls.

    `model` stays in fp32 on the CPU, as it is saved, and another precision runs on a copy.
    `settings` are all that its features depend on, beside its weights and tokenizer.
    """

    role: ClassVar[Role]
    prompt = ""
    origin: Origin | None = None

    def __init__(
        self, model: Any, tokenizer: Any, name: str, width: int, settings: list[dict[str, Any]]
    ) -> None:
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

    def _ids(self, texts: list[str]) -> list[Ids]:
        with self._lock:
            if callable(self.tokenizer):
                rows = self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
            else:
                rows = [x.ids for x in self.tokenizer.encode_batch(texts, add_special_tokens=False)]
        return [tuple(row) for row in rows]

    def tokenize(self, rows: Sequence[Example]) -> list[Tokenized]:
        ids = self._ids(
            [text for row in rows for text in (self.prompt + row.text, row.second or "")]
        )
        both = zip(rows, ids[::2], ids[1::2], strict=True)
        return [Tokenized(row.text, second=row.second, ids=(a, b)) for row, a, b in both]

    @property
    def _budget(self) -> int:
        return CPU_TOKENS if self.device.type == "cpu" else GPU_TOKENS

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
        """Copies the model to its device. Buffers keep their type, which rotary positions need."""
        if (self.device.type, self.precision) == ("cpu", "fp32"):
            return self.model
        cast = {
            id(weight): nn.Parameter(weight.to(self.device, DTYPES[self.precision]), False)
            for weight in self.model.parameters()
        }
        return copy.deepcopy(self.model, cast).to(self.device)

    def save(self, folder: Path) -> None:
        with self._lock, _quietly(f"Could not write {self.name} to {folder}"):
            if self.role == "embedder":
                self.model.save(str(folder), create_model_card=False)
            else:
                self.model.save_pretrained(folder)
                self.tokenizer.save_pretrained(folder)
        # safetensors makes its files private to their owner.
        for file in folder.rglob("*.safetensors"):
            file.chmod(next(folder.glob("*.json")).stat().st_mode)


class LibraryEmbedder(LibraryPart):
    """Runs any sentence encoder. It gives only the sentence vector."""

    role = "embedder"

    def __init__(self, folder: Path, name: str, *, mapped: bool) -> None:
        with _quietly(f"sentence-transformers could not load {name}"):
            model = import_module("sentence_transformers").SentenceTransformer(
                str(folder), device="cpu", model_kwargs={"dtype": torch.float32}, **_LOCAL
            )
        if not mapped:
            _detach_from_files(model)
        prompt, tokenizer = prompt_of(folder, name), model.tokenizer
        self.prompt, self._special = prompt, 0
        self.limit = int(min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS))
        if prompt:
            model.prompts[PROMPT], model.default_prompt_name = prompt, PROMPT
        if callable(tokenizer):
            self._special = tokenizer.num_special_tokens_to_add()
            relies_on_them = any(token in prompt for token in tokenizer.all_special_tokens)
            if not (relies_on_them or tokenizer.chat_template):
                _read_specials_as_text(tokenizer)
        settings = [{"prompt": prompt, "limit": self.limit, "size": model.truncate_dim}]
        settings += [module.get_config_dict() for module in model]
        if inner := model.transformers_model:
            settings.append(inner.config.to_dict())
        width = model.get_embedding_dimension() or 0
        super().__init__(model.float(), tokenizer, name, width, settings)

    def room(self, spec: TaskSpec | None = None) -> int:
        return self.limit - self._special

    def read(self, rows: Sequence[Example], spec: TaskSpec | None = None) -> Features:
        sizes = [len(row.ids[0]) + self._special for row in self.tokenize(rows)]
        batches = by_length(sizes, self._budget)
        options = {"prompt": self.prompt, "convert_to_tensor": True, "show_progress_bar": False}
        with self._lock:
            vectors = [
                self.runner.encode([rows[i].text for i in batch], batch_size=len(batch), **options)
                for batch in batches
            ]
        return {"vector": functional.normalize(_in_order(vectors, batches), dim=1)}


class LibraryEntailment(LibraryPart):
    """Runs any entailment checkpoint. `order` has the head's classes, with entailment last."""

    role = "entailment"

    def __init__(self, folder: Path, name: str, *, mapped: bool) -> None:
        library, self.order = import_module("transformers"), entailment_classes(folder, name)
        with _quietly(f"transformers could not load {name}"):
            tokenizer = library.AutoTokenizer.from_pretrained(folder, **_LOCAL)
            model, report = library.AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **_LOCAL
            )
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{name} lacks a tensor for {missing[0]}. Download or copy it again.")
        if not mapped:
            _detach_from_files(model)
        _read_specials_as_text(tokenizer)
        positions = getattr(model.config, "max_position_embeddings", 0) or 0
        self.limit: int = tokenizer.model_max_length
        if self.limit > (positions if positions > 0 else 1e6):
            self.limit = positions - UNUSED_POSITIONS if positions > 0 else USUAL_TOKENS
        settings = [model.config.to_dict(), {"limit": self.limit}]
        super().__init__(model, tokenizer, name, model.config.hidden_size, settings)

    def room(self, spec: TaskSpec | None = None) -> int:
        assert spec is not None
        check_inference_classes(spec, len(self.order), self.name)
        described = self._ids([*spec.descriptions]) if spec.descriptions else []
        check_descriptions(spec.descriptions, described, self.limit)
        special: int = self.tokenizer.num_special_tokens_to_add(pair=True)
        return self.limit - special - max(map(len, described), default=0)

    @torch.no_grad()
    def read(self, rows: Sequence[Example], spec: TaskSpec | None = None) -> Features:
        assert spec is not None
        if spec.is_inference:
            premises = [row.text for row in rows]
            pairs = [(row.text, row.second or "") for row in rows]
        else:
            premises = [" ".join(filter(None, (row.text, row.second))) for row in rows]
            pairs = [(text, described) for text in premises for described in spec.descriptions]
        with self._lock:
            encoded = self.tokenizer(pairs, truncation=True, max_length=self.limit)
        lengths = torch.tensor([len(ids) for ids in self._ids(premises)])
        lengths = lengths.repeat_interleave(len(pairs) // len(rows))
        batches = self._unpadded_batches([len(ids) for ids in encoded.input_ids])
        results = []
        for batch in batches:
            inputs = {key: torch.tensor([x[i] for i in batch]) for key, x in encoded.items()}
            results.append(self._views(inputs, lengths[batch], spec))
        views = {view: _in_order([x[view] for x in results], batches) for view in results[0]}
        views = {view: x.unflatten(0, (len(rows), -1)) for view, x in views.items()}

        logits = views.pop("logits")  # [rows, pairs a row, classes]
        if spec.is_inference:
            scores = inference_scores(logits[:, 0], spec)
        else:
            scores = logits[..., -1] if spec.kind == "classification" else log_odds(logits)
        states = {view: x.mean(1) if view == "text" else x.flatten(1) for view, x in views.items()}
        return {"logits": scores} | states

    def _unpadded_batches(self, sizes: list[int]) -> list[list[int]]:
        """Groups pairs of one length. Some models read their padding, or want it on the left."""
        # A decoder that has no padding token refuses a batch of several.
        budget = 1 if self.tokenizer.pad_token_id is None else self._budget
        runs = groupby(sorted(range(len(sizes)), key=sizes.__getitem__), sizes.__getitem__)
        return [batch for _, run in runs for batch in within_budget(run, sizes, budget)]

    def _views(self, inputs: Features, premise_lengths: Tensor, spec: TaskSpec) -> Features:
        """Returns each pair's views. A model without a state for each token gives only logits."""
        ids = inputs["input_ids"]
        moved = {key: x.to(self.device) for key, x in inputs.items()}
        output = self.runner(**moved, output_hidden_states=True)
        views = {"logits": output.logits[:, self.order]}
        encoded = output.get("encoder_hidden_states") or output.get("hidden_states")
        decoded = output.get("decoder_hidden_states") or encoded
        if encoded and all(x.shape[:2] == ids.shape for x in (*encoded, *decoded)):
            text = torch.arange(ids.shape[1]) <= premise_lengths[:, None]
            pool = (text / text.sum(1, keepdim=True))[:, None].to(self.device)
            layers = layers_at(TEXT_DEPTHS["entailment"], len(encoded) - 1)
            views["text"] = torch.cat([(pool @ encoded[n].float())[:, 0] for n in layers], dim=1)
            if spec.outputs <= MOST_DESCRIBED:
                # An encoder judges at its first token, and a decoder at its last.
                first = decoded is encoded and int(ids[0, 0]) == self.tokenizer.cls_token_id
                layers = layers_at(VERDICT_DEPTHS, len(decoded) - 1)
                views["verdicts"] = torch.cat(
                    [decoded[n][:, 0 if first else -1] for n in layers], 1
                )
        return views


def entailment_classes(folder: Path, name: str) -> list[int]:
    """Returns a checkpoint's classes with entailment last, or refuses one that names none."""
    order = entailment_order(settings_in(folder / "config.json").get("id2label") or {})
    if order is None:
        raise UserError(
            f"{name} has no entailment head. Use a checkpoint trained on NLI whose id2label "
            "names its classes, such as roberta.large.mnli."
        )
    return order


def _in_order(results: Sequence[Tensor], batches: Sequence[Sequence[int]]) -> Tensor:
    order = torch.tensor([index for batch in batches for index in batch]).argsort()
    return torch.cat([*results]).float().cpu()[order]


def _read_specials_as_text(tokenizer: Any) -> None:
    tokenizer.split_special_tokens = True
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is not None and type(backend.model).__name__ == "Unigram":
        backend.model = with_plain_specials(backend.to_str()).model


def _detach_from_files(model: nn.Module) -> None:
    """Copies weights that are mapped from a file, and would change if it were written over."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()


@contextmanager
def _quietly(failure: str) -> Iterator[None]:
    """Silences the libraries' bars and reports, undoes their random draws, and names a failure."""
    theirs = import_module("transformers").logging
    loggers = [logging.getLogger(name) for name in ("transformers", "sentence_transformers")]
    with _ONE_AT_A_TIME, torch.random.fork_rng([]):
        levels = {log: log.level for log in loggers}
        hook = theirs.set_tqdm_hook(
            lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True})
        )
        for log in loggers:
            log.setLevel(logging.ERROR)
        try:
            yield
        except (UserError, MemoryError):
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UserError(f"{failure}: {cause[:200]}") from error
        finally:
            theirs.set_tqdm_hook(hook)
            for log, level in levels.items():
                log.setLevel(level)
