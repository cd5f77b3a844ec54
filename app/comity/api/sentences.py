"""Where a comment's sentences lie, for Perspective's span annotations."""

import re
from itertools import accumulate, pairwise
from math import ceil

MAX_SPANS = 200

# Latin stops also occur inside numbers and addresses, so they end a sentence only before a space.
_END = re.compile(r"""(?:[.!?…]["'”’»)]?\s|[。！？؟۔।॥።\n][。！？」』”]*)\s*""")


def split_sentences(text: str) -> list[str]:
    """The pieces add up to the text. Past `MAX_SPANS`, neighbours share a piece."""
    ends = [match.end() for match in _END.finditer(text) if match.end() < len(text)]
    together = ceil((len(ends) + 1) / MAX_SPANS)
    cuts = [0, *ends[together - 1 :: together], len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


def utf16_spans(pieces: list[str]) -> list[tuple[int, int]]:
    lengths = (len(piece.encode("utf-16-le")) // 2 for piece in pieces)
    return list(pairwise(accumulate(lengths, initial=0)))
