"""A small real encoder that flags everything, and moderators who object only to one word."""

import json
import random
import time

import numpy as np
import pytest

from comity.errors import ComityError
from comity.judge import Judge
from comity.learning.comparison import checked_labels
from comity.learning.last_layer import LastLayer
from comity.learning.promotion import PREVIOUS, copy_model, replace_model, serving_folder
from comity.learning.refit import fit, refit
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import load_policy
from comity.records import MessageParser, Verdict
from comity.tagger.encoder import Encoder, Exit, Head, Layer
from comity.tagger.export import export_model
from comity.tagger.manifest import default_folder, read_manifest
from comity.tagger.tagger import Tagger
from comity.training.examples import Example, read_examples
from tests.tiny_model import LABELS, word_tokenizer
from tests.traffic import event

SIZE = 32
WORDS = [f"word{n}" for n in range(20)]
RUDE = "grr"


def chat(seed, count):
    choose = random.Random(seed).choices
    return [" ".join([*choose(WORDS, k=4), *[RUDE] * (n % 2)]) for n in range(count)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    rng = np.random.default_rng(0)

    def array(*shape):
        return rng.standard_normal(shape, np.float32)

    def dense(outputs):
        return array(outputs, SIZE) / 100, np.zeros(outputs, np.float32)

    norm = np.ones(SIZE, np.float32), np.zeros(SIZE, np.float32)
    layer = Layer(dense(3 * SIZE), dense(SIZE), norm, dense(SIZE), dense(SIZE), norm)
    bias = np.array([1 if label == "toxic" else -6 for label in LABELS], np.float32)
    head, tokenizer = Head([(dense(len(LABELS))[0], bias)]), word_tokenizer([*WORDS, RUDE])
    words = array(tokenizer.get_vocab_size(), SIZE)
    folder = tmp_path_factory.mktemp("original")
    export_model(
        folder,
        name="eager",
        encoder=Encoder(words, array(64, SIZE) / 100, norm, [layer], 2, 1e-12),
        head=head,
        exits=[Exit(0, head, below=0.01)],
        tokenizer=tokenizer,
        labels=LABELS,
    )
    return folder


@pytest.fixture
def serving(original, tmp_path):
    copy_model(original, tmp_path / "serving")
    return tmp_path / "serving"


@pytest.fixture
def evaluation(tmp_path):
    rows = [{"text": text, "labels": {"toxic": int(RUDE in text)}} for text in chat(1, 200)]
    (tmp_path / "evaluation.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "evaluation.jsonl"


async def moderate(settings, model, texts):
    policy, tagger, now = load_policy(), Tagger(model, threads=1), time.time()
    messages = [MessageParser().parse_fields(event(t, str(n)), now) for n, t in enumerate(texts)]
    async with connect_redis(settings) as redis:
        judge = Judge(tagger, policy, RedisLedger(redis, settings, policy))
        await judge.decide(messages, tagger.score(tagger.prepare(texts)))
        kinds = {True: "confirm", False: "overturn"}
        await judge.review(
            [
                Verdict(m.decision_id, m.sender_id, "ada", kinds[RUDE in m.text], now)
                for m in messages
            ]
        )


def accuracy(model):
    texts = chat(2, 200)
    tags = Tagger(model, threads=1).tag(texts)
    return np.mean(
        [bool(one.labels) == (RUDE in text) for one, text in zip(tags, texts, strict=True)]
    )


async def test_verdicts_become_a_better_model(settings, run_comity, serving, evaluation, tmp_path):
    def run(*arguments):
        return run_comity("model", *arguments, settings=settings, COMITY_MODEL=str(serving))

    before = read_manifest(serving).version
    await moderate(settings, serving, chat(1, 100))  # These are in the evaluation set.
    assert "there are 0" in run("retrain", "--evaluation", evaluation).stderr

    await moderate(settings, serving, chat(3, 200))
    (tmp_path / "rows.jsonl").write_text(run("export").stdout)
    exported = read_examples([tmp_path / "rows.jsonl"])
    assert len(exported) == 300
    assert all(row.labels["toxic"] == (RUDE in row.text) for row in exported)

    retrained = run("retrain", "--evaluation", evaluation)
    assert retrained.returncode == 0 and "Promoted" in retrained.stderr
    assert read_manifest(serving / PREVIOUS).version == before
    assert accuracy(serving / PREVIOUS) == 0.5
    assert accuracy(serving) > 0.95
    old, new = (Tagger(model).tag([RUDE])[0].scores for model in (serving / PREVIOUS, serving))
    assert [label for label in LABELS if old[label] != new[label]] == ["toxic"]

    refused = run("promote", serving / PREVIOUS, "--evaluation", evaluation)
    assert refused.returncode == 1 and "no better overall" in refused.stderr
    assert accuracy(serving) > 0.95


def test_each_refit_starts_from_the_original(original, tmp_path):
    def rows(seed):
        texts = [*chat(seed, 100), "", "word1 " * 200 + RUDE]
        return [{"text": t, "sender_id": t, "labels": {"toxic": int(RUDE in t)}} for t in texts]

    refit(original, rows(4), ["toxic"], tmp_path / "first")
    second = refit(tmp_path / "first", rows(5), ["toxic"], tmp_path / "second")
    assert second.references == refit(original, rows(5), ["toxic"], tmp_path / "direct").references
    assert second.references != read_manifest(original).references


def test_verdicts_that_teach_nothing_change_nothing():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.standard_normal((200, 50)), np.ones(200)])
    weights = fit(np.zeros(51), inputs, np.arange(200) % 2 * 1.0, np.arange(200) % 5)
    assert np.abs(inputs @ weights).max() < 0.05


def test_the_previous_model_can_be_put_back(serving, tiny_model):
    replace_model(serving, tiny_model)
    assert Tagger(serving).version == read_manifest(tiny_model).version
    replace_model(serving, serving / PREVIOUS)
    assert Tagger(serving).version.startswith("eager")


def test_what_cannot_be_done_is_said(tiny_model):
    with pytest.raises(ComityError, match="cannot be refitted"):
        LastLayer(tiny_model)
    with pytest.raises(ComityError, match="with and without"):
        checked_labels([Example("hello", {"toxic": 0, "spam": 1})], LABELS)
    for folder in None, default_folder():
        with pytest.raises(ComityError, match="a folder of your own"):
            serving_folder(folder)
