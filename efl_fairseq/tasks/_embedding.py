"""An embedder in a run: the head that ends its training, and the check before it is used."""

from pathlib import Path
from typing import Any

import torch

from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.data.entailment_dataset import EntailmentDataset
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.folder import ModelFolder, is_model

RIDGE = 1.0
# The logits of a sure yes and a sure no are this far apart.
MARGIN = 8.0


@torch.no_grad()
def fit_head(model: Any, dataset: EntailmentDataset) -> None:
    """Ridge regression from the tuned vectors to the labels. It is exact, and quick at any size."""
    items = [dataset[index] for index in range(len(dataset))]
    model.eval()
    x = model([item.sequences[0] for item in items], vectors=True).double().cpu()
    marks = indicators([item.label for item in items], dataset.formulation.spec.labels)
    y = MARGIN * (torch.from_numpy(marks).double() - 0.5)
    centred = x - x.mean(0)
    weight = torch.linalg.solve(centred.T @ centred + RIDGE * torch.eye(x.shape[1]), centred.T @ y)
    head = model.heads["embedding"]
    head.out.weight.copy_(weight.T / head.gain)
    head.out.bias.copy_(y.mean(0) - x.mean(0) @ weight)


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
