import asyncio
import json
import threading
from types import SimpleNamespace

from comity import Tagger
from comity.judge import Judge
from comity.kafka.outbox import Outbox
from comity.ledger import MemoryLedger
from comity.policy import load_policy
from comity.telemetry import Telemetry
from comity.telemetry.monitor import Monitor
from comity.worker.lease import Lease
from comity.worker.pipeline import Pipeline
from tests.traffic import event, read


async def test_a_chunk_is_scored_beside_a_slow_one_but_does_not_overtake_it(settings, tiny_model):
    tagger, policy = Tagger(tiny_model), load_policy(None)
    score, quick_is_scored = tagger.score, threading.Event()

    def score_quick_first(prepared):
        if prepared.texts == ["slow"]:
            assert quick_is_scored.wait(30)
        scores = score(prepared)
        threading.Timer(0.2, quick_is_scored.set).start()
        return scores

    tagger.score = score_quick_first
    partition = (settings.topics.messages, 0)
    lease, events = Lease(frozenset([partition])), [event("slow"), event("quick")]
    chunks = [
        lease.open([SimpleNamespace(value=json.dumps(one).encode(), timestamp=0)], {partition: n})
        for n, one in enumerate(events, 1)
    ]
    async with Outbox(settings) as outbox:
        judge = Judge(tagger, policy, MemoryLedger(policy))
        monitor = Monitor(settings, Telemetry(), tagger.labels)
        await asyncio.gather(
            *map(Pipeline(settings, tagger, judge, outbox, monitor).moderate, chunks)
        )
    assert [one["message_id"] for one in await read(settings)] == [one["id"] for one in events]
    assert lease.offsets == {partition: 2}
