import json

import pytest

from tests.chat import POLICY
from tests.tiny_model import DOUBTFUL, INSULT


@pytest.fixture
def replay(run_comity, tiny_model, tmp_path):
    def run(name, content, *options):
        (tmp_path / name).write_text(content)
        finished = run_comity("replay", tmp_path / name, *options, COMITY_MODEL=str(tiny_model))
        return [json.loads(line) for line in finished.stdout.splitlines()], finished.stderr

    return run


def test_a_spreadsheet_is_replayed_and_its_bad_rows_are_named(replay):
    rows = (
        f"1;ann;21.09.2026 10:00;{INSULT}\n2;ann;01/02/2026;hi\n3;ann;21.09.2026 12:00;{INSULT}\n"
    )
    decisions, errors = replay("chat.csv", "Export\n\nID;Sender ID;Sent At;Text\n" + rows)
    assert [one["action"]["kind"] for one in decisions] == ["warn", "mute"]
    assert "line 5 is no message: `sent_at` is ambiguous" in errors


def test_against_shows_only_what_another_policy_changes(replay, tmp_path):
    (tmp_path / "strict.toml").write_text(POLICY.replace("sanction = 0.9", "sanction = 0.55"))
    lines = f"hello\n{DOUBTFUL}\n{INSULT}\n"
    changes, summary = replay("chat.txt", lines, "--against", tmp_path / "strict.toml")
    assert [(one["text"], one["was"], one["now"]) for one in changes] == [
        (DOUBTFUL, "queue+nudge", "warn")
    ]
    assert "2 unchanged" in summary


def test_tag_and_replay_both_read_a_platforms_own_field_names(run_comity, tiny_model):
    row = json.dumps({"id": 1, "sender_id": 1, "body": {"content": INSULT}})
    variables = {"COMITY_MODEL": str(tiny_model), "COMITY_FIELDS": "text=body.content"}
    for command in (["tag", "--file"], ["replay"]):
        printed = run_comity(*command, "-", input=row, **variables).stdout
        assert json.loads(printed)["labels"] == ["toxic", "insult"]
