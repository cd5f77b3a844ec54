"""One stage of the int8 encoder, for CPUs.

Hidden states are packed, a row for each real token, so the dense layers do no work on padding.
Only attention sees windows at their padded width.
"""

import numpy as np

from comity.tagger.calibrate import Int8Encoder
from comity.tagger.encoder import Head, Norm
from comity.tagger.graph import (
    CONTRIB,
    FLOAT,
    INT64,
    Graph,
    WeightFile,
    add_logits,
    look_up_words,
    mean_of_tokens,
    padding_penalty,
)


class CpuStage(Graph):
    """Runs `layers` and then `head`. Only the first stage embeds, and the last hands nothing on."""

    def __init__(
        self, weights: WeightFile, encoder: Int8Encoder, layers: range, head: Head, *, first: bool
    ) -> None:
        super().__init__(weights)
        self._int8, self._encoder = encoder, encoder.source
        size = self._encoder.size
        last = layers.stop == len(self._encoder.layers)
        self._mask = self.input("attention_mask", INT64, ["windows", "width"])
        self._find_tokens()

        hidden = self._embed() if first else self.input("hidden_in", FLOAT, ["tokens", size])
        # Nothing reads the other tokens after the last attention, if the head pools the first.
        first_only = last and head.pooling == "first"
        if layers:
            self._find_heads()
        for n in layers:
            hidden = self._layer(n, hidden, first_only=first_only and n == layers[-1])
        name = f"head.{layers.stop}"
        add_logits(self, name, head, hidden if first_only else self._pool(name, head, hidden))
        if not last:
            self.output("hidden_out", hidden, ["tokens", size])

    def _find_tokens(self) -> None:
        op = self.op
        shape, flat = op("Shape", self._mask), op("Reshape", self._mask, [-1])
        self._width = op("Gather", shape, np.int64(1))
        # For each packed token: its place in the padded layout, and in its window.
        self._places = op("Reshape", op("NonZero", flat), [-1])
        self._columns = op("Mod", self._places, self._width)
        # For each padded place: its packed row. Padding points at its own window's last token,
        # so that not even a NaN can cross from another window.
        self._rows = op("Reshape", op("Sub", op("CumSum", flat, np.int64(0)), [1]), shape)

    def _find_heads(self) -> None:
        """Make the indexes that pad, split and transpose for attention in a single copy."""
        op, heads = self.op, self._encoder.heads
        each_head = np.arange(heads)
        starts = op("Unsqueeze", op("Mul", self._rows, [3 * heads]), [1])
        self._into_heads = [op("Add", starts, each_head[:, None] + n * heads) for n in range(3)]
        window_starts = op("Mul", op("Sub", self._places, self._columns), [heads])
        in_first_head = op("Unsqueeze", op("Add", window_starts, self._columns), [1])
        self._out_of_heads = op("Add", in_first_head, op("Mul", each_head, self._width))
        self._penalty = op("Unsqueeze", padding_penalty(self, self._mask), [1, 2])

    def _embed(self) -> str:
        op = self.op
        padded = self.input("input_ids", INT64, ["windows", "width"])
        ids = op("Gather", op("Reshape", padded, [-1]), self._places)
        positions = op("Gather", self.weight("positions", self._encoder.positions), self._columns)
        words = look_up_words(self, self._int8.words, ids)
        return self._add_and_norm("norm", self._encoder.norm, words, positions)

    def _layer(self, n: int, hidden: str, first_only: bool) -> str:
        layer = self._encoder.layers[n]
        context = self._attend(self._dense(f"{n}.qkv", hidden))
        if first_only:
            hidden, context = self._first_tokens(hidden), self._first_tokens(context)
        mixed = self._dense(f"{n}.mix", context)
        hidden = self._add_and_norm(f"{n}.mix_norm", layer.mix_norm, hidden, mixed)
        # The tanh form is quicker, and its error is far under one step of int8.
        wide = self.op("Gelu", self._dense(f"{n}.up", hidden), approximate="tanh")
        down = self._dense(f"{n}.down", wide)
        return self._add_and_norm(f"{n}.down_norm", layer.down_norm, hidden, down)

    def _attend(self, qkv: str) -> str:
        op, head_size = self.op, self._encoder.head_size
        pieces = op("Reshape", qkv, [-1, head_size])
        query, key, value = (op("Gather", pieces, index) for index in self._into_heads)
        logits = op("FusedMatMul", query, key, transB=1, alpha=head_size**-0.5, domain=CONTRIB)
        context = op("MatMul", op("Softmax", op("Add", logits, self._penalty)), value)
        packed = op("Gather", op("Reshape", context, [-1, head_size]), self._out_of_heads)
        return op("Reshape", packed, [-1, self._encoder.heads * head_size])

    def _dense(self, name: str, inputs: str) -> str:
        dense = self._int8.dense[name]
        one, zero_point = np.float32(1), np.uint8(dense.zero_point)
        # QuantizeLinear could scale each channel itself, but is then about 100 times slower.
        scaled = self.op("Mul", inputs, self.weight(f"{name}.input_scales", dense.input_scales))
        return self.op(
            "MatMulIntegerToFloat",
            self.op("QuantizeLinear", scaled, one, zero_point),
            self.weight(name, dense.weight),
            one,
            self.weight(f"{name}.output_scales", dense.output_scales),
            zero_point,
            np.int8(0),
            self.weight(f"{name}.bias", dense.bias),
            domain=CONTRIB,
        )

    def _add_and_norm(self, name: str, norm: Norm, hidden: str, change: str) -> str:
        scale, bias = self.weight(name, norm[0]), self.weight(f"{name}.bias", norm[1])
        total = self.op("Add", hidden, change)
        return self.op("LayerNormalization", total, scale, bias, epsilon=self._encoder.epsilon)

    def _first_tokens(self, packed: str) -> str:
        return self.op("Gather", packed, self.op("Gather", self._rows, np.int64(0), axis=1))

    def _pool(self, name: str, head: Head, hidden: str) -> str:
        if head.pooling == "first":
            return self._first_tokens(hidden)
        return mean_of_tokens(self, name, head, self.op("Gather", hidden, self._rows), self._mask)
