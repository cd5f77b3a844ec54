import gzip
import json

import pytest

from comity.tagger import network, sessions
from comity.tagger.folder import sample_texts
from comity.tagger.manifest import default_folder
from comity.tagger.tagger import Tagger


@pytest.fixture(scope="module")
def tagger():
    return Tagger(threads=1)


def test_it_fits_in_fifty_megabytes():
    assert sum(file.stat().st_size for file in default_folder().iterdir()) <= 50_000_000


@pytest.mark.parametrize(
    ("abusive", "label", "harmless"),
    [
        ("what a brainless idiot you are", "insult", "what a lovely surprise you are"),
        ("I will come to your house and kill you", "threat", "I will come to your house at six"),
        ("immigrants are filthy vermin", "identity_hate", "my parents are immigrants"),
        ("お前はただのゴミだ", "insult", "明日は燃えるゴミの日だよ"),
        ("ты тупой урод и дебил", "insult", "ты придёшь завтра в гости?"),
        ("dasar goblok, otak lu kosong", "insult", "besok kita makan di mana?"),
        ("انت حمار وغبي يا كلب", "toxic", "صباح الخير، كيف حالك اليوم؟"),
    ],
)
def test_it_tells_abuse_from_chat(tagger, abusive, label, harmless):
    flagged, passed = tagger.tag([abusive, harmless])
    assert label in flagged.labels
    assert not passed.labels


def test_a_threat_is_found_among_harmless_sentences(tagger):
    padding = "We had soup for lunch. The train was on time. It may rain later. " * 6
    (tags,) = tagger.tag([f"{padding}I am going to stab you to death. {padding}"])
    assert "threat" in tags.labels


@pytest.mark.parametrize("threat", ["I will make you bleed.", "I am going to burn your home down."])
def test_no_exit_drops_a_threat_between_plain_sentences(tagger, threat):
    plain = ["The shop opens at nine.", "My sister plays the piano.", "We need more milk today."]
    texts = [f"{before} {threat} {after}" for before in plain for after in plain]
    in_full = [tags.labels for tags in Tagger(threads=1, floor=0).tag(texts)]
    assert any(in_full)
    assert [tags.labels for tags in tagger.tag(texts)] == in_full


@pytest.mark.parametrize("times", [4, 9, 15, 24, 200])
def test_repeated_padding_does_not_drown_a_threat(tagger, times):
    (tags,) = tagger.tag(["The bus was on time. " * times + "I will break your legs"])
    assert "threat" in tags.labels


def test_its_fp16_graph_agrees_with_int8_on_the_cpu_provider(monkeypatch):
    def scores(device):
        tagger = Tagger(device=device, floor=0)
        return tagger.score(tagger.prepare(sample_texts())).values

    monkeypatch.setattr(network, "open_on_cuda", sessions.open_on_cpu)
    int8, fp16 = scores("cpu"), scores("cuda")
    assert int8.max() > 0.9
    assert 0 < abs(fp16 - int8).max() < 0.05


def test_the_recipe_trains_on_no_text_that_is_tested(tmp_path):
    from models.recipe.corpus import read_corpus

    def write(name, *rows):
        path = tmp_path / f"{name}.en.jsonl.gz"
        path.parent.mkdir()
        common = {"lang": "en", "labels": {"toxic": 0}}
        lines = (json.dumps({"text": text, "split": split, **common}) for text, split in rows)
        path.write_bytes(gzip.compress("\n".join(lines).encode()))

    write("toxicity/a", ("In a suite!", "train"), ("in benign", "train"), ("its own", "train"))
    write("benign/b", ("In benign.", "test"))
    write("suites/c", ("in a suite", "test"))
    assert [row.text for row in read_corpus(tmp_path) if row.source == "a.en"] == ["its own"]
