"""A loopback proxy in front of Redis, which can lose the reply to a write that was made."""

import asyncio
from contextlib import asynccontextmanager, suppress

from comity.local.server import HOST

WRITE = b"}:decisions\r\n"  # Only the script that records decisions names this key.


class RedisProxy:
    def __init__(self, port):
        self._port = port
        self._loss = None

    def lose_next_reply(self, *, silently):
        """The client hears nothing more, or its connection breaks. The event says when."""
        lost = asyncio.Event()
        self._loss = lost, silently
        return lost

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._relay, HOST, 0)
        try:
            yield f"redis://{HOST}:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()

    async def _relay(self, from_client, to_client):
        loss = None

        async def requests():
            nonlocal loss
            while data := await from_client.read(1 << 16):
                if self._loss and not loss and WRITE in data:
                    loss, self._loss = self._loss, None
                to_redis.write(data)
            raise ConnectionResetError

        async def replies():
            while data := await from_redis.read(1 << 16):
                if not loss:
                    to_client.write(data)
                elif not loss[1]:
                    break
            raise ConnectionResetError

        with suppress(OSError, ExceptionGroup):
            from_redis, to_redis = await asyncio.open_connection(HOST, self._port)
            try:
                async with asyncio.TaskGroup() as both:
                    both.create_task(requests())
                    both.create_task(replies())
            finally:
                to_redis.close()
        to_client.close()
        if loss:
            loss[0].set()
