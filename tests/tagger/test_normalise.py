import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comity.tagger.normalise import normalise, original_offset

DISGUISED = {
    "what an i d i o t": "what an idiot",
    "such a m o r o n!": "such a moron!",
    "you a s s h o l e": "you asshole",
    "you \u202eresol\u202c!": "you loser resol!",
    "l.o.s.e.r": "loser",
    "u r a l.o.s.e.r": "u r a loser",
    "уou аrе а mоrоn": "you are a moron",
    "just d-i-e": "just die",
    "s_c_u_m": "scum",
    "ты с у к а": "ты сука",
    "go_away_you_creep": "go away you creep",
    "go.away.you.creep": "go away you creep",
    "y0u 4re 4n 1d10t": "you are an idiot",
    "1 d 1 0 t": "idiot",
    "b!tch": "bitch",
    "a$$hole": "asshole",
    "kiss my a$$": "kiss my ass",
    "ki11 the ug1y 1oser": "kill the ugly loser",
    "5tupid": "stupid",
    "STUP1D": "STUPID",
    "урод и к0зел": "урод и козел",
    "stuрid mоrоn": "stupid moron",
    "nice аѕѕ you have": "nice ass you have",
    "ты тупая cyкa": "ты тупая сука",
    "είσαι μαλάkας": "είσαι μαλάκας",
    "mo\u200br\u200do\xadn\ufe0f\x00": "moron",
    "mo\ud83dron": "moron",
    "ｌｏｓｅｒ 𝐥𝐨𝐬𝐞𝐫 ⓛⓞⓢⓔⓡ ʟᴏꜱᴇʀ 🅻🅾🆂🅴🆁": "loser loser loser loser loser",
    "🇸 🇨 🇺 🇲": "scum",
    "s\u0336c\u0336u\u0336m\u0336": "scum",
    "s\u0301\u0316\u0352c\u0327u\u0308\u0349m": "scum",
    "uuugly foooool, i will killlll youuu!!!!!!": "ugly fool, i will kill you!!!",
    "дууууура": "дура",
}

ORDINARY = [
    "Привет, а я в Москве, купил iPhone",
    "Ο καιρός είναι καλός, δες το YouTube",
    "मैं ठीक हूँ, क्\u200dया तुम आ रहे हो?",
    "من می\u200cخواهم به خانه بروم",
    "Tôi ở Việt Nam, rất vui được gặp bạn",
    "今日はいい天気ですね",
    "U S A",
    "y r u late, it's a b",
    "my 2nd try was gr8, c u b4 10am 4ever",
    "1v1 in 5mins or 1h30min, mp3 h2o covid19",
    "call 0 1 3 4 5 or pay $1000000, 3.14",
    "write to ann@example.com or @annie, www.example.com/a1b",
    "ya3ni sa7bi",
    "Henry VIII 🇫🇷🇮🇹",
    "",
]


@pytest.mark.parametrize(("disguised", "plain"), DISGUISED.items(), ids=ascii)
def test_a_disguise_is_undone(disguised, plain):
    assert normalise(disguised) == plain


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert normalise(text) == text


def test_decomposed_accents_are_kept():
    assert normalise(unicodedata.normalize("NFD", "Việt Nam, чайка")) == "Việt Nam, чайка"


def test_a_long_text_is_normalised_throughout():
    assert normalise("hello there you 1d10t. " * 500) == "hello there you idiot. " * 500


def test_an_offset_leads_back_to_the_original():
    text = "sooooo n i c e\u200b to see you. " * 100 + "HERE it is" + " and more" * 100
    offset = original_offset(text, normalise(text).index("HERE"))
    assert text[offset:].startswith("HERE")


@settings(derandomize=True)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("a1 ._$о\u0301\ud800")))
def test_any_text_becomes_valid_utf8(text):
    plain = normalise(text)
    assert plain.encode().decode() == plain
