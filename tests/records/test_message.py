import json
import re

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from comity.errors import ComityError
from comity.records import BadRecord, MessageParser, encode, parse_verdict

RECEIVED = 1_800_000_000.0
NOON = 1_790_000_000.0  # 2026-09-21T14:13:20Z


def parse(value=None, fields=None, **changes):
    value = value or json.dumps({"id": "1", "sender_id": "s", "text": "hi"} | changes).encode()
    return MessageParser(fields).parse(value, RECEIVED)


def test_integer_ids_leave_as_strings_and_name_the_same_decision():
    numbered = parse(id=7, sender_id=2**70, recipient_id=0)
    assert (numbered.id, numbered.sender_id, numbered.recipient_id) == ("7", str(2**70), "0")
    assert numbered.decision_id == parse(id="7", sender_id=str(2**70)).decision_id


def test_decision_id_depends_on_sender_id_and_text_only():
    ids = [
        parse(**changes).decision_id
        for changes in (
            {},
            {"text": "ho"},
            {"id": "2"},
            {"sender_id": "s1", "id": "h", "text": "i"},
        )
    ]
    assert len(set(ids)) == len(ids)
    assert parse(sent_at=NOON, conversation_id="c").decision_id == ids[0]
    assert re.fullmatch("[0-9a-f]{32}", ids[0])


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-09-21T14:13:20Z",
        "2026-09-21t14:13:20z",
        "2026-09-21T16:13:20+02:00",
        "2026-09-21 14:13:20",
        "2026/09/21 14:13:20",
        "21.09.2026 14:13:20",
        "9/21/2026 2:13:20 PM",
        "Mon, 21 Sep 2026 14:13:20 GMT",
        "Mon Sep 21 2026 17:13:20 GMT+0300",
        "21 Sep 2026 09:13:20 UTC-5",
        1_790_000_000,
        1_790_000_000_000,
        "1790000000",
    ],
)
def test_spellings_of_a_time(spelling):
    assert parse(sent_at=spelling).sent_at == NOON


@pytest.mark.parametrize("absent", [None, ""])
def test_time_defaults_to_the_records(absent):
    assert parse(sent_at=absent).sent_at == RECEIVED


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"text": 5}, r"Expected `str`, got `int` - at `\$.text`"),
        ({"text": None}, r"\$.text"),
        ({"id": True}, r"\$.id"),
        ({"sender_id": ""}, r"\$.sender_id"),
        ({"sender_id": "x" * 513}, r"\$.sender_id"),
        ({"sender_id": "\ud800"}, "`sender_id` holds a lone surrogate"),
        ({"sent_at": "2026-02-30T00:00:00Z"}, "not a possible date"),
        ({"sent_at": "2026-13-01T00:00:00Z"}, "not a possible date"),
        ({"sent_at": "01/02/2026"}, "ambiguous"),
        ({"sent_at": "14:13"}, "ambiguous"),
        ({"sent_at": "21 Sep 2026 14:13 IST"}, "not a possible date"),
        ({"sent_at": -5}, "between 1970"),
        ({"sent_at": 1e300}, "between 1970"),
        ({"sent_at": float("nan")}, "between 1970"),
    ],
)
def test_bad_fields_name_their_cause(changes, cause):
    with pytest.raises(BadRecord, match=cause):
        parse(**changes)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"id": 1, "text": "secret"}', "missing required field `sender_id`"),
        (b'{"id": 1, "text": "secret', "not valid JSON"),
        (b'{"id": 1, "sender_id": 1, "text": "secret \xff"}', "not UTF-8"),
        (b'{"id": 1, "sender_id": 1, "text": "a", "sent_at": "secret"}', "not a possible date"),
        (b'["secret"]', "not a JSON object"),
        (b'{"secret": ' + b"[" * 100_000, "nested too deeply"),
    ],
)
def test_bad_bytes_name_their_cause_and_not_the_text(value, cause):
    with pytest.raises(BadRecord, match=cause) as raised:
        parse(value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b'\0\0\0\0\x07{"id": 1, "sender_id": 1, "text": "hi"}', "hi"),
        (b'{"id": 1, "sender_id": 1, "text": "a\\ud83db"}', "a\ufffdb"),
        (b'{"id": 1, "sender_id": 1, "text": "a\xed\xa0\xbdb"}', "a\ufffdb"),
        (b'{"id": 1, "sender_id": 1, "text": "a\nb"}', "a\nb"),
        (b'{"id": 1, "sender_id": 1, "text": "hi", "x": NaN, "\\ud800": 1}', "hi"),
    ],
)
def test_a_damaged_message_is_still_read(value, text):
    assert parse(value).text == text


def test_a_platforms_own_field_names():
    value = b'{"id": 1, "text": {"body": "hi"}, "from": {"id": 9}, "sender_id": "ignored"}'
    message = parse(value, {"text": "text.body", "sender_id": "from.id"})
    assert (message.text, message.sender_id) == ("hi", "9")
    with pytest.raises(ComityError, match="'txt' is none of"):
        MessageParser({"txt": "body"})


def test_a_verdict_cannot_be_dated_after_its_record():
    verdict = {"decision_id": "d", "sender_id": 1, "moderator": "m", "verdict": "confirm"}
    parsed = parse_verdict(encode(verdict | {"decided_at": "2999-01-01T00:00:00Z"}), RECEIVED)
    assert (parsed.sender_id, parsed.decided_at) == ("1", RECEIVED)
    with pytest.raises(BadRecord, match=r"\$.verdict"):
        parse_verdict(encode(verdict | {"verdict": "ban"}), RECEIVED)


@pytest.mark.parametrize("labels", [["\ud800"], ["x" * 101], ["x"] * 101, [""]], ids=range(4))
def test_a_verdict_whose_labels_could_not_be_sent_on_is_refused(labels):
    verdict = {"decision_id": "d", "sender_id": 1, "moderator": "m", "verdict": "confirm"}
    with pytest.raises(BadRecord, match="labels"):
        parse_verdict(json.dumps(verdict | {"labels": labels}).encode(), RECEIVED)


any_text = st.text(st.characters(exclude_categories=()), max_size=20)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=5,
)
datelike = st.text("0123456789-/.:+ TZapmSep²٣", max_size=30)
events = st.fixed_dictionaries(
    {"id": st.just(1) | any_json, "sender_id": st.just("s") | any_text, "text": any_text},
    optional={"sent_at": datelike | any_json, "recipient_id": any_json, "lang": any_json},
)


@seed(1)
@given(st.binary(min_size=1) | events.map(lambda event: json.dumps(event).encode()))
def test_any_bytes_give_a_message_that_can_be_sent_on_or_a_cause(value):
    def outcome(fields):
        try:
            return encode(parse(value, fields))
        except BadRecord as cause:
            return encode(str(cause))

    # A mapping that renames nothing takes the lenient reader, which must agree with the quick one.
    assert outcome(None) == outcome({"surface": "surface"})
