import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from comity.errors import ComityError
from comity.local import RedisServer, tools


@pytest.fixture
def start_local(tmp_path):
    started = []

    def start():
        command = [sys.executable, "-m", "comity", "local", "--data", tmp_path / "my data"]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return process, dict(process.stdout.readline().strip().split("=") for _ in range(2))

    yield start
    for process in started:
        process.kill()
        process.communicate()


def listening(variables):
    def answers(address):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0

    return [name for name, address in variables.items() if answers(address)]


def test_data_outlives_a_kill_and_the_servers_do_not(start_local, run_comity, tmp_path):
    process, variables = start_local()
    assert listening(variables) == ["COMITY_KAFKA", "COMITY_REDIS"]
    with redis.from_url(variables["COMITY_REDIS"]) as client:
        assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
        client.set("kept", "yes")
    assert run_comity("publish", "-", input="hello\n", **variables).returncode == 0
    assert "is using" in run_comity("local", "--data", tmp_path / "my data").stderr

    process.kill()
    while listening(variables):
        time.sleep(0.05)

    process, again = start_local()
    assert again == variables
    with redis.from_url(variables["COMITY_REDIS"]) as client:
        assert client.get("kept") == b"yes"
    assert json.loads(run_comity("tail", "messages", "-e", **variables).stdout)["text"] == "hello"

    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert listening(variables) == []


def test_a_server_that_cannot_start_quotes_its_log(tmp_path):
    with pytest.raises(ComityError, match=r"Redis did not start.*must be"):
        RedisServer(tmp_path, config={"appendonly": "maybe"}).start()


def test_a_tool_is_installed_once_and_never_left_half_done(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    installs = []

    def interrupted(folder):
        (folder / "half").touch()
        raise OSError("the network went away")

    def install(folder):
        installs.append(list(folder.iterdir()))
        time.sleep(0.1)

    with pytest.raises(ComityError, match=r"cannot install tool.*network went away"):
        tools._installed_once("tool", interrupted)
    with ThreadPoolExecutor(4) as threads:
        folders = set(threads.map(tools._installed_once, ["tool"] * 4, [install] * 4))
    assert (installs, len(folders)) == ([[]], 1)
