"""Give disguised text its plain form, the same way in training and in serving."""

import re
from bisect import bisect_left

from comity.tagger.letters import plain_letters
from comity.tagger.spelling import close_gaps, decode_leet, shorten_runs

# A long text is read in pieces, ending after a whole word where possible. That keeps the time
# linear whatever the text (Unicode's own reordering of marks is quadratic), and offsets cheap.
_PIECE_CHARACTERS = 400
_PIECE = re.compile(rf".{{1,{_PIECE_CHARACTERS}}}(?:.{{0,100}}?\w{{3}}\s)?", re.DOTALL)
# What follows a right-to-left override, unless its script (Hebrew to Arabic) runs that way anyway.
_OVERRIDDEN = re.compile("\u202e([^\u202c\u202e\n\u0590-\u08ff]+)")


def normalise(text: str) -> str:
    """Undo spacing, leet, stretching, and look-alike, styled, stacked or invisible characters.

    The result is always valid UTF-8. Ordinary text in any script keeps its spelling and case.
    """
    if len(text) <= _PIECE_CHARACTERS:
        return _normalise_piece(text)
    return "".join(map(_normalise_piece, _PIECE.findall(text)))


def original_offset(text: str, offset: int) -> int:
    """Return the place in `text` that became `offset` in `normalise(text)`, to within a word."""
    for match in _PIECE.finditer(text):
        length = len(_normalise_piece(match[0]))
        if offset < length:
            return match.start() + _offset_in_piece(match[0], offset)
        offset -= length
    return len(text)


def _offset_in_piece(piece: str, offset: int) -> int:
    return bisect_left(range(len(piece)), offset, key=lambda n: len(_normalise_piece(piece[:n])))


def _normalise_piece(text: str) -> str:
    if "\u202e" in text:  # Some screens obey it and some strip it, so both orders are read.
        text = _OVERRIDDEN.sub(lambda run: f"{run[1][::-1]} {run[1]}", text)
    return shorten_runs(decode_leet(close_gaps(plain_letters(text))))
