from comity.records import BadRecord, encode, parse_verdict
from tests.chat import DAY, HOUR, START, codes
from tests.tiny_model import DOUBTFUL, INSULT, MILD, POISON, THREAT


async def test_a_confirm_adds_one_strike_and_the_sanction_it_calls_for(chat):
    await chat.say(INSULT)
    case = await chat.say(DOUBTFUL, after=HOUR)
    sanction = await chat.rule("confirm", case)
    assert (sanction.revision, sanction.route, sanction.action.kind) == (1, "sanction", "mute")
    assert case.suggested_action.kind == "mute"
    assert not sanction.statement.automated
    assert await chat.rule("confirm", case, moderator="second") == sanction
    assert (await chat.standing()).strikes == 2


async def test_an_overturn_lifts_and_a_replay_sends_the_lift(chat):
    message = chat.message(INSULT)
    (sanction,) = await chat.decide(message)
    lift = await chat.rule("overturn", sanction)
    assert (lift.revision, lift.route, lift.action.kind, lift.block) == (
        1,
        "sanction",
        "lift",
        False,
    )
    assert (lift.history.strikes, lift.history.counters) == (0, {})
    assert await chat.decide(message) == [lift]


async def test_a_dismissed_case_passes_without_its_text(chat):
    passed = await chat.rule("overturn", await chat.say(DOUBTFUL))
    assert (passed.revision, passed.route, passed.text, passed.labels) == (1, "pass", None, [])


async def test_a_bursts_strike_stands_until_its_last_sanction_falls(chat):
    first, second = await chat.say(INSULT), await chat.say(THREAT)
    assert (await chat.rule("overturn", first)).history.strikes == 1
    assert (await chat.rule("overturn", second)).history.strikes == 0


async def test_the_latest_verdict_wins_in_any_order_and_repeats_change_nothing(chat):
    case = await chat.say(DOUBTFUL)
    await chat.rule("confirm", case, decided_at=START + 1)
    lift = await chat.rule("overturn", case, decided_at=START + 1)
    assert await chat.rule("confirm", case, decided_at=START + 1) == lift
    assert await chat.rule("confirm", case, decided_at=START, moderator="slow") == lift
    again = await chat.rule("confirm", case)
    assert (again.revision, again.action.kind, again.history.strikes) == (3, "warn", 1)


async def test_only_a_moderator_suspends_and_never_because_of_an_appeal(chat):
    *_, appealed, asked = [await chat.say(INSULT, after=HOUR) for _ in range(5)]
    assert (await chat.rule("confirm", asked)).action.kind == "suspend"
    await chat.rule("appeal", appealed)
    for moderator in ("one", "two"):
        upheld = await chat.rule("confirm", appealed, moderator=moderator)
        assert (upheld.action.kind, upheld.action.expires_at) == (
            "mute",
            appealed.action.expires_at,
        )


async def test_an_appeal_months_later_reopens_the_case_while_the_sanction_stands(chat):
    sanction = await chat.say(INSULT)
    case = await chat.rule("appeal", sanction, after=150 * DAY)
    assert (case.revision, case.route, case.text, codes(case)[0]) == (1, "queue", INSULT, "appeal")
    assert case.action == sanction.action
    assert (await chat.rule("overturn", sanction)).action.kind == "lift"


async def test_corrected_labels_correct_the_counters_and_the_statement(chat):
    sanction = await chat.rule("confirm", await chat.say(DOUBTFUL), labels=["threat"])
    assert (sanction.labels, sanction.history.counters) == (["threat"], {"threat": 1.0})
    assert "threat" in sanction.statement.rule


async def test_a_verdict_on_an_unknown_decision_is_refused(chat):
    assert isinstance(await chat.rule("confirm", await chat.say("hello")), BadRecord)


async def test_a_report_queues_a_pass_once_and_counts_only_when_confirmed(chat):
    message = chat.message("hello")
    case = await chat.judge.report(message, chat.scores([message]))
    assert (case.revision, case.route, codes(case)) == (1, "queue", ["reported"])
    assert (await chat.standing()).counters == {}
    sanction = await chat.rule("confirm", case)
    assert sanction.history.strikes == 1
    assert await chat.judge.report(message, chat.scores([message])) == sanction


async def test_advice_reads_the_history_and_writes_nothing(chat):
    await chat.say(INSULT)
    chat.now += HOUR
    messages = [chat.message(INSULT)]
    assert (await chat.judge.advise(messages, chat.scores(messages)))[0].action.kind == "mute"
    assert (await chat.standing()).strikes == 1


async def test_a_report_that_comes_first_does_not_shield_a_message(chat):
    threat, mild = messages = [chat.message(THREAT), chat.message(MILD, "other")]
    for message in messages:
        await chat.judge.report(message, chat.scores([message]))
    for _ in range(2):
        decisions = await chat.decide(threat, mild)
        assert [(one.revision, one.route) for one in decisions] == [(2, "sanction"), (1, "queue")]
    assert (await chat.standing("other")).counters["insult"] == 0.31


async def test_a_reported_text_that_the_model_fails_on_says_so(chat):
    message = chat.message(POISON)
    case = await chat.judge.report(message, chat.scores([message]))
    assert codes(case) == ["reported", "model_failed"]


async def test_the_largest_revision_fits_in_one_kafka_record(chat):
    wide = "\x01"  # Six bytes in JSON.
    names = dict.fromkeys(["id", "to", "conversation_id", "surface", "lang"], wide * 512)
    message = chat.message(DOUBTFUL + wide * 65_536, wide * 512, **names)
    (case,) = await chat.decide(message)
    event = {"decision_id": case.decision_id, "sender_id": case.sender_id, "moderator": "mo"}
    event |= {"verdict": "confirm", "labels": [wide * 100] * 100}
    (sanction,) = await chat.judge.review([parse_verdict(encode(event), chat.now)])
    longest_context = 20 * 6 * (500 + 512 + 20)
    assert sanction.route == "sanction"
    assert len(encode(sanction)) + longest_context < 1_000_000
