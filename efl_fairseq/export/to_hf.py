"""The encoder and its head as a standard transformers folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError
from efl_fairseq.export import report
from efl_fairseq.export.tokens import with_template
from efl_fairseq.files import write_json, write_text
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.folder import WEIGHTS, write_weights
from efl_fairseq.zoo.hf_names import their_name
from efl_fairseq.zoo.manifest import Calibration

logger = logging.getLogger(__name__)

FILES = ("config.json", WEIGHTS, "tokenizer.json", "tokenizer_config.json")
ARCHITECTURES = {
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "bert": "Bert",
    "mpnet": "MPNet",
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
found = classify("Some text.", about["descriptions"], hypothesis_template="{{}}"{more})
label = about["labels"][about["descriptions"].index(found["labels"][0])]
"""
PLAIN = """\
from transformers import pipeline

classify = pipeline("text-classification", model="exported")
classify({example}, top_k=None, truncation=True)
"""


def export(classifier: Classifier, folder: Path, samples: Sequence[Example]) -> report.Agreement:
    held, spec = _held(classifier.scorer), classifier.spec
    temperature = _temperature(classifier)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    _write_tokenizer(held, folder)
    _config(held).save_pretrained(folder)
    write_weights(folder / WEIGHTS, _weights(held, temperature))

    samples = samples[: max(4, MOST_PAIRS // (len(spec.descriptions) or 1))]
    logger.info("Checking it on %d texts.", len(samples))
    found = _probabilities(held, _logits(held, temperature, folder, samples))
    agreement = report.compare(spec, classifier.answer(samples), found, classifier.decide(found))
    record = report.Report(classifier, {"to": "hf"}, _usage(held), remark(classifier))
    record.write(folder, agreement)
    return agreement


def _held(scorer: Frozen | FineTuned) -> FineTuned:
    """The one network that the folder will hold."""
    if isinstance(scorer, FineTuned):
        if scorer.manifest.scoring.head == "embedding":
            raise UserError("transformers has no class for an embedder's head. Use --to onnx.")
        return scorer
    part = scorer.parts.get(ENTAILMENT)
    if part is None:
        raise UserError(f"transformers has no class for embedders alone. Use --to onnx. {WHOLE}")
    if not isinstance(part, PackedPart):
        raise UserError(f"The export would be {part.name}, unchanged. {WHOLE}")
    return FineTuned(part.checkpoint, scorer.spec, part.name, device="cpu", precision="fp32")


def remark(classifier: Classifier) -> str:
    """What the folder leaves behind."""
    scorer = classifier.scorer
    if isinstance(scorer, Frozen):
        return (
            "A transformers folder holds only the entailment encoder, which this recipe leaves as "
            f"it was: it has learnt nothing from your rows. {WHOLE} ONNX keeps everything."
        )
    formulation, manifest = scorer.formulation, scorer.manifest
    lost = {
        "embedder": scorer.embedder,
        "shortlist": scorer.shortlist,
        "calibration": classifier.calibration != Calibration(_temperature(classifier)),
        "one-pass scoring": isinstance(formulation, DescriptionFormulation)
        and formulation.one_pass,
    }
    names = " or ".join(name for name, present in lost.items() if present)
    what = "entailment encoder" if manifest.scoring.head == "entailment" else "classifier"
    said = f"A transformers folder holds only the {what}, without the model's {names}."
    return f"{said} An ONNX export keeps everything." if names else ""


def _temperature(classifier: Classifier) -> float:
    """The one that the head takes in: the model's, where its logits are the labels' scores."""
    scorer = classifier.scorer
    if isinstance(scorer, Frozen):
        return 1.0
    if scorer.embedder or isinstance(scorer.formulation, DescriptionFormulation):
        return 1.0
    direct = scorer.manifest.heads[scorer.manifest.scoring.head] == scorer.spec.outputs
    return classifier.calibration.temperature if direct else 1.0


def _config(held: FineTuned) -> Any:
    spec, encoder, tokenizer = held.spec, held.manifest.encoder, held.formulation.tokenizer
    kind = "xlm-roberta" if encoder.family == "roberta" and tokenizer.unigram else encoder.family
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
        type_vocab_size=1,
        bos_token_id=tokenizer.bos,
        pad_token_id=tokenizer.pad,
        eos_token_id=tokenizer.eos,
        id2label=dict(enumerate(names)),
        label2id={name: index for index, name in enumerate(names)},
        problem_type=problem,
    )


def _weights(held: FineTuned, temperature: float) -> dict[str, Tensor]:
    encoder, weights = held.manifest.encoder, {}
    for name, tensor in held.network.state_dict().items():
        if ".key_value." in name:
            for part, half in zip((".key.", ".value."), tensor.chunk(2), strict=True):
                weights[their_name(name.replace(".key_value.", part), encoder.family)] = (
                    half.clone()
                )
        elif name.startswith(f"heads.{held.manifest.scoring.head}.out."):
            weights[their_name(name, encoder.family)] = tensor / temperature
        else:
            weights[their_name(name, encoder.family)] = tensor
    if encoder.family != "mpnet":
        # The one token type's row is already in the position table.
        name = f"{encoder.family}.embeddings.token_type_embeddings.weight"
        weights[name] = torch.zeros(1, encoder.width)
    return weights


def _write_tokenizer(held: FineTuned, folder: Path) -> None:
    own = held.formulation.tokenizer
    tokenizer = with_template(own)
    write_text(folder / "tokenizer.json", tokenizer.to_str())
    ids = {"bos": own.bos, "cls": own.bos, "eos": own.eos, "sep": own.eos, "pad": own.pad}
    config = {
        # The class that takes tokenizer.json as it is.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": held.formulation.limit,
        "model_input_names": ["input_ids", "attention_mask"],
        "split_special_tokens": True,
    }
    named = {f"{name}_token": tokenizer.id_to_token(token) for name, token in ids.items()}
    write_json(folder / "tokenizer_config.json", config | named)


@torch.inference_mode()
def _logits(
    held: FineTuned, temperature: float, folder: Path, samples: Sequence[Example]
) -> Tensor:
    """From the folder as transformers loads it. The first batch must equal our own network's."""
    spec = held.spec
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows: list[Any] = [(row.text, row.second) if spec.pair else row.text for row in samples]
    if spec.descriptions and held.manifest.scoring.head == "entailment":
        premises = [" ".join(filter(None, (row.text, row.second))) for row in samples]
        rows = [(text, description) for text in premises for description in spec.descriptions]
    found = []
    for start in range(0, len(rows), PAIRS_AT_ONCE):
        batch = rows[start : start + PAIRS_AT_ONCE]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        found.append(model(**inputs).logits)
    first = tokenizer(rows[:PAIRS_AT_ONCE], truncation=True)["input_ids"]
    ours = held.network([TokenSequence(tuple(ids)) for ids in first])
    report.require_close(float((ours / temperature - found[0]).abs().max()))
    return torch.cat(found)


def _probabilities(held: FineTuned, logits: Tensor) -> np.ndarray:
    """As the pipelines compute them."""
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
