"""From a trained classifier to a calibrated model folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn

from comity.tagger.encoder import Encoder, Exit, Head
from comity.tagger.export import export_model
from comity.tagger.manifest import Manifest
from comity.training.calibration import fit_sigmoids, fit_softmax
from comity.training.classifier import Classifier
from comity.training.examples import Floats

RANGE_TEXTS = 600


def calibrate(classifier: Classifier, logits: Floats, targets: Floats, weights: Floats) -> Floats:
    """Folds a calibration into each head, and returns the scores that those logits become."""
    fit = fit_softmax if classifier.single_label else fit_sigmoids
    calibrated = torch.tensor(logits)
    for head in range(len(classifier.heads)):
        scales, biases = map(torch.tensor, fit(logits[:, head], targets, weights))
        calibrated[:, head] = calibrated[:, head] * scales + biases
        layer = classifier.output_layer(head)
        layer.weight.data *= scales.to(layer.weight)[:, None]
        layer.bias.data = layer.bias.data * scales.to(layer.bias) + biases.to(layer.bias)
    return classifier.probabilities(calibrated).numpy()


def ship(
    classifier: Classifier,
    folder: Path,
    *,
    name: str,
    thresholds: Sequence[float],
    texts: Sequence[str],
    window: int,
    cut: int | None = None,
    exit_limits: Sequence[float] = (),
    embedding_bits: Literal[4, 8] = 8,
) -> Manifest:
    """`texts` are like those to be served. A sample of them sets the ranges for int8."""
    model = classifier.encoder.model
    state = {key: _array(tensor) for key, tensor in model.state_dict().items()}
    *early, last = map(_head, classifier.heads)
    exits = zip(classifier.depths[:-1], early, exit_limits, strict=True)
    return export_model(
        folder,
        name=name,
        encoder=Encoder.from_state(model.config.to_dict(), state),
        head=last,
        tokenizer=classifier.encoder.tokenizer,
        labels=classifier.labels,
        activation="softmax" if classifier.single_label else "sigmoid",
        thresholds=dict(zip(classifier.labels, thresholds, strict=True)),
        exits=[Exit(depth, head, limit) for depth, head, limit in exits if limit > 0],
        calibration_texts=texts[:: max(1, len(texts) // RANGE_TEXTS)],
        window_tokens=window,
        cut_tokens=cut,
        embedding_bits=embedding_bits,
    )


def _head(head: nn.Module) -> Head:
    linear = [layer for layer in head.children() if isinstance(layer, nn.Linear)]
    return Head([(_array(layer.weight), _array(layer.bias)) for layer in linear])


def _array(tensor: torch.Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu(), np.float32)
