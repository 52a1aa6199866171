"""Published checkpoints as parts, against their own libraries. It downloads 4 GB.

EFL_REAL_MODELS=1 pytest -s tests/classifier/test_real_parts.py
"""

import os

import pytest
import torch
import transformers

from efl_fairseq.classifier.parts.opening import open_library, open_part
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.zoo.hf_hub import download

pytestmark = pytest.mark.skipif(not os.environ.get("EFL_REAL_MODELS"), reason="large downloads")

TEXTS = ["The striker scored twice.", "Add salt and simmer.", "Shares fell 3% in Zürich."]
SPEC = TaskSpec(
    "classification",
    ("sport", "food", "money"),
    ("This is about sport.", "This is about food.", "This is about money."),
)


def check(name, ours, theirs):
    difference = float((ours - torch.as_tensor(theirs)).abs().max())
    print(f"\n{name}: at most {difference:.1e} apart on {len(ours)} texts")
    assert difference < 1e-4


def test_bart_agrees_with_the_zero_shot_pipeline():
    name = "facebook/bart-large-mnli"
    part = open_part(name, "entailment", "cpu", "fp32")
    ours = part.read([*map(Example, TEXTS)], SPEC)["logits"].softmax(1)
    classify = transformers.pipeline("zero-shot-classification", name, device="cpu")
    rows = classify(TEXTS, list(SPEC.descriptions), hypothesis_template="{}")
    by_name = [dict(zip(row["labels"], row["scores"], strict=True)) for row in rows]
    check(name, ours, [[row[described] for described in SPEC.descriptions] for row in by_name])
    assert ours.argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["deberta.base.zeroshot", "deberta.large.zeroshot"])
@torch.no_grad()
def test_deberta_agrees_with_transformers_on_a_short_text_and_a_long_one(name):
    part, folder = open_part(name, "entailment", "cpu", "fp32"), download(name)
    assert isinstance(part, PackedPart) and not part.multilingual
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype="float32")
    texts, spec = (
        [TEXTS[2], " ".join(TEXTS * 26)],
        TaskSpec("multilabel", ("sport",), SPEC.descriptions[:1]),
    )
    inputs = [tokenizer(text, spec.descriptions[0], return_tensors="pt") for text in texts]
    assert 400 < inputs[1].input_ids.shape[1] <= 512
    logits = torch.cat([model(**row).logits for row in inputs])
    check(
        name, part.read([*map(Example, texts)], spec)["logits"][:, 0], logits[:, 0] - logits[:, 1]
    )


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("intfloat/e5-small-v2", "query: "),
        ("intfloat/e5-base-v2", "query: "),
        ("sentence-transformers/all-mpnet-base-v2", ""),
    ],
)
def test_a_packed_embedder_agrees_with_sentence_transformers(name, prompt):
    from sentence_transformers import SentenceTransformer

    texts = [*TEXTS, "The last one runs past the length limit. " * 60]
    part = open_part(name, "embedder", "cpu", "fp32")
    assert isinstance(part, PackedPart)
    library = SentenceTransformer(name, device="cpu")
    theirs = library.encode(texts, prompt=prompt, batch_size=1, normalize_embeddings=True)
    check(name, part.read([*map(Example, texts)], SPEC)["vector"], theirs)
    unpacked = open_library(name, "embedder", name)
    check(f"{name}, unpacked", unpacked.read([*map(Example, TEXTS)], SPEC)["vector"], theirs[:-1])
