"""The worker as a process, on real Kafka and Redis."""

import base64
import json
import random
import signal
import time
from collections import defaultdict
from pathlib import Path

import jsonschema
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete
from redis.asyncio import Redis

from comity.kafka import client_options, create_topics
from comity.kafka.connection import admin_client
from comity.local.server import free_port
from tests.tiny_model import CRASH, DOUBTFUL, INSULT, MILD, POISON, SWEAR, THREAT
from tests.traffic import caught_up, event, eventually, lag, publish, read, running_worker

SCHEMAS = Path(__file__).parents[2] / "schemas"


def check_schema(name, records):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    for record in records:
        jsonschema.validate(record, schema)


def by_position(position):
    return str(position).encode()


def outcomes(decisions):
    found = defaultdict(set)
    for one in decisions:
        summary = one["decision_id"], one["revision"], one["route"], json.dumps(one.get("action"))
        found[one["message_id"]].add(summary)
    return found


@pytest.fixture
def show_user(run_comity):
    return lambda settings, who: json.loads(
        run_comity("user", "show", who, settings=settings).stdout
    )


async def test_every_record_has_one_outcome_and_text_stays_private(settings, tiny_model):
    texts = {
        "secret hello": "pass",
        f"secret {DOUBTFUL}": "queue",
        f"secret {THREAT}": "sanction",
        f"secret \ud83d {INSULT}": "sanction",
        f"secret {POISON}": "queue",
        f"secret {CRASH}": "queue",
        "secret " + "\0" * 150_000: "queue",
    }
    events = [event(text, f"sender{n}") for n, text in enumerate(texts)]
    bad = [b"secret", b'{"id": 1, "text": "secret"}', b"\xff" * 900_000]
    with running_worker(settings, tiny_model) as worker:
        await publish(settings, [bad[0], None, *events[:3], *bad[1:], *events[3:]])
        await caught_up(settings)
    assert worker.returncode == 0
    assert "secret" not in worker.log

    for route, topic in settings.topics.by_route().items():
        decisions = await read(settings, topic)
        expected = [one["id"] for one in events if texts[one["text"]] == route]
        assert sorted(one["message_id"] for one in decisions) == sorted(expected)
        assert ("secret" in json.dumps(decisions)) == (route != "pass")
        check_schema("decision", decisions)
    letters = sorted(await read(settings, settings.topics.dead_letter), key=lambda x: x["offset"])
    assert [(x["offset"], x["truncated"]) for x in letters] == [(0, False), (5, False), (6, True)]
    assert [base64.b64decode(letter["original"]) for letter in letters[:2]] == bad[:2]
    assert "sender_id" in letters[1]["cause"]
    check_schema("dead-letter", letters)


async def test_replay_agrees_with_the_worker(settings, tiny_model, tmp_path, run_comity):
    pick = random.Random(1).choice
    words = ["hello"] * 6 + [MILD, MILD, DOUBTFUL, SWEAR, f"{SWEAR} {INSULT}"]
    events = [
        event(pick(words), pick("abcdefgh"), recipient_id=pick("abcd"), sent_at=1.7e9 + 200 * n)
        for n in range(600)
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(one) + "\n" for one in events))
    with running_worker(settings, tiny_model):
        for start in range(0, len(events), 50):
            await publish(settings, events[start : start + 50])
        await caught_up(settings)
    printed = run_comity("replay", tmp_path / "in.jsonl", COMITY_MODEL=str(tiny_model)).stdout

    def timeless(decision):
        timed = dict.fromkeys(("decided_at", "statement", "suggested_action"))
        return decision | timed | {"action": decision.get("action", {}).get("kind")}

    live = {one["message_id"]: timeless(one) for one in await read(settings)}
    replayed = [timeless(json.loads(line)) for line in printed.splitlines()]
    assert replayed == [live[one["id"]] for one in events]
    assert {one["action"] for one in replayed} == {None, "warn", "mute"}


async def test_kill_9_in_mid_batch_loses_and_doubles_nothing(settings, tiny_model, show_user):
    # Each strike is an hour after the last, and each sender keeps to one partition.
    start = time.time() - 86_400
    events = [
        event(INSULT if n % 400 < 4 else "hello", f"s{n % 4}", sent_at=start + n * 9)
        for n in range(8000)
    ]
    await publish(settings, events, key=lambda position: by_position(position % 4))
    redis = Redis.from_url(settings.redis.get_secret_value())

    async def has_written():
        return await redis.keys(f"{settings.key_prefix}:*:history")

    with running_worker(settings, tiny_model, COMITY_COMMIT_SECONDS="600") as worker:
        await eventually(has_written, pause=0.005)
        worker.kill()
    await redis.aclose()
    assert await lag(settings) == len(events)
    with running_worker(settings, tiny_model):
        await caught_up(settings)

    found = outcomes(await read(settings))
    assert found.keys() == {one["id"] for one in events}
    assert {len(versions) for versions in found.values()} == {1}
    assert [show_user(settings, f"s{n}")["strikes"] for n in range(4)] == [20] * 4


async def test_two_replicas_share_one_sender_and_hand_over_cleanly(settings, tiny_model, show_user):
    sent_at = time.time()
    events = [event(INSULT, "hot", sent_at=sent_at) for _ in range(600)]
    with running_worker(settings, tiny_model) as one, running_worker(settings, tiny_model) as other:

        async def both_have_partitions():
            return all(worker.partitions in (2, 3, 4) for worker in (one, other))

        await eventually(both_have_partitions)
        for start in range(0, 400, 20):
            await publish(settings, events[start : start + 20], key=by_position)
        one.send_signal(signal.SIGTERM)
        await publish(settings, events[400:], key=by_position)
        await caught_up(settings)
        assert one.wait(30) == 0

    assert sorted(x["message_id"] for x in await read(settings)) == sorted(x["id"] for x in events)
    record = show_user(settings, "hot")
    assert record["strikes"] == 1
    assert record["counters"]["insult"] == pytest.approx(600 * 0.99, rel=0.001)


async def test_verdicts_revise_decisions_and_unknown_ones_are_dead_letters(settings, tiny_model):
    message = event(INSULT)
    with running_worker(settings, tiny_model):
        await publish(settings, [message])
        (sanction,) = await eventually(lambda: read(settings))
        overturn = {"sender_id": "sam", "moderator": "mo", "verdict": "overturn"}
        verdicts = [overturn | {"decision_id": key} for key in (sanction["decision_id"], "nope")]
        check_schema("verdict", verdicts)
        await publish(settings, verdicts, topic=settings.topics.verdicts)
        await caught_up(settings)
        await publish(settings, [message])
        await caught_up(settings)
    steps = [(one["revision"], one["action"]["kind"]) for one in await read(settings)]
    assert steps == [(0, "warn"), (1, "lift"), (1, "lift")]
    (letter,) = await read(settings, settings.topics.dead_letter)
    assert (letter["topic"], letter["offset"]) == (settings.topics.verdicts, 1)


async def test_records_that_retention_took_unread_are_reported(settings, tiny_model):
    await publish(settings, [event("deleted"), event("deleted"), kept := event("kept")])
    options = client_options(settings) | {"group_id": settings.consumer_group}
    async with (
        AIOKafkaConsumer(**options, enable_auto_commit=False) as group,
        admin_client(settings) as admin,
    ):
        ends = await group.end_offsets(
            [TopicPartition(settings.topics.messages, n) for n in range(3)]
        )
        group.assign([partition := max(ends, key=ends.get)])
        await group.commit({partition: 1})
        await admin.delete_records({partition: RecordsToDelete(before_offset=2)})
    with running_worker(settings, tiny_model) as worker:
        await caught_up(settings)
    assert [one["message_id"] for one in await read(settings)] == [kept["id"]]
    (error,) = [one for one in map(json.loads, worker.log.splitlines()) if one["level"] == "error"]
    assert "deleted records before they were read" in error["message"]
    assert (error["topic"], error["partition"], error["offset"]) == (*partition, 1)


async def test_shadow_mode_touches_nothing_live(settings, tiny_model, show_user, run_comity):
    shadow = settings.model_copy(update={"shadow": True})
    await create_topics(shadow, partitions=1)
    await publish(settings, [event(THREAT)])
    with running_worker(shadow, tiny_model):
        await caught_up(shadow)
    assert [one["route"] for one in await read(shadow)] == ["sanction"]
    assert (await read(settings), await lag(settings)) == ([], 1)
    assert [show_user(where, "sam")["strikes"] for where in (shadow, settings)] == [1, 0]
    run_comity("user", "erase", "sam", settings=settings)
    assert show_user(shadow, "sam")["decisions"] == []


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("COMITY_KAFKA", "127.0.0.1:{closed}", "check COMITY_KAFKA"),
        ("COMITY_KAFKA", "kafka://broker", "COMITY_KAFKA: write it as host:port"),
        ("COMITY_REDIS", "redis://:hunter2@127.0.0.1:{closed}", "check COMITY_REDIS"),
        ("COMITY_REDIS", "hunter2@host", "COMITY_REDIS: write it as a URL"),
        ("COMITY_QUEUE_TOPIC", "absent", "run `comity topics`"),
        ("COMITY_DEVICE", "tpu", "COMITY_DEVICE: Input should be 'auto', 'cpu' or 'cuda'"),
        ("COMITY_POLICY", "absent.toml", "cannot read policy absent.toml"),
    ],
)
def test_a_wrong_setting_gets_one_line(settings, tiny_model, run_comity, variable, value, advice):
    variables = {"COMITY_MODEL": str(tiny_model), variable: value.format(closed=free_port())}
    finished = run_comity("worker", settings=settings, **variables)
    (line,) = finished.stderr.splitlines()
    assert (finished.returncode, advice in line, "hunter2" in line) == (1, True, False)
