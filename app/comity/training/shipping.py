"""From a trained classifier to a calibrated model folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from comity.tagger.encoder import Encoder, Exit, Head
from comity.tagger.export import export_model
from comity.tagger.manifest import Manifest
from comity.training.batches import Tokens
from comity.training.calibration import fit_sigmoids, fit_softmax
from comity.training.classifier import Classifier, LearntHead
from comity.training.encoder import DEVICE, infer
from comity.training.examples import Floats

RANGE_TEXTS = 600


def calibrate(
    classifier: Classifier, texts: Sequence[Tokens], targets: Floats, weights: Floats
) -> Floats:
    """Folds a calibration into each head. Returns the new scores, as (texts, heads, labels)."""
    fit = fit_softmax if classifier.single_label else fit_sigmoids
    logits = infer(classifier, texts)
    evidence = classifier.evidence(texts)[:, None].expand(-1, len(classifier.labels), -1)
    for at, head in enumerate(classifier.heads):
        inputs = torch.cat([logits[:, at, :, None], evidence], 2)
        fits = torch.tensor(fit(inputs.numpy(), targets, weights))
        logits[:, at] = (inputs * fits[:, :-1]).sum(2) + fits[:, -1]
        scales, biases = fits[:, 0].to(DEVICE), fits[:, -1].to(DEVICE)
        head.output.weight.data *= scales[:, None]
        head.output.bias.data = head.output.bias.data * scales + biases
        head.trust = fits[:, 1:-1]
    return classifier.probabilities(logits).numpy()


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
    caution: Mapping[str, float] | None = None,
) -> Manifest:
    """`texts` are like those to be served. A sample of them sets the ranges for int8.

    `caution` divides the exits' limits, for some labels.
    """
    model = classifier.encoder.model
    state = {key: _array(tensor) for key, tensor in model.state_dict().items()}
    *early, last = map(_head, classifier.heads)
    exits = zip(classifier.depths[:-1], early, exit_limits, strict=True)
    divisors = (caution or {}).items()
    return export_model(
        folder,
        name=name,
        encoder=Encoder.from_state(model.config.to_dict(), state),
        head=last,
        tokenizer=classifier.encoder.tokenizer,
        labels=classifier.labels,
        activation="softmax" if classifier.single_label else "sigmoid",
        thresholds=dict(zip(classifier.labels, thresholds, strict=True)),
        exits=[
            Exit(depth, head, limit, {name: round(limit / by, 6) for name, by in divisors})
            for depth, head, limit in exits
            if limit > 0
        ],
        ngrams=classifier.ngrams,
        calibration_texts=texts[:: max(1, len(texts) // RANGE_TEXTS)],
        window_tokens=window,
        cut_tokens=cut,
    )


def _head(head: LearntHead) -> Head:
    return Head(
        [(_array(one.weight), _array(one.bias)) for one in (head.hidden, head.output) if one],
        focus=_array(head.focus),
        trust=_array(head.trust) if head.trust.numel() else None,
    )


def _array(tensor: torch.Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu(), np.float32)
