"""Batches with no padding: texts of equal length form a group, and groups lie end to end."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import torch

Tokens = Sequence[int]

# Length goes with source and label, so a batch of one length would give a lopsided gradient.
GROUPS_PER_BATCH = 6


@dataclass(frozen=True)
class Packed:
    ids: torch.Tensor
    positions: torch.Tensor
    shapes: list[tuple[int, int]]
    """The number of texts and their length, for each group."""

    def groups(self, per_token: torch.Tensor) -> list[torch.Tensor]:
        """Views of a (tokens, width) tensor as (texts, length, width), one for each group."""
        parts = torch.split(per_token, [texts * length for texts, length in self.shapes])
        return [part.view(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True)]

    def mean(self, per_token: torch.Tensor) -> torch.Tensor:
        """Each text's mean over its tokens."""
        return torch.cat([group.mean(1) for group in self.groups(per_token)]).float()

    def weighted_mean(self, per_token: torch.Tensor, focus: torch.Tensor) -> torch.Tensor:
        """The same, with shares that are a softmax of each token's product with `focus`."""
        groups = self.groups(per_token)
        return torch.cat(
            [((group @ focus).softmax(1)[..., None] * group).sum(1) for group in groups]
        )


def pack(texts: Sequence[Tokens], device: torch.device) -> Packed:
    return Packed(
        ids=torch.tensor([token for text in texts for token in text], device=device),
        positions=torch.tensor([at for text in texts for at in range(len(text))], device=device),
        shapes=[(len(list(run)), length) for length, run in groupby(map(len, texts))],
    )


def plan_batches(texts: Sequence[Tokens], budget: int, seed: int = 0) -> list[list[int]]:
    """One shuffled pass over the texts, as lists of indices worth about `budget` tokens each."""
    shuffle = random.Random(seed).shuffle
    order = list(range(len(texts)))
    shuffle(order)
    order.sort(key=lambda index: len(texts[index]))
    groups = []
    for length, run in groupby(order, key=lambda index: len(texts[index])):
        alike, size = list(run), max(1, budget // GROUPS_PER_BATCH // length)
        groups += [alike[start : start + size] for start in range(0, len(alike), size)]
    shuffle(groups)

    batches: list[list[int]] = []
    tokens = budget
    for group in groups:
        if tokens >= budget:
            batches.append([])
            tokens = 0
        batches[-1] += group
        tokens += len(group) * len(texts[group[0]])
    return batches
