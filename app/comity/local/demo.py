"""A short, model-written conversation, played through a real worker."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import orjson

from comity.errors import ComityError
from comity.kafka.outbox import Outbox
from comity.kafka.reading import read_topics
from comity.settings import PREFIX, Settings

# Minutes from the start, sender, recipient, language and text.
CONVERSATION = (
    (0, "ana", "kenji", "en", "Hey! Are we still on for dinner on Friday?"),
    (1, "kenji", "ana", "ja", "もちろん！駅の近くのお店を予約しておくね"),
    (2, "ana", "kenji", "es", "¡Genial! Me muero de ganas"),
    (3, "kenji", "ana", "en", "that new place is so fucking good btw"),
    (10, "rex", "mila", "de", "Hallo, wie war dein Wochenende?"),
    (12, "mila", "rex", "en", "Sorry, I'm not interested."),
    (13, "rex", "mila", "en", "you are a stupid ugly idiot"),
    (14, "rex", "mila", "de", "du blöde Schlampe"),
    (40, "rex", "mila", "en", "answer me or I will come and k1ll you"),
    (45, "olga", "ivan", "ru", "Привет! Как прошла поездка?"),
    (46, "ivan", "olga", "ru", "Заткнись, мерзкая дура"),
    (50, "theo", "ines", "fr", "envoie une photo de toi toute nue, allez"),
    (55, "ines", "ana", "en", "he called me a worthless idiot and I don't know what to do"),
)

_WAIT_SECONDS = 120


@contextmanager
def running_command(settings: Settings, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `comity` with these settings and no others."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    command = [sys.executable, "-m", "comity", *arguments]
    with subprocess.Popen(command, env=inherited | settings.environment()) as process:
        try:
            yield process
        finally:
            process.terminate()


async def play(settings: Settings, worker: subprocess.Popen[bytes]) -> list[dict[str, Any]]:
    """Publish the conversation, and return each message's decision with its text."""
    start = time.time() - 60 * CONVERSATION[-1][0]
    events = [
        {
            "id": str(number),
            "sender_id": sender,
            "recipient_id": recipient,
            "conversation_id": "+".join(sorted((sender, recipient))),
            "sent_at": start + 60 * minute,
            "lang": lang,
            "text": text,
        }
        for number, (minute, sender, recipient, lang, text) in enumerate(CONVERSATION, start=1)
    ]
    async with Outbox(settings) as outbox:
        topic = settings.topics.messages
        await (await outbox.send((topic, b"demo", orjson.dumps(event)) for event in events))

    collecting = asyncio.create_task(_collect(settings, len(events)))
    deadline = time.monotonic() + _WAIT_SECONDS
    while not collecting.done():
        if worker.poll() is not None or time.monotonic() > deadline:
            collecting.cancel()
            raise ComityError("the worker decided nothing; its own output above says why")
        await asyncio.wait([collecting], timeout=0.2)
    decisions = collecting.result()
    return [decisions[event["id"]] | {"text": event["text"]} for event in events]


async def _collect(settings: Settings, count: int) -> dict[object, dict[str, Any]]:
    decisions = {}
    async with aclosing(read_topics(settings, [*settings.topics.by_route().values()])) as batches:
        async for batch in batches:
            for record in batch:
                decision = orjson.loads(record.value or b"")
                decisions[decision["message_id"]] = decision
            if len(decisions) == count:
                break
    return decisions
