"""Texts to check an export on, when the user gives none."""

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec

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
    """The task's descriptions are among them, so that its labels are likely to come up."""
    texts = [text.strip() for text in (*TEXTS, *spec.descriptions[:MOST_DESCRIPTIONS])]
    if not spec.pair:
        return [Example(text) for text in texts]
    # Every other text is paired with itself.
    return [Example(text, second=texts[index - index % 2]) for index, text in enumerate(texts)]
