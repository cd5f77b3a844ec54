"""Make a model folder from an encoder and its heads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from comity.errors import ComityError
from comity.tagger.calibrate import Int8Encoder, calibrate
from comity.tagger.cpu_graph import CpuStage
from comity.tagger.cuda_graph import CudaGraph
from comity.tagger.encoder import Encoder, Exit, Head
from comity.tagger.folder import drafting, finish, sample_texts, serving_tokenizer, window_for
from comity.tagger.graph import WeightFile
from comity.tagger.manifest import NGRAMS, WEIGHTS, Activation, Manifest, Stage, Window
from comity.tagger.ngrams import Ngrams
from comity.tagger.reading import Reader

_MAX_CALIBRATION_TOKENS = 16_384


def export_model(
    folder: Path,
    *,
    name: str,
    encoder: Encoder,
    head: Head,
    tokenizer: Tokenizer,
    labels: Sequence[str],
    activation: Activation = "sigmoid",
    thresholds: Mapping[str, float] | None = None,
    exits: Sequence[Exit] = (),
    ngrams: Ngrams | None = None,
    calibration_texts: Sequence[str] = (),
    window_tokens: int = 64,
    cut_tokens: int | None = None,
) -> Manifest:
    """Write int8 CPU graphs and an fp16 CUDA graph over one file of weights.

    `head` reads the last layer, and each of `exits` an earlier one. All give one logit for each of
    `labels`, with any calibration folded in. A label with no threshold gets 0.5. Heads with
    `trust` need `ngrams`.

    `tokenizer` adds the model's special tokens. It is given `normalise(text)`, so a model should
    be trained on that. A text of up to `window_tokens`, special ones included, is read whole, and
    a longer one in overlapping windows of `cut_tokens`, which by default is the same.

    `calibration_texts` are a few hundred raw texts like those to be served. With a built-in
    multilingual sample, they fix the range of each layer's inputs. None of them is stored.

    A model already in `folder` is replaced, and other files there are left.
    """
    exits = sorted(exits, key=lambda exit: exit.layer)
    tokenizer = serving_tokenizer(tokenizer)
    _check_heads(encoder, head, exits, labels, activation)
    if tokenizer.get_vocab_size() > len(encoder.words):
        raise ComityError("the tokenizer has more tokens than the model has embeddings")
    if window_tokens > len(encoder.positions):
        raise ComityError(f"this model's window can be at most {len(encoder.positions)} tokens")

    window = window_for(tokenizer, window_tokens, cut_tokens)
    encoder = replace(encoder, positions=encoder.positions[:window_tokens])
    sample = _calibration_windows(tokenizer, window, calibration_texts)
    quantised = calibrate(encoder, sample)
    with drafting(folder) as draft:
        cpu, cuda = _write_graphs(draft, quantised, head, exits)
        if ngrams:
            ngrams.save(draft / NGRAMS)
        return finish(
            draft,
            name=name,
            labels=labels,
            activation=activation,
            thresholds=thresholds,
            tokenizer=tokenizer,
            window=window,
            cpu=cpu,
            cuda=cuda,
            texts=sample_texts(),
        )


def _check_heads(
    encoder: Encoder, head: Head, exits: Sequence[Exit], labels: Sequence[str], activation: str
) -> None:
    depths = [-1, *(exit.layer for exit in exits), len(encoder.layers)]
    if any(earlier >= later for earlier, later in pairwise(depths)):
        raise ComityError("each exit needs a layer of its own, before the last")
    if exits and activation == "softmax":
        raise ComityError("early exits need sigmoid scores, which can all be low at once")
    for each in (head, *(exit.head for exit in exits)):
        if (outputs := len(each.layers[-1][1])) != len(labels):
            raise ComityError(f"the model has {outputs} outputs but {len(labels)} labels")


def _calibration_windows(
    tokenizer: Tokenizer, window: Window, texts: Sequence[str]
) -> list[Sequence[int]]:
    built_in = sample_texts()
    # Running some together fills whole windows, so that every position is met.
    windows = Reader(tokenizer, window).read([*built_in, " ".join(built_in[::4]), *texts]).tokens
    windows = [(*window.prefix, *ids, *window.suffix) for ids in windows]
    shuffled = [windows[n] for n in np.random.default_rng(0).permutation(len(windows))]
    within_limit = np.cumsum([len(ids) for ids in shuffled]) <= _MAX_CALIBRATION_TOKENS
    return shuffled[: within_limit.sum()]


def _write_graphs(
    draft: Path, encoder: Int8Encoder, head: Head, exits: Sequence[Exit]
) -> tuple[list[Stage], Stage]:
    cpu: list[Stage] = []
    cuda = Stage(graph="cuda.onnx")
    with (draft / WEIGHTS).open("wb") as file:
        weights = WeightFile(file)
        start = 0
        for end in (*exits, Exit(len(encoder.source.layers), head, below=0)):
            name = f"cpu-{end.layer:02}.onnx"
            stage = Stage(
                graph=name,
                exit_below=end.below,
                label_exit_below=dict(end.label_below),
                overflow_free=True,
            )
            graph = CpuStage(weights, encoder, range(start, end.layer), end.head, first=not cpu)
            graph.save(draft / stage.graph)
            cpu.append(stage)
            start = end.layer
        CudaGraph(weights, encoder, head).save(draft / cuda.graph)
    return cpu, cuda
