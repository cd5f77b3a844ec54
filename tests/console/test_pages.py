import re

import pytest

from comity.kafka.outbox import Outbox
from comity.local import free_port
from tests.tiny_model import DOUBTFUL, INSULT, SEXUAL, THREAT


async def test_a_case_shows_what_a_moderator_needs(platform, ada):
    await platform.say(INSULT, minutes_ago=60)
    await platform.say("please leave me alone", "kim", conversation_id="c")
    await platform.say("so " * 100 + f"you {DOUBTFUL}", conversation_id="c")
    page = await ada.submit("/next")
    marked = re.search("<mark>(.*)</mark>", page)[1]
    assert DOUBTFUL in marked and len(marked) < 150
    for expected in (
        "please leave me alone",
        "Scored 0.60 for an insult",
        "1 strike<",
        "Mute for 1 hour",
    ):
        assert expected in page


async def test_a_setting_turns_the_earlier_messages_off(platform, visitor):
    ada = await visitor(context_messages=0).sign_in("ada")
    await platform.say("please leave me alone", "kim", conversation_id="c")
    await platform.say(DOUBTFUL, conversation_id="c")
    page = await ada.submit("/next")
    assert DOUBTFUL in page
    assert "alone" not in page + repr(await platform.everything_stored())


async def test_confirming_a_burst_gives_one_strike_and_moves_on(platform, ada):
    burst = [await platform.say(SEXUAL), await platform.say(DOUBTFUL)]
    await platform.say(DOUBTFUL, "next in line")
    await ada.submit("/next")
    assert "next in line" in await ada.choose("confirm", note="clear enough")
    assert [(v["moderator"], v["note"]) for v in await platform.published()] == [
        ("ada", "clear enough")
    ] * len(burst)
    assert [(one.action.kind, one.history.strikes) for one in await platform.work()] == [
        ("warn", 1)
    ] * len(burst)


async def test_labels_are_corrected_for_each_message(platform, ada):
    kept, changed, cleared = [await platform.say(DOUBTFUL) for _ in range(3)]
    await ada.submit("/next")
    labels = {
        f"labels:{changed.decision_id}": ["threat", "made up"],
        f"labels:{cleared.decision_id}": [],
    }
    await ada.choose("confirm", **labels)
    assert {
        v["decision_id"]: (v["verdict"], v.get("labels")) for v in await platform.published()
    } == {
        kept.decision_id: ("confirm", None),
        changed.decision_id: ("confirm", ["threat"]),
        cleared.decision_id: ("overturn", None),
    }


async def test_a_message_that_the_moderator_never_saw_gets_no_verdict(platform, ada):
    seen = await platform.say(DOUBTFUL)
    await ada.submit("/next")
    await platform.say(SEXUAL)
    assert SEXUAL in await ada.choose("dismiss")
    assert [one["decision_id"] for one in await platform.published()] == [seen.decision_id]


async def test_only_the_holder_decides_and_only_once(platform, ada, bo):
    await platform.say(DOUBTFUL)
    await ada.submit("/next")
    case = ada.page
    assert "has this case" in await bo.visit(case.url.path)
    assert "Nothing was recorded" in await bo.choose("dismiss")
    await ada.choose("confirm")
    ada.page = case
    assert "Nothing was recorded" in await ada.choose("dismiss")
    assert [one["verdict"] for one in await platform.published()] == ["confirm"]


@pytest.mark.parametrize(
    ("choice", "outcome"), [("confirm", "suspend"), ("keep", "mute"), ("dismiss", "lift")]
)
async def test_a_call_to_suspend(platform, ada, choice, outcome):
    for hours in 3, 2, 1, 0:
        fourth = await platform.say(INSULT, minutes_ago=60 * hours)
    assert "Suspension for 30 days" in await ada.submit("/next")
    await ada.choose(choice)
    await platform.work()
    await platform.file(platform.records)
    assert (await platform.latest(fourth)).action.kind == outcome
    assert await platform.cases() == []


async def test_talk_of_self_harm_is_its_own_case_and_closes_with_no_strike(platform, ada):
    await platform.say(DOUBTFUL)
    decision = await platform.say(f"i want to {THREAT} myself")
    page = await ada.submit("/next")
    assert "may need help" in page and "No sanction" in page and DOUBTFUL not in page
    await ada.choose("confirm")
    await platform.work()
    assert (await platform.latest(decision)).route == "pass"


async def test_a_report_is_shown_as_unverified(platform, ada):
    decision = await platform.report("I know where you live")
    assert "The text is unverified." in await ada.submit("/next")
    await ada.choose("confirm", **{f"labels:{decision.decision_id}": ["threat"]})
    assert (await platform.work())[0].labels == ["threat"]


async def test_the_timeline_overturns_and_the_overview_counts(platform, ada, bo):
    sender = "a/b?c=d&e #f"
    await platform.say(DOUBTFUL, sender, lang="de")
    await platform.say(DOUBTFUL, "other", lang="fr")
    await ada.submit("/next")
    await ada.choose("confirm")
    await ada.choose("confirm")
    await platform.work()
    for who, kind in (sender, "overturn"), ("other", "confirm"):
        assert "Confirmed by" in await bo.visit("/sender", id=who)
        assert "Being applied" in await bo.submit(f"/sender/{kind}?{bo.page.url.query.decode()}")
    await platform.work()
    page = await bo.visit("/sender", id=sender)
    assert "Lifted" in page and "No strikes" in page and "Being applied" not in page
    assert re.search(r"Viewed by.*ada</bdi></b> · case", page, re.DOTALL)

    overview = " ".join(re.sub("<[^>]*>", " ", await bo.visit("/overview")).split())
    for expected in "agree 50% of 2", "insult (queue) 2 50%", "de 1 100%", "fr 1 0%", "Backlog 0":
        assert expected in overview


async def test_users_text_stays_text(platform, ada):
    markup = '"><script>alert(1)</script>{{7*7}}'
    fields = dict.fromkeys(("lang", "surface", "conversation_id", "recipient_id"), markup)
    await platform.say(markup, markup + "2", **fields)
    decision = await platform.say(f"{markup} {INSULT}", markup, **fields)
    await platform.rule(decision, "confirm", markup, labels=[markup], note=markup)
    await platform.rule(decision, "appeal", markup, note=markup)
    pages = [
        await ada.submit("/next"),
        await ada.visit("/", label=markup, lang=markup, last=markup, done="skip"),
        await ada.visit("/"),
        await ada.visit("/sender", id=markup),
    ]
    for page in pages:
        assert "&lt;script&gt;alert(1)&lt;/script&gt;{{7*7}}" in page
        assert "<script>alert" not in page


async def test_a_case_stays_open_if_kafka_does_not_take_the_verdict(platform, ada, monkeypatch):
    await platform.say(DOUBTFUL)
    await ada.submit("/next")
    down = platform.store.settings.model_copy(update={"kafka": f"127.0.0.1:{free_port()}"})
    monkeypatch.setattr(platform.desk, "_outbox", Outbox(down, patience=0.2))
    assert "Kafka did not confirm" in await ada.choose("confirm")
    assert ada.page.status_code == 503
    assert len(await platform.cases()) == 1
