"""What a slow or hasty client can hold, on the server that the API and the console share."""

import asyncio
import signal
from contextlib import suppress

import pytest
from starlette.responses import Response

from comity import serving
from comity.http_protocol import MAX_PIPELINED

HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n"


async def echo(scope, receive, send):
    try:
        response = Response(await serving.read_body(receive, None, 100))
    except serving.BodyUnfinished:
        response = Response(status_code=408)
    await response(scope, receive, send)


@pytest.fixture
async def exchange(monkeypatch):
    """Sends bytes, and returns all that comes back before the server hangs up."""
    monkeypatch.setattr(serving, "_IDLE_SECONDS", 1)
    monkeypatch.setattr(serving, "_BODY_SECONDS", 1.5)  # So a request outlasts the idle timer.
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    async def send(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(data)
        answer = b""
        with suppress(ConnectionResetError):
            answer = await asyncio.wait_for(reader.read(), 30)
        writer.close()
        return answer

    with serving.listen("127.0.0.1", 0) as listener:
        server = asyncio.create_task(serving.serve(echo, listener))
        yield send
        server.cancel()


async def test_a_client_that_stalls_anywhere_is_dropped(exchange):
    starts = b"", HEAD[:20], HEAD, HEAD + b"ab", HEAD + b"abcd" + HEAD[:20]
    statuses = [answer[9:12] for answer in await asyncio.gather(*map(exchange, starts))]
    assert statuses == [b"", b"", b"408", b"408", b"200"]


async def test_pipelined_requests_are_answered_up_to_a_limit(exchange):
    request = HEAD + b"abcd"
    assert (await exchange(request * MAX_PIPELINED)).count(b"abcd") == MAX_PIPELINED
    assert (await exchange(request * 2 * MAX_PIPELINED)).count(b"abcd") < MAX_PIPELINED
