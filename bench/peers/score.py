"""Scoring alone: `score.py KIND MODEL` prints the seconds that it takes for the texts on stdin.

It times Comity too, when run in Comity's environment with the kind `cpu` or `cuda`.
"""

import json
import sys
import time

import taggers

_STEP = 2048


def load(kind: str, model: str) -> taggers.Tag:
    if kind not in ("cpu", "cuda"):
        return taggers.load(kind, model)
    from comity import Tagger

    tagger = Tagger(model or None, device=kind, cache=0)
    return lambda texts: [row for _, some in tagger.stream(texts) for row in some.values.tolist()]


if __name__ == "__main__":
    kind, model = sys.argv[1:]
    tag, texts = load(kind, model), json.load(sys.stdin)
    step = _STEP if kind in ("onnx", "pytorch") else len(texts)
    tag(["warm up"] * 32)
    started = time.perf_counter()
    for start in range(0, len(texts), step):
        tag(texts[start : start + step])
    print(time.perf_counter() - started)
