"""Makes a task spec from a user's labels and descriptions, and describes the labels left out."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from efl_fairseq.corpus.cells import MAX_LABEL_CHARACTERS
from efl_fairseq.corpus.dataset import Dataset, NoLabels, label_key
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed, printable

logger = logging.getLogger(__name__)

T = TypeVar("T")

TEMPLATE = "This example is {}."
HIGH = "high"

_NO = r"0|-1|n|no|false|negative|different|unrelated|contradict\w*|(not?|non)\b.*"
_MAYBE = r"neutral|maybe|unknown"
_YES = (
    r"1|y|yes|true|positive|same|similar|equivalent|related|(duplicate|paraphrase|match|entail)\w*"
)


def _words(label: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_+", " ", label)
    return " ".join(word if word.isupper() else word.lower() for word in spaced.split()) or label


def says_nothing(label: str) -> bool:
    """Returns whether a label is only a code, such as 0, "class A" or "yes"."""
    pattern = r"(label|class|category|cat|type)? ?([-+\d.]+|[a-z])|true|false|yes|no"
    return re.fullmatch(pattern, _words(label).lower()) is not None


def from_name(label: str, template: str = TEMPLATE) -> str:
    """Returns a description that is made from the label's name."""
    if "{}" not in template:
        raise UserError(f"The template has no {{}} for the label. Write it like {TEMPLATE!r}.")
    return template.replace("{}", _words(label))


def _inference_order(labels: Sequence[str]) -> tuple[str, ...] | None:
    """Orders a pair task's labels from "no" to "yes", if their names say which is which."""

    def rank(label: str) -> float:
        name = _words(label).lower()
        return next((r for r, p in enumerate((_NO, _MAYBE, _YES)) if re.fullmatch(p, name)), 0.5)

    ranks = sorted(map(rank, labels))
    clear = ranks in ([0, 2], [0, 0.5], [0.5, 2], [0, 1, 2])
    return tuple(sorted(labels, key=rank)) if clear else None


def matched(given: Mapping[str, T], labels: Sequence[str]) -> dict[str, T]:
    """Returns `given`, with each label spelt as in `labels` where it is there."""
    for label in given:
        if len(label) > MAX_LABEL_CHARACTERS and label not in labels:
            raise UserError(
                f"The described label {listed([label])} has {len(label):,} characters, and the "
                f"limit is {MAX_LABEL_CHARACTERS:,}. Shorten it."
            )
    spelling = {label_key(label): label for label in labels}
    return {
        label if label in labels else spelling.get(label_key(label), label): text
        for label, text in given.items()
    }


def redescribe(spec: TaskSpec, given: Mapping[str, str]) -> TaskSpec:
    """Replaces descriptions, and adds the labels that are new."""
    if spec.kind == "regression":
        if list(given) != [HIGH]:
            raise UserError(
                f"Regression takes one description, of the high end: --describe {HIGH}=TEXT."
            )
        return replace(spec, descriptions=(given[HIGH],))
    merged = dict(zip(spec.labels, spec.descriptions, strict=True)) | matched(given, spec.labels)
    return replace(spec, labels=tuple(merged), descriptions=tuple(merged.values()), prompt=None)


def make_spec(
    data: Dataset,
    given: Mapping[str, str],
    *,
    template: str | None = None,
    earlier: TaskSpec | None = None,
    without: Collection[str] = (),
    lone_description: bool = False,
) -> TaskSpec:
    """Returns the task of a data set, with the descriptions that are `given` and a `template`.

    `earlier` is the task of the model that training continues. Its labels are kept, but for those
    in `without`. With `lone_description`, the last label described goes last, where the paper's
    recipe reads it.
    """
    if data.kind == "regression":
        return _regression_spec(data, given, earlier)
    kept = [label for label in earlier.labels if label not in without] if earlier else []
    labels = list(dict.fromkeys([*kept, *data.labels]))
    if data.pair and data.kind == "classification" and not given and template is None:
        if earlier and earlier.is_inference and len(labels) == len(earlier.labels):
            return earlier
        if not (earlier and earlier.descriptions) and (order := _inference_order(labels)):
            return TaskSpec("classification", order, pair=True)

    given = matched(_as_renamed(given, data), labels)
    if data.is_label_guessed and len(given) > 1 and given.keys().isdisjoint(labels):
        raise NoLabels(
            f"No row has any of the described labels: {listed(data.roles['label'])} holds "
            f"{listed(data.labels, 3)}. If it is the label, describe those.\n"
            "To label some rows: efl label DATA -o PROJECT"
        )
    if unseen := [label for label in given if label not in labels]:
        logger.warning("Described, but with no rows: %s. Check the spelling.", listed(unseen))
        labels += unseen
    if lone_description and given and len(labels) == 2:
        labels.sort(key=list(given)[-1].__eq__)
    known = dict(zip(earlier.labels, earlier.descriptions, strict=False)) if earlier else {}
    known |= given
    if mute := [label for label in labels if label not in known and says_nothing(label)]:
        logger.warning(
            "The labels %s say nothing of their classes. Descriptions help: "
            '--describe "%s=A sentence that is true of such a text."',
            listed(mute),
            printable(mute[-1]),
        )
    texts = [known[x] if x in known else from_name(x, template or TEMPLATE) for x in labels]
    return TaskSpec(data.kind, tuple(labels), tuple(texts), data.pair)


def _as_renamed(given: Mapping[str, str], data: Dataset) -> dict[str, str]:
    """Lets a label be described under the number or the prefix that it has in the file."""
    names = {label_key(written): name for written, name in data.renamed.items()}
    return {
        label if label in data.labels else names.get(label_key(label), label): text
        for label, text in given.items()
    }


def _regression_spec(data: Dataset, given: Mapping[str, str], earlier: TaskSpec | None) -> TaskSpec:
    values = [e.label for e in data.examples if isinstance(e.label, float | int)]
    values += earlier.value_range or () if earlier else ()
    default = () if data.pair else ("This example scores high.",)
    descriptions = earlier.descriptions if earlier else default
    spec = TaskSpec("regression", (), descriptions, data.pair, (min(values), max(values)))
    if not (given or earlier or data.pair):
        logger.warning('A description helps: --describe "%s=What is true of a high score."', HIGH)
    return redescribe(spec, given) if given else spec
