import json
import time

from pydantic import SecretStr
from redis import Redis

from comity.console.desk import Desk
from comity.console.privacy import erase_user, record_view
from comity.console.queue import EVERYTHING
from comity.console.store import Store
from comity.kafka.outbox import Outbox
from comity.learning.rows import export_rows
from comity.ledger.connection import connect_redis
from comity.local import RedisServer, free_port, running
from comity.policy import load_policy
from tests.console.platform import Platform
from tests.tiny_model import DOUBTFUL
from tests.traffic import eventually


async def quarrel(platform):
    """Everything that is Sam's says `samword`. Each is quoted in the other's case."""
    await platform.say("kimword hello", "kim", 30, conversation_id="c")
    judged = await platform.say(f"samword {DOUBTFUL}", "sam", 29, conversation_id="c")
    await platform.rule(judged, "confirm", note="samword note")
    await platform.say("samword aside", "sam", 2, conversation_id="c")
    await platform.say(f"kimword {DOUBTFUL}", "kim", 1, conversation_id="c")
    await platform.say(f"samword {DOUBTFUL} again", "sam", conversation_id="c")
    await record_view(platform.store, "ada", "sam", None, time.time())


async def assert_only_sam_is_gone(platform):
    stored = repr(await platform.everything_stored())
    assert "samword" not in stored and '"sam"' not in stored and "kimword hello" in stored
    assert [case.sender_id for case in await platform.cases()] == ["kim"]
    assert await platform.queue.length() == 1
    assert await export_rows(platform.store.settings, time.time()) == []


async def test_show_and_erase_cover_everything_and_a_replay_restores_nothing(platform, run_comity):
    await quarrel(platform)
    settings = platform.store.settings
    printed = run_comity("user", "show", "sam", settings=settings).stdout
    shown = json.loads(printed)
    assert shown["strikes"] == 1
    assert [case["kind"] for case in shown["cases"]] == ["flagged"]
    assert "samword aside" in [line["text"] for line in shown["context"]]
    assert shown["decisions"][0]["verdicts"][0]["note"] == "samword note"
    assert [row["text"] for row in shown["training_rows"]] == [f"samword {DOUBTFUL}"]
    assert [view["moderator"] for view in shown["views"]] == ["ada"]
    assert "kimword" not in printed

    assert run_comity("user", "erase", "sam", settings=settings).returncode == 0
    await assert_only_sam_is_gone(platform)
    await platform.file(platform.records)
    await assert_only_sam_is_gone(platform)

    await platform.say(DOUBTFUL, "sam")
    assert len(await platform.cases()) == 2


async def test_an_erasure_in_the_middle_of_filing_holds(platform, monkeypatch):
    await quarrel(platform)
    read = platform.store.ledger.read

    async def read_then_erase(wanted):
        monkeypatch.undo()
        accounts = await read(wanted)
        await erase_user(platform.store, "sam")
        return accounts

    monkeypatch.setattr(platform.store.ledger, "read", read_then_erase)
    await platform.file(platform.records)
    await assert_only_sam_is_gone(platform)


async def test_every_key_expires(platform, ada):
    await quarrel(platform)
    await ada.submit("/next")
    await ada.choose("skip")
    stored = await platform.everything_stored()
    assert len({key.split(":")[3] for key in stored if "{console}" in key}) == 15
    assert [key for key, (life, _) in stored.items() if life < 0] == []


async def test_on_a_redis_cluster(settings, tagger, tmp_path):
    config = {
        "cluster-enabled": "yes",
        "cluster-port": free_port(),
        "cluster-announce-ip": "127.0.0.1",
    }
    node = RedisServer(tmp_path, config=config)
    with running(node), Redis.from_url(node.url) as client:
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)

        async def formed():
            return "ok" in repr(client.execute_command("CLUSTER", "INFO")).partition("slots")[0]

        await eventually(formed)
        settings = settings.model_copy(update={"redis": SecretStr(node.url), "redis_cluster": True})
        async with connect_redis(settings) as redis:
            desk = Desk(Store(redis, settings, load_policy()), Outbox(settings))
            platform = Platform(desk, redis, tagger)
            await quarrel(platform)
            assert await desk.take_next("ada", EVERYTHING) in await desk.queue.holders(time.time())
            assert len(await export_rows(settings, time.time())) == 1
            await erase_user(desk.store, "sam")
            await assert_only_sam_is_gone(platform)
