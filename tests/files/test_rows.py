import gzip
import json

import pytest

from comity.errors import ComityError
from comity.files import read_rows
from comity.files.messages import read_messages

ROWS = [{"sender_id": "ana", "text": "olá, tudo bem?"}, {"sender_id": "bo", "text": 'say "hi"'}]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'sender_id,text\nana,"olá, tudo bem?"\nbo,"say ""hi"""\n'


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def fields(path, **options):
    return [row.fields for row in read_rows(path, **options)]


SPELLINGS = {
    "plain.jsonl": JSON_LINES,
    "windows.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "zipped.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "zipped-with-no-suffix": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(ROWS),
    "indented-array.json": json.dumps(ROWS, indent=2),
    "indented-objects.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "table-with-no-suffix": "Chat export\n\n" + CSV,
    "semicolons.csv": 'sep=;\n Sender ID ;TEXT;\nana;olá, tudo bem?;\n;;\nbo;"say ""hi""";\n',
    "titled.csv": "Chat export,\n,\n" + CSV,
    "padded.csv": 'sender_id, text\nana, "olá, tudo bem?"\nbo, "say ""hi"""\n',
    "tabs.tsv": 'sender_id\ttext\nana\tolá, tudo bem?\nbo\tsay "hi"\n',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_rows(save, name):
    assert fields(save(name, SPELLINGS[name])) == ROWS


def test_plain_lines_are_texts_whatever_they_hold(save):
    lines = ["[12:01] hi\0", "call me, text", "or not", '{"a": 1}', "one\u2028line"]
    rows = list(read_rows(save("chat.txt", "\r\n\r\n".join(lines))))
    assert [(row.line, row.fields["text"]) for row in rows] == [
        (2 * n + 1, line) for n, line in enumerate(lines)
    ]


def test_a_bad_json_line_is_named_and_the_rest_are_read(save):
    bad = [b'{"text": "secret', b"[" * 100_000, b"[1]", b'{"text": "caf\xe9"}']
    path = save("chat.jsonl", b"\n".join([b'{"text": "a"}', *bad, b'{"text": "b"}']))
    first, *refused, last = read_rows(path)
    assert (first.fields, last.fields, last.line) == ({"text": "a"}, {"text": "b"}, 6)
    assert [row.raw for row in refused] == bad
    for row, cause in zip(refused, ["valid JSON", "deeply", "object", "UTF-8"], strict=True):
        assert cause in row.error
        assert "secret" not in row.error


def test_half_an_emoji_survives(save):
    assert fields(save("chat.jsonl", r'{"text": "idiot \ud83d"}')) == [{"text": "idiot \ud83d"}]


def test_a_field_may_be_huge_and_span_lines(save):
    text = "line\n" * 100_000
    rows = list(read_rows(save("chat.csv", f'id,text\n1,"{text}"\n2,next\n')))
    assert [(row.line, row.fields["text"]) for row in rows] == [(2, text), (100_003, "next")]


def test_a_stray_quotation_mark_swallows_no_other_row(save):
    rows = list(read_rows(save("chat.csv", 'id,text\n1,"oops\n2,fine\n3,a,b\n4,"x, y"\n')))
    assert [(row.line, row.fields.get("text")) for row in rows] == [
        (2, None),
        (3, "fine"),
        (4, None),
        (5, "x, y"),
    ]
    assert ("quotation" in rows[0].error, rows[0].raw) == (True, b'1,"oops')
    assert "3 cells under 2 columns" in rows[2].error


def test_tsv_needs_no_quoting(save):
    path = save("chat.tsv", 'id\ttext\n1\t"oops\n2\t"no" she said\n')
    assert [row["text"] for row in fields(path)] == ['"oops', '"no" she said']


def test_a_single_column_keeps_its_commas(save):
    assert fields(save("chat.csv", "text\nyes, you\n")) == [{"text": "yes, you"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("chat.csv", "text\nok\ncafé\n".encode("cp1252"), "line 3 is not UTF-8"),
        ("chat.jsonl", JSON_LINES.encode("utf-16"), "line 1 is not UTF-8"),
        ("chat.txt", "hello".encode("utf-16-le"), "line 1 is not UTF-8"),
        ("chat.csv", "id,body\n1,hi\n", "column named 'text'"),
        ("chat.csv", "text,Text\na,b\n", "'text' twice"),
        ("chat.json", '[\n{"text": "a"},\n{"text": }]', "line 3 is not valid JSON"),
        ("chat.json", '[{"text": "a"},', "never closed"),
        ("chat.gz", gzip.compress(JSON_LINES.encode())[:-9], "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(save, name, content, cause):
    with pytest.raises(ComityError, match=f"{name}: .*{cause}"):
        fields(save(name, content))


def test_a_missing_file_says_so(tmp_path):
    with pytest.raises(ComityError, match="No such file"):
        fields(tmp_path / "chat.csv")


OWN_NAMES = {"text": "body.content", "sender_id": "userId"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("chat.csv", "ID,User ID,Body.Content\n7,ana,hi\n", ("7", "ana", "hi")),
        ("chat.jsonl", '{"id": 7, "userId": "ana", "body": {"content": "hi"}}', ("7", "ana", "hi")),
        ("chat.txt", "hi\n", ("1", "line-1-4b50b786", "hi")),
        ("chat.jsonl", r'{"text": "hi \ud83d"}', ("1", "line-1-6ba764e6", "hi \ufffd")),
    ],
)
def test_messages_may_use_the_platforms_own_names(save, name, content, expected):
    [row] = read_messages(save(name, content), OWN_NAMES)
    assert (row.message.id, row.message.sender_id, row.message.text) == expected


def test_a_last_line_that_looks_like_a_header_loses_no_plain_lines(save):
    lines = ["hello", "call me, text"]
    assert fields(save("chat.txt", "\n".join(lines))) == [{"text": line} for line in lines]


def test_a_deeply_nested_text_is_one_bad_row(save):
    path = save("chat.jsonl", '{"text": ' + "[" * 1010 + "]" * 1010 + '}\n{"text": "hi"}')
    assert [bool(row.error) for row in read_messages(path, {})] == [True, False]
