import json

import onnx
import pytest
from typer.testing import CliRunner

from comity.cli import app
from comity.errors import ComityError
from tests.tiny_model import INSULT, LABELS, POISON, THREAT, keyword_graph, keyword_tokenizer


@pytest.fixture
def comity(tiny_model):
    def run(*arguments):
        result = CliRunner().invoke(
            app, [*map(str, arguments)], env={"COMITY_MODEL": str(tiny_model)}
        )
        return [json.loads(line) for line in result.stdout.splitlines()], result.exception

    return run


def test_tag_scores_its_arguments(comity):
    (threat, hello, poison), error = comity("tag", THREAT, "hello", POISON)
    assert error is None
    assert threat["labels"] == ["toxic", "threat"]
    assert hello == {"scores": dict.fromkeys(LABELS, 0.001), "labels": []}
    assert poison["problem"] == "model_failed"


def test_tag_keeps_the_order_of_a_long_file(comity, tmp_path):
    rows = [f"{n},{INSULT if n % 7 == 0 else 'fine'} {n}" for n in range(7_000)]
    (tmp_path / "chat.csv").write_text("\n".join(["id,text", *rows]))
    results, error = comity("tag", "--file", tmp_path / "chat.csv")
    assert error is None
    assert [bool(result["labels"]) for result in results] == [n % 7 == 0 for n in range(7_000)]


def test_a_bad_row_keeps_its_place_and_fails_the_command(comity, tmp_path):
    lines = ['{"text": "hi"}', '{"text": 5}', "{oops", json.dumps({"text": THREAT})]
    (tmp_path / "chat.jsonl").write_text("\n".join(lines))
    results, error = comity("tag", "--file", tmp_path / "chat.jsonl")
    assert ["error" in result for result in results] == [False, True, True, False]
    assert results[3]["labels"] == ["toxic", "threat"]
    assert isinstance(error, ComityError)
    assert "line 2" in str(error)


def test_tag_needs_something_to_score(comity):
    assert "--file" in str(comity("tag")[1])


def test_an_imported_model_can_tag(comity, tmp_path):
    onnx.save(keyword_graph(), tmp_path / "model.onnx")
    keyword_tokenizer().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate("abcdefg"))}))
    out = tmp_path / "imported"
    (made,), _ = comity("model", "import", tmp_path, out, "--activation", "sigmoid")
    assert made["labels"] == [*"abcdefg"]
    assert comity("tag", "--model", out, THREAT)[0][0]["labels"] == ["a", "d"]
