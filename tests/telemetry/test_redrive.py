import json
import time
from contextlib import aclosing

from aiokafka import AIOKafkaProducer

from comity.kafka import client_options
from comity.kafka.reading import read_topics
from tests.tiny_model import THREAT
from tests.traffic import caught_up, publish, read, running_worker


async def records_on(settings, topic):
    async with aclosing(read_topics(settings, [topic], stop_at_end=True)) as batches:
        return [(r.key, r.value, r.timestamp, r.partition) async for b in batches for r in b]


async def test_dead_letters_go_back_once_and_as_they_were(settings, tiny_model, run_comity):
    def redrive(*options):
        result = run_comity("redrive", *options, settings=settings)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), result.stderr

    topics, an_hour_ago = settings.topics, int(time.time() - 3600) * 1000
    renamed = json.dumps({"id": 1, "sender_id": "rex", "body": THREAT}).encode()
    async with AIOKafkaProducer(**client_options(settings)) as producer:
        for value in (renamed, b"never JSON", b"x" * 800_000):
            await producer.send_and_wait(topics.messages, value, b"key", 2, an_hour_ago)
    originals = await records_on(settings, topics.messages)
    with running_worker(settings, tiny_model):
        await caught_up(settings)
    foreign = (await read(settings, topics.dead_letter))[0] | {"topic": topics.sanction}
    foreign["truncated"] = False
    await publish(settings, [foreign, b"junk"], topic=topics.dead_letter)

    assert redrive("--dry-run")[0] == {"would_send": 2, "skipped": 3}
    with running_worker(settings, tiny_model, COMITY_FIELDS="text=body"):
        counts, warnings = redrive()
        assert counts == {"sent": 2, "skipped": 3}
        assert f"truncated; the whole record is in {topics.messages}, partition 2" in warnings
        assert await records_on(settings, topics.messages) == originals + originals[:2]
        await caught_up(settings)
        assert redrive() == ({"sent": 1, "skipped": 0}, "")  # The one that came back.
        await caught_up(settings)
        assert redrive("--from-start")[0] == {"sent": 4, "skipped": 3}
        await caught_up(settings)

    first, repeat = await read(settings)
    assert first == repeat
    assert first["history"]["strikes"] == 1


def test_a_shadow_sends_nothing_to_live_workers(run_comity):
    result = run_comity("redrive", COMITY_SHADOW="true")
    assert result.returncode == 1
    assert "COMITY_SHADOW" in result.stderr
