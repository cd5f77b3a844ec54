"""The whole encoder in fp16 with fused kernels, for GPUs.

It reads the CPU's int8 weights, which ONNX Runtime widens once, as it loads the graph. It has no
early exits: fetching hidden states back to choose survivors would cost more than it saved.
"""

import numpy as np

from comity.tagger.calibrate import Int8Encoder
from comity.tagger.encoder import Floats, Head, Norm
from comity.tagger.graph import (
    CONTRIB,
    FLOAT,
    HALF,
    INT32,
    INT64,
    Graph,
    WeightFile,
    add_logits,
    look_up_words,
    mean_of_tokens,
)


class CudaGraph(Graph):
    def __init__(self, weights: WeightFile, encoder: Int8Encoder, head: Head) -> None:
        super().__init__(weights)
        self._int8, self._encoder = encoder, encoder.source
        op = self.op
        ids = self.input("input_ids", INT64, ["windows", "width"])
        mask = self.input("attention_mask", INT64, ["windows", "width"])
        # Lengths, rather than a mask, are what the fused attention kernels take.
        lengths = op("ReduceSum", op("Cast", mask, to=INT32), [1], keepdims=0)

        hidden = self._embed(ids)
        for n in range(len(self._encoder.layers)):
            hidden = self._layer(n, hidden, lengths)
        name = f"head.{len(self._encoder.layers)}"
        if head.pooling == "first":
            pooled = op("Cast", op("Gather", hidden, np.int64(0), axis=1), to=FLOAT)
        else:
            pooled = mean_of_tokens(self, name, head, op("Cast", hidden, to=FLOAT), mask)
        add_logits(self, name, head, pooled)

    def _embed(self, ids: str) -> str:
        op, encoder = self.op, self._encoder
        flat = look_up_words(self, self._int8.words, op("Reshape", ids, [-1]))
        words = op("Reshape", flat, op("Concat", op("Shape", ids), [encoder.size], axis=0))
        width = op("Shape", ids, start=1)
        positions = op("Slice", self.weight("positions", encoder.positions), [0], width)
        total = op("Cast", op("Add", words, positions), to=HALF)
        scale, bias = self._norm("norm", encoder.norm)
        return op("LayerNormalization", total, scale, bias, epsilon=encoder.epsilon)

    def _layer(self, n: int, hidden: str, lengths: str) -> str:
        op, layer = self.op, self._encoder.layers[n]
        qkv, qkv_bias = self._dense(f"{n}.qkv")
        heads = self._encoder.heads
        context = op("Attention", hidden, qkv, qkv_bias, lengths, num_heads=heads, domain=CONTRIB)
        hidden = self._project_and_norm(f"{n}.mix", layer.mix_norm, hidden, context)
        up, up_bias = self._dense(f"{n}.up")
        wide = op("BiasGelu", op("MatMul", hidden, up), up_bias, domain=CONTRIB)
        return self._project_and_norm(f"{n}.down", layer.down_norm, hidden, wide)

    def _project_and_norm(self, name: str, norm: Norm, hidden: str, inputs: str) -> str:
        weight, bias = self._dense(name)
        return self.op(
            "SkipLayerNormalization",
            self.op("MatMul", inputs, weight),
            hidden,
            *self._norm(f"{name}_norm", norm),
            bias,
            epsilon=self._encoder.epsilon,
            domain=CONTRIB,
        )

    def _dense(self, name: str) -> tuple[str, str]:
        op, dense = self.op, self._int8.dense[name]
        rows = op("Unsqueeze", self.weight(f"{name}.input_scales", dense.input_scales), [1])
        columns = self.weight(f"{name}.output_scales", dense.output_scales)
        codes = op("Cast", self.weight(name, dense.weight), to=FLOAT)
        weight = op("Cast", op("Mul", op("Mul", codes, columns), rows), to=HALF)
        return weight, self._half(f"{name}.bias", dense.bias)

    def _norm(self, name: str, norm: Norm) -> tuple[str, str]:
        return self._half(name, norm[0]), self._half(f"{name}.bias", norm[1])

    def _half(self, name: str, array: Floats) -> str:
        return self.op("Cast", self.weight(name, array), to=HALF)
