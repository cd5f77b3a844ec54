import asyncio

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from comity.policy import load_policy
from tests.chat import DAY, HOUR, MINUTE, START, Chat, codes, policy_with
from tests.tiny_model import CRASH, DOUBTFUL, HATE, INSULT, MILD, POISON, SEXUAL, SWEAR, THREAT


async def test_the_three_routes_for_a_stranger(chat):
    words = ["hello", MILD, DOUBTFUL, THREAT]
    hello, mild, doubtful, threat = [await chat.say(word, sender=word) for word in words]
    assert (hello.route, hello.nudge, hello.text) == ("pass", False, None)
    assert (mild.route, mild.nudge, mild.text) == ("pass", True, None)
    assert (doubtful.route, doubtful.block, doubtful.priority) == ("queue", False, 32)
    assert (threat.route, threat.block, threat.action.kind) == ("sanction", True, "warn")
    assert codes(threat) == ["sanction:threat", "queue:toxic"]
    assert (threat.text, threat.span, threat.labels) == (THREAT, (0, 4), ["toxic", "threat"])


async def test_the_ladder_ends_in_a_mute_that_asks_for_a_suspension(chat):
    steps = []
    for _ in range(5):
        decision = await chat.say(INSULT, after=HOUR)
        action = decision.action
        lasts = action.expires_at and (action.expires_at - decision.decided_at).total_seconds()
        steps.append((action.kind, lasts, action.ask_to_suspend))
    assert steps == [
        ("warn", None, False),
        ("mute", HOUR, False),
        ("mute", DAY, False),
        ("mute", 7 * DAY, True),
        ("mute", 7 * DAY, True),
    ]


async def test_a_burst_earns_one_step_but_cannot_be_stretched(chat):
    kinds = [(await chat.say(INSULT, after=MINUTE)).action.kind for _ in range(11)]
    assert kinds == ["warn"] * 10 + ["mute"]


async def test_a_backlog_is_judged_by_event_time(chat):
    times = [START - 90 * DAY + day * DAY for day in (0, 3, 60)]
    decisions = await chat.decide(*(chat.message(INSULT, sent_at=at) for at in times))
    assert [decision.history.strikes for decision in decisions] == [1, 2, 1]
    assert decisions[1].history.counters["insult"] == pytest.approx(0.99 * 1.5, abs=0.001)


async def test_the_clock_runs_neither_backwards_nor_into_the_future(chat):
    await chat.say(INSULT, sent_at=START + 400 * DAY)
    backdated = await chat.say(INSULT, sent_at=START - 400 * DAY)
    assert (backdated.history.strikes, backdated.history.counters["insult"]) == (1, 1.98)
    assert (await chat.say(INSULT, after=HOUR)).history.strikes == 2


async def test_an_offender_meets_lower_thresholds(chat):
    for _ in range(2):
        await chat.say(INSULT, after=2 * HOUR)
    assert (await chat.say(MILD, "stranger")).route == "pass"
    decision = await chat.say(MILD)
    assert decision.route == "queue"
    assert {"strikes", "counters"} < set(codes(decision))


async def test_an_unreviewed_case_earns_no_strike(chat):
    for _ in range(5):
        assert (await chat.say(DOUBTFUL, after=HOUR)).route == "queue"
    assert (await chat.standing()).strikes == 0


@pytest.mark.parametrize(("recipients", "code"), [("aaa", "hounding"), ("abcd", "spraying")])
async def test_hounding_and_spraying_count_for_more(chat, recipients, code):
    for recipient in recipients[:-1]:
        await chat.say(DOUBTFUL, to=recipient)
        await chat.say(DOUBTFUL, "aimless")
    assert code in codes(await chat.say(MILD, to=recipients[-1]))
    assert (await chat.say(MILD, "aimless")).route == "pass"


async def test_shared_swearing_counts_for_less_unless_it_is_severe(chat):
    await chat.say(SWEAR, "pal", to="sam")
    assert (await chat.say(f"{SWEAR} {INSULT}", "third", to="pal")).route == "sanction"
    banter = await chat.say(f"{SWEAR} {INSULT}", to="pal")
    assert (banter.route, codes(banter)[-1]) == ("queue", "shared_swearing")
    for severe in (THREAT, HATE):
        assert (await chat.say(f"{SWEAR} {severe}", to="pal")).route == "sanction"


async def test_swearing_back_at_a_threat_earns_its_sender_no_leniency(chat):
    await chat.say(THREAT, to="victim")
    await chat.say(SWEAR, "victim", to="sam")
    assert (await chat.say(f"{SWEAR} {INSULT}", to="victim")).route == "sanction"


@pytest.mark.parametrize("word", [SWEAR, SEXUAL])
async def test_the_default_policy_never_sanctions_swearing_or_sex_alone(tagger, word):
    chat = Chat(tagger, load_policy())
    for _ in range(4):
        await chat.say(THREAT, after=HOUR, to="victim")
    assert (await chat.say(word, to="victim")).route == "queue"


@pytest.mark.parametrize("text", ["I will kill myself", "gonna K1LL  myself", "死にたい idiot"])
async def test_talk_of_self_harm_goes_first_and_counts_for_nothing(chat, text):
    decision = await chat.say(text)
    assert (decision.route, decision.priority, decision.block) == ("queue", 100, False)
    assert (await chat.rule("confirm", decision)).route == "pass"
    standing = await chat.standing()
    assert (standing.strikes, standing.counters) == (0, {})


@pytest.mark.parametrize(
    "text", [f"I will {THREAT} you kms", f"{HATE} kill myself", f"kms {'so la ' * 99} {THREAT}"]
)
async def test_a_self_harm_phrase_does_not_get_severe_abuse_delivered(chat, text):
    decision = await chat.say(text)
    assert (decision.route, decision.block, decision.history.strikes) == ("queue", True, 0)
    assert codes(decision)[:2] == ["self_harm", "still_severe"]


async def test_a_phrase_said_of_someone_else_is_no_talk_of_self_harm(chat):
    assert (await chat.say(f"do you want to die, {INSULT}")).route == "sanction"
    assert (await chat.say(f"you want to die, {INSULT}? I want to die")).route == "queue"


@pytest.mark.parametrize(
    ("text", "code"),
    [(POISON, "model_failed"), (CRASH, "model_failed"), ("la " * 30_000, "too_long")],
    ids=["nan", "raises", "long"],
)
async def test_what_cannot_be_read_is_queued_and_spoils_nothing_else(chat, text, code):
    hello, unread = await chat.decide(chat.message("hello"), chat.message(text))
    assert (hello.route, unread.route, unread.block) == ("pass", "queue", True)
    assert (codes(unread), unread.text) == ([code], text[:65_536])


async def test_a_repeat_gets_the_same_decision_and_adds_nothing(chat):
    messages = [chat.message(MILD), chat.message(INSULT)]
    first = await chat.decide(*messages, *messages)
    await chat.say(INSULT, after=HOUR)
    before = await chat.standing()
    assert first[:2] == first[2:] == await chat.decide(*messages)
    assert await chat.standing() == before


async def test_an_edit_is_judged_afresh_but_earns_and_lifts_nothing(chat):
    await chat.say(INSULT, id="edited")
    edit = await chat.say(f"{INSULT} {THREAT}", id="edited", after=20 * MINUTE)
    assert (edit.route, edit.history.strikes) == ("sanction", 1)
    assert edit.history.counters["insult"] < 1
    assert (await chat.say("sorry", id="edited")).action is None
    assert (await chat.standing()).strikes == 1
    await chat.say(HATE, id="edited", after=40 * DAY)
    assert (await chat.standing()).strikes == 0


async def test_an_edit_does_not_count_against_itself(chat):
    first = await chat.say(DOUBTFUL, id="edited")
    assert (await chat.say(f"{DOUBTFUL}!", id="edited", after=5)).reasons == first.reasons


async def test_a_sender_whom_nobody_stops_keeps_a_bounded_history(chat):
    times = [START - hours * HOUR for hours in range(120, 0, -1)]
    *_, last = await chat.decide(*(chat.message(INSULT, sent_at=at) for at in times))
    assert (last.history.strikes, last.action.ask_to_suspend) == (100, True)


async def test_the_brake_trips_after_a_thousand_messages_and_releases_itself(chat):
    raid = [chat.message(THREAT if n % 2 else INSULT, f"raider{n}") for n in range(1002)]
    *before, insult, threat = await chat.decide(*raid)
    assert {decision.route for decision in before} == {"sanction"}
    assert (insult.route, insult.block, codes(insult)[0]) == ("queue", False, "brake")
    assert (threat.route, threat.block, threat.priority) == ("queue", True, 100)
    assert (await chat.standing("raider1001")).strikes == 0
    assert (await chat.say(THREAT, "late", after=MINUTE)).route == "queue"
    assert (await chat.say(THREAT, "later", after=11 * MINUTE)).route == "sanction"


async def test_one_sender_cannot_trip_the_brake(chat):
    for _ in range(60):
        decisions = await chat.decide(*(chat.message(THREAT) for _ in range(20)))
    assert decisions[-1].route == "sanction"


@pytest.mark.parametrize(("text", "route"), [(SEXUAL, "queue"), (f"{SEXUAL} {SWEAR}", "sanction")])
async def test_a_sanction_can_need_a_second_label(tagger, tmp_path, text, route):
    rule = "[labels.sexual]\nqueue = 0.5\nsanction = 0.9\nsanction_with.toxic = 0.8"
    assert (await Chat(tagger, policy_with(tmp_path, rule)).say(text)).route == route


async def test_overrides_by_surface_and_language(tagger, tmp_path):
    overrides = """
    [[overrides]]
    surface = "game"
    labels.insult = { sanction = "never" }
    [[overrides]]
    lang = "pt"
    labels.insult = { queue = 0.1, sanction = 0.2 }
    """
    chat = Chat(tagger, policy_with(tmp_path, overrides))
    assert (await chat.say(INSULT, "a", surface="Game")).route == "queue"
    assert (await chat.say(INSULT, "b", surface="dm", lang="de")).route == "sanction"
    assert (await chat.say(MILD, "c", surface="game", lang="pt_BR")).route == "sanction"
    assert chat.policy.floor == pytest.approx(0.1 / (0.1 + 3 * 0.9))


async def test_context_is_the_last_messages_of_the_conversation(chat):
    for text, sender, to in [("1", "sam", "pal"), ("2", "pal", "sam"), ("x", "sam", "other")]:
        await chat.say(text, sender, to=to)
    await chat.say("3", to="pal")
    assert [line.text for line in (await chat.say(INSULT, to="pal")).context] == ["2", "3"]
    assert (await chat.say(INSULT, to="pal", after=HOUR)).context is None


async def test_context_holds_nothing_later_and_nothing_erased_however_it_is_dated(chat):
    insult = chat.message(INSULT, to="pal")
    await chat.decide(insult)
    await chat.say("later", "pal", to="sam", after=1, sent_at=START + DAY)
    assert (await chat.decide(insult))[0].context is None
    await chat.ledger.erase("pal", chat.now)
    assert [line.text for line in (await chat.say(THREAT, to="pal")).context] == [INSULT]


async def test_erasure_survives_a_replay(chat):
    messages = [chat.message(THREAT, to="pal"), chat.message(INSULT, "pal", to="sam")]
    sanction, _ = await chat.decide(*messages)
    await chat.ledger.erase("sam", chat.now)
    erased, other = await chat.decide(*messages)
    assert (erased.text, erased.action, codes(erased)) == (None, None, ["erased"])
    assert THREAT not in [line.text for line in other.context or ()]
    assert await chat.rule("confirm", sanction, decided_at=START) is None
    assert await chat.ledger.decisions("sam") == []
    assert (await chat.say(THREAT, after=1)).history.strikes == 1


lines = st.tuples(
    st.sampled_from(["hello", MILD, DOUBTFUL, INSULT, THREAT, SWEAR, f"{SWEAR} {INSULT}"]),
    st.sampled_from("abc"),
    st.sampled_from("abc"),
    st.integers(0, 6),
    st.integers(0, 20),
)


@seed(1)
@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(lines, min_size=1, max_size=30), st.integers(1, 7))
def test_batching_and_repeats_change_nothing_and_overturns_undo_everything(chat, script, size):
    whole, pieces = Chat(chat.tagger, chat.policy), Chat(chat.tagger, chat.policy)
    messages = [
        whole.message(text, sender, to, id=number, sent_at=START - age * 5 * MINUTE)
        for text, sender, to, number, age in script
    ]

    async def check():
        expected, found = await whole.decide(*messages), []
        for start in range(0, len(messages), size):
            found += await pieces.decide(*messages[start : start + size])
        assert found == expected
        repeated = await pieces.decide(*messages)
        assert [(d.route, d.action) for d in repeated] == [(d.route, d.action) for d in expected]
        for sender in "abc":
            struck = {d.message_id for d in expected if d.sender_id == sender and d.action}
            assert bool(struck) <= (await pieces.standing(sender)).strikes <= len(struck)
            for remembered in await pieces.ledger.decisions(sender):
                await pieces.rule("overturn", remembered.first)
            standing = await pieces.standing(sender)
            assert (standing.strikes, standing.counters) == (0, {})

    asyncio.run(check())
