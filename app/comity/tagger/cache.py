"""Remember results for repeated texts, without keeping the texts."""

from hashlib import blake2b


def fingerprint(text: str) -> bytes:
    # Not hash(): that is equal for different texts whose bytes in memory are the same, so a
    # harmless text could be sent ahead to answer for an abusive one.
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


class Cache:
    """Holds at most `size` results, in two generations: the older is dropped as the newer fills.

    Threads may share it. A race can only forget a result.
    """

    def __init__(self, size: int) -> None:
        self._generation = size // 2
        self._new: dict[bytes, bytes] = {}
        self._old: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        result = self._new.get(key)
        if result is None and (result := self._old.get(key)) is not None:
            self.put(key, result)
        return result

    def put(self, key: bytes, result: bytes) -> None:
        if len(self._new) >= self._generation:
            self._old, self._new = self._new, {}
        if self._generation:
            self._new[key] = result
