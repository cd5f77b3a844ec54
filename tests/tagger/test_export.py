import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from comity import Tagger
from comity.errors import ComityError
from comity.tagger import network, sessions
from comity.tagger.encoder import Encoder, Exit, Head, Layer
from comity.tagger.export import export_model
from comity.tagger.manifest import Manifest
from comity.tagger.quantise import MIDDLE_CODE, quantise_dense, quantise_embeddings, split_outliers

SIZE = 64
LABELS = ("rude", "spam")


def dense(rng, outputs, inputs):
    weight = rng.standard_normal((outputs, inputs), np.float32) / inputs**0.5
    return weight, rng.standard_normal(outputs, np.float32) / 10


def norm(rng):
    scale, bias = rng.standard_normal((2, SIZE), np.float32) / 10
    return 1 + scale, bias


def layer(rng):
    attention = dense(rng, 3 * SIZE, SIZE), dense(rng, SIZE, SIZE), norm(rng)
    return Layer(*attention, dense(rng, 2 * SIZE, SIZE), dense(rng, SIZE, 2 * SIZE), norm(rng))


@pytest.fixture(scope="module")
def parts(tokenizer, ngrams):
    rng = np.random.default_rng(0)
    words = rng.standard_normal((tokenizer.get_vocab_size(), SIZE), np.float32)
    positions = rng.standard_normal((64, SIZE), np.float32) / 4
    encoder = Encoder(words, positions, norm(rng), [layer(rng) for _ in range(3)], 4, 1e-12)
    extras = {"focus": words[0] / 10, "trust": np.full((2, 2), 0.1, np.float32)}
    exits = [
        Exit(0, Head([dense(rng, 16, SIZE), dense(rng, 2, 16)], **extras), below=0.5),
        Exit(2, Head([dense(rng, 2, SIZE)]), below=0.55),
    ]
    return {
        "name": "random",
        "encoder": encoder,
        "head": Head([dense(rng, 2, SIZE)], **extras),
        "ngrams": ngrams,
        "exits": exits,
        "tokenizer": tokenizer,
        "labels": LABELS,
        "window_tokens": 48,
    }


@pytest.fixture(scope="module")
def folder(parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    export_model(folder, **parts)
    return folder


def scores(folder, texts, **options):
    tagger = Tagger(folder, **{"device": "cpu", "cache": 0} | options)
    return tagger.score(tagger.prepare(texts)).values


def test_a_score_does_not_depend_on_its_batch(folder, texts):
    tagger = Tagger(folder, device="cpu", threads=1, cache=0)
    alone = {text: tagger.score(tagger.prepare([text])).values[0] for text in texts}
    for seed in range(3):
        batch = random.Random(seed).sample(texts, 50 * (seed + 1))
        together = scores(folder, batch, threads=seed + 1)
        assert np.abs(together - [alone[text] for text in batch]).max() < 1e-5


def test_each_window_stops_at_the_first_exit_that_clears_it(parts, folder, texts, tmp_path):
    expected = scores(folder, texts, floor=0)
    for exit in reversed(parts["exits"]):
        export_model(tmp_path, **parts | {"exits": [replace(exit, below=1)]})
        early = scores(tmp_path, texts)
        cleared = early.max(axis=1) < exit.below
        assert 0 < cleared.sum() < len(texts)
        expected[cleared] = early[cleared]
    assert scores(folder, texts) == pytest.approx(expected, abs=1e-5)
    assert len(list(tmp_path.glob("cpu-*.onnx"))) == 2


def test_a_label_with_a_lower_limit_keeps_its_windows_in(parts, folder, texts, tmp_path):
    full, first = scores(folder, texts, floor=0), replace(parts["exits"][0], below=1)
    export_model(tmp_path, **parts | {"exits": [first]})
    early = scores(tmp_path, texts)
    limit = float(early[:, 1].mean())
    export_model(tmp_path, **parts | {"exits": [replace(first, label_below={"spam": limit})]})
    expected = np.where(early[:, 1:] < limit, early, full)
    assert scores(tmp_path, texts) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ComityError, match="limit for ham, which is not a label"):
        export_model(tmp_path, **parts | {"exits": [replace(first, label_below={"ham": 0})]})


def test_a_loud_neuron_is_split_and_the_result_is_the_same():
    rng = np.random.default_rng(0)
    up, down, inputs = (
        dense(rng, 128, SIZE),
        dense(rng, SIZE, 128),
        rng.standard_normal((500, SIZE)),
    )
    up[0][7] *= 30

    def result_and_error(up, down):
        between = np.maximum(inputs @ up[0].T + up[1], 0)
        exact, int8 = between @ down[0].T + down[1], quantise_dense(down, between)
        rounded = (
            np.rint(between * int8.input_scales) @ int8.weight * int8.output_scales + int8.bias
        )
        return exact, np.std(rounded - exact)

    whole, error = result_and_error(up, down)
    split, smaller = result_and_error(*split_outliers(up, down, inputs @ up[0].T))
    assert split == pytest.approx(whole, abs=1e-4)
    assert smaller < 0.8 * error


def test_no_window_leaves_early_at_or_over_the_floor(folder, texts):
    full, floored = scores(folder, texts, floor=0), scores(folder, texts, floor=0.49)
    left_early = np.abs(full - floored).max(axis=1) > 1e-5
    assert left_early.any()
    assert floored[left_early].max() < 0.49


def test_exits_do_not_change_the_full_model(parts, folder, texts, tmp_path):
    export_model(tmp_path, **parts | {"exits": []})
    assert scores(folder, texts, floor=0) == pytest.approx(scores(tmp_path, texts), abs=1e-5)


def test_the_fp16_graph_agrees_with_int8_on_the_cpu_provider(folder, texts, monkeypatch):
    int8 = scores(folder, texts, floor=0)
    monkeypatch.setattr(network, "open_on_cuda", sessions.open_on_cpu)
    fp16 = scores(folder, texts, device="cuda")
    assert int8.std() > 0.05
    assert 0 < np.abs(fp16 - int8).max() < 0.02


def test_signed_weights_give_the_same_scores_as_unsigned_ones(folder, texts, monkeypatch):
    usual = scores(folder, texts)
    monkeypatch.setattr(sessions, "signed_weights_saturate", lambda: True)
    monkeypatch.setattr(network, "open_on_cpu", lambda graph, _: sessions.open_on_cpu(graph))
    assert scores(folder, texts) == pytest.approx(usual, abs=1e-5)


def test_no_two_neighbouring_products_overflow_16_bits():
    rng = np.random.default_rng(0)
    weight = quantise_dense(dense(rng, 500, SIZE), rng.standard_normal((99, SIZE))).weight
    sums = 255 * (weight[::2].astype(int) + weight[1::2])
    assert 0.98 * 2**15 < np.abs(sums).max() < 2**15


def test_the_graph_serves_exactly_the_rounded_embeddings(parts, texts, tmp_path):
    encoder, (first, _) = parts["encoder"], parts["exits"]
    words = quantise_embeddings(encoder.words)
    rounded = ((words.codes - MIDDLE_CODE) * words.scales).reshape(encoder.words.shape)
    assert np.std(rounded - encoder.words) < 0.01

    head = Head([(np.eye(2, SIZE, dtype=np.float32), np.zeros(2, np.float32))])
    export_model(tmp_path, **parts | {"exits": [replace(first, head=head, below=1)]})
    ids = parts["tokenizer"].encode(texts[9]).ids
    summed = rounded[ids] + encoder.positions[: len(ids)]
    standard = (summed - summed.mean(axis=1, keepdims=True)) / summed.std(axis=1, keepdims=True)
    logits = head.layers[0][0] @ (standard * encoder.norm[0] + encoder.norm[1]).mean(axis=0)
    assert scores(tmp_path, [texts[9]])[0] == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-5)


def test_a_folder_of_format_1_keeps_its_version_and_scores():
    stored = Path(__file__).with_name("format-1")
    found = scores(stored, ["see you at eight", "what an idiot"])
    assert Tagger(stored).version == "stored-96f34ff6"
    assert found == pytest.approx(np.array([[0.3622, 0.2265], [0.4906, 0.3839]]), abs=1e-3)


def test_a_manifest_of_format_2_keeps_its_version():
    stored = Path(__file__).with_name("format-2.json").read_bytes()
    assert Manifest.model_validate_json(stored).version == "comity-99d40313"


def test_a_model_without_ngrams_can_replace_one_with_them(parts, tmp_path):
    export_model(tmp_path, **parts)
    plain = {"head": replace(parts["head"], trust=None), "exits": [], "ngrams": None}
    assert "ngrams.npz" not in export_model(tmp_path, **parts | plain).checksums
    assert not (tmp_path / "ngrams.npz").exists()


def test_softmax_scores_add_up_to_one(parts, texts, tmp_path):
    export_model(tmp_path, **parts | {"exits": [], "activation": "softmax"})
    assert scores(tmp_path, texts).sum(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": ["one"]}, "2 outputs but 1 labels"),
        ({"window_tokens": 65}, "at most 64 tokens"),
        ({"activation": "softmax"}, "need sigmoid"),
        ({"thresholds": {"other": 0.5}}, "each with a threshold"),
    ],
)
def test_a_failed_export_says_why_and_leaves_the_old_model(parts, folder, changes, cause):
    version = Tagger(folder).version
    with pytest.raises(ComityError, match=cause):
        export_model(folder, **parts | changes)
    assert Tagger(folder).version == version
