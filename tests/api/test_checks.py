import asyncio
import signal
import time

import pytest

from comity.api.checks import MAX_CHARACTERS, MAX_TEXTS
from comity.api.endpoint import MAX_BODY_BYTES
from comity.judge import Judge, load_tagger
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.local.redis import RedisServer
from comity.local.server import running
from comity.policy import load_policy
from comity.records import Message, MessageEvent
from comity.settings import Settings
from comity.tagger.tagger import MAX_TEXT_CHARACTERS
from tests.tiny_model import CRASH, DOUBTFUL, INSULT, LABELS, MILD, POISON, THREAT

SECRET = "zebrasecret"


async def check(api, text, **fields):
    response = await api.post("/v1/check", json={"text": text, **fields})
    assert response.status_code == 200, response.text
    return response.json()["results"]


async def advice(api, text, **fields):
    return [result["advice"] for result in await check(api, text, **fields)]


async def test_each_text_gets_the_policys_advice(api):
    allow, nudge, review, block = results = await check(api, ["hi", MILD, DOUBTFUL, THREAT])
    assert [result["advice"] for result in results] == ["allow", "nudge", "review", "block"]
    assert (allow["labels"], allow["span"], list(allow["scores"])) == ([], None, list(LABELS))
    assert nudge["span"] == [0, len(MILD)]
    assert review["scores"]["insult"] == 0.6
    assert block["labels"] == ["toxic", "threat"]
    assert "sanction:threat" in [reason["code"] for reason in block["reasons"]]
    assert await check(api, THREAT) == [block]


async def test_the_span_finds_a_buried_threat(api):
    text = "a fine day " * 300 + THREAT + " a fine day" * 300
    (result,) = await check(api, text)
    start, end = result["span"]
    assert THREAT in text[start:end] and end - start < 200


async def test_surface_chooses_the_policys_override(start_api, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[labels.insult]\nqueue = 0.5\n[[overrides]]\nsurface = "game"\nlabels.insult.queue = 0.7'
    )
    api = await start_api(policy=policy)
    assert await advice(api, DOUBTFUL) == ["review"]
    assert await advice(api, DOUBTFUL, surface="game") == ["allow"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [(POISON, "model_failed"), (CRASH, "model_failed"), ("ﷺ" * 8000, "too_long")],
    ids=["nan", "crash", "expands"],
)
async def test_an_unread_text_is_blocked_and_has_no_scores(api, text, problem):
    fine, unread = await check(api, ["hi", text])
    assert (unread["advice"], unread["scores"], unread["problem"]) == ("block", None, problem)
    assert (fine["advice"], fine["problem"]) == ("allow", None)


@pytest.mark.parametrize("spelling", [rb'"\ud83d kill"', rb'["\ud83d kill"]', b'"you\nkill"'])
async def test_broken_spelling_hides_no_text(api, spelling):
    response = await api.post("/v1/check", content=b'{"text": %s}' % spelling)
    assert response.json()["results"][0]["advice"] == "block"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (f'{{"{SECRET}": 1}}', 400, "missing required field `text`"),
        (f'{{"text": ["{SECRET}", 1]}}', 400, "$.text[1]"),
        (f'{{"text": "{SECRET}', 400, "not valid JSON"),
        (f'"{SECRET}"', 400, "Expected `object`"),
        (f'{{"text": "{SECRET}", "sender_id": ""}}', 400, "$.sender_id"),
        (f'{{"text": "{SECRET}\xff"}}', 400, "not UTF-8"),
        ('{"other": ' + "[" * 100_000, 400, "nested too deeply"),
        ('{"text": []}', 400, "length >= 1"),
        ('{"text": [""' + ',""' * MAX_TEXTS + "]}", 400, str(MAX_TEXTS)),
        ('{"text": "' + "a" * (MAX_TEXT_CHARACTERS + 1) + '"}', 400, str(MAX_TEXT_CHARACTERS)),
        ('{"text": ["a"' + f',"{"a" * (MAX_CHARACTERS // 2)}"' * 2 + "]}", 413, "100000"),
        (" " * (MAX_BODY_BYTES + 1), 413, str(MAX_BODY_BYTES)),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_request_is_refused_by_its_cause_and_never_quoted(api, body, status, cause):
    response = await api.post("/v1/check", content=body.encode("latin-1"))
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]
    assert SECRET not in response.text


async def test_a_body_with_no_declared_length_is_cut_off_at_the_limit(api):
    sent = 0

    async def chunks():
        nonlocal sent
        for _ in range(64):
            sent += 65_536
            yield b" " * 65_536

    assert (await api.post("/v1/check", content=chunks())).status_code == 413
    assert sent <= MAX_BODY_BYTES + 65_536


async def test_history_is_read_and_never_written(start_api, settings, tiny_model):
    api = await start_api(settings)
    for _ in range(5):
        assert await advice(api, INSULT, sender_id="sam") == ["block"]
    assert await advice(api, MILD, sender_id="sam") == ["nudge"]

    policy = load_policy()
    tagger = load_tagger(Settings(model=tiny_model, threads=1), policy)
    sent = [Message.from_event(MessageEvent(n, "sam", INSULT), time.time()) for n in range(3)]
    async with connect_redis(settings) as redis:
        assert await redis.client.keys(f"{settings.key_prefix}:*") == []
        judge = Judge(tagger, policy, RedisLedger(redis, settings, policy))
        await judge.decide(sent, tagger.score(tagger.prepare([INSULT] * 3)))

    answer = (await api.post("/v1/check", json={"text": MILD, "sender_id": "sam"})).json()
    assert (answer["results"][0]["advice"], answer["with_history"]) == ("review", True)
    assert await advice(api, MILD, sender_id="ria") == await advice(api, MILD) == ["nudge"]


async def test_without_redis_a_sender_has_no_history(api):
    response = await api.post("/v1/check", json={"text": MILD, "sender_id": "sam"})
    assert response.json()["with_history"] is False


async def test_a_burst_does_not_exhaust_the_connections_to_redis(start_api, settings, monkeypatch):
    monkeypatch.setattr("comity.api.redis.DEADLINE_SECONDS", 60)
    api = await start_api(settings)
    burst = [advice(api, DOUBTFUL, sender_id=sender) for sender in range(150)]
    assert await asyncio.gather(*burst) == [["review"]] * 150


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_redis_outage_is_an_error_only_where_history_matters(start_api, tmp_path, outage):
    redis = RedisServer(tmp_path)
    with running(redis):
        api = await start_api(redis=redis.url)
        redis.process.send_signal(outage)
        response = await api.post("/v1/check", json={"text": MILD, "sender_id": "sam"})
        assert response.status_code == 503
        assert response.json()["error"]["code"] == "redis_unavailable"
        assert await advice(api, "hi", sender_id="sam") == ["allow"]
        assert await advice(api, THREAT) == ["block"]
        assert (await api.get("/readyz")).status_code == 200
        redis.start()
        assert await advice(api, MILD, sender_id="sam") == ["nudge"]
