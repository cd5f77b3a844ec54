"""A model folder's last linear layer: what goes into it, and a copy of the model with another.

A folder holds 8-bit weights and no checkpoint, but this layer is in full precision, and its CPU
and CUDA graphs share it. Changing it changes neither the model's size nor its speed.
"""

import gzip
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from tokenizers import Tokenizer

from comity.errors import ComityError
from comity.learning.promotion import copy_files
from comity.records import FORMAT
from comity.tagger.encoder import Floats
from comity.tagger.folder import drafting, finish, sample_texts
from comity.tagger.manifest import MANIFEST, TOKENIZER, WEIGHTS, Manifest, read_manifest
from comity.tagger.network import LoadedStage
from comity.tagger.reading import Reader
from comity.tagger.sessions import open_on_cpu

ORIGINAL = "original-layer.npz"
_BATCH_TOKENS = 512


class LastLayer:
    """Weights are (labels, inputs + 1), with the bias last. Inputs end with a 1 to match."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.manifest = folder, read_manifest(folder)
        self._tokenizer = Tokenizer.from_buffer(gzip.decompress((folder / TOKENIZER).read_bytes()))
        self._graph = onnx.load(folder / self.manifest.cpu[-1].graph, load_external_data=False)
        makers = {name: node for node in self._graph.graph.node for name in node.output}
        dense = makers.get(makers["logits"].input[0]) if "logits" in makers else None
        ours = WEIGHTS in self.manifest.checksums and dense and dense.op_type == "Gemm"
        if not (dense and ours and self.manifest.activation == "sigmoid"):
            raise ComityError(
                f"{folder} is not a BERT or XLM-R model with independent labels, so it cannot be "
                "refitted: use `comity model export`, `train` and `promote`"
            )
        self._input, *names = dense.input
        stored = {
            tensor.name: {entry.key: entry.value for entry in tensor.external_data}
            for tensor in self._graph.graph.initializer
        }
        self._places = [(int(stored[n]["offset"]), int(stored[n]["length"])) for n in names]

    def original(self) -> Floats:
        """The weights before any refit. Each refit starts here, so none builds on erased rows."""
        if ORIGINAL in self.manifest.checksums:
            with np.load(self._folder / ORIGINAL) as saved:
                return np.asarray(saved["weights"], np.float32)
        weight, bias = (
            np.fromfile(self._folder / WEIGHTS, np.float32, length // 4, offset=offset)
            for offset, length in self._places
        )
        return np.column_stack([weight.reshape(len(bias), -1), bias])

    def inputs(self, texts: Sequence[str]) -> tuple[list[int], Floats]:
        """The texts that have anything to read, and the input for each one's worst window."""
        reader = Reader.from_folder(self._folder, self.manifest)
        windows, weights = reader.read(texts), self.original()
        inputs = np.ones((len(windows.tokens), weights.shape[1]), np.float32)
        with TemporaryDirectory() as name:
            copy_files(self._folder, Path(name))
            graphs = [Path(name, stage.graph) for stage in self.manifest.cpu]
            graphs[-1].write_bytes(self._exposing_input().SerializeToString())
            safe = all(stage.overflow_free for stage in self.manifest.cpu)
            earlier = [LoadedStage(open_on_cpu(graph, safe)) for graph in graphs[:-1]]
            last = LoadedStage(open_on_cpu(graphs[-1], safe), output=self._input)
            for batch in reader.batch(windows.tokens, _BATCH_TOKENS):
                hidden = None
                for stage in earlier:
                    _, hidden = stage.run(batch, hidden, _BATCH_TOKENS)
                (inputs[batch.windows, :-1],) = last.run(batch, hidden, _BATCH_TOKENS)
        by_text = np.split(inputs, windows.firsts[1:]) if windows.texts else []
        worst = [some[(some @ weights.T).max(axis=1).argmax()] for some in by_text]
        return windows.texts, np.array(worst, np.float32)

    def write(self, weights: Floats, out: Path) -> Manifest:
        manifest = self.manifest
        with drafting(out) as draft:
            copy_files(self._folder, draft)
            (draft / MANIFEST).unlink()
            np.savez(draft / ORIGINAL, format=FORMAT, weights=self.original())
            with (draft / WEIGHTS).open("r+b") as file:
                parts = (weights[:, :-1], weights[:, -1])
                for (offset, _), part in zip(self._places, parts, strict=True):
                    file.seek(offset)
                    file.write(part.astype(np.float32).tobytes())
            return finish(
                draft,
                name=manifest.name,
                labels=manifest.labels,
                activation=manifest.activation,
                thresholds=manifest.thresholds,
                tokenizer=self._tokenizer,
                window=manifest.window,
                cpu=manifest.cpu,
                cuda=manifest.cuda,
                texts=sample_texts(),
            )

    def _exposing_input(self) -> onnx.ModelProto:
        model: onnx.ModelProto = onnx.ModelProto.FromString(self._graph.SerializeToString())
        model.graph.output.append(onnx.ValueInfoProto(name=self._input))
        return model
