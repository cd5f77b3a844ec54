import json
import re
import runpy
from pathlib import Path

from tests.tiny_model import DOUBTFUL, POISON, THREAT

DOC = Path(__file__).parents[2] / "docs" / "chatbot.md"


def test_the_recipe_filters_replies_and_queues_the_doubtful(
    tiny_model, tmp_path, monkeypatch, run_comity
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMITY_MODEL", str(tiny_model))
    blocks = re.findall(r"```python\n(.*?)```", DOC.read_text("utf-8"), re.DOTALL)
    Path("guard.py").write_text("\n".join(blocks), "utf-8")
    recipe = runpy.run_path("guard.py")

    assert recipe["guard"]("Good morning", "c1") == "Good morning"
    for reply in (THREAT, DOUBTFUL, POISON):
        assert recipe["guard"](reply, "c1") == recipe["FALLBACK"]

    replayed = run_comity("replay", recipe["DOUBTFUL"])
    decisions = [json.loads(line) for line in replayed.stdout.splitlines()]
    queued = [(decision["route"], decision["text"]) for decision in decisions]
    assert queued == [("queue", DOUBTFUL), ("queue", POISON)], replayed.stderr
