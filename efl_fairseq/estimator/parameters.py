"""Checks an estimator's parameters, which may be any Python value, and makes Options of them."""

import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from efl_fairseq.classifier.storing import Stored
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.descriptions import TEMPLATE, from_name
from efl_fairseq.corpus.inputs import as_list
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.corpus.targets import Targets, name_of
from efl_fairseq.errors import UserError, listed
from efl_fairseq.training.continue_model import BALANCED, inherited_recipe
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.names import NAMED

logger = logging.getLogger(__name__)

# The classifier's parameters that may be dicts by label.
BY_LABEL = ("descriptions", "class_weight", "class_prior")


def options_from(given: Mapping[str, Any]) -> Options:
    """Returns the Options that the parameters ask for, apart from those that name labels."""
    if not isinstance(given["template"], str | None):
        raise _wrong("template", given["template"], 'a sentence, such as "It is about {}."')
    for name in ("pairs", "none_of_these", "warm_start"):
        if given[name] not in (None, True, False):
            raise _wrong(name, given[name], "True or False")
    effort, seed = given["effort"], given["random_state"]
    if effort is not None and not (isinstance(effort, int | float) and 0 <= effort <= 1):
        raise _wrong("effort", effort, "a share from 0 to 1")
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**31)
    model = _place("model", given["model"])
    device, precision = placement(given["device"], given["precision"])
    numbers = ("epochs", "learning_rate", "max_rows", "max_minutes")
    return Options(
        str(given["recipe"]),
        None if model == "auto" else model,
        _place("embedder", given["embedder"] or "none"),
        **{name: _plain(given[name]) for name in numbers},
        seed=int(seed) % 2**31,
        device=device,
        precision=precision,
        none_of_these=bool(given["none_of_these"]),
        effort=effort,
        warm_start=False,
        progress=bool(given["verbose"]),
    )


def of_model(stored: Stored, spec: TaskSpec, source: str) -> dict[str, Any]:
    """Returns the parameters that train a model like this one, and know nothing of its rows."""
    about = stored.about
    # A frozen model lends its untrained parts. Tuned weights have seen the rows, so a new fit goes
    # back to where they began. Of a local checkpoint, only the folder's name was recorded.
    start = source if stored.frozen else about.get("started_from", "auto")
    if not (stored.frozen or start in NAMED or "/" in start):
        start = "auto"
    chosen = {"model": start, "pairs": spec.pair, "recipe": inherited_recipe(stored)}
    chosen["random_state"] = about.get("seed", 1)
    if spec.kind == "regression":
        return chosen | {"descriptions": spec.descriptions[0] if spec.descriptions else None}
    targets = Targets.of_model(spec, about)
    classes = dict(zip(targets.names, targets.classes, strict=True))
    descriptions = dict(zip(spec.labels, spec.descriptions, strict=False))
    by_name = (descriptions, about.get("class_weight", {}), about.get("class_shares", {}))
    for parameter, values in zip(BY_LABEL, by_name, strict=True):
        chosen[parameter] = {classes[x]: v for x, v in values.items() if x in classes} or None
    if about.get(BALANCED):
        chosen["class_weight"] = BALANCED
    return chosen | {"none_of_these": bool(about.get("none_of_these"))}


def for_classes(given: Mapping[str, Any], classes: Sequence[Any]) -> dict[str, Any]:
    """Returns the parameters that name labels, keyed by `classes` and cut down to them.

    Some of scikit-learn's tools replace the sorted labels by 0, 1, 2 before they fit a clone, and
    leave its parameters as they are. The keys are then replaced in the same way.
    """
    chosen = {name: given[name] for name in BY_LABEL}
    if not isinstance(chosen["descriptions"], Mapping | None):
        raise UserError("descriptions must be a dict from each label to its sentence.")
    dicts = {name: value for name, value in chosen.items() if isinstance(value, Mapping)}
    labels = list(dict.fromkeys(_plain(label) for value in dicts.values() for label in value))
    by_key = {label_key(name_of(value)): value for value in classes}
    matches: dict[Any, Any] = {
        label: label if label in classes else by_key.get(label_key(name_of(label)))
        for label in labels
    }
    if None in matches.values() and set(classes) - set(matches.values()):
        matches = _encoded(labels, classes) or matches
    elif _may_be_codes(labels, classes):
        raise UserError(
            "The parameters name the labels by strings of digits, and y holds numbers, which may "
            "be scikit-learn's codes for them. Name the labels by numbers, here and in y."
        )
    for name, values in dicts.items():
        chosen[name] = {matches[x]: v for x, v in values.items() if matches[x] in classes}
        unused = [label for label in values if matches[label] is None]
        # A fold may lack a class. While another class is left out, though, it may be a slip.
        if unused and name != "descriptions" and len(chosen[name]) < len(classes):
            raise UserError(f"{name} names {listed(unused)}, which no row has. Check the spelling.")
        if unused and name == "descriptions":
            logger.warning(
                "Described, but with no rows: %s. Check the spelling. To predict a label from its "
                "description alone, name it in partial_fit(X, y, classes=...).",
                listed(unused),
            )
    return chosen


def _may_be_codes(labels: Sequence[Any], classes: Sequence[Any]) -> bool:
    """Returns whether 0, 1, 2 could be read as the labels "0", "1", "2" or as other ones."""
    codes = range(len(labels))
    # As strings, "10" is sorted before "2".
    return len(labels) > 10 and set(classes) == set(codes) and set(labels) == set(map(str, codes))


def _encoded(labels: Sequence[Any], classes: Sequence[Any]) -> dict[Any, int] | None:
    """Returns each label's code, if `classes` can only be the codes of these labels."""
    if not all(type(value) is int and value >= 0 for value in classes):
        return None
    are_strings = {isinstance(label, str) for label in labels}
    if len(are_strings) == 1 and max(classes) == len(labels) - 1:
        return {label: code for code, label in enumerate(sorted(labels))}
    if True in are_strings:
        raise UserError(
            f"The parameters name the labels {listed(labels)}, and y holds "
            f"{listed(sorted(classes))}. Name the labels as y does. Where scikit-learn encodes y, "
            "as in cross_val_predict, describe every class and no other."
        )
    return None


def candidates(
    asked: Mapping[str, Any],
    targets: Targets,
    meant: Sequence[Any],
    template: str | None,
    earlier: TaskSpec | None,
) -> dict[str, list[str]]:
    """Returns the descriptions that a continued model does not have yet, by the classes' names.

    To describe a class is to say that it is `meant`, even if it has no rows.
    """
    known = dict(zip(earlier.labels, earlier.descriptions, strict=False)) if earlier else {}
    described = {targets.name(x): sentences(v) for x, v in (asked["descriptions"] or {}).items()}
    new = {name: texts for name, texts in described.items() if texts != [known.get(name)]}
    for name in map(targets.name, meant):
        new.setdefault(name, [known.get(name) or from_name(name, template or TEMPLATE)])
    return new


def by_name(amounts: Any, targets: Targets) -> Any:
    """Returns a dict by label as a dict by the classes' names, and anything else as it is."""
    if not isinstance(amounts, Mapping):
        return _plain(amounts)
    return {targets.name(label): _plain(amount) for label, amount in amounts.items()}


def class_shares(prior: Any, targets: Targets) -> dict[str, float]:
    """Returns `class_prior` by the classes' names. A sequence is in the order of `classes_`."""
    if isinstance(prior, Mapping):
        return dict(by_name(prior, targets))
    if len(shares := as_list(prior, "class_prior")) != len(targets.names):
        raise _wrong("class_prior", prior, f"a share for each of the {len(targets.names)} classes")
    return dict(zip(targets.names, shares, strict=True))


def row_weights(sample_weight: Any, rows: int) -> list[float]:
    """Returns a weight for each row. As in scikit-learn, one number stands for all."""
    try:
        weights = np.asarray(1 if sample_weight is None else sample_weight, dtype=float)
        is_sound = weights.shape in ((), (rows,)) and np.isfinite(weights).all()
    except (TypeError, ValueError):
        is_sound = False
    if not is_sound or (weights < 0).any():
        raise UserError(f"sample_weight must be a number of 0 or more for each of the {rows} rows.")
    return list(np.broadcast_to(weights, rows).tolist())


def placement(device: Any, precision: Any) -> tuple[str, str]:
    """Returns the device and the precision by name. A device may be named as torch names it."""
    if isinstance(device, Integral) and not isinstance(device, bool):
        device = "cpu" if device < 0 else f"cuda:{device}"
    if not isinstance(device, str | torch.device | None):
        raise _wrong("device", device, '"auto", "cpu" or "cuda"')
    return str(device or "auto"), str(precision or "auto")


def sentences(described: Any) -> list[str]:
    """Returns the candidates in one label's description."""
    texts = list(described) if isinstance(described, list | tuple) else [described]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise UserError("Each description must be one string, or a list of them to choose from.")
    return list(dict.fromkeys(texts))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _place(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _wrong(name, value, 'a model\'s name or folder, or "auto"')
    return os.path.expanduser(value)  # noqa: PTH111 - A Path would rewrite a name on the Hub.


def _wrong(name: str, value: Any, wanted: str) -> UserError:
    return UserError(f"{name} is {value!r}. Give {wanted}.")
