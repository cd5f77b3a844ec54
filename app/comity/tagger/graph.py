"""Write ONNX graphs that share one file of weights, and the parts that they have in common."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from comity.tagger.encoder import Head
from comity.tagger.manifest import WEIGHTS
from comity.tagger.quantise import Embeddings

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
INT32, INT64 = TensorProto.INT32, TensorProto.INT64
CONTRIB = "com.microsoft"
_OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
_IR_VERSION = 10
_ALIGNMENT = 64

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
    table = words.codes.reshape(count, -1)
    if words.bits == 4:
        high, low = np.split(table, 2, axis=1)
        table = (high << 4 | low).astype(np.uint8)
    codes = op("Cast", op("Gather", graph.weight("words", table), ids), to=FLOAT)
    if words.bits == 4:
        # By arithmetic, which unlike shifts every provider has.
        first = op("Floor", op("Mul", codes, np.float32(1 / 16)))
        codes = op("Concat", first, op("Sub", codes, op("Mul", first, np.float32(16))), axis=1)
    centred = op("Reshape", op("Sub", codes, np.float32(words.middle)), [-1, blocks, block])
    scales = op("Cast", op("Gather", graph.weight("words.scales", words.scales), ids), to=FLOAT)
    return op("Reshape", op("Mul", centred, scales), [-1, blocks * block])


def mean_of_tokens(graph: Graph, padded: str, mask: str) -> str:
    """Average (windows, width, size) over each window's real tokens."""
    real = graph.op("Cast", mask, to=FLOAT)
    shares = graph.op("Div", real, graph.op("ReduceSum", real, [1]))
    return graph.op("Squeeze", graph.op("MatMul", graph.op("Unsqueeze", shares, [1]), padded), [1])


def add_logits(graph: Graph, name: str, head: Head, pooled: str) -> None:
    value = pooled
    for n, (weight, bias) in enumerate(head.layers):
        value = graph.op(
            "Gemm",
            graph.op(head.between, value) if n else value,
            graph.weight(f"{name}.{n}", np.asarray(weight, np.float32)),
            graph.weight(f"{name}.{n}.bias", np.asarray(bias, np.float32)),
            transB=1,
        )
    graph.output("logits", value, ["windows", len(head.layers[-1][1])])
