"""Cuts attention heads and neurons out of a trained model, and teaches the rest to cover for them.

The cut is second-order pruning (Hassibi and Stork 1992, and in groups as in Kurtic et al. 2023):
it takes what the other units can best stand in for, in the directions that move the scores.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from comity.training.batches import Packed, Tokens, pack, plan_batches
from comity.training.classifier import Classifier
from comity.training.encoder import DEVICE
from comity.training.optimise import Schedule, optimise
from comity.training.progress import track

# The sample is small, so tokens and directions that moved no score in it still count for this much.
_IDLE_SHARE = 0.3
_RIDGE = 1e-3
_BATCH_TOKENS = 2048

# What each loss counts for, beside that of the labels.
STATE_WEIGHT = 0.35
LOGIT_WEIGHT = 0.12


@dataclass
class _Moments:
    """Sums of outer products, for one dense layer."""

    inputs: torch.Tensor
    """With a constant last, for the bias."""
    gradients: torch.Tensor
    """Of the scores, by the layer's outputs."""


def narrowed(model: Classifier, sample: Sequence[Tokens], heads: int, neurons: int) -> Classifier:
    """A copy that has so many heads and neurons in each layer."""
    model = deepcopy(model)
    layers, config = model.encoder.model.encoder.layer, model.encoder.model.config
    merges = [part.dense for layer in layers for part in (layer.attention.output, layer.output)]
    moments = _measure(model, merges, sample)
    for layer in layers:
        attention, mix, down = (
            layer.attention.self,
            layer.attention.output.dense,
            layer.output.dense,
        )
        head_size = mix.in_features // config.num_attention_heads
        kept = _cut_inputs(mix, moments[mix], heads, head_size)
        for part in (attention.query, attention.key, attention.value):
            _replace(part, part.weight[kept], part.bias[kept])
        up, kept = layer.intermediate.dense, _cut_inputs(down, moments[down], neurons, 1)
        _replace(up, up.weight[kept], up.bias[kept])
    config.num_attention_heads, config.intermediate_size = heads, neurons
    return model


def imitate(
    student: Classifier,
    teacher: Classifier,
    texts: Sequence[Tokens],
    targets: torch.Tensor,
    weights: torch.Tensor,
    schedule: Schedule,
    checkpoint: Path,
    exit_weight: float,
) -> None:
    """Trains on the labels, and on the teacher's logits and the states of all its layers."""
    targets, weights = targets.to(DEVICE), weights.to(DEVICE)

    def batch_loss(batch: Packed, rows: list[int]) -> torch.Tensor:
        with torch.no_grad():
            wanted = [*teacher.encoder.states(batch)]
            answer = teacher.answer(batch, wanted)[:, -1]
        states = [*student.encoder.states(batch)]
        logits = student.answer(batch, states)
        drift = sum(
            functional.mse_loss(found.float(), state.float(), reduction="sum")
            for found, state in zip(states[1:], wanted[1:], strict=True)
        )
        gaps = functional.huber_loss(logits[:, -1], answer, reduction="sum", delta=2)
        weight = (weights[rows] + 1) / 2
        blend = (weights[rows] * targets[rows] + teacher.probabilities(answer)) / (2 * weight)
        return (
            student.loss_of_heads(logits, blend, weight, exit_weight)
            + LOGIT_WEIGHT * gaps
            + STATE_WEIGHT * drift / student.encoder.width
        )

    heads = nn.ModuleList(student.heads)
    optimise(student.encoder, heads, texts, batch_loss, schedule, checkpoint, (targets, weights))


def _measure(
    model: Classifier, layers: Sequence[nn.Linear], sample: Sequence[Tokens]
) -> dict[nn.Linear, _Moments]:
    def zeros(size: int) -> torch.Tensor:
        return torch.zeros(size, size, device=DEVICE)

    moments = {one: _Moments(zeros(one.in_features + 1), zeros(one.out_features)) for one in layers}
    met: dict[nn.Linear, tuple[torch.Tensor, torch.Tensor]] = {}
    hooks = [
        one.register_forward_hook(lambda layer, given, out: met.update({layer: (given[0], out)}))
        for one in layers
    ]
    for rows in track(plan_batches(sample, _BATCH_TOKENS), "Measuring"):
        logits = model(pack([sample[row] for row in rows], DEVICE))[:, -1]
        scores = logits.detach().sigmoid()
        # Random signs keep the labels' gradients from cancelling. Doubtful scores count most.
        push = (scores * (1 - scores) + 0.01).sqrt() * torch.randn_like(scores)
        gradients = torch.autograd.grad((logits * push).sum(), [met[one][1] for one in layers])
        for layer, gradient in zip(layers, gradients, strict=True):
            pull = gradient.norm(dim=1, keepdim=True)
            root = (pull / pull.mean() + _IDLE_SHARE).sqrt()
            inputs = functional.pad(met[layer][0].detach(), (0, 1), value=1) * root
            moments[layer].inputs += inputs.T @ inputs
            moments[layer].gradients += (gradient / root).T @ (gradient / root)
    for hook in hooks:
        hook.remove()
    return moments


def _cut_inputs(layer: nn.Linear, moments: _Moments, keep: int, size: int) -> torch.Tensor:
    """Leaves `keep` groups of `size` inputs, refitted by least squares. Returns those inputs."""
    weight = torch.column_stack([layer.weight.data, layer.bias.data]).double()
    inverse = _damped(moments.inputs, _RIDGE).inverse()
    stakes = torch.linalg.cholesky(_damped(moments.gradients, _IDLE_SHARE)).T @ weight
    groups = torch.arange(layer.in_features, device=DEVICE).view(-1, size)
    while len(groups) > keep:
        own, blocks = stakes.T[groups], inverse[groups[:, :, None], groups[:, None]]
        cheapest = int((blocks.inverse() * (own @ own.mT)).sum((1, 2)).argmin())
        gone = groups[cheapest]
        stand_ins = torch.linalg.solve(blocks[cheapest], inverse[gone])
        for matrix in (weight, stakes, inverse):
            matrix.addmm_(matrix[:, gone], stand_ins, alpha=-1)
        groups = torch.cat([groups[:cheapest], groups[cheapest + 1 :]])
    _replace(layer, weight[:, groups.ravel()], weight[:, -1])
    return groups.ravel()


def _damped(moments: torch.Tensor, share: float) -> torch.Tensor:
    identity = torch.eye(len(moments), device=DEVICE)
    return (moments + share * moments.diag().mean() * identity).double()


def _replace(layer: nn.Linear, weight: torch.Tensor, bias: torch.Tensor) -> None:
    layer.weight, layer.bias = (
        nn.Parameter(x.detach().float().contiguous()) for x in (weight, bias)
    )
    layer.out_features, layer.in_features = weight.shape
