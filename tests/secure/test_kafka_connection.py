import pytest

from comity.errors import ComityError
from comity.kafka import create_topics, require_topics
from comity.local import free_port
from comity.settings import Settings


async def test_publish_and_tail_work_over_tls_and_sasl(kafka, run_comity):
    settings = Settings(**kafka)
    await create_topics(settings, partitions=1)
    run_comity("publish", "-", input="hello\n", settings=settings)
    assert '"text":"hello"' in run_comity("tail", "messages", "-e", settings=settings).stdout


NO_LOGIN = dict.fromkeys(["kafka_sasl_mechanism", "kafka_username", "kafka_password"])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"kafka": None}, "set COMITY_KAFKA"),
        ({"kafka_password": "hunter2"}, "refused the login"),
        ({"kafka_sasl_mechanism": "PLAIN"}, "does not offer PLAIN"),
        (NO_LOGIN, "COMITY_KAFKA_SASL_MECHANISM"),
        ({"kafka_ca_file": None}, "certificate is not trusted"),
        ({"kafka_ca_file": __file__}, "PEM files"),
        ({"kafka_ca_file": None, "kafka_tls": False}, "COMITY_KAFKA_TLS"),
    ],
)
async def test_each_mistake_gets_its_own_advice(kafka, mistake, advice, caplog):
    with pytest.raises(ComityError, match=advice) as raised:
        await require_topics(Settings(**kafka | mistake), [])
    assert "hunter2" not in str(raised.value)
    assert caplog.records == []


def test_an_unreachable_broker_gets_one_line(run_comity):
    address = f"127.0.0.1:{free_port()}"
    done = run_comity("topics", COMITY_KAFKA=address)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"cannot reach Kafka at {address}" in done.stderr
