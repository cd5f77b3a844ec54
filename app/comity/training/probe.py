"""Asks of each layer whether it places a sentence by its meaning or by its language."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler
from torch.nn import functional

from comity.errors import ComityError
from comity.training.encoder import Encoder, infer
from comity.training.examples import Example

WINDOW = 64
FEWEST_PAIRS = 4


def probe(encoder: Encoder, examples: Sequence[Example], pairs: int) -> list[dict[str, float]]:
    """For each depth, over up to `pairs` translations a language:

    `retrieval` is how often a sentence's nearest English one, among its language's pairs, is its
    translation. `language_accuracy` is how often a linear model that was fitted on half of the
    sentences names the language of the others.
    """
    distinct: dict[str, dict[str, str]] = defaultdict(dict)
    for example in examples:
        if example.english and len(distinct[example.lang]) < pairs:
            distinct[example.lang].setdefault(example.english, example.text)
    languages = {lang: found for lang, found in distinct.items() if len(found) >= FEWEST_PAIRS}
    if not languages:
        raise ComityError(f"the probe needs {FEWEST_PAIRS} rows with `en`, `text` and one `lang`")

    def embed(texts: list[str]) -> list[torch.Tensor]:
        depths = range(encoder.depth + 1)
        states = infer(lambda batch: encoder.pooled(batch, depths), encoder.tokenise(texts, WINDOW))
        return list(torch.split(states, [len(found) for found in languages.values()]))

    english = embed([text for found in languages.values() for text in found])
    foreign = embed([text for found in languages.values() for text in found.values()])
    return [
        {
            "layer": depth,
            "retrieval": float(
                np.mean(
                    [
                        _retrieval(one[:, depth], other[:, depth])
                        for one, other in zip(foreign, english, strict=True)
                    ]
                )
            ),
            "language_accuracy": _language_accuracy([s[:, depth] for s in (english[0], *foreign)]),
        }
        for depth in range(encoder.depth + 1)
    ]


def _retrieval(sentences: torch.Tensor, translations: torch.Tensor) -> float:
    similarity = functional.normalize(sentences) @ functional.normalize(translations).T
    return float((similarity.argmax(1) == torch.arange(len(sentences))).float().mean())


def _language_accuracy(by_language: list[torch.Tensor]) -> float:
    features = StandardScaler().fit_transform(torch.cat(by_language).numpy())
    languages = np.repeat(np.arange(len(by_language)), [len(rows) for rows in by_language])
    fitted = RidgeClassifier(alpha=100).fit(features[::2], languages[::2])
    return float(fitted.score(features[1::2], languages[1::2]))
