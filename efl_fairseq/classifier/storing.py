"""A Classifier to a model folder, and back."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.frozen import Frozen
from efl_fairseq.classifier.head import Head
from efl_fairseq.classifier.novelty import Novelty
from efl_fairseq.classifier.parts.opening import load_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import Sources, atomic_folder, write_text
from efl_fairseq.zoo import folder as names
from efl_fairseq.zoo.card import card, model_card
from efl_fairseq.zoo.checksums import MANIFEST, Record, write_record
from efl_fairseq.zoo.folder import ModelFolder, check_output, is_model
from efl_fairseq.zoo.manifest import Calibration

NOVELTY = "novelty"


def save(
    classifier: Classifier,
    path: Path,
    *,
    overwrite: bool = False,
    keep_rows: bool = True,
    log: Path | None = None,
    option: str = "--overwrite",
    like: Sources = (),
    checked: bool = False,
) -> None:
    """Writes a model folder, which appears whole or not at all. `log` is fairseq's, if it ran.

    The folder is no more open than the files that it is `like`. A caller that `checked` the place
    before it trained does not lose the model if the place has been taken since: it goes beside it.
    """
    try:
        check_output(path, overwrite=overwrite, option=option)
    except UserError:
        if not checked:
            raise
        overwrite = False
    scorer, listed = classifier.scorer, []
    with atomic_folder(path, overwrite=overwrite, like=like) as folder:
        if keep_rows and classifier.rows is not None:
            rows = ({"text": r.text, "second": r.second, "label": r.label} for r in classifier.rows)
            write_text(folder / names.ROWS, "".join(f"{json.dumps(row)}\n" for row in rows))
            listed.append(names.ROWS)
        if log and log.exists():
            shutil.copyfile(log, folder / names.LOG)
        if isinstance(scorer, Frozen):
            _write_frozen(folder, classifier, scorer, listed)
        else:
            _write_finetuned(folder, classifier, scorer, listed)


def card_of(classifier: Classifier, usage: str = "Use it with `efl predict FOLDER INPUT`.") -> str:
    scorer, about = classifier.scorer, dict(classifier.about)
    if isinstance(scorer, FineTuned):
        return model_card(replace(scorer.manifest, about=about), usage)
    facts: dict[str, Any] = {"parts": {role: part.name for role, part in scorer.parts.items()}}
    facts["share of rows that entailment reads"] = scorer.effort if scorer.cascades else None
    return card(classifier.spec, facts | about, usage)


def _write_finetuned(
    folder: Path, classifier: Classifier, scorer: FineTuned, listed: Sequence[str]
) -> None:
    if scorer.embedder:
        scorer.embedder.checkpoint.save(folder / names.EMBEDDER)
    manifest = replace(
        scorer.manifest,
        blend=scorer.manifest.blend if scorer.embedder else None,
        calibration=classifier.calibration,
        about=dict(classifier.about),
        trained_on=classifier.trained_on,
    )
    own = scorer.checkpoint
    names.write_model(folder, manifest, own.weights, own.tokenizer, tuple(listed))


def _write_frozen(folder: Path, classifier: Classifier, scorer: Frozen, listed: list[str]) -> None:
    parts = []
    for key, part in scorer.parts.items():
        place = folder / names.PARTS / key
        place.mkdir(parents=True)
        part.save(place)
        # A network's own record has the checksums of its files.
        files = [place / MANIFEST] if is_model(place) else filter(Path.is_file, place.rglob("*"))
        listed += [file.relative_to(folder).as_posix() for file in sorted(files)]
        parts.append({"role": part.role, "name": part.name, "folder": f"{names.PARTS}/{key}"})
    groups = {name: head.tensors() for name, head in scorer.heads.items()}
    groups |= {NOVELTY: vars(scorer.novelty)} if scorer.novelty else {}
    # Cloned, since safetensors refuses tensors that share memory.
    tensors = {f"{g}/{name}": x.clone() for g, own in groups.items() for name, x in own.items()}
    names.write_weights(folder / names.HEADS, tensors)
    write_text(folder / names.CARD, card_of(classifier))
    body = {
        "spec": classifier.spec.to_dict(),
        "parts": parts,
        "frozen": {name: getattr(scorer, name) for name in ("margins", "effort", "tuned_weight")},
        "calibration": asdict(classifier.calibration),
        "about": dict(classifier.about),
        "trained_on": " ".join(sorted(classifier.trained_on)),
    }
    write_record(folder, body, [*listed, names.HEADS])


@dataclass(frozen=True)
class Stored:
    """What a model folder says of itself, without its weights. A checkpoint has no `spec`."""

    record: Record
    spec: TaskSpec | None
    calibration: Calibration
    about: Mapping[str, Any]
    trained_on: frozenset[str]

    @classmethod
    def open(cls, path: Path) -> "Stored":
        record = Record.read(path)
        if "frozen" not in record.body:
            own = ModelFolder.open(path).manifest
            return cls(record, own.spec, own.calibration, own.about, own.trained_on)
        body = record.body
        spec, calibration = TaskSpec.from_dict(body["spec"]), Calibration(**body["calibration"])
        return cls(record, spec, calibration, body["about"], frozenset(body["trained_on"].split()))

    @property
    def frozen(self) -> bool:
        return "frozen" in self.record.body

    @property
    def parts(self) -> dict[str, dict[str, str]]:
        """Of a frozen model: each part's role, name and folder."""
        return {Path(part["folder"]).name: part for part in self.record.body["parts"]}

    def rows(self) -> tuple[Example, ...] | None:
        """None if they were left out, or deleted since."""
        listed = names.ROWS in (self.record.files or {})
        if not listed or not (self.record.folder / names.ROWS).exists():
            return None
        lines = self.record.verified(names.ROWS).read_bytes().splitlines()
        return tuple(
            Example(r["text"], tuple(x) if isinstance(x := r["label"], list) else x, r["second"])
            for r in map(json.loads, lines)
        )

    def classifier(self, scorer: Frozen | FineTuned) -> Classifier:
        return Classifier(scorer, self.calibration, self.about, self.trained_on, self.rows())

    def frozen_scorer(self, device: str, precision: str, *, mapped: bool, compile: bool) -> Frozen:
        record, spec = self.record, self.spec
        if spec is None or record.files is None:
            raise UserError(f"{record.folder} holds no trained model. Check the path.")
        for name in set(record.files) - {names.ROWS}:
            record.verified(name)
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in names.read_weights(record.folder / names.HEADS).items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor.clone()
        novelty = Novelty(**groups.pop(NOVELTY)) if NOVELTY in groups else None
        heads = {name: Head.from_tensors(spec.kind, own) for name, own in groups.items()}
        parts = {
            Path(part["folder"]).name: load_part(
                *(record.folder / part["folder"], part["role"], part["name"], device, precision),
                mapped=mapped,
                compile=compile,
            )
            for part in record.body["parts"]
        }
        own = record.body["frozen"]
        margins = tuple(own["margins"])
        return Frozen(spec, parts, heads, margins, own["effort"], own["tuned_weight"], novelty)
