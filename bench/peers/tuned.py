"""Tuned: a confluent-kafka loop over large batches, which commits after delivery."""

import os

import orjson
import taggers
from confluent_kafka import Consumer, Producer


def main() -> None:
    tag = taggers.load(os.environ["PEER_TAGGER"])
    broker = {"bootstrap.servers": os.environ["COMITY_KAFKA"]}
    group = {"group.id": os.environ["COMITY_GROUP"], "auto.offset.reset": "earliest"}
    consumer = Consumer(broker | group | {"enable.auto.commit": False, "fetch.wait.max.ms": 25})
    producer = Producer(broker | {"enable.idempotence": True})
    topics = {
        route: os.environ[f"COMITY_{route.upper()}_TOPIC"]
        for route in ("pass", "queue", "sanction")
    }
    consumer.subscribe([os.environ["COMITY_MESSAGES_TOPIC"]])
    while True:
        batch = [orjson.loads(record.value()) for record in consumer.consume(1024, 0.05)]
        if not batch:
            continue
        for message, row in zip(batch, tag([one["text"] for one in batch]), strict=True):
            route, decision = taggers.decide(message, row)
            producer.produce(topics[route], orjson.dumps(decision), message["sender_id"])
        producer.flush()
        consumer.commit()


if __name__ == "__main__":
    main()
