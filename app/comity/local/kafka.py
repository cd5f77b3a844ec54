"""Apache Kafka in KRaft mode, each node both broker and controller."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from comity.local.server import HOST, Server, free_port
from comity.local.tools import conda_program, maven_jars

_JAVA = "openjdk 25.*"
_JARS = ("org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36")
_CLUSTER_ID = "Y29taXR5LWxvY2FsLWRldg"

_JAVA_OPTIONS = (
    "-Xms256m",
    "-Xmx1g",
    # The optimising compiler and a concurrent collector would take CPU from the model.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "--enable-native-access=ALL-UNNAMED",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)

_SMALL_AND_QUICK = {
    "auto.create.topics.enable": "false",
    # After a crash, a broker cannot register again until its old session has lapsed.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
}


class KafkaBroker(Server):
    """`config` adds to or replaces the properties below, and is read again at each start.

    Clients use the listener named CLIENT. To guard it, map it to SSL or SASL_SSL with `protocol`.
    `format_options` go to Kafka's storage tool on the first start, as `--add-scram` must.
    """

    name = "Kafka"
    ready_line = b"Kafka Server started"

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        protocol: str = "PLAINTEXT",
        config: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        node_id: int = 0,
        controller_ports: Sequence[int] = (),
    ) -> None:
        super().__init__(directory)
        self.port = port or free_port()
        self._format_options = format_options
        controller_ports = controller_ports or [free_port()]
        replicas = min(len(controller_ports), 3)
        ports = {
            "CLIENT": self.port,
            "BROKER": free_port(),
            "CONTROLLER": controller_ports[node_id],
        }
        self.config: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": node_id,
            "log.dirs": "data",
            "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": (
                f"CLIENT:{protocol},BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "inter.broker.listener.name": "BROKER",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{node}@{HOST}:{port}" for node, port in enumerate(controller_ports)
            ),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": replicas // 2 + 1,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            **_SMALL_AND_QUICK,
            **(config or {}),
        }

    @classmethod
    def cluster(
        cls, directory: Path, size: int, config: Mapping[str, object] | None = None
    ) -> list[Self]:
        """Brokers that form one cluster. Start them together, with `running`."""
        ports = [free_port() for _ in range(size)]
        return [
            cls(directory / f"node-{node}", config=config, node_id=node, controller_ports=ports)
            for node in range(size)
        ]

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def prepare(self) -> list[str]:
        classpath = os.pathsep.join(map(str, maven_jars(*_JARS)))
        java = [str(conda_program(_JAVA, "java")), *_JAVA_OPTIONS, "-cp", classpath]
        properties = self.directory / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in self.config.items()))
        if not (self.directory / "data" / "meta.properties").exists():
            self._format_storage(java, properties)
        return [*java, "kafka.Kafka", properties.name]

    def _format_storage(self, java: Sequence[str], properties: Path) -> None:
        command = [*java, "kafka.tools.StorageTool", "format", "--config", properties.name]
        command += ["--cluster-id", _CLUSTER_ID, *self._format_options]
        with self.log.open("wb") as log:
            if subprocess.call(command, cwd=self.directory, stdout=log, stderr=log):
                raise self.failure("could not format its storage")
