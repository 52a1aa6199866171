"""How far an export agrees with its model, and the files that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.classifier.storing import card_parts
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, write_text
from efl_fairseq.zoo.card import model_card
from efl_fairseq.zoo.folder import CARD

# Version 2 added the graph's outputs after the first, and more than two tokenizers.
FORMAT = Format("efl-export", 2)
RECORD = "export.json"
TOLERANCE = 1e-2
# Stands in the card for what is known only once the export has run.
_AGREEMENT = "\0"


@dataclass(frozen=True)
class Agreement:
    """A gap is between probabilities: the largest of a row, and then over rows."""

    rows: int
    same_label: float | None
    typical_gap: float
    largest_gap: float

    def __str__(self) -> str:
        same = "" if self.same_label is None else f"the same label for {self.same_label:.1%}, and "
        what = "values, as a share of their range," if self.same_label is None else "probabilities"
        return f"On {self.rows} texts: {same}{what} within {self.largest_gap:.2g} of the model's."


def compare(
    spec: TaskSpec, expected: Sequence[Answer], found: np.ndarray, labels: Sequence[Label | None]
) -> Agreement:
    gaps = np.nan_to_num(np.abs(found - [answer.probabilities for answer in expected]), nan=1).max(
        1
    )
    same = np.mean([answer.label == label for answer, label in zip(expected, labels, strict=True)])
    share = None if spec.kind == "regression" else float(same)
    return Agreement(len(expected), share, float(np.median(gaps)), float(gaps.max()))


def require_close(gap: float) -> None:
    if not gap <= TOLERANCE:
        raise UserError(
            f"The export differs from the model by {gap:.2g}, and was not kept. Try it with the "
            "versions in requirements.lock."
        )


class Report:
    """What an export says of itself. It keeps no hold on the model's weights."""

    def __init__(
        self, classifier: Classifier, about: Mapping[str, Any], usage: str, remark: str = ""
    ) -> None:
        spec = classifier.spec
        self.about = {**about, "kind": spec.kind, "pair": spec.pair, "labels": spec.labels}
        self.about["descriptions"] = spec.descriptions
        if spec.kind == "multilabel":
            self.about["threshold"] = classifier.calibration.threshold
        parts = ["Exported by efl-fairseq.", remark, _AGREEMENT, f"```python\n{usage}```"]
        usage = "\n\n".join(filter(None, parts))
        self.card = model_card(spec, classifier.about, card_parts(classifier.scorer), usage)

    def write(self, folder: Path, agreement: Agreement) -> None:
        write_text(folder / CARD, self.card.replace(_AGREEMENT, str(agreement), 1))
        FORMAT.write(folder / RECORD, {**self.about, "agreement": asdict(agreement)})
