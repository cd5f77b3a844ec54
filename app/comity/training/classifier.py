"""An encoder with a head on its last layer, and optional early exits on earlier ones."""

from bisect import bisect
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from comity.training.batches import Packed, Tokens
from comity.training.encoder import DEVICE, Encoder, infer
from comity.training.optimise import Schedule, optimise

EXIT_WIDTH = 128
EXIT_LOSS_WEIGHT = 0.1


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
        exit_heads = [
            nn.Sequential(
                nn.Linear(encoder.width, EXIT_WIDTH), nn.ReLU(), nn.Linear(EXIT_WIDTH, len(labels))
            )
            for _ in exits
        ]
        last_head = nn.Sequential(nn.Linear(encoder.width, len(labels)))
        self.heads = nn.ModuleList([*exit_heads, last_head]).to(DEVICE)

    def add_exit(self, depth: int) -> None:
        """Starts it as a copy of the exit before it."""
        at = bisect(self.depths, depth)
        self.depths.insert(at, depth)
        self.heads.insert(at, deepcopy(self.heads[at - 1]))

    def forward(self, batch: Packed) -> torch.Tensor:
        """Logits as (texts, heads, labels). The last head is the full model's."""
        pooled = self.encoder.pooled(batch, self.depths)
        with torch.autocast(DEVICE.type, enabled=False):
            return torch.stack([head(pooled[:, at]) for at, head in enumerate(self.heads)], 1)

    def logits(self, texts: Sequence[Tokens]) -> torch.Tensor:
        return infer(self, texts)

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

    def fit(
        self,
        texts: Sequence[Tokens],
        targets: torch.Tensor,
        weights: torch.Tensor,
        schedule: Schedule,
        checkpoint: Path,
    ) -> None:
        targets, weights = targets.to(DEVICE), weights.to(DEVICE)

        def batch_loss(batch: Packed, rows: list[int]) -> torch.Tensor:
            *exits, last = self(batch).unbind(1)
            total = self.loss(last, targets[rows], weights[rows])
            # An exit stands in for the last head, so it learns that head's answer as well.
            answer = self.probabilities(last.detach())
            blend = torch.where(weights[rows] > 0, (answer + targets[rows]) / 2, answer)
            weight = EXIT_LOSS_WEIGHT * weights[rows].amax(1, keepdim=True).expand_as(blend)
            return total + sum(self.loss(logits, blend, weight) for logits in exits)

        optimise(self.encoder, self.heads, texts, batch_loss, schedule, checkpoint)

    def start_at_base_rates(self, targets: torch.Tensor, weights: torch.Tensor) -> None:
        """Spares the encoder the first steps' large gradients, which only say what is rare."""
        rates = ((targets * weights).sum(0) + 1) / (weights.sum(0) + 2)
        with torch.no_grad():
            for at in range(len(self.heads)):
                self.output_layer(at).bias.copy_(rates.logit())

    def output_layer(self, head: int) -> nn.Linear:
        *_, layer = self.heads[head].children()
        assert isinstance(layer, nn.Linear)
        return layer
