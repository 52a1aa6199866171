"""Reads the small files of a Hugging Face checkpoint: its tokenizer, pooling, prompt and limit."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Reading
from efl_fairseq.zoo.names import unstated_prompt
from efl_fairseq.zoo.tokenizer import (
    TOKENIZER_FILES,
    JsonTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
    load_tokenizer,
)

MODULES, SETTINGS = "modules.json", "config_sentence_transformers.json"
POOLING, LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"
TOKENIZER_SETTINGS, ADDED, WORD_PIECES = "tokenizer_config.json", "added_tokens.json", "vocab.txt"
_TOKENIZER_FILES = (*TOKENIZER_FILES, ADDED, WORD_PIECES, "vocab.json")
# Settings that change no id. With only these, the wait for transformers is spared.
_INERT = {"model_max_length", "name_or_path", "clean_up_tokenization_spaces"}
# Older releases have a flag for each pooling, in place of `pooling_mode`.
_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}
# What the packed encoder computes. Every vector is brought to unit length, with or without asking.
_PACKED = ("Transformer", "Pooling", "Normalize", "Dropout")


def settings_in(file: Path, kind: type = dict) -> Any:
    """Reads a checkpoint's JSON file. One that is not there is empty."""
    try:
        body = json.loads(file.read_bytes()) if file.is_file() else kind()
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, kind):
        raise UserError(f"{file} is damaged. Download or copy it again.")
    return body


def read_tokenizer(folder: Path) -> Tokenizer:
    """Reads the tokenizer, through transformers wherever other files can overrule its own."""
    present = {name for name in _TOKENIZER_FILES if (folder / name).is_file()}
    settings = settings_in(folder / TOKENIZER_SETTINGS)
    if SentencePieceTokenizer.file_name in present:
        overruled = settings.get("add_prefix_space") is False
    elif present & {JsonTokenizer.file_name, "vocab.json"}:
        overruled = bool(settings.keys() - _INERT)
    elif WORD_PIECES in present:
        overruled = True
    else:
        return load_tokenizer(folder)  # Which says what is missing.
    if not overruled and ADDED not in present:
        return load_tokenizer(folder)
    loader = import_module("transformers").AutoTokenizer
    try:
        theirs = loader.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        return JsonTokenizer(theirs.backend_tokenizer.to_str().encode())
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise UserError(f"The tokenizer in {folder} is damaged. Copy it again.") from error


def refuse_code(folder: Path, source: str) -> None:
    """Refuses a checkpoint with code. transformers would use another class, with other vectors."""
    modules = settings_in(folder / MODULES, list)
    places = [folder / Path(module.get("path", "")).name for module in modules] or [folder]
    classes = [name for x in places for name in settings_in(x / "config.json").get("auto_map", ())]
    standard = all(str(x.get("type")).startswith("sentence_transformers.") for x in modules)
    if not standard or any(name.startswith("AutoModel") for name in classes):
        raise UserError(
            f"{source} needs code of its own, which is never run. Choose a checkpoint that loads "
            "without trust_remote_code."
        )


def prompt_of(folder: Path, source: str) -> str:
    """Returns the default prompt, the one for classification, or what the model card asks for."""
    settings = settings_in(folder / SETTINGS)
    prompts = settings.get("prompts") or {}
    for_classes = (text for name, text in prompts.items() if name.lower() == "classification")
    stated = prompts.get(settings.get("default_prompt_name")) or next(for_classes, "")
    # The Hub's cache keeps a checkpoint in models--OWNER--NAME/snapshots/REVISION.
    cached = folder.resolve().parent.parent.name.removeprefix("models--").replace("--", "/")
    return stated or unstated_prompt(source) or unstated_prompt(cached)


def read_reading(folder: Path, source: str, positions: int) -> tuple[Reading, str]:
    """Returns how a sentence encoder reads, and what of that the packed encoder leaves out."""
    modules = settings_in(folder / MODULES, list)
    kinds = {str(module.get("type")).rpartition(".")[2]: module for module in modules}
    file = folder / POOLING
    if "Pooling" in kinds:
        file = folder / Path(kinds["Pooling"].get("path", "")).name / "config.json"
    pooling, length = settings_in(file), settings_in(folder / LENGTH)
    flags = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    modes = pooling.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags] or "mean"
    mode = modes if isinstance(modes, str) else "+".join(modes)
    prompt = prompt_of(folder, source)

    most = length.get("max_seq_length")
    if modules and not most:
        most = settings_in(folder / TOKENIZER_SETTINGS).get("model_max_length")
    left_out = {f"{kind} module": kind not in _PACKED for kind in kinds} | {
        "pooling": mode not in _FLAGS.values(),
        "pooling without the prompt": prompt and not pooling.get("include_prompt", True),
        "lower-casing": length.get("do_lower_case"),
        "shortened vectors": settings_in(folder / SETTINGS).get("truncate_dim"),
    }
    reading = Reading(
        pooling="cls" if mode == "cls" else "mean",
        prompt=prompt,
        max_tokens=int(min(most, positions)) if most else None,
    )
    return reading, " and ".join(what for what, applies in left_out.items() if applies)
