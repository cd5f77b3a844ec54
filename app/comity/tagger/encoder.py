"""A BERT or XLM-R classifier as plain arrays: what a model folder is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from comity.errors import ComityError

Floats = NDArray[np.float32]
Dense = tuple[Floats, Floats]
"""A weight of shape (outputs, inputs), as PyTorch keeps it, and a bias."""
Norm = tuple[Floats, Floats]
"""A layer normalisation's scale and bias."""

MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
_WORDS = "embeddings.word_embeddings.weight"


@dataclass(frozen=True)
class Layer:
    qkv: Dense
    mix: Dense
    mix_norm: Norm
    up: Dense
    down: Dense
    down_norm: Norm


@dataclass(frozen=True)
class Head:
    """Pools a window's tokens, special ones included, and maps them to logits."""

    layers: Sequence[Dense]
    pooling: Literal["mean", "first"] = "mean"
    between: Literal["Relu", "Tanh"] = "Relu"
    focus: Floats | None = None
    """Makes the mean a weighted one, by a softmax of each token's product with this."""
    trust: Floats | None = None
    """Of shape (labels, 2): how much the n-grams' evidence adds to each logit."""


@dataclass(frozen=True)
class Exit:
    """A window stops after `layer` layers (0 is the embeddings) if every score is under `below`."""

    layer: int
    head: Head
    below: float
    label_below: Mapping[str, float] = field(default_factory=dict)
    """Limits of their own, for some labels."""


@dataclass(frozen=True)
class Encoder:
    words: Floats
    positions: Floats
    """Row n is added to a window's token n. It includes the embedding of the token type."""
    norm: Norm
    layers: Sequence[Layer]
    heads: int
    epsilon: float

    @property
    def size(self) -> int:
        return int(self.words.shape[1])

    @property
    def head_size(self) -> int:
        """A model whose heads were pruned has fewer than would fill its size."""
        return int(self.layers[0].mix[0].shape[1]) // self.heads

    @classmethod
    def from_state(cls, config: Mapping[str, Any], state: Mapping[str, NDArray[Any]]) -> Self:
        """Read a transformers configuration and its weights, under any prefix such as `bert.`."""
        check_supported(config)
        prefix = next((name.removesuffix(_WORDS) for name in state if name.endswith(_WORDS)), "")

        def pair(name: str) -> Dense:
            return weight_and_bias(state, prefix + name)

        def layer(name: str) -> Layer:
            parts = [pair(f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
            weights, biases = zip(*parts, strict=True)
            return Layer(
                qkv=(np.concatenate(weights), np.concatenate(biases)),
                mix=pair(f"{name}.attention.output.dense"),
                mix_norm=pair(f"{name}.attention.output.LayerNorm"),
                up=pair(f"{name}.intermediate.dense"),
                down=pair(f"{name}.output.dense"),
                down_norm=pair(f"{name}.output.LayerNorm"),
            )

        # RoBERTa counts positions from just past its padding token's id.
        first = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
        positions = _array(state, f"{prefix}embeddings.position_embeddings.weight")[first:]
        token_type = _array(state, f"{prefix}embeddings.token_type_embeddings.weight")[0]
        return cls(
            words=_array(state, prefix + _WORDS),
            positions=positions + token_type,
            norm=pair("embeddings.LayerNorm"),
            layers=[layer(f"encoder.layer.{n}") for n in range(config["num_hidden_layers"])],
            heads=config["num_attention_heads"],
            epsilon=config.get("layer_norm_eps", 1e-12),
        )


def weight_and_bias(state: Mapping[str, NDArray[Any]], name: str) -> Dense:
    if f"{name}.gamma" in state:  # The first BERT checkpoints name a norm's arrays so.
        return _array(state, f"{name}.gamma"), _array(state, f"{name}.beta")
    return _array(state, f"{name}.weight"), _array(state, f"{name}.bias")


def _array(state: Mapping[str, NDArray[Any]], name: str) -> Floats:
    if name not in state:
        raise ComityError(f"the checkpoint has no {name}")
    return np.asarray(state[name], np.float32)


def check_supported(config: Mapping[str, Any]) -> None:
    if config.get("model_type") not in MODEL_TYPES:
        raise ComityError(
            f"the model type must be one of {', '.join(MODEL_TYPES)}, not "
            f"{config.get('model_type')!r}; export any other to ONNX and import that"
        )
    for key, usual in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
        if config.get(key, usual) != usual:
            raise ComityError(f"{key} must be {usual}; export this model to ONNX and import that")
