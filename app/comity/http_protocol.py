"""Uvicorn's httptools protocol, with its gaps closed. Its h11 one has fewer, at half the speed.

It would hold a URL or headers of any size, wait for them for ever, and queue any number of
pipelined requests. And it would drop the body of a request that offers to upgrade to HTTP/2, as
Java's client does by default.
"""

from asyncio import Transport

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 65_536
MAX_PIPELINED = 256


class HttpProtocol(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except HttpParserError:
            self.send_400_response("This is not valid HTTP/1.1.")
            return
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response("The URL and headers are too long.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def _parse(self, data: bytes) -> bytes:
        """Returns what to parse again: a request without its offer, and all that follows."""
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as stopped:
            kept = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            if len(kept) == len(self.headers):
                raise HttpParserError("CONNECT is for proxies") from None
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            self.parser = HttpRequestParser(self)
            first = b"%s %s HTTP/%s" % (method, self.url, version)
            return b"\r\n".join([first, *kept, b"", data[stopped.args[0] :]])
        return b""

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._unset_keepalive_if_required()  # Only a whole head stops the idle timer.
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
