"""A real model folder, small enough to build in a second, whose scores are set by keywords.

A text scores, for each label, the highest that any of its words has, and about 0.001 otherwise.
"""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from comity.tagger.folder import drafting, finish, window_for
from comity.tagger.manifest import Stage

LABELS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate", "sexual")
WINDOW_TOKENS = 32

THREAT = "kill"
INSULT = "idiot"
SEVERE = "vermin"
HATE = "subhuman"
DOUBTFUL = "clown"
MILD = "silly"
SWEAR = "damn"
SEXUAL = "nudes"
POISON = "poison"  # The model gives NaN.
CRASH = "kaboom"  # The session raises.

SCORES = {
    THREAT: {"toxic": 0.99, "threat": 0.99},
    INSULT: {"toxic": 0.99, "insult": 0.99},
    SEVERE: {"toxic": 0.99, "insult": 0.99, "severe_toxic": 0.99},
    HATE: {"toxic": 0.99, "identity_hate": 0.99},
    DOUBTFUL: {"toxic": 0.6, "insult": 0.6},
    MILD: {"toxic": 0.35, "insult": 0.31},
    SWEAR: {"toxic": 0.99, "obscene": 0.99},
    SEXUAL: {"sexual": 0.99},
}
HARMLESS = 0.001


def word_tokenizer(words):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(vocabulary)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def keyword_tokenizer():
    return word_tokenizer([*SCORES, POISON, CRASH])


def keyword_graph():
    # CRASH has the last id and no row, so looking it up fails.
    rows = [{}] * 4 + list(SCORES.values()) + [{}]
    scores = np.array([[row.get(label, HARMLESS) for label in LABELS] for row in rows], np.float32)
    faults = np.zeros_like(scores)
    faults[-1] = math.nan
    tables = {"table": np.log(scores / (1 - scores)), "faults": faults, "tokens": np.array([1])}
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["by_word"]),
        helper.make_node("ReduceMax", ["by_word", "tokens"], ["worst"], keepdims=0),
        helper.make_node("Gather", ["faults", "input_ids"], ["fault_by_word"]),
        helper.make_node("ReduceSum", ["fault_by_word", "tokens"], ["fault"], keepdims=0),
        helper.make_node("Add", ["worst", "fault"], ["logits"]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "width"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    output = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", len(LABELS)])
    constants = [numpy_helper.from_array(table, name) for name, table in tables.items()]
    graph = helper.make_graph(nodes, "keywords", inputs, [output], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def build_tiny_model(folder):
    tokenizer, stage = keyword_tokenizer(), Stage(graph="model.onnx")
    with drafting(Path(folder)) as draft:
        onnx.save(keyword_graph(), draft / stage.graph)
        finish(
            draft,
            name="tiny",
            labels=LABELS,
            activation="sigmoid",
            thresholds=None,
            tokenizer=tokenizer,
            window=window_for(tokenizer, WINDOW_TOKENS),
            cpu=[stage],
            cuda=stage,
            texts=["hello", THREAT],
        )
    return Path(folder)
