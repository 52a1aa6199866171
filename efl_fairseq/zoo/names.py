"""Checkpoints known by name, in the style of fairseq's zoo, and where they are on the Hub."""

import logging
import re

from efl_fairseq.corpus.spec import TaskSpec

logger = logging.getLogger(__name__)

# The checkpoint of the paper's recipe.
DEFAULT = "roberta.large.mnli"
# What reads descriptions where there are no labels to learn from.
ZERO_SHOT = "deberta.base.zeroshot"
# DeBERTa reads only English, and cannot tell neutral from contradiction.
MULTILINGUAL, THREE_WAY = "xlmr.large.xnli", "roberta.large.mnli"
# Each is held to one commit, so that a command gives the same weights on every machine.
_ZOO = {
    "deberta.base.zeroshot": (
        "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
        "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
    ),
    "deberta.large.zeroshot": (
        "MoritzLaurer/deberta-v3-large-zeroshot-v2.0",
        "cf44676c28ba7312e5c5f8f8d2c22b3e0c9cdae2",
    ),
    "roberta.large.mnli": (
        "FacebookAI/roberta-large-mnli",
        "2a8f12d27941090092df78e4ba6f0928eb5eac98",
    ),
    "roberta.large": ("FacebookAI/roberta-large", "722cf37b1afa9454edce342e7895e588b6ff1d59"),
    "roberta.base": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "xlmr.large.xnli": (
        "joeddav/xlm-roberta-large-xnli",
        "b227ee8435ceadfa86dc1368a34254e2838bf242",
    ),
    "xlmr.large": ("FacebookAI/xlm-roberta-large", "c23d21b0620b635a76227c604d44e43a9f0ee389"),
    "xlmr.base": ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"),
    "mpnet.base": (
        "sentence-transformers/all-mpnet-base-v2",
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    ),
    "e5.base": ("intfloat/e5-base-v2", "f52bf8ec8c7124536f0efb74aca902b2995e5bcd"),
    "minilm.l12": (
        "sentence-transformers/all-MiniLM-L12-v2",
        "a50ef00143b4d5391434df20ae11632588ac25be",
    ),
    "minilm.l6": (
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "minilm.multilingual": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}
NAMED = {name: repository for name, (repository, _) in _ZOO.items()}
PINNED = dict(_ZOO.values())
# Prompts that a checkpoint's model card asks for, and that its files do not state.
UNSTATED_PROMPTS = {
    r"(intfloat/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?": "query: ",
}


def hub_source(name: str) -> tuple[str, str | None]:
    """Returns the repository and the revision of NAME or NAME@REVISION. None is the newest."""
    name, _, revision = name.partition("@")
    repository = NAMED.get(name, name)
    return repository, revision or PINNED.get(repository)


def unstated_prompt(name: str) -> str:
    """Returns the prompt for a name on the Hub, or for a folder that is named after one."""
    known = UNSTATED_PROMPTS.items()
    return next((text for names, text in known if re.fullmatch(names, name, re.IGNORECASE)), "")


def entailment_for(usual: str, spec: TaskSpec | None, *, foreign: bool) -> str:
    """Returns a recipe's `usual` entailment model, or another where that cannot do the task."""
    if foreign:
        logger.info("The texts do not look like English, so %s reads them.", MULTILINGUAL)
        return MULTILINGUAL
    return THREE_WAY if spec and spec.is_inference and spec.outputs == 3 else usual


def embedder_for(*, multilingual: bool) -> str:
    """Returns the embedder that is tuned beside an entailment model."""
    return "minilm.multilingual" if multilingual else "mpnet.base"


def student_for(*, multilingual: bool) -> str:
    """Returns the small encoder that a model is distilled into."""
    return "minilm.multilingual" if multilingual else "minilm.l12"
