"""Stock: an idiomatic Faust agent, with `take` and `send`."""

import os
from collections.abc import AsyncIterable
from typing import Any

import faust
import taggers

app = faust.App(
    os.environ["COMITY_GROUP"],
    broker=f"kafka://{os.environ['COMITY_KAFKA']}",
    topic_allow_declare=False,
    topic_disable_leader=True,
    stream_recovery_delay=0,
)
messages = app.topic(os.environ["COMITY_MESSAGES_TOPIC"])
routes = {
    route: app.topic(os.environ[f"COMITY_{route.upper()}_TOPIC"])
    for route in ("pass", "queue", "sanction")
}
tag = taggers.load(os.environ["PEER_TAGGER"])


@app.agent(messages)
async def moderate(stream: Any) -> None:
    batches: AsyncIterable[list[dict[str, Any]]] = stream.take(32, within=0.1)
    async for batch in batches:
        scores = await app.loop.run_in_executor(None, tag, [one["text"] for one in batch])
        for message, row in zip(batch, scores, strict=True):
            route, decision = taggers.decide(message, row)
            await routes[route].send(key=message["sender_id"], value=decision)


if __name__ == "__main__":
    app.main()
