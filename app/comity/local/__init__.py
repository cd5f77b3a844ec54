"""Apache Kafka and Redis on this machine, for trying Comity and for its tests."""

from comity.local.kafka import KafkaBroker
from comity.local.redis import RedisServer
from comity.local.server import Server, free_port, running
from comity.local.services import Services, local_services
from comity.local.tools import conda_program

__all__ = [
    "KafkaBroker",
    "RedisServer",
    "Server",
    "Services",
    "conda_program",
    "free_port",
    "local_services",
    "running",
]
