"""What `comity model retrain` gains, with a stream's `truth` standing in for moderators.

python -m bench.learning DEV_STREAM TEST_STREAM

Each stream is JSON Lines: message events with `"truth": {"toxic": 0 or 1, "lang": ...}`. Two thirds
of the dev stream's senders are moderated, and the others' messages are the evaluation set. The
test stream is read only at the end. The retrained model is thrown away.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
import zlib
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from comity.files import read_rows
from comity.judge import Judge, load_tagger
from comity.ledger import Ledger, MemoryLedger
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.local import RedisServer, running
from comity.policy import load_policy
from comity.records import Decision, MessageParser, Verdict
from comity.settings import Settings

Events = list[dict[str, Any]]

BATCH = 2048


async def moderate(
    events: Events, settings: Settings, ledger: Ledger, *, verdicts: bool
) -> list[Decision]:
    policy, parser = load_policy(), MessageParser()
    tagger = load_tagger(settings, policy)
    judge, decisions = Judge(tagger, policy, ledger), []
    for start in range(0, len(events), BATCH):
        batch, now = events[start : start + BATCH], time.time()
        messages = [parser.parse_fields(event, now) for event in batch]
        scores = tagger.score(tagger.prepare([message.text for message in messages]))
        decided = await judge.decide(messages, scores)
        decisions += decided
        if verdicts:
            flagged = [pair for pair in zip(decided, batch, strict=True) if pair[0].route != "pass"]
            await judge.review([verdict(decision, event, now) for decision, event in flagged])
    return decisions


def verdict(decision: Decision, event: dict[str, Any], now: float) -> Verdict:
    about = decision.decision_id, decision.sender_id, "truth"
    return Verdict(*about, "confirm" if event["truth"]["toxic"] else "overturn", now)


def write_evaluation_set(events: Events, path: Path) -> None:
    rows = ({"text": event["text"], **event["truth"]} for event in events)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def outcome(events: Events, decisions: list[Decision]) -> dict[str, float]:
    counts: Counter[str] = Counter()
    error = 0.0
    for event, decision in zip(events, decisions, strict=True):
        toxic = event["truth"]["toxic"]
        counts[f"{'toxic' if toxic else 'harmless'}_{decision.route}"] += 1
        error += (decision.scores["toxic"] - toxic) ** 2
    return {**dict(sorted(counts.items())), "brier": round(error / len(events), 5)}


async def main(dev_file: str, test_file: str) -> None:
    dev, test = ([dict(row.fields) for row in read_rows(file)] for file in (dev_file, test_file))
    parts: tuple[Events, Events] = [], []
    for event in dev:
        parts[zlib.crc32(event["sender_id"].encode()) % 3 == 0].append(event)
    moderated, held_out = parts

    with TemporaryDirectory() as name, running(server := RedisServer(Path(name, "redis"))):
        shipped = Settings(redis=server.url)
        async with connect_redis(shipped) as redis:
            ledger = RedisLedger(redis, shipped, load_policy())
            await moderate(moderated, shipped, ledger, verdicts=True)

        evaluation, folder = Path(name, "evaluation.jsonl"), Path(name, "model")
        write_evaluation_set(held_out, evaluation)
        retrained = shipped.model_copy(update={"model": folder})
        command = [sys.executable, "-m", "comity", "model", "retrain", "--evaluation", evaluation]
        variables = os.environ | retrained.environment()
        await asyncio.to_thread(subprocess.run, command, env=variables, check=True)

        for settings in shipped, retrained:
            decisions = await moderate(test, settings, MemoryLedger(load_policy()), verdicts=False)
            print(json.dumps({"model": decisions[0].model, **outcome(test, decisions)}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
