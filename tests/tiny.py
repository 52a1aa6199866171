"""Tiny random checkpoints in the Hugging Face layout, and rows that they can learn."""

import csv
import itertools
import json
import random
import string
from dataclasses import replace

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
DEBERTA = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 16,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
    "pooler_hidden_size": 64,
}
# Random weights need far more training than a real checkpoint.
LEARN = ("--recipe", "blend", "--epochs", "40", "--learning-rate", "2e-3")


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
            sentence_iterator=iter([*_corpus(), *["> / <"] * 20]),
            model_writer=file,
            vocab_size=90,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.bpe.model"))
    return len(model) + 2


def _write_unigram(folder):
    """DeBERTa's tokenizer, whose special tokens are also pieces that a text can spell."""
    specials = ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]
    words = sorted({word.strip(".") for text in _corpus() for word in text.split()})
    pieces = [(token, 0.0) for token in specials] + [(f"▁{word}", -3.0) for word in words]
    pieces += [(letter, -6.0) for letter in "▁" + string.ascii_letters + string.punctuation]
    tokenizer = transformers.DebertaV2Tokenizer(vocab=pieces, unk_id=3)
    tokenizer.save_pretrained(folder)
    return len(tokenizer)


def write_deberta(folder, *, classes=("entailment", "not_entailment"), **settings):
    """A DeBERTa-v3, unless `settings` change it. Distances past 8 share buckets."""
    return write_checkpoint(folder, classes=classes, family="deberta-v2", **DEBERTA | settings)


def write_checkpoint(folder, *, classes=NLI, family="roberta", layers=3, **settings):
    """`classes=None` gives a plain model with its language-model head. Returns the reference."""
    folder.mkdir(parents=True, exist_ok=True)
    writers = {"roberta": _write_bpe, "deberta-v2": _write_unigram}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=writers.get(family, _write_sentencepiece)(folder),
        hidden_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=130,
        layer_norm_eps=1e-5,
        initializer_range=0.15,
        hidden_dropout_prob=0.01,
        attention_probs_dropout_prob=0.01,
        id2label=dict(enumerate(classes or "ab")),
        label2id={name: index for index, name in enumerate(classes or "ab")},
        **{"type_vocab_size": 1} | settings,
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


def write_embedder(folder, family="bert"):
    """A sentence encoder, with BERT's WordPiece tokenizer. Returns the reference."""
    folder.mkdir(parents=True, exist_ok=True)
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"] if family == "bert" else [*SPECIALS, "[UNK]"]
    words = sorted({word.strip(".") for text in _corpus() for word in text.lower().split()})
    vocabulary = {piece: index for index, piece in enumerate([*specials, ".", *words])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    inner.normalizer = tokenizers.normalizers.BertNormalizer()
    inner.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    inner.add_special_tokens(specials)
    inner.save(str(folder / "tokenizer.json"))
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=96,
        max_position_embeddings=200,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(config).eval()
        if family == "mpnet":
            model.encoder.relative_attention_bias.weight.data.normal_()
    model.save_pretrained(folder)
    return model


def write_csv(path, examples, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        labels = (json.dumps(e.label) if isinstance(e.label, tuple) else e.label for e in examples)
        texts = (filter(None, (e.text, e.second)) for e in examples)
        rows = ([*row, label] for row, label in zip(texts, labels, strict=True))
        csv.writer(file).writerows([header, *rows])
    return path


def many_labels(count, each, seed=0):
    """Each label is a pair of words, and its texts hold both."""
    rng, words = random.Random(seed), " ".join(WORDS.values()).split()
    names = random.Random(0).sample(list(itertools.combinations(words, 2)), count)
    return [
        Example(" ".join(rng.sample([*name, rng.choice(FILLER)], 3)), " ".join(name))
        for _ in range(each)
        for name in names
    ]


def tagged(each, seed=0):
    """Multi-label rows: one label, or the first two together."""
    rows = tickets(each, seed=seed)
    joined = zip(rows[::3], rows[1::3], strict=True)
    both = [Example(f"{a.text} {b.text}", (a.label, b.label)) for a, b in joined]
    return [replace(row, label=(row.label,)) for row in rows] + both
