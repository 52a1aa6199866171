"""Runs SetFit on the very rows of `efl benchmark`, and stores its results beside ours.

pip install setfit    # it is no dependency of efl-fairseq
python examples/peers/setfit_benchmark.py sst2 trec --data data/ --seeds 3 -o results/
python examples/peers/setfit_benchmark.py tasks/ --seeds 3 -o results/
"""

import tempfile
from functools import partial

import numpy as np
import torch
from datasets import Dataset
from peer_protocol import Predict, main
from setfit import SetFitModel, Trainer, TrainingArguments

from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.network.device import pick_device, training_precision


def train(texts: list[str], classes: list[int], settings: Settings) -> tuple[Predict, str]:
    """Trains with the settings of SetFit's paper."""
    model = SetFitModel.from_pretrained(settings.model)
    # The precision of our own runs, so that the times compare.
    device, _ = pick_device()
    precision = training_precision(device, model.model_body.get_sentence_embedding_dimension())
    # Cached casts would keep the first update's weights.
    mixed = partial(
        torch.autocast, device.type, torch.bfloat16, precision == "bf16", cache_enabled=False
    )
    with tempfile.TemporaryDirectory() as scratch, mixed():
        arguments = TrainingArguments(
            output_dir=scratch,
            num_iterations=20,
            num_epochs=1,
            batch_size=16,
            body_learning_rate=2e-5,
            use_amp=precision == "fp16",
            seed=settings.seed,
            save_strategy="no",
            report_to="none",
        )
        rows = Dataset.from_dict({"text": texts, "label": classes})
        Trainer(model=model, args=arguments, train_dataset=rows).train()

    def predict(texts: list[str]) -> np.ndarray:
        with mixed():
            return np.asarray(model.predict_proba(texts, as_numpy=True))

    return predict, precision


if __name__ == "__main__":
    main("setfit", train, __doc__)
