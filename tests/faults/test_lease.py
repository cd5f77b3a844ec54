from comity.worker.lease import Lease

PARTITION = ("messages", 0)


def test_no_offset_passes_an_unfinished_chunk_or_moves_after_the_end():
    lease = Lease(frozenset([PARTITION]))
    first, second, third = (lease.open([], {PARTITION: offset}) for offset in (10, 20, 30))
    lease.finish(second)
    assert lease.offsets == {}
    lease.finish(first)
    assert lease.offsets == {PARTITION: 20}
    lease.end()
    lease.finish(third)
    assert lease.offsets == {PARTITION: 20}
