from comity.tagger.cache import Cache, fingerprint


def test_the_cache_is_bounded_and_keeps_what_is_used():
    cache = Cache(10)
    keys = [fingerprint(str(n)) for n in range(100)]
    for key in keys:
        cache.put(key, b"result")
        assert cache.get(keys[0]) == b"result"
    assert cache.get(keys[-1]) == b"result"
    assert not any(map(cache.get, keys[1:-10]))


def test_texts_with_the_same_bytes_in_memory_have_different_keys():
    assert fingerprint("kill") != fingerprint(b"kill".decode("utf-16-le"))
