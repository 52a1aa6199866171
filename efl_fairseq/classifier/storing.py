"""Saves a Classifier as a model folder or to the Hub, and reads what such a folder says.

A fine-tuned model is one network's folder. A frozen one has a folder for each of its parts, and
its heads beside them. `loading` puts either together again.
"""

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from efl_fairseq.classifier.classifier import Classifier, Scorer
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.frozen import Frozen
from efl_fairseq.classifier.parts.library import LibraryPart
from efl_fairseq.classifier.parts.opening import load_part, open_library
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import Sources, atomic_folder, temporary_folder, write_text
from efl_fairseq.zoo import folder as names
from efl_fairseq.zoo.card import CardPart, model_card, usage_of
from efl_fairseq.zoo.checksums import (
    MANIFEST,
    ModelRecord,
    checksum,
    damaged_if_malformed,
    weights_checksum,
    write_record,
)
from efl_fairseq.zoo.folder import Checkpoint, Form, ModelFolder, check_output
from efl_fairseq.zoo.hf_hub import Repository
from efl_fairseq.zoo.manifest import DIGESTS, Calibration, Origin
from efl_fairseq.zoo.resolve import find_model

logger = logging.getLogger(__name__)

# The entries of `about` that say how good a model is.
MEASURED = ("estimate", "held_out", "agreement", "learning_curve")


def save(
    classifier: Classifier,
    path: Path,
    *,
    overwrite: bool = False,
    keep_rows: bool = True,
    slim: bool = False,
    log: Path | None = None,
    option: str = "--overwrite",
    like: Sources = (),
    checked: bool = False,
) -> None:
    """Writes a model folder, which appears whole or not at all. `log` is fairseq's, if it ran.

    A `slim` one leaves out the weights that can be fetched from the Hub. The folder is no more open
    than the files that it is `like`. A caller that `checked` the place before it trained does not
    lose the model if the place has been taken since: it goes beside it.
    """
    try:
        check_output(path, overwrite=overwrite, option=option)
    except UserError:
        if not checked:
            raise
        overwrite = False
    with atomic_folder(path, overwrite=overwrite, like=like) as folder:
        if log and log.exists():
            write_text(folder / names.LOG, _without_paths(log.read_text("utf-8", "replace")))
        _write(classifier if keep_rows else replace(classifier, rows=None), folder, slim)


def push_to_hub(
    classifier: Classifier,
    repo_id: str,
    *,
    private: bool = True,
    slim: bool = True,
    keep_rows: bool = False,
    token: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Uploads the model, from where it loads by `repo_id`, and returns its address."""
    repository = Repository(repo_id, private=private, token=token)
    if not keep_rows and names.ROWS in repository.files:
        logger.warning("The rows of an earlier push stay in the history of %s.", repository.name)
    with temporary_folder() as scratch:
        shared = classifier if keep_rows else without_rows(classifier)
        _write(shared, scratch, slim, repository.name)
        repository.upload(scratch, commit_message or "Upload the model with efl-fairseq")
    return str(repository.url)


def without_rows(classifier: Classifier) -> Classifier:
    """Returns the model without its rows or their digests, which would confirm a guess at one."""
    about = _without(classifier.about, DIGESTS)
    return replace(classifier, rows=None, trained_on=frozenset(), about=about)


def without_estimate(classifier: Classifier) -> Classifier:
    """Returns the model without the figures of its quality, for one that now answers otherwise."""
    return replace(classifier, about=_without(classifier.about, MEASURED))


def _without(about: Mapping[str, Any], entries: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in about.items() if name not in entries}


def card_parts(scorer: Scorer) -> list[CardPart]:
    """Describes each of a model's networks for its card."""
    if isinstance(scorer, FineTuned):
        return [CardPart.of_network(s.manifest) for s in (scorer, scorer.embedder) if s]
    parts = cast(Frozen, scorer).parts.values()
    return [CardPart(part.name, part.role, part.origin) for part in parts]


def _without_paths(log: str) -> str:
    """Cuts each quoted path down to its last name, and drops a line that has any other."""
    log = re.sub(r"""(?<=[\s\[(])(['"])(?:(?!\1).)*[/\\]((?:(?!\1).)*)\1""", r"\1\2\1", log)
    return "".join(line for line in log.splitlines(True) if not re.search(r"[/\\]", line))


def _write(classifier: Classifier, folder: Path, slim: bool, name: str = "FOLDER") -> None:
    """Writes a model's files. Its card calls it `name`."""
    scorer, listed = classifier.scorer, []
    if classifier.rows is not None:
        lines = (f"{json.dumps(_row_fields(row))}\n" for row in classifier.rows)
        write_text(folder / names.ROWS, "".join(lines))
        listed.append(names.ROWS)
    form: Form = "slim" if slim else "compact"
    about = dict(classifier.about)
    if isinstance(scorer, Frozen):
        about |= {"effort": scorer.effort} if scorer.cascades else {}
        _write_frozen(folder, classifier, scorer, listed, form)
    else:
        _write_finetuned(folder, classifier, cast(FineTuned, scorer), listed, form)
    parts = card_parts(scorer)
    borrows = slim and any(part.origin for part in parts)
    usage = usage_of(classifier.spec, name, slim=borrows, has_rows=bool(classifier.rows))
    write_text(folder / names.CARD, model_card(classifier.spec, about, parts, usage))


def _row_fields(row: Example) -> dict[str, Any]:
    fields: dict[str, Any] = {"text": row.text, "second": row.second, "label": row.label}
    return fields if row.weight == 1 else fields | {"weight": row.weight}


def _as_part(checkpoint: Checkpoint, classifier: Classifier) -> Checkpoint:
    """Returns a network of a model with no digests that the model itself has given up."""
    manifest = checkpoint.manifest
    about, digests = _without(manifest.about, DIGESTS), manifest.trained_on & classifier.trained_on
    return replace(checkpoint, manifest=replace(manifest, about=about, trained_on=digests))


def _write_finetuned(
    folder: Path, classifier: Classifier, scorer: FineTuned, listed: Sequence[str], form: Form
) -> None:
    if scorer.embedder:
        _as_part(scorer.embedder.checkpoint, classifier).save(folder / names.EMBEDDER, form)
    manifest = replace(
        scorer.manifest,
        blend=scorer.manifest.blend if scorer.embedder else None,
        calibration=classifier.calibration,
        about=dict(classifier.about),
        trained_on=classifier.trained_on,
    )
    checkpoint = scorer.checkpoint
    names.write_model(folder, manifest, checkpoint.weights, checkpoint.tokenizer, listed, form=form)


def _write_frozen(
    folder: Path, classifier: Classifier, scorer: Frozen, listed: list[str], form: Form
) -> None:
    parts = []
    for key, part in scorer.parts.items():
        place = folder / names.PARTS / key
        entry = {"role": part.role, "name": part.name, "folder": f"{names.PARTS}/{key}"}
        if isinstance(part, PackedPart):
            _as_part(part.checkpoint, classifier).save(place, form)
            files = [place / MANIFEST]  # That record has the checksums of the network's files.
        else:
            entry |= _write_library_part(part, place, form)
            files = sorted(filter(Path.is_file, place.rglob("*")))
        listed += [file.relative_to(folder).as_posix() for file in files]
        parts.append(entry)
    names.write_weights(folder / names.HEADS, scorer.tensors())
    body = {
        "spec": classifier.spec.to_dict(),
        "parts": parts,
        "frozen": scorer.settings(),
        "calibration": asdict(classifier.calibration),
        "about": dict(classifier.about),
        "trained_on": " ".join(sorted(classifier.trained_on)),
    }
    write_record(folder, body, [*listed, names.HEADS])


def _write_library_part(part: Part, place: Path, form: Form) -> dict[str, Any]:
    """Writes a part that another library runs, and returns what the record must say of it."""
    origin = part.origin
    if form == "slim" and origin:
        return {"origin": asdict(origin), "borrowed": _library_checksum(part)}
    if form == "slim":
        logger.warning("%s is stored whole. It did not come from the Hub.", part.name)
    place.mkdir(parents=True)
    part.save(place)
    for file in list(place.rglob("*.safetensors")):
        weights = {name: x.clone() for name, x in names.read_weights(file).items()}
        names.write_weights(file, weights, compact=True)
    return {"origin": origin and asdict(origin)}


def _library_checksum(part: Part) -> str:
    """Returns a checksum without the tensors' names, which change with the library's version."""
    tensors = cast(LibraryPart, part).model.parameters()
    return checksum(sorted({weights_checksum({"": tensor}) for tensor in tensors}))


@dataclass(frozen=True)
class Stored:
    """Holds what a model says of itself, without its weights. A bare checkpoint has no `spec`."""

    record: ModelRecord
    spec: TaskSpec | None
    calibration: Calibration
    about: Mapping[str, Any]
    trained_on: frozenset[str]

    @classmethod
    def find(cls, source: str | os.PathLike[str] | None) -> Self | None:
        """Opens a folder, a trainer's file or a pushed model. Any other checkpoint gives None."""
        path = find_model(source) if source else None
        return cls.open(path) if path else None

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls.of(ModelFolder.open(path).record if path.is_file() else ModelRecord.read(path))

    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        """Takes the entries that a model of any kind has in its record."""
        body = record.body
        with damaged_if_malformed(record.folder / MANIFEST):
            spec = TaskSpec.from_dict(body["spec"]) if body["spec"] else None
            calibration, digests = Calibration(**body["calibration"]), body["trained_on"].split()
            return cls(record, spec, calibration, dict(body["about"]), frozenset(digests))

    @property
    def frozen(self) -> bool:
        """Tells whether it is made of frozen parts and heads, and not one fine-tuned network."""
        return "frozen" in self.record.body

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """Gives the role, name and folder of each part of a frozen model."""
        return {Path(part["folder"]).name: part for part in self.record.body["parts"]}

    def rows(self) -> tuple[Example, ...] | None:
        """Returns the training rows, or None if they were left out or have been deleted."""
        listed = names.ROWS in (self.record.files or {})
        if not listed or not (self.record.folder / names.ROWS).exists():
            return None
        lines = self.record.verified(names.ROWS).read_bytes().splitlines()
        rows = (Example(**json.loads(line)) for line in lines)
        return tuple(
            replace(row, label=tuple(row.label)) if isinstance(row.label, list) else row
            for row in rows
        )

    def classifier(self, scorer: Scorer) -> Classifier:
        """Returns the model, given the scorer that was made of its weights."""
        return Classifier(scorer, self.calibration, self.about, self.trained_on, self.rows())

    def open_part(
        self, key: str, device: str, precision: str, *, mapped: bool = False, compile: bool = False
    ) -> Part:
        """Opens one of `parts`, and fetches what a slim model borrows."""
        entry = self.parts[key]
        role, name, place = entry["role"], entry["name"], self.record.folder / entry["folder"]
        origin = Origin(**entry["origin"]) if entry["origin"] else None
        for file in self.record.files or ():
            if file.startswith(f"{entry['folder']}/"):
                self.record.verified(file)
        part: Part
        if entry["borrowed"]:
            part = open_library(str(origin), role, name, mapped=mapped).on(device, precision)
            if _library_checksum(part) != entry["borrowed"]:
                raise names.changed_origin(origin)
        else:
            part = load_part(place, role, name, device, precision, mapped=mapped, compile=compile)
        if origin:
            # A library's files do not say where they came from.
            cast(LibraryPart, part).origin = origin
        return part

    def frozen_scorer(self, device: str, precision: str, *, mapped: bool, compile: bool) -> Frozen:
        """Puts a frozen model's parts and heads together."""
        record, spec = self.record, self.spec
        if spec is None or record.files is None:
            raise UserError(f"{record.folder} holds no trained model. Check the path.")
        tensors = names.read_weights(record.verified(names.HEADS))
        parts = {
            key: self.open_part(key, device, precision, mapped=mapped, compile=compile)
            for key in self.parts
        }
        return Frozen.restore(spec, parts, record.body["frozen"], tensors)
