"""How tokens are cut into windows, and windows grouped into batches."""

from collections import defaultdict
from collections.abc import Sequence


def cut_windows(length: int, size: int, overlap: int) -> list[tuple[int, int]]:
    """Cover `length` tokens with the fewest windows, as equal and so as short as they can be."""
    count = max(1, _divide_up(length - overlap, size - overlap))
    stride = _divide_up(length - overlap, count)
    return [(n * stride, min(length, (n + 1) * stride + overlap)) for n in range(count)]


def is_repetitive(ids: Sequence[int]) -> bool:
    """Whether most runs of three tokens have come before, as when a message is padded."""
    return 2 * len(set(zip(ids, ids[1:], ids[2:], strict=False))) < len(ids)


def padded_width(length: int) -> int:
    """Return the width at which a window's attention is computed.

    It depends on the window alone, so the arithmetic is the same in every batch. That matters
    under int8, where a difference in the last bit can flip a rounding and grow from there.
    """
    step = 8 if length <= 32 else 16 if length <= 128 else 64
    return _divide_up(length, step) * step


def plan_batches(lengths: Sequence[int], budget: int) -> list[tuple[int, list[int]]]:
    """Group windows into (width, their indexes), each within `budget` tokens, largest first."""
    by_length = defaultdict(list)
    for index, length in enumerate(lengths):
        by_length[length].append(index)
    by_width = defaultdict(list)
    for length, indexes in by_length.items():
        by_width[padded_width(length)].extend(indexes)
    batches = [
        (width, indexes[part])
        for width, indexes in by_width.items()
        for part in split_evenly(len(indexes), width, budget)
    ]
    return sorted(batches, key=lambda batch: -batch[0] * len(batch[1]))


def split_evenly(count: int, width: int, budget: int) -> list[slice]:
    """Split rows into the fewest, most equal parts within `budget`. One row always fits."""
    parts = _divide_up(count, max(1, budget // width))
    return [slice(count * n // parts, count * (n + 1) // parts) for n in range(parts)]


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
