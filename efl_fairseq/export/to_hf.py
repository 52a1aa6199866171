"""Exports one encoder and its head as a standard transformers folder.

That is the whole of a student, and less than the whole of most other models. The card says only
what is true of the folder, and how far its answers are from the model's.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import transformers
from torch import Tensor

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import probabilities
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.formulation import DescriptionFormulation, log_odds
from efl_fairseq.classifier.frozen import ENTAILMENT, Frozen
from efl_fairseq.classifier.loading import NLI_LABELS
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.storing import without_estimate
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError
from efl_fairseq.export import report
from efl_fairseq.export.layout import with_template
from efl_fairseq.files import write_json, write_text
from efl_fairseq.network.families import FAMILIES
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.card import CardPart
from efl_fairseq.zoo.folder import WEIGHTS, write_weights
from efl_fairseq.zoo.hf_names import their_config, their_name
from efl_fairseq.zoo.manifest import Calibration

logger = logging.getLogger(__name__)

FILES = ("config.json", WEIGHTS, "tokenizer.json", "tokenizer_config.json")
ARCHITECTURES = {
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "bert": "Bert",
    "mpnet": "MPNet",
    "deberta-v2": "DebertaV2",
}
# transformers takes a pass for each text and label, so with many labels fewer texts are checked.
MOST_PAIRS, PAIRS_AT_ONCE = 1000, 16

WHOLE = "--recipe paper and `efl distill` make models that a transformers folder can hold."

ZERO_SHOT = """\
import json
from pathlib import Path

from transformers import pipeline

about = json.loads(Path("exported/export.json").read_bytes())
classify = pipeline("zero-shot-classification", model="exported")
ranked = classify("Some text.", about["descriptions"], hypothesis_template="{{}}"{more})
label = about["labels"][about["descriptions"].index(ranked["labels"][0])]
"""
PLAIN = """\
from transformers import pipeline

classify = pipeline("text-classification", model="exported")
classify({example}, top_k=None, truncation=True)
"""


def export(
    classifier: Classifier, folder: Path, samples: Sequence[Example]
) -> tuple[report.Agreement, str]:
    """Writes the folder. Returns how far it agrees with the model, and what it leaves behind."""
    scorer, spec = classifier.scorer, classifier.spec
    if isinstance(scorer, FineTuned):
        held, exported, remark = _of_finetuned(classifier, scorer)
    else:
        held, exported, remark = _of_frozen(cast(Frozen, scorer))
    temperature = exported.calibration.temperature
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    _write_tokenizer(held, folder)
    _config(held).save_pretrained(folder)
    write_weights(folder / WEIGHTS, _weights(held, temperature))

    samples = samples[: max(4, MOST_PAIRS // (len(spec.descriptions) or 1))]
    logger.info("Checking it on %d texts.", len(samples))
    shares = _probabilities(held, _logits(held, temperature, folder, samples))
    agreement = report.compare(spec, classifier.answer(samples), shares, exported.decide(shares))
    if spec.value_range:
        remark = f"{remark} Its score is a share of the model's range, from 0 to 1.".strip()
    parts = [CardPart.of_network(held.manifest)]
    record = report.ExportRecord(exported, parts, {"to": "hf"}, _usage(held), remark)
    record.write(folder, agreement)
    return agreement, remark


def _of_frozen(scorer: Frozen) -> tuple[FineTuned, Classifier, str]:
    """Returns the network that the folder holds, the model that this is, and a remark on it."""
    part = scorer.parts.get(ENTAILMENT)
    if part is None:
        raise UserError(f"transformers has no class for embedders alone. Use --to onnx. {WHOLE}")
    if not isinstance(part, PackedPart):
        raise UserError(f"The export would be {part.name}, unchanged. {WHOLE}")
    held = FineTuned(part.checkpoint, scorer.spec, part.name, device="cpu", precision="fp32")
    remark = (
        "A transformers folder holds only the entailment encoder, which this recipe leaves as it "
        f"was: it has learnt nothing from your rows. {WHOLE} ONNX keeps everything."
    )
    return held, Classifier(held), remark


def _of_finetuned(classifier: Classifier, scorer: FineTuned) -> tuple[FineTuned, Classifier, str]:
    """Returns the same three for a fine-tuned model. Its estimate stays only if nothing is lost."""
    head, formulation = scorer.manifest.scoring.head, scorer.formulation
    if head == "prompt":
        raise UserError(report.PROMPT_REFUSAL)
    if head == "embedding":
        raise UserError("transformers has no class for an embedder's head. Use --to onnx.")
    described = isinstance(formulation, DescriptionFormulation)
    # The head can take in the temperature where its logits are the labels' scores.
    direct = scorer.manifest.heads[head] == scorer.spec.outputs and not described
    kept = Calibration(classifier.calibration.temperature if direct and not scorer.embedder else 1)
    losses = {
        "embedder": scorer.embedder,
        "shortlist": scorer.shortlist,
        "calibration": classifier.calibration != kept,
        "one-pass scoring": described and cast(DescriptionFormulation, formulation).one_pass,
    }
    lost = " or ".join(name for name, present in losses.items() if present)
    if not lost:
        return scorer, classifier, ""
    what = "entailment encoder" if head == "entailment" else "classifier"
    remark = (
        f"A transformers folder holds only the {what}, without the model's {lost}. "
        "An ONNX export keeps everything."
    )
    return scorer, replace(without_estimate(classifier), calibration=kept), remark


def _config(held: FineTuned) -> Any:
    spec, encoder, tokenizer = held.spec, held.manifest.encoder, held.formulation.tokenizer
    settings = {"type_vocab_size": 1 if encoder.separator is None else 2} | their_config(encoder)
    kind = "xlm-roberta" if encoder.family == "roberta" and tokenizer.unigram else encoder.family
    kind = str(settings.pop("model_type", kind))
    names, problem = spec.labels or ("value",), "single_label_classification"
    if held.manifest.scoring.head == "entailment":
        names = NLI_LABELS[held.manifest.heads["entailment"]]
    elif spec.kind != "classification":
        # This makes the pipeline apply a sigmoid, which regression has too.
        problem = "multi_label_classification"
    return transformers.AutoConfig.for_model(
        kind,
        architectures=[f"{ARCHITECTURES[kind]}ForSequenceClassification"],
        vocab_size=encoder.vocabulary,
        hidden_size=encoder.width,
        num_hidden_layers=encoder.layers,
        num_attention_heads=encoder.attention_heads,
        intermediate_size=encoder.hidden_width,
        max_position_embeddings=encoder.position_rows,
        layer_norm_eps=encoder.norm_eps,
        bos_token_id=tokenizer.bos,
        pad_token_id=tokenizer.pad,
        eos_token_id=tokenizer.eos,
        id2label=dict(enumerate(names)),
        label2id={name: index for index, name in enumerate(names)},
        problem_type=problem,
        **settings,
    )


def _weights(held: FineTuned, temperature: float) -> dict[str, Tensor]:
    encoder, weights = held.manifest.encoder, {}
    for name, tensor in held.network.state_dict().items():
        if ".key_value." in name:
            for part, half in zip((".key.", ".value."), tensor.chunk(2), strict=True):
                theirs = their_name(name.replace(".key_value.", part), encoder.family)
                weights[theirs] = half.clone()
        elif name.startswith(f"heads.{held.manifest.scoring.head}.out."):
            weights[their_name(name, encoder.family)] = tensor / temperature
        else:
            weights[their_name(name, encoder.family)] = tensor
    if FAMILIES[encoder.family].token_types:
        # The first token type's row is already in the position table.
        name = f"{encoder.family}.embeddings.token_type_embeddings.weight"
        weights.setdefault(name, torch.zeros(1, encoder.width))
    return weights


def _write_tokenizer(held: FineTuned, folder: Path) -> None:
    ours, encoder = held.formulation.tokenizer, held.manifest.encoder
    tokenizer = with_template(ours, encoder.separators)
    types = [] if encoder.separator is None else ["token_type_ids"]
    write_text(folder / "tokenizer.json", tokenizer.to_str())
    ids = {"bos": ours.bos, "cls": ours.bos, "eos": ours.eos, "sep": ours.eos, "pad": ours.pad}
    config = {
        # The class that takes tokenizer.json as it is.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": held.formulation.limit,
        "model_input_names": ["input_ids", *types, "attention_mask"],
        "split_special_tokens": True,
    }
    named = {f"{name}_token": tokenizer.id_to_token(token) for name, token in ids.items()}
    write_json(folder / "tokenizer_config.json", config | named)


@torch.inference_mode()
def _logits(
    held: FineTuned, temperature: float, folder: Path, samples: Sequence[Example]
) -> Tensor:
    """Runs the folder as transformers loads it. The first batch must equal our own network's."""
    spec = held.spec
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows: list[Any] = [(row.text, row.second) if spec.pair else row.text for row in samples]
    if spec.descriptions and held.manifest.scoring.head == "entailment":
        premises = [" ".join(filter(None, (row.text, row.second))) for row in samples]
        rows = [(text, description) for text in premises for description in spec.descriptions]
    batches = []
    for start in range(0, len(rows), PAIRS_AT_ONCE):
        batch = rows[start : start + PAIRS_AT_ONCE]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        batches.append(model(**inputs).logits)
    first = tokenizer(rows[:PAIRS_AT_ONCE], truncation=True)["input_ids"]
    ours = held.network([TokenSequence(tuple(ids)) for ids in first])
    report.require_close(float((ours / temperature - batches[0]).abs().max()))
    return torch.cat(batches)


def _probabilities(held: FineTuned, logits: Tensor) -> np.ndarray:
    """Returns the probabilities as the pipelines compute them."""
    spec, formulation = held.spec, held.formulation
    if not isinstance(formulation, DescriptionFormulation):
        scores = formulation.scores(logits)
    elif spec.kind == "classification":
        scores = logits[:, -1]
    else:
        scores = log_odds(logits[:, [0, -1]])
    return probabilities(scores.view(-1, spec.outputs), spec.kind, Calibration()).numpy()


def _usage(held: FineTuned) -> str:
    spec = held.spec
    if isinstance(held.formulation, DescriptionFormulation):
        usage = ZERO_SHOT.format(more="" if spec.kind == "classification" else ", multi_label=True")
        return usage if spec.kind == "classification" else usage[: usage.index("label = ")]
    pair = '{"text": "The first text.", "text_pair": "The second."}'
    return PLAIN.format(example=pair if spec.pair else '"Some text."')
