"""Made-up rows that a tiny model can learn in a second, and a way to run the commands."""

import json
import random

from typer.testing import CliRunner

from comity.cli import app

RUDE = ["idiot", "moron", "fool"]
MENACING = ["kill", "stab"]
PLAIN = ["you", "the", "cat", "day", "good", "see", "tea", "nice", "we", "go", "home", "late"]
WORDS = RUDE + MENACING + PLAIN
FOREIGN = {word: f"{word[::-1]}o" for word in WORDS}


def chat(count, seed=0):
    """Rows whose labels follow from one word each."""
    choose = random.Random(seed)
    for _ in range(count):
        insult, threat = choose.random() < 0.35, choose.random() < 0.25
        words = choose.choices(PLAIN, k=choose.randint(2, 5))
        words += [choose.choice(RUDE)] * insult + [choose.choice(MENACING)] * threat
        choose.shuffle(words)
        yield {"text": " ".join(words), "labels": {"insult": int(insult), "threat": int(threat)}}


def translate(text):
    return " ".join(FOREIGN[word] for word in text.split())


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def workshop(*arguments):
    result = CliRunner().invoke(app, ["model", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]
