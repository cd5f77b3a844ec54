import asyncio
import threading

import pytest

from comity import Tagger
from comity.api.batching import SHORT_CHARACTERS, Batcher
from comity.api.endpoint import Refusal
from comity.settings import Settings
from comity.tagger.tagger import ModelError
from comity.telemetry import Telemetry
from tests.tiny_model import CRASH, DOUBTFUL, THREAT

LONG = "word " * SHORT_CHARACTERS


class HeldTagger(Tagger):
    """Notes its batches, and holds any with the long text until it is released."""

    def __init__(self, model):
        super().__init__(model, threads=1)
        self.batches, self.holding, self.release = [], threading.Event(), threading.Event()

    def score(self, prepared):
        self.batches.append(list(prepared.texts))
        if LONG in prepared.texts:
            self.holding.set()
            self.release.wait(60)
        return super().score(prepared)


@pytest.fixture
def tagger(tiny_model):
    tagger = HeldTagger(tiny_model)
    yield tagger
    tagger.release.set()


def batcher_for(tagger, **limits):
    return Batcher(tagger, Settings(**limits), Telemetry())


async def test_requests_share_a_batch_and_each_gets_its_own_rows(tagger):
    batcher = batcher_for(tagger)
    requests = [["hi", CRASH], ["a " * 50 + THREAT], [DOUBTFUL, "so", CRASH]]
    shared = await asyncio.gather(*map(batcher.score, requests))
    assert len(tagger.batches) == 1
    for texts, scores in zip(requests, shared, strict=True):
        alone = await batcher.score(texts)
        assert (scores.values.tolist(), scores.problems) == (alone.values.tolist(), alone.problems)
        assert all(scores.span(row) == alone.span(row) for row in range(len(texts)))


async def test_what_arrives_during_a_batch_is_the_next_batch(tagger):
    batcher = batcher_for(tagger)
    waiting = [batcher.score([LONG])]
    await asyncio.to_thread(tagger.holding.wait)
    for number in range(3):
        waiting.append(batcher.score([f"{LONG} {number}"]))
        await asyncio.sleep(0)
    waiting.pop(1).cancel()
    tagger.release.set()
    await asyncio.gather(*waiting)
    assert [len(batch) for batch in tagger.batches] == [1, 3]


@pytest.mark.parametrize("limit", [{"api_max_texts": 2}, {"api_max_characters": 2 * len(LONG)}])
async def test_overload_is_refused_and_spares_short_messages(tagger, limit):
    batcher = batcher_for(tagger, **limit)
    waiting = [batcher.score([LONG])]
    await asyncio.to_thread(tagger.holding.wait)
    waiting += [batcher.score([LONG]), batcher.score([LONG])]
    with pytest.raises(Refusal) as refusal:
        batcher.score([LONG])
    assert refusal.value.status == 429
    assert (await batcher.score([THREAT])).values.max() > 0.9
    tagger.release.set()
    await asyncio.gather(*waiting)
    assert len((await batcher.score([LONG] * 3)).values) == 3


async def test_overload_is_a_429_in_each_endpoints_own_form(start_api):
    api = await start_api(api_max_texts=1)
    comment = {"comment": {"text": "hi"}, "requestedAttributes": {"TOXICITY": {}}}
    first, second, third = await asyncio.gather(
        api.post("/v1/check", json={"text": "hi"}),
        api.post("/v1/check", json={"text": "hi"}),
        api.post("/v1alpha1/comments:analyze", json=comment),
    )
    assert [one.status_code for one in (first, second, third)] == [200, 429, 429]
    assert (second.json()["error"]["code"], second.headers["retry-after"]) == ("overloaded", "1")
    assert third.json()["error"]["status"] == "RESOURCE_EXHAUSTED"


async def test_a_broken_model_fails_requests_and_probes_until_it_mends(api, monkeypatch):
    def fail(*_):
        raise ModelError("model tiny fails on cpu")

    async def statuses():
        answers = [await api.post("/v1/check", json={"text": "hi"})]
        answers += [await api.get(path) for path in ("/livez", "/readyz")]
        return [answer.status_code for answer in answers]

    with monkeypatch.context() as patch:
        patch.setattr(Tagger, "score", fail)
        assert await statuses() == [503] * 3
    assert await statuses() == [200] * 3


async def test_a_model_that_hangs_fails_the_probe(tagger):
    batcher = batcher_for(tagger, stall_seconds=1)
    held = batcher.score([LONG])
    await asyncio.to_thread(tagger.holding.wait)
    await asyncio.sleep(1.05)
    assert batcher.why_stuck() == "the model does not answer"
    tagger.release.set()
    await held
    assert batcher.why_stuck() is None
