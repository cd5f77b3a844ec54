"""Every `COMITY_*` variable, each defined once."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from comity.errors import ComityError

PREFIX = "COMITY_"

KafkaName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,240}$")]


class Topics(NamedTuple):
    messages: str
    passed: str
    queue: str
    sanction: str
    verdicts: str
    dead_letter: str

    def by_route(self) -> dict[str, str]:
        return {"pass": self.passed, "queue": self.queue, "sanction": self.sanction}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, use_attribute_docstrings=True, frozen=True
    )

    kafka: str | None = None
    """The brokers, as `host:port,...`."""
    kafka_tls: bool = False
    """Connect to Kafka over TLS, checking the broker's certificate and name."""
    kafka_ca_file: FilePath | None = None
    """The authority that signed the brokers' certificates, if the system does not know it."""
    kafka_cert_file: FilePath | None = None
    """A client certificate, for mutual TLS."""
    kafka_key_file: FilePath | None = None
    """The client certificate's key."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """`PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."""
    kafka_username: str | None = None
    """The SASL user."""
    kafka_password: SecretStr | None = None
    """The SASL password."""

    redis: SecretStr | None = None
    """`redis://[user:password@]host:port/db`, or `rediss://...?ssl_ca_certs=FILE` for TLS."""
    redis_cluster: bool = False
    """Whether that URL names a node of a Redis Cluster."""
    redis_prefix: Annotated[str, Field(pattern=r"^[\w.:-]+$")] = "comity"
    """What every Redis key starts with."""
    redis_allow_eviction: bool = False
    """Start on a Redis that evicts keys, although a repeat may then count twice."""

    group: KafkaName = "comity"
    """The worker's consumer group."""
    messages_topic: KafkaName = "messages"
    """Where the platform publishes messages."""
    pass_topic: KafkaName = "moderation.pass"
    """Decisions that need no action."""
    queue_topic: KafkaName = "moderation.queue"
    """Decisions that need a moderator."""
    sanction_topic: KafkaName = "moderation.sanction"
    """Warnings, mutes, suspensions and lifts."""
    verdicts_topic: KafkaName = "moderation.verdicts"
    """Moderators' verdicts."""
    dead_letter_topic: KafkaName = "moderation.dead-letter"
    """Records that could not be read."""
    shadow: bool = False
    """Add `.shadow` to the group, the Redis prefix and every topic but the messages'."""
    fields: Annotated[dict[str, str], NoDecode] = {}
    """The platform's own field names, such as `text=body.content,sender_id=user.id`."""

    retention_days: Annotated[float, Field(gt=0)] = 7
    """The retention with which `comity topics` creates topics."""
    remember_days: Annotated[float, Field(gt=0)] = 30
    """How long Redis remembers a decision that is no sanction. Longer than the input lasts."""
    context_messages: Annotated[int, Field(ge=0, le=20)] = 3
    """How many earlier messages go with a flagged one. 0 turns them off."""

    model: Path | None = None
    """A model folder. The default is the multilingual model that ships with Comity."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto`, `cpu` or `cuda`."""
    threads: Annotated[int, Field(ge=1)] | None = None
    """Threads for the model. The default follows the CPU limit."""
    policy: Path | None = None
    """A policy file. The default is the policy that ships with Comity."""

    session_seconds: Annotated[float, Field(ge=1, le=300)] = 30
    """How long the group waits for a silent worker before it moves its partitions."""
    commit_seconds: Annotated[float, Field(gt=0)] = 1
    """How often the worker commits its offsets."""
    drain_seconds: Annotated[float, Field(gt=0, le=45)] = 10
    """How long the worker may spend finishing its batches, on a rebalance or SIGTERM."""
    health_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port for probes and metrics. None is opened by default."""
    health_host: str = "127.0.0.1"
    """The address for probes and metrics. `0.0.0.0` or `::` opens them to the network."""
    stall_seconds: Annotated[float, Field(ge=1)] = 300
    """How long a worker may make no progress, outages aside, before its liveness probe fails."""

    api_host: str = "127.0.0.1"
    """The address for `comity api`. Any but loopback needs `COMITY_API_KEYS`."""
    api_port: Annotated[int, Field(ge=0, le=65535)] = 8400
    """The port for `comity api`. 0 takes a free one."""
    api_keys: SecretStr | None = None
    """The keys that the API accepts, with commas between them. Each has 16 characters or more."""
    api_max_texts: Annotated[int, Field(ge=1)] = 2048
    """How many texts may wait for the model in each of the API's lanes, before it answers 429."""
    api_max_characters: Annotated[int, Field(ge=1)] = 200_000
    """The same limit, in characters."""
    api_reports_per_hour: Annotated[int, Field(ge=1)] = 10
    """How many reports one recipient may make in any hour, over all replicas."""

    console_tokens: SecretStr | None = None
    """Who may sign in to the console, as `name:token,...`. A token has 16 characters or more."""
    console_proxy_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    """The header in which a single-sign-on proxy names the moderator."""
    console_proxy_secret: Annotated[SecretStr, Field(min_length=16)] | None = None
    """What that proxy sends in `X-Comity-Proxy-Secret`, to prove that it is the proxy."""
    console_claim_seconds: Annotated[float, Field(gt=0, le=86_400)] = 600
    """How long a case stays with the moderator who took it."""

    @field_validator("kafka")
    @classmethod
    def _check_brokers(cls, value: str | None) -> str | None:
        if value is None:
            return None
        brokers = [broker.strip() for broker in value.split(",")]
        for broker in brokers:
            address = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", broker)
            if not address or int(address[2]) > 65535:
                raise ValueError("write it as host:port, with commas between brokers")
        return ",".join(brokers)

    @field_validator("redis")
    @classmethod
    def _check_redis_url(cls, value: SecretStr | None) -> SecretStr | None:
        if value and not value.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("write it as a URL, such as redis://host:6379")
        return value

    @field_validator("fields", mode="before")
    @classmethod
    def _split_fields(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pairs = [pair.partition("=") for pair in value.split(",")]
        if not all(ours.strip() and theirs.strip() for ours, _, theirs in pairs):
            raise ValueError("write it as text=body.content,sender_id=user.id")
        return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        sasl = (self.kafka_sasl_mechanism, self.kafka_username, self.kafka_password)
        if any(sasl) and not all(sasl):
            raise ValueError(
                "set COMITY_KAFKA_SASL_MECHANISM, COMITY_KAFKA_USERNAME and "
                "COMITY_KAFKA_PASSWORD together"
            )
        if (self.kafka_ca_file or self.kafka_cert_file) and not self.kafka_tls:
            raise ValueError("a Kafka certificate is set, so set COMITY_KAFKA_TLS=true too")
        if self.remember_days <= self.retention_days:
            raise ValueError(
                "COMITY_REMEMBER_DAYS must exceed COMITY_RETENTION_DAYS, "
                "or a replayed message could count twice"
            )
        if len(set(self.topics)) < len(self.topics):
            raise ValueError("each COMITY_*_TOPIC needs a name of its own")
        return self

    @property
    def topics(self) -> Topics:
        own = (
            self.pass_topic,
            self.queue_topic,
            self.sanction_topic,
            self.verdicts_topic,
            self.dead_letter_topic,
        )
        return Topics(self.messages_topic, *map(self._shadowed, own))

    @property
    def consumer_group(self) -> str:
        return self._shadowed(self.group)

    @property
    def key_prefix(self) -> str:
        return self._shadowed(self.redis_prefix)

    def _shadowed(self, name: str) -> str:
        return f"{name}.shadow" if self.shadow else name

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {
            PREFIX + name.upper(): _spell(value)
            for name, value in self.model_dump(exclude_defaults=True).items()
        }


def _spell(value: object) -> str:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, dict):
        return ",".join(f"{ours}={theirs}" for ours, theirs in value.items())
    return str(value)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may be a password.
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        name = f"{PREFIX}{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
        raise ComityError(name + cause) from None


def reference() -> str:
    """The page docs/settings.md."""
    lines = [
        "# Settings",
        "",
        "Every command reads these environment variables. An empty one counts as unset.",
        "",
        "| Variable | Default | |",
        "|---|---|---|",
    ]
    for name, field in Settings.model_fields.items():
        default = "" if field.default in (None, {}, [], ()) else f"`{_spell(field.default)}`"
        description = " ".join((field.description or "").split())
        lines.append(f"| `{PREFIX}{name.upper()}` | {default} | {description} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
