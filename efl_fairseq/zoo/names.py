"""Checkpoints known by name, in the style of fairseq's zoo, and where they are on the Hub."""

DEFAULT = "roberta.large.mnli"
NAMED = {
    DEFAULT: "FacebookAI/roberta-large-mnli",
    "roberta.large": "FacebookAI/roberta-large",
    "roberta.base": "FacebookAI/roberta-base",
    "xlmr.large.xnli": "joeddav/xlm-roberta-large-xnli",
    "xlmr.large": "FacebookAI/xlm-roberta-large",
    "xlmr.base": "FacebookAI/xlm-roberta-base",
}
