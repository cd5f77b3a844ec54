"""Each fault that needs no cluster, once; and proof that the checker can fail."""

from contextlib import aclosing
from pathlib import Path

import pytest

from comity.kafka.reading import read_topics
from tests.faults import catalogue as faults
from tests.faults.night import PARTITIONS, night_on

MESSAGES = 3000


async def test_faults_lose_and_double_nothing(one_broker, tiny_model, tmp_path):
    rounds = [
        [faults.kill_9, faults.lost_redis_reply, faults.everything_sent_twice],
        [faults.sigterm, faults.redis_crash],
        [faults.replica_joins_and_leaves, faults.redis_out_of_memory],
        [faults.frozen_worker, faults.redis_falls_silent],
        [faults.rejected_produce],
        [faults.sigterm_in_kafka_outage],
    ]
    async with night_on(one_broker, tiny_model, tmp_path, COMITY_DRAIN_SECONDS="2") as night:
        for faults_of_round in rounds:
            await night.play(faults_of_round, MESSAGES)
        assert (await night.dawn())[1] == {}
    assert night.fleet.refusals > 0


async def test_a_compacted_topic_is_read_across_its_gaps(one_broker, tiny_model, tmp_path):
    async with night_on(one_broker, tiny_model, tmp_path, replicas=0) as night:
        settings, topic = night.settings, night.settings.topics.messages
        eager = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
        await faults.configure(settings, topic, eager)
        values = [value for _, value in night.script.messages(1000)]
        # Each message follows a ghost with its key, and so replaces it.
        pairs = [(night.script.ghost(), value) for value in values]
        await night.send([(b"%d" % n, value) for n, pair in enumerate(pairs) for value in pair])

        async def is_compacted():
            await night.send([(b"closes a segment %d" % n, None) for n in range(8 * PARTITIONS)])
            async with aclosing(read_topics(settings, [topic], stop_at_end=True)) as batches:
                left = [record.value or b"" async for batch in batches for record in batch]
            return not any(b"ghost" in value for value in left)

        await night.until(is_compacted)
        night.fleet.wanted = 1
        assert (await night.dawn())[1] == {}


@pytest.mark.parametrize(
    ("sabotage", "fault", "promise"),
    [
        ("commit_before_delivery", faults.rejected_produce, "lost"),
        ("ignore_receipts", faults.rejected_produce, "lost"),
        ("forget_decisions", faults.everything_sent_twice, "wrong counter"),
    ],
)
async def test_the_checker_fails_without_a_safeguard(
    one_broker, tiny_model, tmp_path, sabotage, fault, promise
):
    patched = {"PYTHONPATH": str(Path(__file__).with_name("sabotage")), "SABOTAGE": sabotage}
    async with night_on(one_broker, tiny_model, tmp_path, replicas=1, **patched) as night:
        await night.play([fault], 10_000)
        assert promise in (await night.dawn())[1]
