from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from comity.tagger.planning import cut_windows, padded_width, plan_batches

seeded = settings(derandomize=True, deadline=None)


@seeded
@given(st.lists(st.integers(1, 512), max_size=300), st.integers(1, 4096))
def test_every_window_is_in_one_batch_of_its_own_width_within_budget(lengths, budget):
    batches = plan_batches(lengths, budget)
    assert sorted(n for _, indexes in batches for n in indexes) == list(range(len(lengths)))
    for width, indexes in batches:
        assert all(lengths[n] <= width == padded_width(lengths[n]) for n in indexes)
        assert len(indexes) == 1 or 0 < width * len(indexes) <= budget


@seeded
@given(st.integers(1, 2000), st.integers(1, 64), st.integers(64, 4096))
def test_equal_windows_fill_the_fewest_batches_evenly(count, length, budget):
    sizes = [len(indexes) for _, indexes in plan_batches([length] * count, budget)]
    assert (len(sizes) - 1) * (budget // padded_width(length)) < count
    assert max(sizes) - min(sizes) <= 1


@seeded
@given(st.integers(1, 5000), st.integers(1, 100), st.integers(0, 50))
def test_windows_cover_the_text_and_overlap(length, stride, overlap):
    windows = cut_windows(length, stride + overlap, overlap)
    assert (windows[0][0], windows[-1][1]) == (0, length)
    assert all(0 < end - start <= stride + overlap for start, end in windows)
    assert all(before[1] - after[0] == overlap for before, after in pairwise(windows))
    assert len(windows) == 1 or (len(windows) - 1) * stride + overlap < length
