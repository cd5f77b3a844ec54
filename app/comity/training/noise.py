"""The small accidents of typing. Applied to both classes, they stop style from telling either."""

import re
import unicodedata
from collections.abc import Callable
from random import Random

_PUNCTUATION = re.compile(r"[.,!?¿¡;:'’。，！？、।؟،]+")
_ENDINGS = ("", "", ".", "!", "!!", "...", " ..", " lol", " haha", " :)", " 😂", " 🙄", " 😊")
_TEXTING = {
    "you": "u",
    "your": "ur",
    "you're": "ur",
    "are": "r",
    "to": "2",
    "for": "4",
    "and": "n",
    "the": "da",
    "what": "wat",
    "that": "dat",
    "with": "wif",
    "have": "hv",
    "don't": "dun",
    "please": "pls",
    "because": "cos",
    "just": "jus",
    "know": "noe",
    "about": "abt",
    "going": "goin",
    "people": "ppl",
    "tomorrow": "tmr",
    "want": "wan",
    "be": "b",
    "see": "c",
}


def roughen(text: str, random: Random) -> str:
    for chance, accident in _ACCIDENTS:
        if random.random() < chance:
            text = accident(text, random) or text
    return text


def scramble(text: str, random: Random) -> str:
    """Shuffles each word's letters, which makes it read like an unknown language."""
    return re.sub(r"\w+", lambda word: "".join(random.sample(word[0], len(word[0]))), text)


def _drop_punctuation(text: str, _: Random) -> str:
    return _PUNCTUATION.sub("", text)


def _change_ending(text: str, random: Random) -> str:
    return text.rstrip(".!。！। ") + random.choice(_ENDINGS)


def _drop_accents(text: str, _: Random) -> str:
    bare = re.sub("(?<=[a-zA-Z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare)


def _toggle_mention(text: str, _: Random) -> str:
    return text.replace("@user", "").strip() if "@user" in text else f"@user {text}"


def _abbreviate(text: str, random: Random) -> str:
    words = text.split()
    return " ".join(_TEXTING.get(w.lower(), w) if random.random() < 0.7 else w for w in words)


def _mistype(text: str, random: Random) -> str:
    """Drops, doubles or swaps a letter inside a word that is long enough to survive it."""
    places = [found.end() for found in re.finditer(r"[^\W\d]{2}(?=[^\W\d]{3})", text)]
    if not places or " " not in text:
        return text
    at = random.choice(places)
    one, two = text[at], text[at + 1]
    return text[:at] + random.choice([two, one + one + two, two + one]) + text[at + 2 :]


_ACCIDENTS: list[tuple[float, Callable[[str, Random], str]]] = [
    (0.25, _abbreviate),
    (0.3, _drop_punctuation),
    (0.3, _change_ending),
    (0.15, _drop_accents),
    (0.08, _toggle_mention),
    (0.25, _mistype),
]
