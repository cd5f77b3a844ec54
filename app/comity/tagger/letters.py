"""Undo disguises made of odd characters: invisible, styled, stacked or from another script."""

import re
import unicodedata
from string import ascii_lowercase

LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"
GREEK = "ΆΈ-ώ"
CYRILLIC = "Ѐ-ҁҊ-ԯ"

_JOINERS = "\u200c\u200d"
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u0640\u115f\u1160\u17b4\u17b5"
    "\u180b-\u180f\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffd\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
# The accents that any letter can carry. The vowel signs of other scripts are not among them.
_MARKS = "\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
# Persian and the Indic scripts spell with joiners.
_SPELT_WITH_JOINERS = "\u0600-\u06ff\u0900-\u0dff"

# Styled alphabets that Unicode's compatibility forms do not undo.
_STYLES = {
    **str.maketrans("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢɑɡ\u2800", "abcdefghijklmnopqrstuvwyzag "),
    **{
        first + place: ord(letter)
        for first in map(ord, "⒜🄐🅐🅰")
        for place, letter in enumerate(ascii_lowercase)
    },
}
_STYLED = "".join(map(chr, _STYLES))
_FLAG_HALVES = "\U0001f1e6-\U0001f1ff"

_ODD = re.compile(f"[{_INVISIBLE}{_JOINERS}{_MARKS}{_STYLED}{_FLAG_HALVES}]")
_UNSEEN = re.compile(f"[{_INVISIBLE}]+|(?<![{_SPELT_WITH_JOINERS}])[{_JOINERS}]+")
_LONE_FLAG_HALF = re.compile(f"(?<![{_FLAG_HALVES}])[{_FLAG_HALVES}](?![{_FLAG_HALVES}])")
_MARK = re.compile(f"[{_MARKS}]")
_MARKED_WORD = re.compile(rf"(?<!\S)[^\s{_MARKS}]*+[{_MARKS}]\S*")

_TO_LATIN = str.maketrans(
    "аеорсухіјѕԁһԛԝӏкмтпгьАВЕКМНОРСТУХІЈЅαεικνορτυχηΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "aeopcyxijsdhqwlkmtnrbABEKMHOPCTYXIJSaeikvoptuxnABEZHIKMNOPTYX",
)
_TO_CYRILLIC = str.maketrans("aeopcyxikmtunrbABEKMHOPCTYXI", "аеорсухікмтипгьАВЕКМНОРСТУХІ")
_TO_GREEK = str.maketrans("aeikvoptuxnABEZHIKMNOPTYX", "αεικνορτυχηΑΒΕΖΗΙΚΜΝΟΡΤΥΧ")
_LATIN_LETTER = re.compile("[A-Za-z]")
_CYRILLIC_LETTER = re.compile(f"[{CYRILLIC}]")
_OTHER_LETTER = re.compile(f"[{GREEK}{CYRILLIC}]")
_WORD = re.compile(f"[{LATIN}{GREEK}{CYRILLIC}]{{2,}}")
# These are the same to the eye in both alphabets, so they say nothing of which one is meant.
_WITHOUT_TWINS = str.maketrans("", "", "aeopcyxаеорсух")
_SCRIPTS_TOUCH = re.compile(f"[A-Za-z][{CYRILLIC}]|[{CYRILLIC}][A-Za-z]")


def plain_letters(text: str) -> str:
    """Return the text in ordinary, visible characters, with one script to a word."""
    if text.isascii() and text.isprintable():
        return text
    if _ODD.search(text):
        text = _LONE_FLAG_HALF.sub(_flag_letter, text)
        text = _UNSEEN.sub("", text).translate(_STYLES)
        text = _MARKED_WORD.sub(_without_stacked_marks, text)
    text = unicodedata.normalize("NFKC", text)
    if _OTHER_LETTER.search(text) and _LATIN_LETTER.search(text):
        text = _unmix_scripts(text)
    return text


def _flag_letter(half: re.Match[str]) -> str:
    return ascii_lowercase[ord(half[0]) - ord(_FLAG_HALVES[0])]


def _without_stacked_marks(word: re.Match[str]) -> str:
    # Real accents, Vietnamese pairs included, all merge into their letters.
    composed = unicodedata.normalize("NFC", word[0])
    return _MARK.sub("", word[0]) if _MARK.search(composed) else composed


def _unmix_scripts(text: str) -> str:
    mostly_latin = len(_LATIN_LETTER.findall(text)) > len(_OTHER_LETTER.findall(text))
    if not mostly_latin and _SCRIPTS_TOUCH.search(text):
        telling = text.translate(_WITHOUT_TWINS)
        mostly_latin = bool(_LATIN_LETTER.search(telling)) and not _OTHER_LETTER.search(telling)
    if mostly_latin and not _OTHER_LETTER.search(latin := text.translate(_TO_LATIN)):
        return latin
    return _WORD.sub(lambda word: _in_one_script(word[0], mostly_latin), text)


def _in_one_script(word: str, prefer_latin: bool) -> str:
    if not (_OTHER_LETTER.search(word) and _LATIN_LETTER.search(word)):
        return word
    latin = word.translate(_TO_LATIN)
    other = word.translate(_TO_CYRILLIC if _CYRILLIC_LETTER.search(word) else _TO_GREEK)
    can_be_latin, can_be_other = not _OTHER_LETTER.search(latin), not _LATIN_LETTER.search(other)
    if can_be_latin and (prefer_latin or not can_be_other):
        return latin
    return other if can_be_other else word
