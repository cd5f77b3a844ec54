"""Make a model folder from someone else's classifier: a checkpoint, or a ready ONNX export."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from comity.errors import ComityError
from comity.tagger.encoder import Encoder, Floats, Head, weight_and_bias
from comity.tagger.export import export_model
from comity.tagger.folder import drafting, finish, sample_texts, serving_tokenizer, window_for
from comity.tagger.manifest import WEIGHTS, Activation, Manifest, Stage
from comity.tagger.source import CHECKPOINT, Source, find_source

# A model keeps its authors' behaviour on any text that it can read whole. A longer text is cut
# small, because a classifier misses one bad sentence among a dozen friendly ones.
_LONGEST_WINDOW = 512
_CUT_TOKENS = 32

_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
# These take their scale from the whole batch.
_DYNAMIC_OPS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"}
_ACTIVATIONS: Mapping[object, Activation] = {
    "multi_label_classification": "sigmoid",
    "single_label_classification": "softmax",
}


def import_model(
    name_or_path: str,
    folder: Path,
    *,
    window_tokens: int | None = None,
    activation: Activation | None = None,
    calibration_texts: Sequence[str] = (),
) -> Manifest:
    """`name_or_path` is a hub name, a folder in transformers' layout, or an ONNX file in one."""
    source = find_source(name_or_path)
    if folder.resolve() in (source.folder.resolve(), source.weights.parent.resolve()):
        raise ComityError("the model folder must not be the folder that it is imported from")
    config = _read_json(source.folder / "config.json")
    labels, tokenizer = _labels(config), _tokenizer(source.folder)
    activation = activation or _ACTIVATIONS.get(config.get("problem_type"))
    if activation is None:
        raise ComityError(
            "config.json has no problem_type; pass --activation sigmoid if a text can have "
            "several labels, or --activation softmax if it has exactly one"
        )
    if source.weights.name != CHECKPOINT:
        limit = min(_LONGEST_WINDOW, config.get("max_position_embeddings", _LONGEST_WINDOW))
        return _import_onnx(source, folder, tokenizer, labels, activation, window_tokens or limit)
    try:
        state = load_file(source.weights)
    except (SafetensorError, OSError) as error:
        raise ComityError(f"cannot read {source.weights}: {error}") from None
    encoder = Encoder.from_state(config, state)
    return export_model(
        folder,
        name=source.name,
        encoder=encoder,
        head=_head(state),
        tokenizer=tokenizer,
        labels=labels,
        activation=activation,
        calibration_texts=calibration_texts,
        window_tokens=window_tokens or min(_LONGEST_WINDOW, len(encoder.positions)),
        cut_tokens=_CUT_TOKENS,
    )


def _import_onnx(
    source: Source,
    folder: Path,
    tokenizer: Tokenizer,
    labels: Sequence[str],
    activation: Activation,
    window_tokens: int,
) -> Manifest:
    try:
        model = onnx.load(source.weights)
    except Exception as error:  # protobuf's and onnx's errors share no base class.
        raise ComityError(f"cannot read {source.weights}: {error}") from None
    inputs = {given.name for given in model.graph.input} - {w.name for w in model.graph.initializer}
    if not {"input_ids", "attention_mask"} <= inputs <= _INPUTS:
        raise ComityError(
            "the graph must take input_ids, attention_mask and perhaps token_type_ids"
        )
    if any(node.op_type in _DYNAMIC_OPS for node in model.graph.node):
        raise ComityError(
            "the graph is dynamically quantised, so a text's score would depend on its batch; "
            "import the float export or the checkpoint"
        )
    stage = Stage(graph="model.onnx")
    with drafting(folder) as draft:
        onnx.save(model, draft / stage.graph, save_as_external_data=True, location=WEIGHTS)
        return finish(
            draft,
            name=source.name,
            labels=labels,
            activation=activation,
            thresholds=None,
            tokenizer=tokenizer,
            window=window_for(tokenizer, window_tokens, _CUT_TOKENS),
            cpu=[stage],
            cuda=stage,
            texts=sample_texts(),
        )


def _head(state: Mapping[str, Floats]) -> Head:
    if "classifier.out_proj.weight" in state:
        names = ("classifier.dense", "classifier.out_proj")
    elif "classifier.weight" in state:
        names = ("bert.pooler.dense", "classifier")
    else:
        raise ComityError("the checkpoint has no classifier; train one with `comity model train`")
    return Head([weight_and_bias(state, name) for name in names], pooling="first", between="Tanh")


def _labels(config: Mapping[str, Any]) -> list[str]:
    # transformers leaves its two default names out of the file.
    named = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
    try:
        return [named[str(n)] for n in range(len(named))]
    except (KeyError, TypeError):
        raise ComityError("id2label in config.json must name each output, from 0") from None


def _tokenizer(folder: Path) -> Tokenizer:
    whole, vocabulary = folder / "tokenizer.json", folder / "vocab.txt"
    if not whole.is_file() and not vocabulary.is_file():
        raise ComityError(f"{folder} has neither tokenizer.json nor vocab.txt")
    settings = folder / "tokenizer_config.json"
    options = _read_json(settings) if settings.is_file() else {}
    try:
        if whole.is_file():
            return serving_tokenizer(Tokenizer.from_file(str(whole)))
        word_piece = BertWordPieceTokenizer(
            str(vocabulary),
            lowercase=options.get("do_lower_case", True),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
        return serving_tokenizer(Tokenizer.from_str(word_piece.to_str()))
    except Exception as error:  # tokenizers raises Exception itself.
        raise ComityError(f"cannot read the tokenizer in {folder}: {error}") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise ComityError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError):
        raise ComityError(f"{path} is not a JSON object") from None
