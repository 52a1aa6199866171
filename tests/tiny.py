"""Tiny random checkpoints in the Hugging Face layout, and rows that they can learn."""

import csv
import random

import sentencepiece
import tokenizers
import torch
import transformers

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec

WORDS = {
    "billing": "invoice refund charge payment price receipt",
    "delivery": "parcel courier shipping late address tracking",
    "login": "password account locked reset email code",
}
FILLER = ["my", "the", "please", "help", "with", "this", "today", "again", "problem", "about"]
NLI = ("contradiction", "neutral", "entailment")
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
# Random weights need far more training than a real checkpoint.
LEARN = ("--epochs", "40", "--learning-rate", "2e-3")


def sentence(label, rng):
    words = rng.sample(WORDS[label].split(), 3) + rng.sample(FILLER, rng.randint(1, 4))
    return " ".join(rng.sample(words, len(words)))


def tickets(each=4, labels=tuple(WORDS), seed=0):
    rng = random.Random(seed)
    named = [label for _ in range(each) for label in labels]
    return [Example(sentence(label, rng), label, row=i) for i, label in enumerate(named, 1)]


def ticket_spec(labels=tuple(WORDS), kind="classification"):
    return TaskSpec(kind, tuple(labels), tuple(f"This example is {label}." for label in labels))


def _corpus():
    return [e.text for e in tickets(40)] + [f"This example is {x}. It was great" for x in WORDS] * 9


def _write_bpe(folder):
    inner = tokenizers.ByteLevelBPETokenizer()
    inner.train_from_iterator(_corpus(), 500, special_tokens=SPECIALS, show_progress=False)
    inner.add_special_tokens(["<mask>"])
    inner.save(str(folder / "tokenizer.json"))
    return inner.get_vocab_size()


def _write_sentencepiece(folder):
    with (folder / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(_corpus()),
            model_writer=file,
            vocab_size=90,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.bpe.model"))
    return len(model) + 2


def write_checkpoint(folder, *, classes=NLI, family="roberta", layers=3):
    """`classes=None` gives a plain model with its language-model head. Returns the reference."""
    folder.mkdir(parents=True, exist_ok=True)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=_write_bpe(folder) if family == "roberta" else _write_sentencepiece(folder),
        hidden_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=130,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        initializer_range=0.15,
        hidden_dropout_prob=0.01,
        attention_probs_dropout_prob=0.01,
        id2label=dict(enumerate(classes or "ab")),
        label2id={name: index for index, name in enumerate(classes or "ab")},
    )
    kind = "AutoModelForSequenceClassification" if classes else "AutoModelForMaskedLM"
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = getattr(transformers, kind).from_config(config).eval()
        # Biases start at zero, which would hide one that was lost in conversion.
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.data.normal_(std=0.05)
    model.save_pretrained(folder)
    return model


def write_csv(path, examples, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ([e.text, *([e.second] if e.second else []), e.label] for e in examples)
        csv.writer(file).writerows([header, *rows])
    return path
