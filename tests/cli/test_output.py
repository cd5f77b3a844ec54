import json
import subprocess
import sys

import pytest

from comity import progress
from comity.cli.output import Results, field, show
from comity.errors import ComityError


def test_a_pipe_gets_whole_records_as_json_lines(capsys):
    records = [{"n": n, "text": "é \ud83d" if n == 7 else "é"} for n in range(250)]
    show(records, {"n": lambda record: record["n"]})
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == records


def test_results_before_a_failure_are_printed(capsys):
    def records():
        yield {"n": 1}
        raise ComityError("line 2")

    with pytest.raises(ComityError):
        show(records())
    assert capsys.readouterr().out == '{"n":1}\n'


def test_a_terminal_gets_one_table_in_which_text_stays_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    results = Results()
    results.write([{"sender": "[red]ana[/]", "score": 0.5, "text": ":smile: \x1b[2J\u202e\ud83d"}])
    results.write([{"sender": "bo", "score": 1.0, "text": "[/oops]"}])
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == [
        "sender       score  text",
        r"[red]ana[/]  0.500  :smile: \x1b[2J\u202e\ud83d",
        "bo           1.000  [/oops]",
    ]


def test_a_closed_pipe_is_quiet():
    script = "from comity.cli.output import show; show({'n': n} for n in range(10**6))"
    pipeline = ["sh", "-c", '"$0" -c "$1" | head -1', sys.executable, script]
    done = subprocess.run(pipeline, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ('{"n":0}\n', "")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    show({"n": n} for n in progress.with_progress(range(1500), "rows"))
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 1500
    assert ("1,500 rows" in err) == terminal


def test_a_nested_field_is_blank_where_a_record_lacks_it():
    records = [{"action": {"kind": "warn"}}, {"action": "odd"}, {}]
    assert [*map(field("action", "kind"), records)] == ["warn", None, None]
