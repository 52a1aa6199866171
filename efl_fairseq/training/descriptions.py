"""Ranks a label's candidate descriptions by how well each tells its rows from the others."""

import logging
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from efl_fairseq.classifier.fitting import anchors_of
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.part import Part
from efl_fairseq.corpus.descriptions import matched, redescribe
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, printable
from efl_fairseq.training.options import Options

logger = logging.getLogger(__name__)

# A description is judged on at most this many rows of its label, and of the others.
OWN_ROWS, OTHER_ROWS = 16, 32
SHOWN_DESCRIPTIONS = 20


@dataclass(frozen=True)
class Ranked:
    """A description, with `auc`, the chance that a row of its label outscores another row.

    `gap` is how far apart the two groups are, in standard deviations. It breaks the ties that a
    few rows leave.
    """

    text: str
    auc: float
    gap: float


Ranking = dict[str, list[Ranked]]


def rank(
    open_judge: Callable[[], Part],
    rows: Sequence[Example],
    spec: TaskSpec,
    candidates: Mapping[str, Sequence[str]],
    *,
    fewest: int = 2,
) -> Ranking:
    """Returns the candidates of each label that has at least `fewest`, best first."""
    classes = strata(rows, spec)
    wanted = {
        x: texts for x, texts in matched(candidates, [*classes]).items() if len(texts) >= fewest
    }
    for label in wanted:
        if not 0 < len(classes.get(label, ())) < len(rows):
            raise UserError(
                f"Descriptions of {label!r} can only be ranked with rows of it and of other "
                "labels. Add rows, or keep one description."
            )
    if not wanted:
        return {}
    judge, ranking, rng = open_judge(), {}, random.Random(0)
    for label, texts in wanted.items():
        members, others = classes[label], sorted(set(range(len(rows))) - set(classes[label]))
        members = rng.sample(members, min(len(members), OWN_ROWS))
        chosen = [rows[i] for i in members + rng.sample(others, min(len(others), OTHER_ROWS))]
        true = np.arange(len(chosen)) < len(members)
        judged = [_judge(text, _scores(judge, chosen, text, spec.pair), true) for text in texts]
        ranking[label] = sorted(judged, key=lambda ranked: (-round(ranked.auc, 9), -ranked.gap))
    return ranking


def _scores(judge: Part, rows: Sequence[Example], description: str, pair: bool) -> np.ndarray:
    """Scores the rows in a pass for this description alone, so that its rivals cannot sway it."""
    parts, spec = {"judge": judge}, TaskSpec("multilabel", ("label",), (description,), pair)
    features = read_features(parts, rows, spec, cached=True)
    ((view, anchors),) = anchors_of(parts, spec).items()
    return (features[view] if anchors is None else features[view] @ anchors)[:, 0].numpy()


def _judge(text: str, scores: np.ndarray, true: np.ndarray) -> Ranked:
    from sklearn.metrics import roc_auc_score  # Slow to import, and few runs rank anything.

    members, others = scores[true], scores[~true]
    spread = np.sqrt((members.var() + others.var()) / 2 + 1e-6)
    return Ranked(
        text, float(roc_auc_score(true, scores)), float((members.mean() - others.mean()) / spread)
    )


def as_dict(ranking: Ranking) -> dict[str, dict[str, float]]:
    return {label: {r.text: round(r.auc, 4) for r in ranks} for label, ranks in ranking.items()}


def as_text(ranking: Ranking) -> str:
    lines = [
        "Descriptions, best first. An AUC of 1 parts a label's rows from the rest; 0.5 is chance."
    ]
    for label, ranks in ranking.items():
        lines += [f"{printable(label)}:"]
        lines += [f"  AUC {r.auc:.3f}  gap {r.gap:5.2f}  {printable(r.text, 200)}" for r in ranks]
    return "\n".join(lines)


def best_descriptions(
    open_judge: Callable[[], Part], rows: Sequence[Example], spec: TaskSpec, options: Options
) -> tuple[TaskSpec, dict[str, Any]]:
    """Returns the task with each label's best candidate, and what the model card says of that."""
    if ranked := rank(open_judge, rows, spec, options.candidates):
        logger.info(as_text(ranked))
        spec = redescribe(spec, {label: ranks[0].text for label, ranks in ranked.items()})
    if spec.is_inference and spec.labels:
        logger.info("%r is read as: the text entails its second text.", spec.labels[-1])
    elif spec.descriptions:
        named = list(zip(spec.labels or ("high",), spec.descriptions, strict=True))
        lines = [f"  {printable(x)}: {printable(t, 200)}" for x, t in named[:SHOWN_DESCRIPTIONS]]
        more = [f"  and {len(named) - len(lines)} more"] if len(named) > len(lines) else []
        logger.info("\n".join(["Descriptions (--describe LABEL=TEXT sets one):", *lines, *more]))
    return spec, {"ranking": as_dict(ranked)} if ranked else {}
