"""What both ledgers promise, and what only Redis adds."""

import asyncio

import pytest
from msgspec.structs import replace

from comity import Tagger
from comity.errors import ComityError
from comity.ledger import LedgerUnavailable, MemoryLedger
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.local.redis import RedisServer
from comity.local.server import running
from comity.settings import Settings
from tests.chat import DAY, START, Chat, policy_with
from tests.tiny_model import DOUBTFUL, INSULT, MILD


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    with running(server):
        yield server


@pytest.fixture
async def redis(server):
    async with connect_redis(Settings(redis=server.url)) as connection:
        await connection.client.flushall()
        yield connection


@pytest.fixture(params=["memory", "redis"])
def chat(request, redis, tiny_model, tmp_path):
    policy = policy_with(tmp_path)
    in_memory = request.param == "memory"
    ledger = MemoryLedger(policy) if in_memory else RedisLedger(redis, Settings(), policy)
    return Chat(Tagger(tiny_model, threads=1), policy, ledger)


only_redis = pytest.mark.parametrize("chat", ["redis"], indirect=True)


async def test_a_decision_comes_back_whole_for_its_sender_only(chat):
    decision = await chat.say(INSULT, "a{b}:*")
    accounts = await chat.ledger.read(dict.fromkeys(["a{b}:*", "b"], (decision.decision_id, "x")))
    assert [one.latest for one in accounts["a{b}:*"].decisions.values()] == [decision]
    assert (accounts["b"].decisions, accounts["b"].history.version) == ({}, 0)


async def test_a_stale_or_repeated_write_conflicts_and_changes_nothing(chat):
    one, other = [(await chat.ledger.read({"sam": ()}))["sam"] for _ in range(2)]
    one.history = replace(one.history, counters={"version": 7})
    assert await chat.ledger.write([one], START) == set()
    assert await chat.ledger.write([other, one], START) == {"sam"}
    assert (await chat.standing()).counters == {"version": 7}


async def test_judges_that_race_on_one_sender_lose_no_count(chat):
    replicas = [Chat(chat.tagger, chat.policy, chat.ledger) for _ in range(8)]
    await asyncio.gather(*(one.say(INSULT, id=n) for n, one in enumerate(replicas)))
    standing = await chat.standing()
    assert (standing.strikes, standing.counters["insult"]) == (1, pytest.approx(8 * 0.99))


async def test_erasure_forgets_one_sender_and_defeats_a_write_under_way(chat):
    await chat.say(INSULT)
    await chat.say(INSULT, "other")
    under_way = (await chat.ledger.read({"sam": ()}))["sam"]
    await chat.ledger.erase("sam", START)
    assert await chat.ledger.write([under_way], START) == {"sam"}
    assert [len(await chat.ledger.decisions(who)) for who in ("sam", "other")] == [0, 1]
    assert (await chat.standing()).strikes == 0


async def test_the_tally_counts_distinct_senders_over_a_moving_window(chat):
    assert await chat.ledger.tally(10, ["a", "b"], START) == (10, 2)
    assert await chat.ledger.tally(5, ["b"], START + 300) == (15, 2)
    assert await chat.ledger.tally(0, [], START + 600) == (5, 1)


@only_redis
async def test_every_key_expires_and_none_names_a_user_or_holds_a_passed_text(chat, redis):
    for text in (f"secret {MILD}", DOUBTFUL, INSULT):
        await chat.say(text, "alice", to="bobby")
    keys = await redis.client.keys()
    assert not [key for key in keys if b"alice" in key or b"bobby" in key]
    days = sorted([round(await redis.client.ttl(key) / DAY, 3) for key in keys])
    assert days == [0.007, 30, 30, 184, 184, 184]
    assert b"secret" not in b"".join(filter(None, await redis.client.mget(keys)))

    await chat.ledger.erase("alice", START)
    left = b"".join(filter(None, await redis.client.mget(keys)))
    assert b"erased_at" in left
    assert b"alice" not in left


@only_redis
async def test_harmless_messages_need_no_redis_and_errors_quote_no_text(chat, server):
    server.stop()
    try:
        assert (await chat.say("hello")).route == "pass"
        with pytest.raises(LedgerUnavailable, match=r"^Redis cannot be used \(\w+\)$"):
            await chat.say(INSULT)
    finally:
        server.start()


@only_redis
async def test_a_record_from_a_later_release_is_refused_and_left_alone(chat, redis):
    await chat.say(INSULT)
    (key,) = await redis.client.keys("*:history")
    await redis.client.set(key, b'{"format":2}')
    with pytest.raises(ComityError, match="upgrade Comity"):
        await chat.say(INSULT)
    assert await redis.client.get(key) == b'{"format":2}'


async def test_a_redis_that_evicts_is_refused_unless_allowed(redis, server):
    await redis.client.config_set("maxmemory-policy", "volatile-lru")
    try:
        with pytest.raises(ComityError, match="set its maxmemory-policy to noeviction"):
            async with connect_redis(Settings(redis=server.url)):
                pass
        async with connect_redis(Settings(redis=server.url, redis_allow_eviction=True)) as allowed:
            assert await allowed.run([("ECHO", "x")]) == [b"x"]
    finally:
        await redis.client.config_set("maxmemory-policy", "noeviction")
