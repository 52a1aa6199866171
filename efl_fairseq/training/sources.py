"""Which checkpoints serve as a recipe's frozen parts."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from efl_fairseq.classifier.frozen import ENTAILMENT, TUNED
from efl_fairseq.classifier.parts.opening import load_part, open_part
from efl_fairseq.classifier.parts.part import Part, Role
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.language import HINT, looks_foreign
from efl_fairseq.errors import UserError
from efl_fairseq.training.continue_model import stored_model
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.names import DEFAULT, embedder_for

logger = logging.getLogger(__name__)

FIRST_EMBEDDER = "embedder0"
MULTILINGUAL = "xlmr.large.xnli"
# It was trained on other data than the first, and makes other mistakes.
SECOND_EMBEDDER = "e5.base"


@dataclass(frozen=True)
class Source:
    """`place` is a name or a folder. The part of an earlier model has the `name` that it had."""

    role: Role
    place: str
    name: str | None = None

    def open(self, options: Options) -> Part:
        where = options.device, options.precision
        if self.name:
            return load_part(Path(self.place), self.role, self.name, *where, mapped=False)
        return open_part(self.place, self.role, *where)


def open_parts(
    options: Options, texts: Iterable[Example], *, entailment: bool, needed: bool = False
) -> tuple[dict[str, Source], dict[str, Part]]:
    """Without `entailment`, that part is opened only if it is `needed`, for want of an embedder."""
    foreign, sources = looks_foreign(row.text for row in texts), _earlier_parts(options)
    named = options.model if not sources else None
    if options.embedder != "auto":
        sources = {key: source for key, source in sources.items() if key == ENTAILMENT}
    parts = {}
    if entailment or (needed and options.embedder == "none"):
        usual = Source("entailment", named or (MULTILINGUAL if foreign else DEFAULT))
        if foreign and not named and ENTAILMENT not in sources:
            logger.info("The texts do not look like English, so %s reads them.", MULTILINGUAL)
        parts[ENTAILMENT] = sources.setdefault(ENTAILMENT, usual).open(options)
    elif options.embedder == "none":
        raise UserError("The recipe fast has only embedders. Name one, or choose instant.")
    elif named and not needed and options.embedder == "auto":
        logger.warning("The recipe fast does not use --model. --embedder names a sentence encoder.")

    if options.embedder not in ("auto", "none"):
        sources[FIRST_EMBEDDER] = Source("embedder", options.embedder)
    elif options.embedder == "auto" and FIRST_EMBEDDER not in sources:
        multilingual = foreign or any(part.multilingual for part in parts.values())
        sources[FIRST_EMBEDDER] = Source("embedder", embedder_for(multilingual=multilingual))
        if not multilingual:
            sources["embedder1"] = Source("embedder", SECOND_EMBEDDER)
        elif foreign:
            logger.info("The embedder is %s, for many languages.", sources[FIRST_EMBEDDER].place)
    for key, source in sources.items():
        if source.role == "embedder":
            parts[key] = _open_embedder(source, options, optional=entailment)
    if foreign and ENTAILMENT in parts and not parts[ENTAILMENT].multilingual:
        logger.warning(HINT)
    elif foreign and not all(part.multilingual for part in parts.values()):
        usual_name = embedder_for(multilingual=True)
        logger.warning("The texts do not look like English. Use --embedder %s.", usual_name)
    return sources, parts


def _open_embedder(source: Source, options: Options, *, optional: bool) -> Part:
    try:
        return source.open(options)
    except UserError as error:
        if not optional:
            raise
        raise UserError(f"{error} To train without it, add --embedder none.") from error


def _earlier_parts(options: Options) -> dict[str, Source]:
    """A tuned embedder is left behind: it has seen the old rows, and none of the new classes."""
    stored = stored_model(options.model)
    if stored is None or not stored.frozen:
        return {}
    return {
        key: Source(
            "entailment" if key == ENTAILMENT else "embedder",
            str(stored.record.folder / part["folder"]),
            part["name"],
        )
        for key, part in stored.parts.items()
        if key != TUNED
    }
