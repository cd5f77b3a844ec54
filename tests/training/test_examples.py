import numpy as np
import pytest

from comity.errors import ComityError
from comity.training.examples import (
    Example,
    merge_labels,
    read_examples,
    read_texts,
    targets_of,
    train_and_dev,
)
from tests.training.rows import chat, write_rows


def test_each_way_of_giving_labels(tmp_path):
    rows = [
        {"text": "a", "labels": {"x": 0.5}},
        {"text": "b", "intents": ["y"]},
        {"text": "c", "label": "x"},
        {"text": "d", "x": True, "y": -1, "id": 1, "sender_id": 7, "note": "words"},
    ]
    targets = targets_of(read_examples([write_rows(tmp_path / "r.jsonl", rows)]), ["x", "y"])
    np.testing.assert_equal(targets, [[0.5, np.nan], [0, 1], [1, 0], [1, np.nan]])


def test_an_empty_cell_is_unknown(tmp_path):
    (tmp_path / "r.csv").write_text('Text,toxic,threat,Weight\n"hi,\nyou",1,,2\n')
    (row,) = read_examples([tmp_path / "r.csv"])
    assert (row.text, row.labels, row.weight) == ("hi,\nyou", {"toxic": 1}, 2)


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ({"body": "secret"}, "no `text`"),
        ({"text": "secret", "labels": {"x": 2}}, "`x` that is not a number from 0 to 1"),
        ({"text": "secret", "labels": [1, 0]}, "labels that are not"),
        ({"text": "secret", "weight": -1}, "`weight`"),
        ({"text": "secret", "split": "holdout"}, "`split`"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_never_quoted(tmp_path, row, complaint):
    with pytest.raises(ComityError, match=f"line 2 has .*{complaint}") as caught:
        read_examples([write_rows(tmp_path / "r.jsonl", [{"text": "fine"}, row])])
    assert "secret" not in str(caught.value)


def test_test_rows_are_never_trained_on(tmp_path):
    rows = [{**row, "split": "train"} for row in chat(200)]
    rows += [{"text": "held back", "labels": {"insult": 0}, "split": "test"}]
    path = write_rows(tmp_path / "r.jsonl", rows)
    train, dev = ({row.text for row in part} for part in train_and_dev(read_examples([path])))
    assert dev and train.isdisjoint(dev)
    assert "held back" not in train | dev | set(read_texts([path]))


def test_a_coarse_label_is_negative_only_when_all_of_its_fine_ones_are(tmp_path):
    (tmp_path / "map.json").write_text('{"abuse": ["insult", "threat"]}')
    given = [{"insult": 1}, {"insult": 0}, {"insult": 0, "threat": 0, "spam": 1}]
    merged = merge_labels([Example("", labels) for labels in given], tmp_path / "map.json")
    assert [row.labels for row in merged] == [{"abuse": 1}, {}, {"abuse": 0, "spam": 1}]
    with pytest.raises(ComityError, match="no row has: threat"):
        merge_labels([Example("", {"insult": 1})], tmp_path / "map.json")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_is_found_under_a_title_with_any_separator(tmp_path, separator):
    table = "Labels for May\n\ncomment_text,toxic\nhi,0\n".replace(",", separator)
    (tmp_path / "r.csv").write_text(table)
    (row,) = read_examples([tmp_path / "r.csv"])
    assert (row.text, row.labels) == ("hi", {"toxic": 0})


def test_plain_lines_with_commas_are_no_table(tmp_path):
    (tmp_path / "chat.txt").write_text("hi, you\nyes, me\n")
    assert read_texts([tmp_path / "chat.txt"]) == ["hi, you", "yes, me"]


def test_numbers_as_a_spreadsheet_spells_them(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("text;toxic;note\na;0,5;seen\nb;Yes;\nc;FALSE;odd\nd;N/A;\n")
    found = [row.labels for row in read_examples([path])]
    assert found == [{"toxic": 0.5}, {"toxic": 1}, {"toxic": 0}, {}]


def test_a_word_among_a_labels_numbers_is_an_error(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("text,toxic\na,maybe\nb,1\n")
    with pytest.raises(ComityError, match="line 2 has a value for `toxic` that is not a number"):
        read_examples([path])


def test_a_column_of_words_is_no_label_though_one_of_them_is_no(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("text,toxic,country\na,1,se\nb,0,no\nc,0,dk\n")
    assert [row.labels for row in read_examples([path])] == [{"toxic": n} for n in (1, 0, 0)]


def test_unlabelled_text_may_have_any_other_columns(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("text,likes\na,17\nb,many\n")
    assert read_texts([path]) == ["a", "b"]
