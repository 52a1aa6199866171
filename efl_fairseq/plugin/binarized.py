"""The binarized data folder. It holds each row's parts; the task joins them as it loads."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data.indexed_dataset import MMapIndexedDataset, MMapIndexedDatasetBuilder

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.files import Format, atomic_folder, check_replaceable
from efl_fairseq.zoo.tokenizer import TOKENIZER_FILES, Ids, Tokenizer, load_tokenizer

FORMAT = Format("efl-data", 1)
INDEX = "data.json"
# Enough texts to keep the tokenizer's threads busy, and few enough to keep memory flat.
TEXTS_PER_BATCH = 4096


def check_output(path: Path, *, overwrite: bool) -> None:
    """Refuses a place that holds anything but binarized data that the user asked to replace."""
    rows = ("train.jsonl", "valid.jsonl", "valid-*.jsonl", "test.jsonl")
    ours = (INDEX, *TOKENIZER_FILES, *rows, "*.input[01].bin", "*.input[01].idx")
    check_replaceable(path, "binarized data", ours, overwrite=overwrite)


def binarize(
    path: Path,
    spec: TaskSpec,
    splits: Mapping[str, Sequence[Example]],
    tokenizer: Tokenizer,
    about: Mapping[str, Any],
    *,
    overwrite: bool = False,
) -> None:
    """Writes the splits to `path`, if `check_output` allows it. `about` goes on a model's card."""
    check_output(path, overwrite=overwrite)
    with atomic_folder(path, overwrite=overwrite) as folder:
        tokenizer.save(folder)
        for name, examples in splits.items():
            lines = (json.dumps(_stored_fields(example)) + "\n" for example in examples)
            with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(lines)
            for part in range(1 + spec.pair):
                texts = [(row.second or "") if part else row.text for row in examples]
                write_ids(folder / f"{name}.input{part}", _encoded(texts, tokenizer))
        rows = {name: len(examples) for name, examples in splits.items()}
        FORMAT.write(folder / INDEX, {"spec": spec.to_dict(), "rows": rows, "about": dict(about)})


def _encoded(texts: Sequence[str], tokenizer: Tokenizer) -> Iterator[Ids]:
    for start in range(0, len(texts), TEXTS_PER_BATCH):
        for ids in tokenizer.encode(texts[start : start + TEXTS_PER_BATCH]):
            yield (*ids, tokenizer.eos)


def _stored_fields(example: Example) -> dict[str, Any]:
    """Returns a row's fields, without a weight of 1, so that unweighted data stays version 1."""
    return {key: value for key, value in asdict(example).items() if (key, value) != ("weight", 1)}


def write_ids(prefix: Path, rows: Iterable[Ids]) -> None:
    """Writes `prefix.bin` and `prefix.idx` in fairseq's indexed format."""
    # int32, because fairseq's own choice of uint16 would wrap larger ids in silence.
    builder = MMapIndexedDatasetBuilder(f"{prefix}.bin", dtype=np.int32)
    for ids in rows:
        builder.add_item(torch.tensor(ids))
    builder.finalize(f"{prefix}.idx")


@dataclass(frozen=True)
class Split:
    """One split's rows, and the token ids of their first and, in pairs, second texts."""

    examples: list[Example]
    inputs: list[MMapIndexedDataset]

    def ids(self, index: int) -> tuple[Ids, Ids]:
        first, *rest = (tuple(part[index][:-1].tolist()) for part in self.inputs)
        return first, rest[0] if rest else ()


class Binarized:
    """Reads a data folder. `rows` gives the number of rows in each split."""

    def __init__(self, path: Path) -> None:
        if not (path / INDEX).is_file():
            cause = "is not binarized data" if path.exists() else "does not exist"
            raise UserError(
                f"{path} {cause}. Make it with `efl binarize` or preprocess/binarize.py."
            )
        body = FORMAT.read(path / INDEX)
        self.path = path
        self.spec = TaskSpec.from_dict(body["spec"])
        self.rows: dict[str, int] = body["rows"]
        self.about: dict[str, Any] = body["about"]
        self.tokenizer = load_tokenizer(path)

    def check_split(self, name: str) -> None:
        if not self.rows.get(name):
            present = listed(split for split, rows in self.rows.items() if rows)
            raise UserError(f"{self.path} has no rows in a split {name!r}. It has {present}.")

    def examples(self, name: str) -> list[Example]:
        self.check_split(name)
        with (self.path / f"{name}.jsonl").open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file]
        for row in rows:
            row.update({key: tuple(value) for key, value in row.items() if isinstance(value, list)})
        return [Example(**row) for row in rows]

    def split(self, name: str) -> Split:
        prefixes = [f"{self.path / name}.input{part}" for part in range(1 + self.spec.pair)]
        try:
            split = Split(self.examples(name), [MMapIndexedDataset(p) for p in prefixes])
            whole = {len(split.examples), *map(len, split.inputs)} == {self.rows[name]}
        except (OSError, json.JSONDecodeError):
            whole = False
        if not whole:
            raise UserError(f"The split {name!r} in {self.path} is damaged. Binarize it again.")
        return split

    def fingerprint(self, name: str) -> str:
        """Returns a digest of one split's rows, with the labels and descriptions."""
        digest = hashlib.sha256(json.dumps(self.spec.to_dict()).encode())
        digest.update((self.path / f"{name}.jsonl").read_bytes())
        return digest.hexdigest()[:16]
