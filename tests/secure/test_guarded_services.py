"""The real worker and `comity user`, on servers that want TLS and passwords, and on a cluster."""

import json
import subprocess
import time

import pytest
from redis import Redis

from comity.kafka import create_topics
from comity.local import RedisServer, conda_program, free_port, running
from comity.local.server import HOST
from comity.settings import Settings
from tests.tiny_model import INSULT
from tests.traffic import caught_up, event, eventually, publish, read, running_worker

PASSWORD = "open-sesame"
WRONG = "hunter2"
SENDERS = [f"sender{n}" for n in range(30)]


def guarded_redis(folder, certificate, **config):
    port = free_port()
    tls = {
        "port": 0,
        "tls-port": port,
        "tls-cert-file": certificate / "cert",
        "tls-key-file": certificate / "key",
        "tls-ca-cert-file": certificate / "cert",
        "tls-auth-clients": "no",
        "requirepass": PASSWORD,
    }
    return RedisServer(folder, port=port, config=tls | config)


def url_of(server, certificate):
    return f"rediss://:{PASSWORD}@{HOST}:{server.port}?ssl_ca_certs={certificate / 'cert'}"


@pytest.fixture(scope="module")
def lone(certificate, tmp_path_factory):
    server = guarded_redis(tmp_path_factory.mktemp("redis"), certificate)
    with running(server):
        yield [server]


@pytest.fixture(scope="module")
def cluster(certificate, tmp_path_factory):
    config = {"cluster-enabled": "yes", "tls-cluster": "yes", "appendfsync": "always"}
    nodes = [
        guarded_redis(
            tmp_path_factory.mktemp("node"), certificate, **config, **{"cluster-port": free_port()}
        )
        for _ in range(3)
    ]
    with running(*nodes):
        command = [conda_program("redis-server 8.*", "redis-cli"), "--tls", "-a", PASSWORD]
        command += ["--cacert", certificate / "cert", "--cluster-yes", "--cluster", "create"]
        command += [f"{HOST}:{node.port}" for node in nodes]
        subprocess.run(command, check=True, capture_output=True, timeout=60)
        yield nodes


@pytest.fixture(params=["lone", "cluster"])
def nodes(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def settings(kafka, nodes, certificate):
    own = f"nodes{len(nodes)}"
    topics = {name: f"{own}.{name}" for name in Settings.model_fields if name.endswith("_topic")}
    redis = {"redis": url_of(nodes[0], certificate), "redis_cluster": len(nodes) > 1}
    settings = Settings(**kafka, **redis, **topics, group=own)
    await create_topics(settings, partitions=2)
    return settings


async def test_the_worker_decides_waits_out_a_crash_and_a_user_is_erased(
    settings, nodes, certificate, tiny_model, run_comity
):
    def user(command, who):
        return json.loads(run_comity("user", command, who, settings=settings).stdout)

    def offences(hours_ago):
        sent_at = time.time() - 3600 * hours_ago
        return [event(INSULT, one, recipient_id="ana", sent_at=sent_at) for one in SENDERS]

    earlier, later = offences(2), offences(1)
    with running_worker(settings, tiny_model) as worker:

        async def is_waiting():
            return "waiting: Redis" in worker.log

        await publish(settings, earlier)
        await caught_up(settings)
        nodes[-1].kill()
        await publish(settings, earlier + later)
        await eventually(is_waiting)
        nodes[-1].start()
        await caught_up(settings)
    assert (worker.returncode, PASSWORD in worker.log) == (0, False)

    actions = {(one["message_id"], one["action"]["kind"]) for one in await read(settings)}
    assert actions == {(x["id"], "warn") for x in earlier} | {(x["id"], "mute") for x in later}
    for node in nodes:
        with Redis.from_url(url_of(node, certificate)) as redis:
            assert redis.keys("*:history")

    record = user("show", SENDERS[0])
    assert (record["strikes"], len(record["decisions"])) == (2, 2)
    assert user("erase", SENDERS[0])["erased"]
    record = user("show", SENDERS[0])
    assert (record["strikes"], record["decisions"]) == (0, [])


def assert_one_line(finished, advice):
    (line,) = finished.stderr.splitlines()
    assert finished.returncode == 1
    assert advice in line
    assert PASSWORD not in line and WRONG not in line


def test_each_mistake_about_redis_gets_one_line(settings, run_comity):
    url = settings.redis.get_secret_value()
    mistakes = [
        ({"COMITY_REDIS": url.replace(PASSWORD, WRONG)}, "refused the user or password"),
        ({"COMITY_REDIS": url.replace(f":{PASSWORD}@", "")}, "refused the user or password"),
        ({"COMITY_REDIS": url.partition("?")[0]}, "ssl_ca_certs"),
        ({"COMITY_REDIS": url.partition("?")[0].replace("rediss", "redis")}, "rediss://"),
        ({"COMITY_REDIS_CLUSTER": str(not settings.redis_cluster)}, "COMITY_REDIS_CLUSTER"),
    ]
    for variables, advice in mistakes:
        assert_one_line(run_comity("user", "show", "sam", settings=settings, **variables), advice)


@pytest.mark.parametrize("nodes", ["lone"], indirect=True)
def test_the_worker_names_the_password_that_is_wrong(settings, run_comity):
    url = settings.redis.get_secret_value().replace(PASSWORD, WRONG)
    for variable, value in (("COMITY_KAFKA_PASSWORD", WRONG), ("COMITY_REDIS", url)):
        assert_one_line(run_comity("worker", settings=settings, **{variable: value}), variable)
