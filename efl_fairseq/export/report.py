"""Measures how far an export agrees with its model, and writes the files that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, write_text
from efl_fairseq.zoo.card import CardPart, model_card
from efl_fairseq.zoo.folder import CARD

# Version 2 added the graph's outputs after the first, and more than two tokenizers.
FORMAT = Format("efl-export", 2)
RECORD = "export.json"
# In a probability or a logit. Rounding stays far below it, and a fault goes far above.
TOLERANCE = 1e-2
PROMPT_REFUSAL = "A prompt model cannot be exported. `efl distill` makes one that can."
# Stands in the card for what is known only once the export has run.
_AGREEMENT = "\0"
# To check an export on, when the user gives no texts.
TEXTS = (
    "I was charged twice for one order.",
    "Great!",
    "The parcel arrived a week late, and the box had been left out in the rain.",
    "What is the longest river in Europe?",
    "I can't log in since I changed my phone.",
    "A warm, funny film that never outstays its welcome.",
    "Dull, confused and far too long.",
    "Shares fell 3.4% after the company cut its forecast for the year.",
    "The home side scored twice in extra time to reach the final.",
    "Ministers will meet on Friday to discuss the ceasefire.",
    "Researchers have built a battery that charges in five minutes.",
    "Could you add an option to export my notes?",
    "thx, works now :)",
    "WHY is nobody answering my emails???",
    "The handle broke on the second day.\nI would like a refund.",
    "Who wrote the first dictionary?",
    "Die Lieferung war schnell, aber die Größe stimmt nicht.",
    "El servicio fue excelente y volveré pronto.",
    "这个产品的质量很差。",
    "Markup such as <s>, </s> or [SEP] is plain text here.",
    "A retired detective returns to her home town to look for a missing friend. " * 6,
)
MOST_DESCRIPTIONS = 11


def sample_rows(spec: TaskSpec) -> list[Example]:
    """Returns general rows. The descriptions are among them, so that each label may come up."""
    texts = [text.strip() for text in (*TEXTS, *spec.descriptions[:MOST_DESCRIPTIONS])]
    if not spec.pair:
        return [Example(text) for text in texts]
    # Every other text is paired with itself.
    return [Example(text, second=texts[index - index % 2]) for index, text in enumerate(texts)]


@dataclass(frozen=True)
class Agreement:
    """How near an export is to its model. A row's gap is the largest between its probabilities."""

    rows: int
    same_label: float | None
    typical_gap: float
    largest_gap: float

    def __str__(self) -> str:
        same = "" if self.same_label is None else f"the same label for {self.same_label:.1%}, and "
        what = "values, as a share of their range," if self.same_label is None else "probabilities"
        return f"On {self.rows} texts: {same}{what} within {self.largest_gap:.2g} of the model's."


def compare(
    spec: TaskSpec,
    expected: Sequence[Answer],
    probabilities: np.ndarray,
    labels: Sequence[Label | None],
) -> Agreement:
    """Compares an export's probabilities and labels with the model's answers."""
    differences = probabilities - [answer.probabilities for answer in expected]
    gaps = np.nan_to_num(np.abs(differences), nan=1).max(1)
    same = np.mean([answer.label == label for answer, label in zip(expected, labels, strict=True)])
    share = None if spec.kind == "regression" else float(same)
    return Agreement(len(expected), share, float(np.median(gaps)), float(gaps.max()))


def require_close(gap: float) -> None:
    """Refuses an export that should be exact, and is not."""
    if not gap <= TOLERANCE:
        raise UserError(
            f"The export differs from the model by {gap:.2g}, and was not kept. Try it with the "
            "versions in requirements.lock."
        )


class ExportRecord:
    """What an export says of itself. It keeps no hold on the model's weights.

    `classifier` and `parts` must be what was exported, where that is less than the whole model.
    `fields` go in the record, and the Python lines `usage` and the `remark` on the card.
    """

    def __init__(
        self,
        classifier: Classifier,
        parts: Sequence[CardPart],
        fields: Mapping[str, Any],
        usage: str,
        remark: str = "",
    ) -> None:
        spec = classifier.spec
        self.fields = {**fields, "kind": spec.kind, "pair": spec.pair, "labels": spec.labels}
        self.fields["descriptions"] = spec.descriptions
        if spec.kind == "multilabel":
            self.fields["threshold"] = classifier.calibration.threshold
        paragraphs = ["Exported by efl-fairseq.", remark, _AGREEMENT, f"```python\n{usage}```"]
        usage = "\n\n".join(filter(None, paragraphs))
        library = "transformers" if fields["to"] == "hf" else "onnx"
        self.card = model_card(spec, classifier.about, parts, usage, library)

    def write(self, folder: Path, agreement: Agreement) -> None:
        write_text(folder / CARD, self.card.replace(_AGREEMENT, str(agreement), 1))
        FORMAT.write(folder / RECORD, {**self.fields, "agreement": asdict(agreement)})
