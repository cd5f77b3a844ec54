"""Run sample text through the encoder in float, and quantise each layer for what it meets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from comity.tagger.encoder import Dense, Encoder, Floats, Norm
from comity.tagger.quantise import (
    Embeddings,
    Int8Dense,
    quantise_dense,
    quantise_embeddings,
    split_outliers,
)


@dataclass(frozen=True)
class Int8Encoder:
    source: Encoder
    words: Embeddings
    dense: dict[str, Int8Dense]
    """By layer and part, such as `3.up`."""


def calibrate(encoder: Encoder, windows: Sequence[Sequence[int]]) -> Int8Encoder:
    """`windows` are token ids, special tokens included."""
    quantised = {}

    def dense(name: str, layer: Dense, inputs: Floats) -> Floats:
        quantised[name] = quantise_dense(layer, inputs)
        return _apply(layer, inputs)

    ends = np.cumsum([len(ids) for ids in windows])[:-1]
    embedded = [encoder.words[list(ids)] + encoder.positions[: len(ids)] for ids in windows]
    hidden = _norm(np.concatenate(embedded), encoder.norm, encoder.epsilon)
    for n, layer in enumerate(encoder.layers):
        qkv = dense(f"{n}.qkv", layer.qkv, hidden)
        context = np.concatenate([_attend(one, encoder.heads) for one in np.split(qkv, ends)])
        mixed = dense(f"{n}.mix", layer.mix, context)
        hidden = _norm(hidden + mixed, layer.mix_norm, encoder.epsilon)
        up, down = split_outliers(layer.up, layer.down, _gelu(_apply(layer.up, hidden)))
        change = dense(f"{n}.down", down, _gelu(dense(f"{n}.up", up, hidden)))
        hidden = _norm(hidden + change, layer.down_norm, encoder.epsilon)
    return Int8Encoder(encoder, quantise_embeddings(encoder.words), quantised)


def _apply(layer: Dense, inputs: Floats) -> Floats:
    return inputs @ layer[0].T + layer[1]


def _norm(values: Floats, norm: Norm, epsilon: float) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    standard: Floats = centred / np.sqrt(centred.var(axis=1, keepdims=True) + epsilon)
    return standard * norm[0] + norm[1]


def _attend(qkv: Floats, heads: int) -> Floats:
    query, key, value = qkv.reshape(len(qkv), 3, heads, -1).transpose(1, 2, 0, 3)
    logits = query @ key.transpose(0, 2, 1) / query.shape[2] ** 0.5
    weights = np.exp(logits - logits.max(axis=2, keepdims=True))
    context: Floats = weights / weights.sum(axis=2, keepdims=True) @ value
    return context.transpose(1, 0, 2).reshape(len(qkv), -1)


def _gelu(values: Floats) -> Floats:
    gate: Floats = np.tanh(values * (0.7978846 + 0.0356774 * values * values))
    return values * (1 + gate) / 2
