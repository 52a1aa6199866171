"""Fine-tunes an encoder in plain transformers, on the very rows of `efl benchmark`.

python examples/peers/transformers_benchmark.py tasks/ --k full --seeds 1 -o results/

It trains a new head and every layer, as one would with a whole training set.
"""

import math

import numpy as np
import torch
import transformers
from peer_protocol import Predict, main

from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.network.device import pick_device
from efl_fairseq.zoo.names import hub_source

EPOCHS, BATCH_ROWS, LEARNING_RATE, WARM_UP, WEIGHT_DECAY = 3, 16, 3e-5, 0.06, 0.01
MOST_TOKENS = 256


def train(texts: list[str], classes: list[int], settings: Settings) -> tuple[Predict, str]:
    """Trains in fp32 with AdamW, at a rate that warms up and then falls to zero."""
    torch.manual_seed(settings.seed)
    (device, _), (name, revision) = pick_device(), hub_source(str(settings.model))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    encoder = transformers.AutoModel.from_pretrained(name, revision=revision)
    encoder.config.num_labels = max(classes) + 1
    # Only the encoder is copied, since a checkpoint's own head may happen to be of the same size.
    model = transformers.AutoModelForSequenceClassification.from_config(
        encoder.config, dtype=torch.float32
    )
    weights = encoder.state_dict()
    model.base_model.load_state_dict({key: weights[key] for key in model.base_model.state_dict()})
    model.to(device).train()

    def logits(batch: list[str]) -> torch.Tensor:
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        )
        return model(**tokens.to(device)).logits

    updates = EPOCHS * math.ceil(len(texts) / BATCH_ROWS)
    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, round(WARM_UP * updates), updates
    )
    targets = torch.tensor(classes, device=device)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(texts)).split(BATCH_ROWS):
            scores = logits([texts[row] for row in rows])
            torch.nn.functional.cross_entropy(scores, targets[rows]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.eval()

    @torch.no_grad()
    def predict(texts: list[str]) -> np.ndarray:
        starts = range(0, len(texts), BATCH_ROWS)
        scores = torch.cat([logits(texts[start : start + BATCH_ROWS]) for start in starts])
        return scores.softmax(1).cpu().numpy()

    return predict, "fp32"


if __name__ == "__main__":
    main("transformers", train, __doc__)
