"""Who is asking: a moderator who signed in with a token, or one whom a trusted proxy names."""

import hmac
import secrets
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.json import decode

from comity.console.store import Store
from comity.errors import ComityError
from comity.records import FORMAT, encode
from comity.settings import Settings

COOKIE = "comity_session"
PROXY_SECRET_HEADER = "X-Comity-Proxy-Secret"
SESSION_SECONDS = 12 * 3600
_MIN_TOKEN_CHARACTERS = 16
_MAX_NAME_CHARACTERS = 200


class Moderator(NamedTuple):
    name: str
    form_token: str
    """Every form carries it. Another site cannot know it."""


class _Session(Struct, frozen=True):
    """`proof` is made from the moderator's token, so changing the token ends the session."""

    format: Literal[1]
    name: str
    proof: str


class Access:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tokens = read_tokens(store.settings)

    async def sign_in(self, name: str, token: str) -> str | None:
        """The new session's cookie, if the token is that moderator's."""
        if not matches(token, self._tokens.get(name) or secrets.token_hex()):
            return None
        cookie = secrets.token_urlsafe()
        session = _Session(FORMAT, name, _sign(token, f"session {cookie}"))
        await self._store.one("SET", self._key(cookie), encode(session), "EX", SESSION_SECONDS)
        return cookie

    async def sign_out(self, cookie: str) -> None:
        await self._store.one("DEL", self._key(cookie))

    async def identify(self, headers: Mapping[str, str], cookie: str) -> Moderator | None:
        return self._named_by_proxy(headers) or await self._signed_in(cookie)

    def _named_by_proxy(self, headers: Mapping[str, str]) -> Moderator | None:
        settings = self._store.settings
        if not (settings.console_proxy_header and settings.console_proxy_secret):
            return None
        secret = settings.console_proxy_secret.get_secret_value()
        # Starlette reads headers as Latin-1, and proxies write names in UTF-8.
        name = headers.get(settings.console_proxy_header, "").encode("latin-1")
        if matches(headers.get(PROXY_SECRET_HEADER, ""), secret):
            named = name.decode(errors="replace")
            if 0 < len(named) <= _MAX_NAME_CHARACTERS:
                return Moderator(named, _sign(secret, f"form {named}"))
        return None

    async def _signed_in(self, cookie: str) -> Moderator | None:
        if cookie and (stored := await self._store.one("GET", self._key(cookie))):
            session = decode(stored, type=_Session)
            token = self._tokens.get(session.name)
            if token and matches(session.proof, _sign(token, f"session {cookie}")):
                return Moderator(session.name, _sign(token, f"form {cookie}"))
        return None

    def _key(self, cookie: str) -> str:
        return self._store.key("session", sha256(cookie.encode()).hexdigest())


def read_tokens(settings: Settings) -> dict[str, str]:
    """Each moderator's token. Raises if the settings for signing in do not fit together."""
    if bool(settings.console_proxy_header) != bool(settings.console_proxy_secret):
        raise ComityError(
            "set COMITY_CONSOLE_PROXY_HEADER and COMITY_CONSOLE_PROXY_SECRET together"
        )
    if not settings.console_tokens:
        return {}
    entries = [one.partition(":") for one in settings.console_tokens.get_secret_value().split(",")]
    tokens = {name.strip(): token.strip() for name, _, token in entries}
    for name, token in tokens.items():
        if not 0 < len(name) <= _MAX_NAME_CHARACTERS or len(token) < _MIN_TOKEN_CHARACTERS:
            raise ComityError(
                "COMITY_CONSOLE_TOKENS: write it as name:token,name:token, with tokens of at "
                f"least {_MIN_TOKEN_CHARACTERS} characters (`openssl rand -hex 16` makes one)"
            )
    if len(set(tokens.values())) < len(entries):
        raise ComityError("COMITY_CONSOLE_TOKENS: each moderator needs their own name and token")
    return tokens


def matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _sign(secret: str, text: str) -> str:
    return hmac.new(secret.encode(), text.encode(), sha256).hexdigest()
