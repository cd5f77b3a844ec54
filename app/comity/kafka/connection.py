"""From settings to a connection, or to one line on why there is none."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.helpers import create_ssl_context

from comity.errors import ComityError
from comity.settings import Settings

_CONNECT_SECONDS = 10


def client_options(settings: Settings) -> dict[str, Any]:
    """The arguments that aiokafka's producer, consumer and admin client have in common."""
    if not settings.kafka:
        raise ComityError("set COMITY_KAFKA to your brokers, or start one with `comity local`")
    transport = "SSL" if settings.kafka_tls else "PLAINTEXT"
    options: dict[str, Any] = {"bootstrap_servers": settings.kafka, "security_protocol": transport}
    if settings.kafka_tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.kafka_password:
        options |= {
            "security_protocol": f"SASL_{transport}",
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def _tls_context(settings: Settings) -> Any:
    try:
        return create_ssl_context(
            cafile=settings.kafka_ca_file,
            certfile=settings.kafka_cert_file,
            keyfile=settings.kafka_key_file,
            password="",  # Or OpenSSL would wait at a prompt for an encrypted key's.
        )
    except OSError as error:
        raise ComityError(
            "COMITY_KAFKA_CA_FILE, COMITY_KAFKA_CERT_FILE and COMITY_KAFKA_KEY_FILE must be "
            f"readable PEM files, with the key unencrypted ({error.strerror})"
        ) from None


@contextmanager
def quiet_client() -> Iterator[None]:
    """aiokafka logs every failed attempt, which would bury the line that says what to fix."""
    logger = logging.getLogger("aiokafka")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[Any]:
    options = client_options(settings) | {"request_timeout_ms": _CONNECT_SECONDS * 1000}
    admin = AIOKafkaAdminClient(**options)
    with quiet_client():
        try:
            try:
                await admin.start()
            except errors.KafkaError:
                raise ComityError(await _why_unreachable(options)) from None
            yield admin
        except (errors.KafkaError, TimeoutError) as error:
            raise ComityError(
                f"Kafka at {settings.kafka} answered, and then failed ({type(error).__name__}): "
                "check that the addresses in its advertised.listeners can be reached from here"
            ) from None
        finally:
            await admin.close()


async def _why_unreachable(options: dict[str, Any]) -> str:
    """aiokafka's bootstrap drops the cause, so connect once more to learn it."""
    brokers = options.pop("bootstrap_servers")
    host, port, _ = collect_hosts(brokers, randomize=False)[0]
    advice = "check COMITY_KAFKA, and that the broker is running"
    try:
        connection = await asyncio.wait_for(create_conn(host, port, **options), 3)
        connection.close()
    except errors.SaslAuthenticationFailed:
        return "Kafka refused the login: check COMITY_KAFKA_USERNAME and COMITY_KAFKA_PASSWORD"
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        mechanism = options["sasl_mechanism"]
        return f"Kafka does not offer {mechanism}: check COMITY_KAFKA_SASL_MECHANISM"
    except ssl.SSLCertVerificationError as error:
        return (
            f"Kafka's certificate is not trusted ({error.verify_message}): "
            "check COMITY_KAFKA_CA_FILE, and the host name in COMITY_KAFKA"
        )
    except TimeoutError:
        return f"Kafka at {brokers} does not answer: {advice}"
    except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
        pass
    except OSError:
        return f"cannot reach Kafka at {brokers}: {advice}"
    return (
        f"Kafka at {brokers} closed the connection: check that COMITY_KAFKA_TLS, "
        "COMITY_KAFKA_CERT_FILE and COMITY_KAFKA_SASL_MECHANISM match its listener"
    )
