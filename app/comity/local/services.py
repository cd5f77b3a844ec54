"""One Kafka broker and one Redis, sharing a data folder."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from comity.errors import ComityError
from comity.local.kafka import KafkaBroker
from comity.local.redis import RedisServer
from comity.local.server import Server, free_port, running


@dataclass(frozen=True)
class Services:
    """`kafka` and `redis` are the values of the settings with those names."""

    kafka: str
    redis: str
    servers: tuple[Server, ...] = ()


@contextmanager
def local_services(data: Path | None = None) -> Iterator[Services]:
    """Runs both services, with no topics yet. Without `data`, they forget everything on exit."""
    with ExitStack() as stack:
        if data is None:
            data = Path(stack.enter_context(TemporaryDirectory(prefix="comity-")))
        kafka_port, redis_port = stack.enter_context(_claim(data))
        kafka = KafkaBroker(data / "kafka", port=kafka_port)
        redis = RedisServer(data / "redis", port=redis_port)
        with running(kafka, redis):
            yield Services(kafka.address, redis.url, (kafka, redis))


@contextmanager
def _claim(data: Path) -> Iterator[tuple[int, int]]:
    """Locks the folder, and gives its last ports if they are free, so that clients reconnect."""
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (data / "ports.json").open("a+")
    except OSError as error:
        raise ComityError(f"cannot keep data in {data}: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ComityError(f"another `comity local` is using {data}; stop it first") from None
        file.seek(0)
        last = json.loads(file.read() or "{}")
        kafka, redis = free_port(last.get("kafka")), free_port(last.get("redis"))
        file.truncate(0)
        print(json.dumps({"version": 1, "kafka": kafka, "redis": redis}), file=file, flush=True)
        yield kafka, redis
