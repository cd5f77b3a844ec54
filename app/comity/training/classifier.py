"""An encoder with a head on its last layer, and optional early exits on earlier ones."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from comity.tagger.ngrams import Ngrams
from comity.training.batches import Packed, Tokens
from comity.training.encoder import DEVICE, Encoder, infer
from comity.training.optimise import Schedule, optimise

EXIT_WIDTH = 128
EXIT_WEIGHT = 0.1
# Cross-entropy barely tells one low score from another, and low scores are all that an exit gives.
LOGIT_LOSS_WEIGHT = 0.04


class LearntHead(nn.Module):
    """Learns which tokens to heed, since a plain mean would let harmless ones drown a threat."""

    def __init__(self, width: int, labels: int, *, is_exit: bool) -> None:
        super().__init__()
        self.focus = nn.Parameter(torch.zeros(width))
        self.hidden = nn.Linear(width, EXIT_WIDTH) if is_exit else None
        self.output = nn.Linear(EXIT_WIDTH if is_exit else width, labels)
        self.trust = torch.zeros(labels, 0)
        """The weight of each piece of n-gram evidence. Calibration sets it."""

    def forward(self, batch: Packed, state: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE.type, enabled=False):
            pooled = batch.weighted_mean(state.float(), self.focus)
            logits: torch.Tensor = self.output(
                self.hidden(pooled).relu() if self.hidden else pooled
            )
        return logits


class Classifier(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        labels: Sequence[str],
        *,
        single_label: bool = False,
        exits: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.labels = list(labels)
        self.single_label = single_label
        self.depths = [*sorted(exits), encoder.depth]
        self.ngrams: Ngrams | None = None
        self.heads = [
            LearntHead(encoder.width, len(labels), is_exit=depth < encoder.depth)
            for depth in self.depths
        ]
        self._heads = nn.ModuleList(self.heads).to(DEVICE)

    def forward(self, batch: Packed) -> torch.Tensor:
        """The encoder's own logits as (texts, heads, labels). The last head is at full depth."""
        return self.answer(batch, self.encoder.states(batch))

    def answer(self, batch: Packed, states: Iterable[torch.Tensor]) -> torch.Tensor:
        heads = dict(zip(self.depths, self.heads, strict=True))
        logits = [heads[at](batch, state) for at, state in enumerate(states) if at in heads]
        return torch.stack(logits, 1)

    def shorten(self, depth: int) -> None:
        """Drops the layers past `depth`. The last head moves down, and needs training there."""
        self.encoder.keep_layers(depth)
        self.depths = [*(at for at in self.depths if at < depth), depth]
        self.heads = [*self.heads[: len(self.depths) - 1], self.heads[-1]]
        self._heads = nn.ModuleList(self.heads)

    def evidence(self, texts: Sequence[Tokens]) -> torch.Tensor:
        """What the n-grams make of each text. Without them it has no columns."""
        if self.ngrams is None:
            return torch.zeros(len(texts), 0)
        return torch.tensor(self.ngrams.evidence([text[1:-1] for text in texts]))

    def logits(self, texts: Sequence[Tokens]) -> torch.Tensor:
        logits, evidence = infer(self, texts), self.evidence(texts)
        for at, head in enumerate(self.heads):
            if head.trust.numel():
                logits[:, at] += evidence @ head.trust.T
        return logits

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(-1) if self.single_label else logits.sigmoid()

    def loss(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        """Summed cross-entropy. `weights` has one for each target, and 0 where it is unknown."""
        if self.single_label:
            return -(weights * targets * logits.log_softmax(-1)).sum()
        return functional.binary_cross_entropy_with_logits(
            logits, targets, weights, reduction="sum"
        )

    def loss_of_heads(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, exit_weight: float
    ) -> torch.Tensor:
        """`exit_weight` is what each exit's loss counts for, beside the last head's."""
        *exits, last = logits.unbind(1)
        total = self.loss(last, targets, weights)
        # An exit stands in for the last head, so it learns that head's answer as well.
        answer = self.probabilities(last.detach())
        blend = torch.where(weights > 0, (answer + targets) / 2, answer)
        weight = exit_weight * weights.amax(1, keepdim=True).expand_as(blend)
        for early in exits:
            gaps = functional.huber_loss(early, last.detach(), reduction="none", delta=2)
            total += self.loss(early, blend, weight) + LOGIT_LOSS_WEIGHT * (weight * gaps).sum()
        return total

    def fit(
        self,
        texts: Sequence[Tokens],
        targets: torch.Tensor,
        weights: torch.Tensor,
        schedule: Schedule,
        checkpoint: Path,
        exit_weight: float = EXIT_WEIGHT,
    ) -> None:
        targets, weights = targets.to(DEVICE), weights.to(DEVICE)

        def batch_loss(batch: Packed, rows: list[int]) -> torch.Tensor:
            return self.loss_of_heads(self(batch), targets[rows], weights[rows], exit_weight)

        answers = (targets, weights, torch.tensor(exit_weight))
        optimise(self.encoder, self._heads, texts, batch_loss, schedule, checkpoint, answers)

    def start_at_base_rates(self, targets: torch.Tensor, weights: torch.Tensor) -> None:
        """Spares the encoder the first steps' large gradients, which only say what is rare."""
        rates = ((targets * weights).sum(0) + 1) / (weights.sum(0) + 2)
        with torch.no_grad():
            for head in self.heads:
                head.output.bias.copy_(rates.logit())
