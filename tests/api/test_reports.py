import asyncio
import time

from comity.errors import ComityError
from comity.judge import Judge, load_tagger
from comity.kafka.outbox import Outbox
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import load_policy
from comity.records import Message, MessageEvent, encode, parse_verdict
from comity.settings import Settings
from tests.tiny_model import MILD, THREAT
from tests.traffic import event, read


def message(text=MILD, recipient="ria"):
    return event(text, recipient_id=recipient)


def worker_parts(redis, settings, model):
    policy = load_policy()
    tagger = load_tagger(Settings(model=model, threads=1), policy)
    ledger = RedisLedger(redis, settings, policy)
    return tagger, ledger, Judge(tagger, policy, ledger)


async def test_a_report_is_queued_as_unverified_and_takes_a_verdict(
    start_api, settings, tiny_model
):
    api = await start_api(settings)
    response = await api.post("/v1/report", json=message("we know where you live"))
    assert response.status_code == 202
    (case,) = await read(settings, settings.topics.queue)
    assert response.json() == {"decision_id": case["decision_id"]}
    assert case["text"] == "we know where you live"
    assert case["reasons"][0]["code"] == "reported" and "unverified" in case["reasons"][0]["text"]

    verdict = response.json() | {"sender_id": "sam", "moderator": "mo", "verdict": "confirm"}
    async with connect_redis(settings) as redis:
        _, _, judge = worker_parts(redis, settings, tiny_model)
        (revised,) = await judge.review([parse_verdict(encode(verdict), time.time())])
    assert revised.action.kind == "warn"


async def test_the_reporter_learns_nothing_of_the_sender(start_api, settings, tiny_model):
    api = await start_api(settings)
    sanctioned, erased = message(THREAT), message() | {"sender_id": "gone", "sent_at": 1.7e9}
    async with connect_redis(settings) as redis:
        tagger, ledger, judge = worker_parts(redis, settings, tiny_model)
        sent = Message.from_event(MessageEvent(**sanctioned), time.time())
        await judge.decide([sent], tagger.score(tagger.prepare([THREAT])))
        await ledger.erase("gone", time.time())

    for reported in (sanctioned, erased):
        response = await api.post("/v1/report", json=reported)
        assert (response.status_code, list(response.json())) == (202, ["decision_id"])
    (repeat,) = await read(settings, settings.topics.sanction)
    assert (repeat["decision_id"], repeat["revision"]) == (sent.decision_id, 0)
    assert await read(settings, settings.topics.queue) == []


async def test_replicas_share_each_recipients_limit(start_api, settings):
    replicas = [await start_api(settings, api_reports_per_hour=3) for _ in range(2)]
    reports = [api.post("/v1/report", json=message(recipient="ria@x")) for api in replicas * 4]
    answers = sorted(await asyncio.gather(*reports), key=lambda answer: answer.status_code)
    assert [answer.status_code for answer in answers] == [202] * 3 + [429] * 5
    assert 3000 < int(answers[-1].headers["retry-after"]) <= 3600
    assert len(await read(settings, settings.topics.queue)) == 3
    assert (await replicas[0].post("/v1/report", json=message(recipient="lee"))).status_code == 202

    async with connect_redis(settings) as redis:
        keys = await redis.client.keys(f"{settings.key_prefix}:*:reports")
        assert len(keys) == 2 and not any(b"ria@x" in key for key in keys)
        assert all([0 < await redis.client.ttl(key) <= 3600 for key in keys])


async def test_a_report_that_kafka_did_not_confirm_can_be_sent_again(
    start_api, settings, monkeypatch
):
    async def fail(*_):
        raise ComityError("Kafka did not confirm the records")

    api, reported = await start_api(settings, api_reports_per_hour=1), message()
    with monkeypatch.context() as patch:
        patch.setattr(Outbox, "_deliver", fail)
        assert (await api.post("/v1/report", json=reported)).status_code == 503
    assert (await api.post("/v1/report", json=reported)).status_code == 202
    assert len(await read(settings, settings.topics.queue)) == 1


async def test_a_report_needs_its_recipient_and_a_readable_time(start_api, settings):
    api = await start_api(settings)
    for change, cause in (({"recipient_id": None}, "recipient_id"), ({"sent_at": "x"}, "sent_at")):
        response = await api.post("/v1/report", json=message() | change)
        assert response.status_code == 400 and cause in response.json()["error"]["message"]


async def test_without_services_reports_say_what_they_need(api):
    response = await api.post("/v1/report", json=message())
    assert response.status_code == 404 and "COMITY_KAFKA and COMITY_REDIS" in response.text
    assert "/v1/report" not in (await api.get("/openapi.json")).json()["paths"]
