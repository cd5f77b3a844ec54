"""What the API and the console share: listening, knowing a local request, and bounded bodies."""

import asyncio
import ipaddress
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp, Receive

from comity.errors import ComityError
from comity.http_protocol import HttpProtocol

_BODY_SECONDS = 10
_DRAIN_SECONDS = 10
# Longer than the usual load balancer's, which must be the side that closes an idle connection.
_IDLE_SECONDS = 75
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)


class BodyTooLarge(Exception):
    """The request's body is, or says that it will be, over the limit."""


class BodyUnfinished(Exception):
    """The client hung up, or stalled, before the end of its body."""


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address to listen on."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def names_loopback(host_header: bytes) -> bool:
    """A page that rebinds its own domain to 127.0.0.1 still sends that domain as `Host`."""
    return _LOOPBACK_HOST.fullmatch(host_header) is not None


@contextmanager
def listen(host: str, port: int) -> Iterator[socket.socket]:
    """Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ComityError(f"cannot listen on {host}, port {port}: {cause}") from None
    with listener:
        yield listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Returns after SIGTERM or SIGINT, once the requests under way are answered."""
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # A URL can hold a key.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, which would skip the caller's clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    await server.serve([listener])


async def read_body(receive: Receive, content_length: bytes | None, limit: int) -> bytes:
    """Never holds much more than `limit` bytes, and reads none of a body declared to be larger."""
    if content_length and int(content_length) > limit:
        raise BodyTooLarge
    body = bytearray()
    with suppress(TimeoutError):
        async with asyncio.timeout(_BODY_SECONDS):
            while (event := await receive())["type"] == "http.request":
                body += event.get("body", b"")
                if len(body) > limit:
                    raise BodyTooLarge
                if not event.get("more_body"):
                    return bytes(body)
    raise BodyUnfinished
