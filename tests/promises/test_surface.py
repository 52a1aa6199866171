"""The public names and flags. A line of surface.txt may be added, and never changed or removed."""

import argparse
import inspect
from dataclasses import fields
from pathlib import Path

import efl_fairseq
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.hub import HubInterface
from efl_fairseq.cli.main import build_parser

ROOT = Path(__file__).parents[2]
METHODS = ("fit", "predict", "predict_proba", "score", "save", "load")


def commands():
    (chooser,) = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, parser in chooser.choices.items():
        yield " ".join(["efl", name, *(a.dest.upper() for a in parser._get_positional_actions())])
        for action in parser._get_optional_actions()[1:]:
            yield from (f"efl {name} {flag}" for flag in action.option_strings)
            yield from (f"efl {name} {action.option_strings[0]} {c}" for c in action.choices or ())


def plugin():
    from efl_fairseq import plugin  # noqa: I001
    from fairseq import criterions, models, tasks

    registries = {
        "task": tasks.TASK_REGISTRY,
        "criterion": criterions.CRITERION_REGISTRY,
        "arch": models.ARCH_MODEL_REGISTRY,
    }
    for flag, registry in registries.items():
        ours = (name for name, kind in registry.items() if kind.__module__.startswith("efl_"))
        yield from (f"fairseq-train --{flag} {name}" for name in ours)
    task, model = tasks.TASK_DATACLASS_REGISTRY, models.MODEL_DATACLASS_REGISTRY
    for config in (task["entailment_fewshot"], model["efl_roberta"]):
        names = {field.name for field in fields(config)} - {"_name", "data"}
        yield from (f"fairseq-train --{name.replace('_', '-')}" for name in names)
    yield from (f"zoo {name}" for name in plugin.EflRobertaModel.hub_models())


def parameters(title, function):
    yield title
    for place, (name, given) in enumerate(inspect.signature(function).parameters.items()):
        where = "keyword" if given.kind == given.KEYWORD_ONLY else f"place {place}"
        if name != "self":
            yield f"{title} {name} ({where})"


def python():
    yield from efl_fairseq.__all__
    for kind in (efl_fairseq.EntailmentClassifier, efl_fairseq.EntailmentRegressor):
        yield from parameters(kind.__name__, kind)
        for name in filter(dir(kind).__contains__, METHODS):
            yield from parameters(f"{kind.__name__}.{name}", getattr(kind, name))
    yield from parameters("from_pretrained", efl_fairseq.EflRobertaModel.from_pretrained)
    for name in ("predict", "predict_proba"):
        yield from parameters(f"hub.{name}", getattr(Classifier, name))
    for name in ("encode", "extract_features", "predict", "predict_proba"):
        yield from parameters(f"torch.hub.{name}", getattr(HubInterface, name))


def scripts():
    for pattern in ("examples/**/*.sh", "examples/**/*.py", "preprocess/*.py"):
        yield from (path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))


def surface():
    return {*commands(), *plugin(), *python(), *scripts()}


def test_nothing_public_has_gone_and_all_that_is_new_is_pinned():
    pinned, public = (
        set(Path(__file__).with_name("surface.txt").read_text().splitlines()),
        surface(),
    )
    assert sorted(pinned - public) == [], "Programs rely on these. Bring them back."
    assert sorted(public - pinned) == [], (
        "Add these to surface.txt, if they are meant to be public."
    )
