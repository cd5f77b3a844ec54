"""The peers' models, each as its library's docs advise: from a list of texts to rows of scores."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

Tag = Callable[[list[str]], list[list[float]]]

# Detoxify's multilingual architecture. Its head is untrained here, which does not change the time.
XLM_R = "FacebookAI/xlm-roberta-base"
LABELS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate", "sexual")
CORES = len(os.sched_getaffinity(0))

_EXPORTS = Path(os.environ.get("BENCH_CACHE", "build/bench"))
_ONNX_BATCH = 16  # Quicker than 32, and as quick as 8.

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load(kind: str, name: str = XLM_R) -> Tag:
    if kind == "constant":
        return lambda texts: [[0.001] * len(LABELS) for _ in texts]
    return in_onnx(name) if kind == "onnx" else in_pytorch(name, on_gpu=kind == "pytorch-cuda")


def _classifier(name: str, **options: Any) -> Any:
    from transformers import AutoModelForSequenceClassification

    if name == XLM_R:
        options["num_labels"] = len(LABELS)
    return AutoModelForSequenceClassification.from_pretrained(name, **options).eval()


def in_pytorch(name: str, *, on_gpu: bool = False) -> Tag:
    """Batches of 32 in arrival order; on a GPU, fp16 and batches of 1,024 sorted by length."""
    import torch
    from transformers import AutoTokenizer

    torch.set_num_threads(CORES)
    tokenizer, model = AutoTokenizer.from_pretrained(name), _classifier(name)
    if on_gpu:
        model = model.half().cuda()

    @torch.inference_mode()
    def tag(texts: list[str]) -> list[list[float]]:
        order, size = list(range(len(texts))), 32
        if on_gpu:
            order, size = sorted(order, key=lambda row: len(texts[row])), 1024
        scores = []
        for start in range(0, len(texts), size):
            batch = [texts[row] for row in order[start : start + size]]
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            scores += model(**inputs.to(model.device)).logits.sigmoid().tolist()
        return [row for _, row in sorted(zip(order, scores, strict=True))]

    return tag


def in_onnx(name: str) -> Tag:
    """Exported, fused, quantised to int8, and run in batches sorted by length."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(exported(name), options)
    tokenizer = Tokenizer.from_file(str(exported(name).with_name("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    padding = tokenizer.token_to_id("<pad>") or 0

    def tag(texts: list[str]) -> list[list[float]]:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
        scores: list[list[float]] = [[] for _ in texts]
        for start in range(0, len(order), _ONNX_BATCH):
            rows = order[start : start + _ONNX_BATCH]
            ids = np.full((len(rows), len(tokens[rows[-1]])), padding)
            for line, row in zip(ids, rows, strict=True):
                line[: len(tokens[row])] = tokens[row]
            inputs = {"input_ids": ids, "attention_mask": (ids != padding).astype(np.int64)}
            (logits,) = session.run(None, inputs)
            for row, values in zip(rows, (1 / (1 + np.exp(-logits))).tolist(), strict=True):
                scores[row] = values
        return scores

    return tag


def exported(name: str) -> Path:
    path = _EXPORTS / name.replace("/", "--") / "int8.onnx"
    if not path.exists():
        _export(name, path)
    return path


def _export(name: str, path: Path) -> None:
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoTokenizer

    tokenizer, plain = AutoTokenizer.from_pretrained(name), path.with_name("float.onnx")
    tokenizer.save_pretrained(path.parent)
    example = tokenizer(["one", "one more example"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    model = _classifier(name, attn_implementation="eager")
    torch.onnx.export(
        model,
        tuple(example[name] for name in names),
        plain,
        input_names=names,
        dynamic_axes={name: {0: "batch", 1: "width"} for name in names},
        dynamo=False,
        opset_version=17,
    )
    shape = {"num_heads": model.config.num_attention_heads, "hidden_size": model.config.hidden_size}
    optimize_model(str(plain), "bert", **shape).save_model_to_file(str(plain))
    quantize_dynamic(plain, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    plain.unlink()


def decide(message: dict[str, Any], scores: list[float]) -> tuple[str, dict[str, Any]]:
    """A route by thresholds alone: the peers keep no history."""
    worst = max(scores)
    route = "sanction" if worst > 0.95 else "queue" if worst > 0.7 else "pass"
    named = dict(zip(LABELS, scores, strict=False))
    decision = {"message_id": message["id"], "sender_id": message["sender_id"], "scores": named}
    return route, decision | {"route": route}
