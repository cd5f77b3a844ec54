"""Undo disguises made of ordinary characters: spacing, leet and stretching.

Each function starts with a search that is cheap and nearly always fails.
"""

import re

from comity.tagger.letters import CYRILLIC, GREEK, LATIN

_ALPHABETS = f"{LATIN}{GREEK}{CYRILLIC}א-תء-يپچژکگی"
_LETTER = f"[{_ALPHABETS}]"

_GAP = r"[ ._*/,+~|·•\n\t-]"
_SINGLE = f"[{_ALPHABETS}01345@$]"
_MAYBE_SPACED = re.compile(rf"{_GAP}{_SINGLE}{_GAP}{{1,3}}+{_SINGLE}(?![^\W_])")
_SPACED = re.compile(
    rf"(?<![^\W_])(?<!\w['’]){_SINGLE}({_GAP}{{1,3}}+){_SINGLE}"
    # A run stops before one with another gap, as in "u r a l.o.s.e.r".
    rf"(?:\1{_SINGLE}(?![^\W_]|['’]\w|(?!\1)([._*-]){_SINGLE}\2))+"
)
# Three of these in a row are more likely words or initials: "y r u", "а я в", "U S A".
_ONE_LETTER_WORDS = frozenset("aeiouywzrcnAEIOUYWZRCNSаивксуояізАИВКСУОЯІЗ")
_TRIPLE = re.compile(f"[A-Za-z{CYRILLIC}]+")
_ARTICLE_FIRST = re.compile(r"a(?!ss|rs|n)[^aeiou].{3}", re.IGNORECASE)
_MAYBE_CHAINED = re.compile(rf"([.*+-]){_LETTER}++\1")
_CHAINED = re.compile(rf"(?<![\w./@-]){_LETTER}++([.*+-]){_LETTER}++(?:\1{_LETTER}++){{2,}}")
_UNDERSCORES = re.compile(rf"(?<={_LETTER})_++(?={_LETTER})")

_MAYBE_LEET = re.compile(rf"[0-7@$!](?:{_LETTER}|(?<=[A-Za-z][$15])[$15])")
_LEET_WORD = re.compile(
    r"(?<![\w@$/=#])(?!@\w{4})(?:[A-Za-z013457@$]|(?<=[^\W\daeiou])!(?=[a-z]))++(?!\w|\.\w)"
)
_SURELY_LEET = re.compile(
    r"""(?!\d+[hx]\d\d)(?:                    # not 1h30 or 3x10
        .*[a-z][0145@$!][013457@$]?[a-z]      # sh1t
      | .*[b-df-hj-np-tv-z][37][a-z]          # not the Arabic sounds of ya3ni or sa7bi
      | [a-z]*[aeiou](?:\$\$|55|11)$          # a$$, ki11
      | [0$][a-z]{2}                          # 0ff, $hit
      | (?:[134](?![aeiuy])|5(?=[tlchk]))     # 1diot, but not 4ever or 3days
        (?!min|hour|hrs|day|week|month|time|sec)[a-z]{4}
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_QUANTITY = re.compile(r"[\d$@]+(?:st|nd|rd|th|am|pm|k[gm]?|[hmpsx])?|\dv\d", re.IGNORECASE)
_ONE_AS_L = re.compile(r"^1(?=[aeou0])|(?<=[aeiou])1+|(?<=[a-z]1)1+|1(?=[uy])", re.IGNORECASE)
_LEET = str.maketrans("013457@$!", "oieastasi")
_CYRILLIC_LEET = dict(zip("01346@", "оизчба", strict=True))
_CYRILLIC_LEET_SIGN = re.compile(f"[01346@](?<=[{CYRILLIC}].)(?=[{CYRILLIC}])")

_RUN = re.compile(r"(\D)\1\1+")
_STRETCHABLE = re.compile(_LETTER)
# Where a long run more often stands for two letters than for one: kill, ass, off, fool, need.
_DOUBLE = re.compile(r"(?<=[aeiou])[lsfg]|(?<=\w)(?:o+|e+)[ldk]", re.IGNORECASE)


def close_gaps(text: str) -> str:
    """Turn "i d i o t" into "idiot", and "you_are_an_idiot" into four words."""
    if _MAYBE_SPACED.search(text):
        text = _SPACED.sub(_joined, text)
    if _MAYBE_CHAINED.search(text):
        text = _CHAINED.sub(lambda chain: chain[0].replace(chain[1], " "), text)
    return _UNDERSCORES.sub(" ", text) if "_" in text else text


def _joined(run: re.Match[str]) -> str:
    word = run[0].replace(run[1], "")
    if sum(map(str.isalpha, word)) < max(2, len(word) // 3):
        return run[0]
    if len(word) == 3 and (_ONE_LETTER_WORDS.issuperset(word) or not _TRIPLE.fullmatch(word)):
        return run[0]
    if run[1] == " " and run.start() and _ARTICLE_FIRST.match(word):
        return f"{word[0]} {word[1:]}"
    return word


def decode_leet(text: str) -> str:
    """Turn "1d10t" into "idiot". A doubtful word, like "4re", changes only beside a sure one."""
    if not _MAYBE_LEET.search(text):
        return text
    if any(_SURELY_LEET.match(word) for word in _LEET_WORD.findall(text) if not word.isalpha()):
        text = _LEET_WORD.sub(_decoded, text)
    return _CYRILLIC_LEET_SIGN.sub(lambda sign: _CYRILLIC_LEET[sign[0]], text)


def _decoded(match: re.Match[str]) -> str:
    word = match[0]
    if word.isalpha() or _QUANTITY.fullmatch(word):
        return word
    decoded = _ONE_AS_L.sub(lambda ones: "l" * len(ones[0]), word).translate(_LEET)
    return decoded.upper() if word.isupper() else decoded


def shorten_runs(text: str) -> str:
    """Turn "stuuuupid" into "stupid". Any other long run, digits aside, keeps three."""
    return _RUN.sub(_shortened, text)


def _shortened(run: re.Match[str]) -> str:
    text, character = run.string, run[1]
    in_a_word = text[run.start() - 1 : run.start()].isalpha() or text[run.end() :][:1].isalpha()
    if not (in_a_word and _STRETCHABLE.match(character)) or run[0] == "III":
        return character * 3
    return character * 2 if _DOUBLE.match(text, run.start()) else character
