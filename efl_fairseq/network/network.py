"""An encoder with one head, and the one forward loop that training and prediction share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.errors import UserError
from efl_fairseq.network.encoder import Encoder
from efl_fairseq.network.families import FAMILIES, EncoderConfig
from efl_fairseq.network.packing import Batch, TokenSequence, by_length, pack, text_means

# Enough rows for matrix products to reach their full rate, and no more.
# Training on a CPU takes fewer, since it keeps about 2 MB a token for the backward pass.
CPU_TRAINING_TOKENS, CPU_TOKENS, GPU_TOKENS = 1024, 2000, 16384
CACHE_BYTES = 1 << 30


class ClassHead(nn.Module):
    """Classifies the first token's state. As an entailment head, its last class is entailment."""

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.activation = FAMILIES[config.family].head_activation
        self.out = nn.Linear(config.width, classes)

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        return self.out(self.activation(self.dense(x)))


class EmbeddingHead(nn.Module):
    """Classifies the direction of a text's pooled state, with one linear layer."""

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__()
        self.out = nn.Linear(config.width, classes)
        # Features of unit variance let this layer learn at the encoder's rate.
        self.gain = config.width**0.5

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        return self.out(self.gain * functional.normalize(x, dim=1))


class WordHead(nn.Module):
    """Asks the language-model head about a few words. A word scores the mean of its pieces."""

    def __init__(self, config: EncoderConfig, words: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.bias = nn.Parameter(torch.empty(config.vocabulary))
        self.pieces = [piece for word in words for piece in word]
        self.lengths = [len(word) for word in words]

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        x = self.norm(functional.gelu(self.dense(x)))
        logits = functional.linear(x, embeddings[self.pieces].to(x.dtype), self.bias[self.pieces])
        return torch.stack([word.mean(1) for word in logits.split(self.lengths, dim=1)], dim=1)


class States(NamedTuple):
    """What frozen features are made of, in float32. Layers are laid side by side."""

    means: Tensor  # for each sequence, the mean of its text's tokens in some layers
    reads: Tensor  # for each read, its token's state in some layers
    last: Tensor  # the head's logits or, without a head, the unit vector


class Network(nn.Module):
    """An encoder and a head, which hold no weights until `adopt` hands them over.

    `outputs` is the number of the head's classes or, for the prompt head, each word's token ids.
    With none there is no head. `pooling` is what the embedding head reads: the "mean" state, or
    that of the "cls" token.
    """

    def __init__(
        self,
        config: EncoderConfig,
        head: str,
        outputs: int | Sequence[Sequence[int]],
        pooling: str = "mean",
    ) -> None:
        super().__init__()
        self.config = config
        self._averages = head == "embedding" and pooling == "mean"
        self.tokens_per_pass = 0
        self.frozen_layers = 0
        self._cache: dict[TokenSequence, Tensor] = {}
        self._cache_bytes = 0
        self._compiled = False
        with torch.device("meta"):
            self.encoder, self.heads = Encoder(config), nn.ModuleDict()
            if not isinstance(outputs, int):
                self.heads[head] = WordHead(config, outputs)
            elif outputs:
                kind = EmbeddingHead if head == "embedding" else ClassHead
                self.heads[head] = kind(config, outputs)

    @property
    def device(self) -> torch.device:
        return self.encoder.embeddings.tokens.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.encoder.embeddings.norm.weight.dtype

    def adopt(self, weights: Mapping[str, Tensor]) -> Self:
        """Takes the tensors as its own, without a copy. Other heads' tensors are passed over."""
        needed = {}
        for name, expected in self.state_dict().items():
            if name not in weights or weights[name].shape != expected.shape:
                raise UserError(
                    f"The model's weights lack {name} of shape {list(expected.shape)}. "
                    "Copy or convert the model again."
                )
            needed[name] = weights[name].float()
        nn.Module.load_state_dict(self, needed, assign=True)
        return self

    def freeze(self, layers: int) -> None:
        """Fixes the embeddings and the lowest layers, and turns their dropout off."""
        if not 0 <= layers < self.config.layers:
            raise UserError(
                f"--freeze-layers is {layers}, and the model has {self.config.layers} layers. "
                f"Choose from 0 to {self.config.layers - 1}."
            )
        self.frozen_layers = layers
        for module in self._frozen():
            module.requires_grad_(False)
        self.train(self.training)

    def _frozen(self) -> list[nn.Module]:
        if not self.frozen_layers:
            return []
        return [self.encoder.embeddings, *list(self.encoder.layers)[: self.frozen_layers]]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen():
            module.eval()
        return self

    def compile_layers(self, **options: Any) -> None:
        """Runs each layer through `torch.compile`, for batches of any size."""
        self._compiled = True
        for layer in self.encoder.layers:
            layer.compile(dynamic=True, **options)

    def pass_budget(self, *, training: bool) -> int:
        """Returns the most tokens that go through the encoder at once."""
        on_cpu = CPU_TRAINING_TOKENS if training else CPU_TOKENS
        return self.tokens_per_pass or (on_cpu if self.device.type == "cpu" else GPU_TOKENS)

    def pack(self, sequences: Sequence[TokenSequence]) -> Batch:
        """Lays the sequences out in the way that suits the device and the mode."""
        unpadded = self.device.type == "cpu" and not (self.training or self._compiled)
        return pack(sequences, self.device, self.dtype, exact=unpadded)

    def in_batches(
        self,
        sequences: Sequence[TokenSequence],
        step: Callable[[list[TokenSequence], Batch], Sequence[Tensor]],
    ) -> list[Tensor]:
        """Runs `step` on batches of like length, and returns its tensors in the sequences' order.

        Each tensor has a row for each sequence or for each read. Nothing here waits for the device.
        """
        results, order = [], []
        budget = self.pass_budget(training=self.training)
        for indices in by_length([len(sequence) for sequence in sequences], budget):
            chosen = [sequences[index] for index in indices]
            results.append(step(chosen, self.pack(chosen)))
            order += indices
        reads = [index for index in order for _ in range(sequences[index].outputs)]
        # The two orders are one and the same wherever their lengths are.
        back = {len(x): torch.tensor(x).argsort(stable=True) for x in (order, reads)}
        back = {rows: index.to(self.device, non_blocking=True) for rows, index in back.items()}
        joined = [torch.cat(column) for column in zip(*results, strict=True)]
        return [x.index_select(0, back[len(x)]) for x in joined]

    def forward(self, sequences: Sequence[TokenSequence], *, vectors: bool = False) -> Tensor:
        """Returns the head's float32 logits for each place that is read: [reads, classes].

        With `vectors`, it returns what the head would read, at unit length.
        """

        def step(chosen: list[TokenSequence], batch: Batch) -> list[Tensor]:
            if self.training and self.frozen_layers:
                x = self._frozen_states(chosen)
            else:
                x = self.encoder.states_after(batch, self.frozen_layers)
            return [self.finish(x, batch, vectors=vectors)]

        return self.in_batches(sequences, step)[0]

    def finish(self, x: Tensor, batch: Batch, *, vectors: bool = False) -> Tensor:
        """Takes the frozen layers' output, and returns the logits or the vectors."""
        start, reads_only = self.frozen_layers, not self._averages
        for output in self.encoder.layer_outputs(x, batch, start, reads_only=reads_only):
            x = output
        return self._top(x, batch, vectors=vectors)

    def _top(self, x: Tensor, batch: Batch, *, vectors: bool = False) -> Tensor:
        if self._averages:
            x = text_means(x, batch)
        if vectors or not self.heads:
            return functional.normalize(x.float(), dim=1)
        (head,) = self.heads.values()
        return head(x.to(self.dtype), self.encoder.embeddings.tokens.weight).float()

    def states(
        self, batch: Batch, mean_layers: Sequence[int], read_layers: Sequence[int]
    ) -> States:
        """Runs one batch, and keeps some inner states in float32. Layers are counted from 1."""
        x, rows = self.encoder.embeddings(batch), batch.reads_only.rows
        assert rows is not None
        whole = self._averages or self.config.layers in mean_layers
        means, reads = [], [x.index_select(0, rows)[:, :0].float()]
        outputs = self.encoder.layer_outputs(x, batch, reads_only=not whole)
        for number, output in enumerate(outputs, 1):
            if number in mean_layers:
                means.append(text_means(output, batch))
            if number in read_layers:
                reads.append(output.index_select(0, rows).float())
        if whole and not self._averages:
            output = output.index_select(0, rows)
        return States(torch.cat(means, dim=1), torch.cat(reads, dim=1), self._top(output, batch))

    def layer_states(self, sequences: Sequence[TokenSequence]) -> list[Tensor]:
        """Returns the output of the embeddings and of each layer, each [all tokens, width]."""
        batch = self.pack(sequences)
        x = self.encoder.embeddings(batch)
        return [x, *self.encoder.layer_outputs(x, batch)]

    @torch.no_grad()
    def _frozen_states(self, sequences: Sequence[TokenSequence]) -> Tensor:
        """Returns the frozen layers' output, kept by whole sequence: a text sees its labels."""
        new = [sequence for sequence in sequences if sequence not in self._cache]
        fresh: dict[TokenSequence, Tensor] = {}
        if new:
            states = self.encoder.states_after(self.pack(new), self.frozen_layers)
            fresh = dict(zip(new, states.split([len(s) for s in new]), strict=True))
            if self._cache_bytes + states.nbytes <= CACHE_BYTES:
                self._cache.update(fresh)
                self._cache_bytes += states.nbytes
        return torch.cat([fresh[s] if s in fresh else self._cache[s] for s in sequences])
