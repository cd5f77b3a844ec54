"""Write ONNX graphs that share one file of weights, and the parts that they have in common."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from comity.tagger.encoder import Floats, Head
from comity.tagger.manifest import WEIGHTS
from comity.tagger.ngrams import EVIDENCE
from comity.tagger.quantise import MIDDLE_CODE, Embeddings

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
INT32, INT64 = TensorProto.INT32, TensorProto.INT64
CONTRIB = "com.microsoft"
_OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
_IR_VERSION = 10
_ALIGNMENT = 64
_MASKED = np.float32(1e30)

Value = str | NDArray[Any] | np.generic | list[int]
"""The name of a value in the graph, or a small constant."""


class WeightFile:
    """Stores each named array once, however many graphs use it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stored: dict[str, TensorProto] = {}

    def store(self, name: str, array: NDArray[Any]) -> TensorProto:
        if name not in self._stored:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            place = {"location": WEIGHTS, "offset": self._file.tell(), "length": array.nbytes}
            self._file.write(array.tobytes())
            self._stored[name] = TensorProto(
                name=name,
                dims=array.shape,
                data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
            )
        return self._stored[name]


class Graph:
    def __init__(self, weights: WeightFile) -> None:
        self._weights = weights
        self._graph = onnx.GraphProto(name="comity")

    def input(self, name: str, kind: int, shape: list[str | int]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: list[str | int]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def weight(self, name: str, array: NDArray[Any]) -> str:
        self._graph.initializer.append(self._weights.store(name, array))
        return name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        name = f"{kind}_{len(self._graph.node)}"
        names = [self._name(value) for value in inputs]
        self._graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def save(self, path: Path) -> None:
        model = helper.make_model(self._graph, opset_imports=_OPSETS, ir_version=_IR_VERSION)
        path.write_bytes(model.SerializeToString())

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def look_up_words(graph: Graph, words: Embeddings, ids: str) -> str:
    """Return float embeddings, of shape (tokens, size), for a flat list of ids."""
    op = graph.op
    count, blocks, block = words.codes.shape
    stored = graph.weight("words", words.codes.reshape(count, -1))
    codes = op("Cast", op("Gather", stored, ids), to=FLOAT)
    centred = op("Reshape", op("Sub", codes, np.float32(MIDDLE_CODE)), [-1, blocks, block])
    scales = op("Cast", op("Gather", graph.weight("words.scales", words.scales), ids), to=FLOAT)
    return op("Reshape", op("Mul", centred, scales), [-1, blocks * block])


def padding_penalty(graph: Graph, mask: str) -> str:
    """What a softmax's input needs added, for padding to get no share."""
    return graph.op(
        "Mul", graph.op("Sub", graph.op("Cast", mask, to=FLOAT), np.float32(1)), _MASKED
    )


def mean_of_tokens(graph: Graph, name: str, head: Head, padded: str, mask: str) -> str:
    """Average (windows, width, size) over each window's real tokens."""
    op, appeal = graph.op, padding_penalty(graph, mask)
    if head.focus is not None:
        # Not a MatMul, whose order of adding up can change with the number of windows.
        products = op("Mul", padded, graph.weight(f"{name}.focus", head.focus))
        appeal = op("Add", appeal, op("ReduceSum", products, [2], keepdims=0))
    return op("Squeeze", op("MatMul", op("Unsqueeze", op("Softmax", appeal), [1]), padded), [1])


def add_logits(graph: Graph, name: str, head: Head, pooled: str) -> None:
    def dense(n: int, value: str, weight: Floats, bias: Floats) -> str:
        return graph.op(
            "Gemm",
            value,
            graph.weight(f"{name}.{n}", np.asarray(weight, np.float32)),
            graph.weight(f"{name}.{n}.bias", np.asarray(bias, np.float32)),
            transB=1,
        )

    *hidden, (weight, bias) = head.layers
    value = pooled
    for n, layer in enumerate(hidden):
        value = graph.op(head.between, dense(n, value, *layer))
    if head.trust is not None:
        evidence = graph.input("evidence", FLOAT, ["windows", EVIDENCE])
        value, weight = graph.op("Concat", value, evidence, axis=1), np.hstack([weight, head.trust])
    graph.output("logits", dense(len(hidden), value, weight, bias), ["windows", len(bias)])
