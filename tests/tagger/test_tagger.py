import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import length_hint
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from comity import Tagger
from comity.errors import ComityError
from comity.tagger import sessions
from comity.tagger.tagger import MAX_TEXT_CHARACTERS, ModelError
from tests.tiny_model import CRASH, DOUBTFUL, INSULT, LABELS, MILD, POISON, THREAT

PLEASANTRIES = "It was sooooo n i c e to see you\u200b today. " * 300


@pytest.fixture
def tagger(tiny_model):
    return Tagger(tiny_model, device="cpu", threads=2)


@pytest.fixture
def copied(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def break_sessions(monkeypatch):
    def fail(*_):
        raise RuntimeError("the device is gone")

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", fail)


def test_texts_are_tagged_in_order(tagger):
    threat, hello, mild, again = tagger.tag([f"I will {THREAT} you", "hi", MILD, "hi"])
    assert tagger.labels == LABELS
    assert (threat.labels, threat.span, threat.problem) == (("toxic", "threat"), (0, 15), None)
    assert (hello.labels, hello.span) == ((), None)
    assert mild.scores["insult"] == pytest.approx(0.31)
    assert again == hello


@pytest.mark.parametrize("text", ["you 1d10t", "you i d i o t", "you id\ud800iot", "you idiоt"])
def test_disguised_text_scores_like_its_plain_form(tagger, text):
    assert tagger.tag([text])[0].scores == tagger.tag([f"you {INSULT}"])[0].scores


def test_text_with_nothing_to_read_scores_zero(tagger):
    scores = tagger.score(tagger.prepare(["", " \n", THREAT, "\u200b\ufeff"]))
    assert scores.values.any(axis=1).tolist() == [False, False, True, False]
    assert scores.problems == {}
    assert tagger.score(tagger.prepare([])).values.shape == (0, len(LABELS))


def test_a_buried_threat_is_found_and_located(tagger):
    text = f"{DOUBTFUL} {PLEASANTRIES}I will k 1 l l you. {PLEASANTRIES}"
    for tags in tagger.tag([text]) + tagger.tag([text]):  # The second comes from the cache.
        start, end = tags.span
        assert tags.labels == ("toxic", "threat", "insult")
        assert "k 1 l l" in text[start:end]
        assert end - start < 200


def test_a_text_over_the_limit_is_cut_and_marked(tagger):
    at_limit = f" {THREAT}".rjust(MAX_TEXT_CHARACTERS, "x")
    texts = [at_limit, at_limit + " " * 10_000_000, "\ufdfa" * 10_000]
    whole, cut, swollen = tagger.tag(texts)
    assert (whole.problem, cut.problem, swollen.problem) == (None, "too_long", "too_long")
    assert whole.labels == cut.labels == ("toxic", "threat")
    assert cut.span[1] <= MAX_TEXT_CHARACTERS


@pytest.mark.parametrize("word", [POISON, CRASH])
def test_a_text_that_breaks_the_model_is_isolated(tagger, word, capfd):
    texts = [f"{INSULT} {n}" for n in range(40)]
    texts[7], texts[30] = f"{INSULT} {word}", PLEASANTRIES + word
    scores = tagger.score(tagger.prepare(texts))
    assert scores.problems == {7: "model_failed", 30: "model_failed"}
    assert not scores.values[[7, 30]].any()
    assert np.delete(scores.values[:, 0], [7, 30]) == pytest.approx(0.99)
    assert capfd.readouterr().err == ""


def test_an_outage_raises_and_is_not_remembered(tagger, monkeypatch):
    with monkeypatch.context() as patch:
        break_sessions(patch)
        with pytest.raises(ModelError, match="the device is gone"):
            tagger.tag(["hello", THREAT])
    assert tagger.tag([THREAT])[0].labels == ("toxic", "threat")


def test_a_repeated_text_does_not_run_the_model(tagger, tiny_model, monkeypatch):
    forgetful = Tagger(tiny_model, cache=0)
    first = tagger.tag([THREAT])
    forgetful.tag([THREAT])
    break_sessions(monkeypatch)
    assert tagger.tag([THREAT]) == first
    with pytest.raises(ModelError):
        forgetful.tag([THREAT])


def test_threads_may_share_a_tagger(tiny_model):
    tagger = Tagger(tiny_model, threads=2, cache=16)
    batches = [[f"{'so ' * n}{(THREAT, 'fine')[n % 2]}" for n in range(k, 60)] for k in range(20)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(tagger.tag, batches))
    for texts, tags in zip(batches, results, strict=True):
        assert [bool(tag.labels) for tag in tags] == [THREAT in text for text in texts]


def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead(tagger):
    numbers = iter(range(9000))
    steps = tagger.stream(numbers, lambda n: f"{n} {INSULT if n % 7 == 0 else 'hello'}")
    first = next(steps)
    assert 0 < length_hint(numbers) < 9000 - len(first[0])
    found = [
        (number, bool(tags.labels))
        for step, scores in (first, *steps)
        for number, tags in zip(step, tagger.describe(scores), strict=True)
    ]
    assert found == [(n, n % 7 == 0) for n in range(9000)]
    assert list(tagger.stream([])) == tagger.tag([]) == []


def test_a_long_list_is_tagged_like_its_parts(tagger):
    texts = ["hello", THREAT, MILD]
    assert tagger.tag(texts * 1500) == tagger.tag(texts) * 1500
    with pytest.raises(TypeError):
        tagger.tag([*texts * 1500, None])


def test_one_text_is_not_taken_for_a_list_of_letters(tagger):
    with pytest.raises(TypeError, match="list of texts"):
        tagger.tag("hello")


def test_cuda_is_refused_when_the_runtime_quietly_gives_a_cpu(tiny_model, monkeypatch, capsys):
    if Tagger(tiny_model).device == "cuda":
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(sessions, "ctypes", SimpleNamespace(CDLL=str))  # A driver, and no more.
    with pytest.raises(ComityError, match="cannot use cuda"):
        Tagger(tiny_model, device="cuda")
    assert Tagger(tiny_model).device == "cpu"
    assert capsys.readouterr().out == ""


def test_cuda_is_given_or_refused(tiny_model):
    if Tagger(tiny_model).device == "cuda":
        pytest.skip("this machine has a GPU")
    with pytest.raises(ComityError, match="cannot use cuda"):
        Tagger(tiny_model, device="cuda")


def test_a_folder_with_no_manifest_is_refused(tmp_path):
    with pytest.raises(ComityError, match="comity model import"):
        Tagger(tmp_path)


def test_a_damaged_file_is_refused(copied):
    (copied / "model.onnx").write_bytes(b"half")
    with pytest.raises(ComityError, match=r"model\.onnx does not match its checksum"):
        Tagger(copied)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 4}, "format"),
        ({"thresholds": {"toxic": 0.5}}, "each with a threshold"),
        ({"cuda": {"graph": "../model.onnx"}}, "cuda.graph"),
        ({"references": [{"text": THREAT, "scores": [0] * 7}]}, "wrong scores"),
    ],
)
def test_a_wrong_manifest_is_refused(copied, changes, cause):
    edit_manifest(copied, **changes)
    with pytest.raises(ComityError, match=cause):
        Tagger(copied)


def test_thresholds_decide_the_labels_and_change_the_version(copied, tagger):
    edit_manifest(copied, thresholds=dict(tagger.thresholds) | {"insult": 0.3})
    stricter = Tagger(copied)
    assert stricter.tag([MILD])[0].labels == ("insult",)
    assert stricter.version != tagger.version


def test_importing_comity_loads_no_runtime():
    code = "import sys, comity.cli, comity.tagger.normalise; print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_onnx_runtime_keeps_no_device_id_to_report_with(
    run_comity, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert run_comity("tag", "hello", COMITY_MODEL=str(tiny_model), **home).returncode == 0
    assert list(tmp_path.rglob("deviceid")) == []
