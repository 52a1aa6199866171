"""An embedder in a run: the head that ends its training, and the check before it is used."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.plugin.datasets import EntailmentDataset
from efl_fairseq.zoo.folder import ModelFolder, is_model

# scikit-learn's C: the weight of the summed loss against that of the squared weights.
FIT = 10.0
# So firm a penalty ranks the labels best, but leaves the logits closer than entailment's.
SHARPNESS = 1.7


@torch.no_grad()
def fit_head(model: Any, dataset: EntailmentDataset) -> dict[str, Tensor]:
    """Logistic regression on the tuned vectors, with each description as one more row."""
    formulation, spec = dataset.formulation, dataset.formulation.spec
    items = [dataset[index] for index in range(len(dataset))]
    described = [
        formulation.sequences(d, ()) for d in formulation.tokenizer.encode(spec.descriptions)
    ]
    sequences = [own[0] for own in (*(item.sequences for item in items), *described)]
    marks = torch.from_numpy(indicators([item.label for item in items], spec.labels)).float()
    marks = torch.cat([marks, torch.eye(spec.outputs)])
    model.eval()
    vectors = model(sequences, vectors=True)
    weight, bias = _regression(vectors, marks.to(vectors), compete=spec.kind == "classification")
    return {
        "heads.embedding.out.weight": SHARPNESS * weight / model.heads["embedding"].gain,
        "heads.embedding.out.bias": SHARPNESS * bias,
    }


def _regression(x: Tensor, y: Tensor, *, compete: bool) -> tuple[Tensor, Tensor]:
    """All labels at once. scikit-learn would fit a multi-label task one label after another."""
    weight = x.new_zeros(y.shape[1], x.shape[1], requires_grad=True)
    bias = x.new_zeros(y.shape[1], requires_grad=True)
    centre = x.mean(0)
    x = x - centre
    measure = functional.cross_entropy if compete else functional.binary_cross_entropy_with_logits
    solver = torch.optim.LBFGS(
        [weight, bias], max_iter=100, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        solver.zero_grad()
        errors = measure(functional.linear(x, weight, bias), y, reduction="sum")
        total = errors + weight.square().sum() / (2 * FIT)
        total.backward()
        return total

    solver.step(loss)
    return weight, bias - weight @ centre


def open_embedder(path: str, spec: TaskSpec) -> ModelFolder:
    folder = ModelFolder.open(Path(path)) if is_model(Path(path)) else None
    own = folder.manifest.spec if folder and folder.manifest.scoring.head == "embedding" else None
    if folder is None or own is None:
        raise UserError(
            f"--embedder {path} is not a trained embedder. Make one with --head embedding "
            "--criterion contrastive_fewshot."
        )
    if (own.kind, own.pair) != (spec.kind, spec.pair) or not set(own.labels) <= set(spec.labels):
        raise UserError(f"--embedder {path} was trained on another task. Train it on this data.")
    return folder
