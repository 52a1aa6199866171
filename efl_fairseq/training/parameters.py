"""An estimator's parameters, which may be any Python value, checked and made into Options."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch

from efl_fairseq.errors import UserError
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.names import DEFAULT


def options_from(given: Mapping[str, Any], seed: int) -> Options:
    if not isinstance(given["template"], str | None):
        raise _wrong("template", given["template"], 'a sentence, such as "It is about {}."')
    for name in ("pairs", "none_of_these"):
        if given[name] not in (None, True, False):
            raise _wrong(name, given[name], "True or False")
    effort = given["effort"]
    if effort is not None and not (isinstance(effort, int | float) and 0 <= effort <= 1):
        raise _wrong("effort", effort, "a share from 0 to 1")
    model = _place("model", given["model"])
    device, precision = placement(given["device"], given["precision"])
    numbers = ("epochs", "learning_rate", "max_rows", "max_minutes")
    return Options(
        given["recipe"],
        # As for the command, the usual model goes by the texts' language.
        None if model == DEFAULT else model,
        _place("embedder", given["embedder"] or "none"),
        **{name: _plain(given[name]) for name in numbers},
        seed=seed,
        device=device,
        precision=precision,
        none_of_these=bool(given["none_of_these"]),
        progress=bool(given["verbose"]),
    )


def placement(device: Any, precision: Any) -> tuple[str, str]:
    """A device may be named as torch and transformers name it."""
    if isinstance(device, Integral) and not isinstance(device, bool):
        device = "cpu" if device < 0 else f"cuda:{device}"
    if not isinstance(device, str | torch.device | None):
        raise _wrong("device", device, '"auto", "cpu" or "cuda"')
    return str(device or "auto"), str(precision or "auto")


def sentences(described: Any) -> list[str]:
    texts = list(described) if isinstance(described, list | tuple) else [described]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise UserError("Each description must be one string, or a list of them to choose from.")
    return list(dict.fromkeys(texts))


def check_even(sample_weight: Any) -> None:
    if sample_weight is not None and len(np.unique(sample_weight)) > 1:
        raise UserError(
            "Rows cannot be given different weights. Leave out sample_weight, and any rows that "
            "should not count."
        )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _place(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _wrong(name, value, "a model's name or folder")
    return os.path.expanduser(value)  # noqa: PTH111 - A Path would rewrite a name on the Hub.


def _wrong(name: str, value: Any, wanted: str) -> UserError:
    return UserError(f"{name} is {value!r}. Give {wanted}.")
