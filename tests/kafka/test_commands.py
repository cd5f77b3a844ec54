import json
import os
import subprocess
import sys
from collections import defaultdict

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.partitioner import DefaultPartitioner

from comity.cli.publish import MAX_VALUE_BYTES
from comity.kafka.connection import admin_client
from comity.kafka.reading import read_topics
from comity.records import MessageParser
from comity.tagger.reading import MAX_TEXT_CHARACTERS


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


async def published(settings):
    batches = read_topics(settings, [settings.topics.messages], stop_at_end=True)
    return [record async for batch in batches for record in batch]


async def test_topics_creates_only_what_is_missing(settings, run_comity):
    queue = f"{settings.group}.another"
    settings = settings.model_copy(update={"queue_topic": queue, "retention_days": 2})
    refused = run_comity("topics", "--replicas", 3, settings=settings)
    assert refused.stderr.startswith(f"comity: Kafka would not create the topic {queue}")

    states = lines(run_comity("topics", settings=settings))
    assert [(state["topic"], state["partitions"], state["created"]) for state in states] == [
        (name, 12, True) if name == queue else (name, 3, False) for name in settings.topics
    ]
    async with admin_client(settings) as admin:
        wanted = ConfigResource(ConfigResourceType.TOPIC, queue, {"retention.ms": None})
        [response] = await admin.describe_configs([wanted])
    assert response.resources[0][4][0][:2] == ("retention.ms", str(2 * 86_400_000))


async def test_publish_keeps_each_key_in_order_on_javas_partition(settings, run_comity):
    events = [
        {"id": n, "sender_id": f"user-{n % 7}", "text": "x" * 2000}
        | ({"conversation_id": n % 11} if n % 2 else {})
        for n in range(6000)
    ]
    done = run_comity("publish", "-", input="\n".join(map(json.dumps, events)), settings=settings)
    assert lines(done)[0]["published"] == 6000

    expected, received = defaultdict(list), defaultdict(list)
    for event in events:
        key = str(event.get("conversation_id", event["sender_id"])).encode()
        expected[key, DefaultPartitioner()(key, [0, 1, 2], [0, 1, 2])].append(event)
    for record in await published(settings):
        received[record.key, record.partition].append(json.loads(record.value))
    assert received == expected


async def test_publish_drops_no_line(settings, run_comity):
    padded = {"id": 1, "sender_id": "ana", "text": "idiot" + "\0" * MAX_VALUE_BYTES}
    broken = ['{"text": "secret', '{"id": 2, "text": "secret"}', "{" * 2 * MAX_VALUE_BYTES]
    file = "\n".join([json.dumps(padded), *broken])
    done = run_comity("publish", "-", input=file, settings=settings)

    assert lines(done)[0].items() >= {"published": 4, "invalid": 3, "cut": 2}.items()
    assert "line 3 is no message" in done.stderr
    assert "secret" not in done.stderr
    records = await published(settings)
    assert {record.value.decode() for record in records if record.key is None} == {
        line[:MAX_VALUE_BYTES] for line in broken
    }
    [cut] = [MessageParser().parse(record.value, 0) for record in records if record.key]
    assert padded["text"].startswith(cut.text)
    assert len(cut.text) > MAX_TEXT_CHARACTERS


def test_publish_says_how_far_it_came(settings, run_comity, tmp_path):
    (tmp_path / "chat.txt").write_bytes(b"hello\n" * 30 + b"caf\xe9\n")
    done = run_comity("publish", tmp_path / "chat.txt", settings=settings)
    assert done.returncode == 1
    assert done.stderr.endswith("save the file as UTF-8 (the first 30 were sent)\n")
    assert len(lines(run_comity("tail", "messages", "-e", settings=settings))) == 30
    assert lines(run_comity("tail", "messages", "queue", "-e", "--new", settings=settings)) == []


def test_a_line_on_an_open_pipe_reaches_tail(settings):
    def start(*arguments, **pipes):
        command = [sys.executable, "-m", "comity", *arguments]
        return subprocess.Popen(command, env=os.environ | settings.environment(), **pipes)

    with (
        start("publish", "-", stdin=subprocess.PIPE) as publish,
        start("tail", "messages", stdout=subprocess.PIPE) as tail,
    ):
        try:
            publish.stdin.write(b'{"text": "still typing"}\n')
            publish.stdin.flush()
            assert json.loads(tail.stdout.readline())["text"] == "still typing"
        finally:
            tail.terminate()
    assert publish.returncode == 0


def test_a_missing_topic_says_what_to_run(settings, run_comity):
    done = run_comity("tail", "no-such-topic", settings=settings)
    assert (done.returncode, done.stderr) == (
        1,
        "comity: Kafka has no topic no-such-topic that this user may see: run `comity topics`\n",
    )
