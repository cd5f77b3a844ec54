"""The tagger alone, and the commands as users call them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

from bench.contender import COMITY, PEER_PYTHON, PEERS, contender, own_topics
from bench.report import Report
from bench.traffic import Event, Traffic, as_line
from comity.local import Services

_TOXIC_BERT = "unitary/toxic-bert"
_IMPORTED = Path(os.environ.get("BENCH_CACHE", "build/bench")) / "toxic-bert"


def _texts_per_second(kind: str, model: object, events: list[Event]) -> float:
    python = sys.executable if kind in ("cpu", "cuda") else PEER_PYTHON
    texts = json.dumps([event["text"] for event in events]).encode()
    command = [python, PEERS / "score.py", kind, str(model)]
    quiet = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    return len(events) / float(subprocess.check_output(command, input=texts, env=quiet))


def _seconds(*arguments: object, events: list[Event] | None = None, **variables: str) -> float:
    """The whole command, with its start-up. Any events are passed last, as a file."""
    with NamedTemporaryFile(suffix=".jsonl") as file:
        if events:
            file.writelines(as_line(event, number) + b"\n" for number, event in enumerate(events))
            file.flush()
            arguments = (*arguments, file.name)
        began = time.perf_counter()
        command = [*COMITY, *map(str, arguments)]
        subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
        return time.perf_counter() - began


def _toxic_bert() -> Path:
    if not _IMPORTED.exists():
        subprocess.run([*COMITY, "model", "import", _TOXIC_BERT, _IMPORTED], check=True)
    return _IMPORTED


async def same_weights(traffic: Traffic, _: Services, report: Report) -> None:
    """toxic-bert, scoring only."""
    events = traffic.take(4096)
    ours = _texts_per_second("cpu", _toxic_bert(), events)
    onnx = _texts_per_second("onnx", _TOXIC_BERT, events)
    pytorch = _texts_per_second("pytorch", _TOXIC_BERT, events[:256])
    command = len(events) / _seconds("tag", "--model", _toxic_bert(), "--file", events=events)
    report.add("Comity: texts a second", ours)
    report.add("`comity tag`, with start-up: texts a second", command)
    report.add("ONNX int8, sorted: texts a second", onnx)
    report.add("PyTorch: texts a second", pytorch)
    report.add("Comity over ONNX int8", ours / onnx)
    report.add("`comity tag` over PyTorch", command / pytorch)


async def gpu(traffic: Traffic, _: Services, report: Report) -> None:
    if not shutil.which("nvidia-smi"):
        print("There is no GPU here, so nothing was measured on one.")
        return
    events = traffic.take(200_000)
    report.add("The default model: texts a second", _texts_per_second("cuda", "", events))
    ours = report.add(
        "toxic-bert: texts a second", _texts_per_second("cuda", _toxic_bert(), events)
    )
    pytorch = _texts_per_second("pytorch-cuda", _TOXIC_BERT, events)
    report.add("toxic-bert over PyTorch fp16", ours / pytorch)


async def commands(traffic: Traffic, services: Services, report: Report) -> None:
    report.add("`--help`: seconds", _seconds("--help"))
    async with own_topics(services) as settings:
        for command in (("tag", "--file"), ("replay",), ("publish",)):
            for size in (10, 48_000):
                seconds = _seconds(*command, events=traffic.take(size), **settings.environment())
                report.add(f"`{command[0]}`, {size:,} messages: seconds", seconds)
    async with contender("Comity", services) as worker:
        report.add("`worker`, to its first decisions: seconds", time.perf_counter() - worker.born)
