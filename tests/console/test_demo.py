import json
import os
import pty
import signal
import subprocess
import sys
from urllib.parse import parse_qsl

import httpx

from comity.local.demo import CONVERSATION
from tests.traffic import eventually


def test_off_a_terminal_it_prints_the_decisions_and_ends(run_comity, tiny_model):
    finished = run_comity("demo", COMITY_MODEL=str(tiny_model))
    assert finished.returncode == 0
    routes = [json.loads(line)["route"] for line in finished.stdout.splitlines()]
    assert len(routes) == len(CONVERSATION) and {"pass", "sanction"} <= set(routes)


async def test_on_a_terminal_it_serves_cases_until_ctrl_c(tmp_path, tiny_model):
    policy = tmp_path / "policy.toml"
    policy.write_text("format = 1\n[labels.insult]\nqueue = 0.5\n")
    screen, terminal = pty.openpty()
    with subprocess.Popen(  # noqa: ASYNC220
        [sys.executable, "-m", "comity", "demo"],
        env=os.environ | {"COMITY_MODEL": str(tiny_model), "COMITY_POLICY": str(policy)},
        stdout=terminal,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        try:
            link = next(line for line in demo.stderr if "console is at" in line).split()[-1]
            url, _, credentials = link.partition("#")
            async with httpx.AsyncClient(follow_redirects=True, trust_env=False) as browser:

                async def has_cases():
                    return (
                        "rex" in (await browser.post(url, data=dict(parse_qsl(credentials)))).text
                    )

                await eventually(has_cases)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert "Traceback" not in demo.stderr.read()
    assert demo.returncode == 0
    assert "dinner" in os.read(screen, 65_536).decode(errors="replace")
