"""Round weights to 8 bits, with scales that are fixed before any message is seen."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comity.tagger.encoder import Dense, Floats

MIDDLE_CODE = 127.5
_BLOCK = 128
# How much of each input channel's range moves into the weights (SmoothQuant's alpha).
_SMOOTHING = 0.9
_SPARE_NEURONS = 16


@dataclass(frozen=True)
class Int8Dense:
    """outputs = (round(inputs * input_scales) @ weight) * output_scales + bias"""

    input_scales: Floats
    zero_point: int
    """Added to the rounded inputs, to bring them between 0 and 255."""
    weight: NDArray[np.int8]
    output_scales: Floats
    bias: Floats


def quantise_dense(dense: Dense, inputs: Floats) -> Int8Dense:
    """Quantise a layer for inputs like these, which are a row for each token of sample text."""
    weight, bias = dense[0].T, dense[1]
    # A few of BERT's channels are a hundred times larger than the rest, and would take the range.
    reach = np.abs(inputs).max(axis=0)
    # A channel that the sample barely woke must still have room.
    reach = np.maximum(reach, max(1.5 * np.median(reach), 1e-6))
    strength = np.maximum(np.linalg.norm(weight, axis=1), 1e-6)
    smoothing = strength ** (1 - _SMOOTHING) / reach**_SMOOTHING
    low = min((inputs.min(axis=0) * smoothing).min(), 0)
    high = (reach * smoothing).max()
    input_scales = smoothing * 255 / (high - low)

    smoothed = weight / input_scales[:, None]
    # x86 without VNNI adds two neighbours' products in 16 bits, which hold 255 * 128 and no more.
    pairs = np.add.reduceat(smoothed, np.arange(0, len(smoothed), 2))
    output_scales = np.abs(np.vstack([smoothed, pairs])).max(axis=0, initial=1e-20) / 127
    rounded = np.rint(smoothed / output_scales)
    # Rounding shifts each output's mean, and the bias can take that back.
    met = np.rint(inputs * input_scales).mean(axis=0)
    drift = met @ (rounded * output_scales) - inputs.mean(axis=0) @ weight
    return Int8Dense(
        input_scales=input_scales.astype(np.float32),
        zero_point=round(float(-low * 255 / (high - low))),
        weight=rounded.astype(np.int8),
        output_scales=output_scales.astype(np.float32),
        bias=(bias - drift).astype(np.float32),
    )


def split_outliers(up: Dense, down: Dense, between: Floats) -> tuple[Dense, Dense]:
    """Share the loudest neurons' work among copies of them. Only the rounding changes.

    `between` is a sample of the neurons' values. One that is far louder than the others would set
    the scale of every weight beside it.
    """
    loudness = np.abs(between).max(axis=0) * np.abs(down[0]).max(axis=0)
    copies = np.ones(len(loudness), np.intp)
    for _ in range(_SPARE_NEURONS):
        copies[(loudness / copies).argmax()] += 1
    shared = (down[0] / copies).astype(np.float32).repeat(copies, axis=1)
    return (up[0].repeat(copies, axis=0), up[1].repeat(copies)), (shared, down[1])


@dataclass(frozen=True)
class Embeddings:
    """value = (code - MIDDLE_CODE) * its block's scale"""

    codes: NDArray[np.uint8]
    """Of shape (words, blocks, block size)."""
    scales: NDArray[np.float16]


def quantise_embeddings(table: Floats) -> Embeddings:
    blocks = table.reshape(len(table), -1, math.gcd(_BLOCK, table.shape[1]))
    scales = (np.abs(blocks).max(axis=2, keepdims=True) / MIDDLE_CODE).astype(np.float16)
    codes = blocks / np.where(scales > 0, scales, 1) + MIDDLE_CODE
    return Embeddings(np.rint(codes, out=codes).clip(0, 255).astype(np.uint8), scales)
