"""Checkpoints known by name, in the style of fairseq's zoo, and where they are on the Hub."""

DEFAULT = "roberta.large.mnli"
NAMED = {
    DEFAULT: "FacebookAI/roberta-large-mnli",
    "roberta.large": "FacebookAI/roberta-large",
    "roberta.base": "FacebookAI/roberta-base",
    "xlmr.large.xnli": "joeddav/xlm-roberta-large-xnli",
    "xlmr.large": "FacebookAI/xlm-roberta-large",
    "xlmr.base": "FacebookAI/xlm-roberta-base",
    "mpnet.base": "sentence-transformers/all-mpnet-base-v2",
    "minilm.l12": "sentence-transformers/all-MiniLM-L12-v2",
    "minilm.l6": "sentence-transformers/all-MiniLM-L6-v2",
    "minilm.multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def embedder_for(*, multilingual: bool) -> str:
    return "minilm.multilingual" if multilingual else "mpnet.base"


def student_for(*, multilingual: bool) -> str:
    return "minilm.multilingual" if multilingual else "minilm.l12"
