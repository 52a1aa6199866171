"""Checkpoints known by name, in the style of fairseq's zoo, and where they are on the Hub."""

import re

# The checkpoint of the paper's recipe.
DEFAULT = "roberta.large.mnli"
# What reads descriptions where there are no labels to learn from.
ZERO_SHOT = "deberta.base.zeroshot"
NAMED = {
    ZERO_SHOT: "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    "deberta.large.zeroshot": "MoritzLaurer/deberta-v3-large-zeroshot-v2.0",
    DEFAULT: "FacebookAI/roberta-large-mnli",
    "roberta.large": "FacebookAI/roberta-large",
    "roberta.base": "FacebookAI/roberta-base",
    "xlmr.large.xnli": "joeddav/xlm-roberta-large-xnli",
    "xlmr.large": "FacebookAI/xlm-roberta-large",
    "xlmr.base": "FacebookAI/xlm-roberta-base",
    "mpnet.base": "sentence-transformers/all-mpnet-base-v2",
    "e5.base": "intfloat/e5-base-v2",
    "minilm.l12": "sentence-transformers/all-MiniLM-L12-v2",
    "minilm.l6": "sentence-transformers/all-MiniLM-L6-v2",
    "minilm.multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# Prompts that a checkpoint's model card asks for, and that its files do not state.
UNSTATED_PROMPTS = {
    r"(intfloat/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?": "query: ",
}


def unstated_prompt(name: str) -> str:
    """For a name on the Hub, or a folder named after one."""
    known = UNSTATED_PROMPTS.items()
    return next((text for names, text in known if re.fullmatch(names, name, re.IGNORECASE)), "")


def embedder_for(*, multilingual: bool) -> str:
    return "minilm.multilingual" if multilingual else "mpnet.base"


def student_for(*, multilingual: bool) -> str:
    return "minilm.multilingual" if multilingual else "minilm.l12"
