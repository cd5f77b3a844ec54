import subprocess

import pytest

from comity.errors import ComityError
from comity.kafka import create_topics, require_topics
from comity.local import KafkaBroker, conda_program, free_port, running
from comity.settings import Settings

LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The right settings for a broker that wants TLS and a password."""
    folder = tmp_path_factory.mktemp("guarded")
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key -out cert"
    subprocess.run(
        [
            conda_program("openssl 3.*", "openssl"),
            *request.split(),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    broker = KafkaBroker(
        folder,
        protocol="SASL_SSL",
        format_options=["--add-scram", "SCRAM-SHA-512=[name=ana,password=right]"],
        config={
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "both",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": LOGIN,
        },
    )
    with running(broker):
        yield {
            "kafka": broker.address,
            "kafka_tls": True,
            "kafka_ca_file": folder / "cert",
            "kafka_sasl_mechanism": "SCRAM-SHA-512",
            "kafka_username": "ana",
            "kafka_password": "right",
        }


async def test_publish_and_tail_work_over_tls_and_sasl(guarded, run_comity):
    settings = Settings(**guarded)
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
async def test_each_mistake_gets_its_own_advice(guarded, mistake, advice, caplog):
    with pytest.raises(ComityError, match=advice) as raised:
        await require_topics(Settings(**guarded | mistake), [])
    assert "hunter2" not in str(raised.value)
    assert caplog.records == []


def test_an_unreachable_broker_gets_one_line(run_comity):
    address = f"127.0.0.1:{free_port()}"
    done = run_comity("topics", COMITY_KAFKA=address)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"cannot reach Kafka at {address}" in done.stderr
