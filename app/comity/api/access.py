"""Who may call: whoever has a key or, when there are no keys, programs on this machine."""

from collections.abc import Mapping
from hashlib import blake2b
from urllib.parse import unquote_to_bytes

from comity.api.endpoint import Refusal
from comity.errors import ComityError
from comity.serving import is_loopback, names_loopback
from comity.settings import Settings

MIN_KEY_CHARACTERS = 16

Headers = Mapping[bytes, bytes]


class Access:
    def __init__(self, settings: Settings) -> None:
        listed = settings.api_keys.get_secret_value().split(",") if settings.api_keys else []
        keys = [key.strip() for key in listed]
        if any(len(key) < MIN_KEY_CHARACTERS or not key.isascii() for key in keys):
            raise ComityError(
                f"COMITY_API_KEYS: each key needs {MIN_KEY_CHARACTERS} or more ASCII characters: "
                "make one with `openssl rand -hex 24`"
            )
        if not keys and not is_loopback(settings.api_host):
            raise ComityError(
                f"set COMITY_API_KEYS to listen on {settings.api_host!r}, which other machines "
                "may reach: make a key with `openssl rand -hex 24`"
            )
        # The time to look up a hash says nothing of how near a guess came.
        self._hashes = {blake2b(key.encode()).digest() for key in keys}
        self.needs_key = bool(keys)

    def admit(self, headers: Headers, query: bytes) -> None:
        if not self.needs_key:
            _admit_local(headers)
        elif not any(blake2b(key).digest() in self._hashes for key in _offered(headers, query)):
            raise Refusal(401, "bad_key", "send a valid API key, as `Authorization: Bearer KEY`")


def _offered(headers: Headers, query: bytes) -> list[bytes]:
    """Perspective's clients use the last two ways."""
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    in_query = (part[4:] for part in query.split(b"&") if part.startswith(b"key="))
    return [
        bearer.strip() if scheme.lower() == b"bearer" else b"",
        headers.get(b"x-goog-api-key", b""),
        unquote_to_bytes(next(in_query, b"")),
    ]


def _admit_local(headers: Headers) -> None:
    """Any web page can make a browser post to loopback, but the browser then names the page.

    The content type would be no test, since many of Perspective's clients leave it out.
    """
    host = headers.get(b"host", b"")
    if not names_loopback(host):
        raise Refusal(403, "not_local", "call localhost or 127.0.0.1, or set COMITY_API_KEYS")
    if headers.get(b"origin") not in (None, b"http://" + host):
        raise Refusal(403, "not_local", "another site's page may not call this API")
