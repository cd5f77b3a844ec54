import subprocess

import pytest

from comity.local import KafkaBroker, conda_program, running

LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A folder with a self-signed `cert` for loopback, its `key`, and `both` in one file."""
    folder = tmp_path_factory.mktemp("certificate")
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
    return folder


@pytest.fixture(scope="session")
def kafka(certificate, tmp_path_factory):
    """The right settings for a broker that wants TLS and a password."""
    broker = KafkaBroker(
        tmp_path_factory.mktemp("kafka"),
        protocol="SASL_SSL",
        format_options=["--add-scram", "SCRAM-SHA-512=[name=ana,password=open-sesame]"],
        config={
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificate / "both",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": LOGIN,
        },
    )
    with running(broker):
        yield {
            "kafka": broker.address,
            "kafka_tls": True,
            "kafka_ca_file": certificate / "cert",
            "kafka_sasl_mechanism": "SCRAM-SHA-512",
            "kafka_username": "ana",
            "kafka_password": "open-sesame",
        }
        broker.kill()
