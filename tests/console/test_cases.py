import asyncio
import random
from types import SimpleNamespace

from comity.console.cases import MAX_MESSAGES
from comity.console.figures import read_figures
from comity.console.queue import EVERYTHING, SKIP_SECONDS, Filter
from tests.tiny_model import DOUBTFUL, INSULT, SEXUAL, SWEAR, THREAT


async def senders(platform, among=EVERYTHING):
    return [case.sender_id for case in await platform.cases(among)]


async def test_the_worst_comes_first_and_then_the_oldest(platform):
    for sender, text in ("a", SWEAR), ("b", DOUBTFUL), ("c", SEXUAL), ("d", SWEAR), ("e", "hi"):
        await platform.say(text, sender)
    await platform.say(INSULT, "warned by machine")
    assert await senders(platform) == ["c", "a", "d", "b"]


async def test_danger_comes_before_an_older_appeal(platform):
    await platform.rule(await platform.say(INSULT, "a"), "appeal")
    await platform.say(f"i will {THREAT} myself", "b")
    await platform.say(SEXUAL, "c")
    assert await senders(platform) == ["b", "a", "c"]


async def test_a_burst_is_one_case_as_bad_as_its_worst_message(platform):
    earlier = await platform.say(DOUBTFUL, minutes_ago=60)
    burst = [await platform.say(text, minutes_ago=5) for text in (DOUBTFUL, SEXUAL)]
    worse, milder = await platform.cases()
    assert [*worse.members] == [one.decision_id for one in burst]
    assert worse.priority == burst[1].priority > burst[0].priority
    assert [*milder.members] == [earlier.decision_id]


async def test_a_flood_is_cut_into_cases_that_can_be_read(platform):
    for _ in range(MAX_MESSAGES + 2):
        await platform.say(SEXUAL)
    assert [len(case.members) for case in await platform.cases()] == [MAX_MESSAGES, 2]


async def test_filters(platform):
    await platform.say(SEXUAL, "a", lang="pt-BR")
    await platform.say(DOUBTFUL, "b", lang="PT")
    await platform.say(DOUBTFUL, "c", lang="{not a: language}")
    assert await senders(platform, Filter(lang="pt")) == ["a", "b"]
    assert await senders(platform, Filter("insult")) == ["b", "c"]
    assert await senders(platform, Filter("insult", "und")) == ["c"]
    assert await senders(platform, Filter("threat")) == []


async def test_moderators_asking_at_once_get_different_cases(platform, now):
    for sender in range(40):
        await platform.say(DOUBTFUL, str(sender))
    asking = (platform.queue.claim_next(f"mod {n}", EVERYTHING, now) for n in range(45))
    claimed = await asyncio.gather(*asking)
    assert claimed.count(None) == 5
    assert len(set(claimed) - {None}) == 40


async def test_a_claim_is_exclusive_until_it_expires(platform, now):
    await platform.say(DOUBTFUL)
    queue, later = platform.queue, now + platform.store.settings.console_claim_seconds + 1
    case_id = await queue.claim_next("ada", EVERYTHING, now)
    assert await queue.claim_next("ada", EVERYTHING, now) == case_id
    assert not await queue.claim("bo", case_id, now)
    assert await queue.claim_next("bo", EVERYTHING, later) == case_id
    assert not await queue.claim("ada", case_id, later)


async def test_a_skipped_case_goes_to_the_others_and_comes_back_later(platform, now):
    await platform.say(DOUBTFUL)
    queue = platform.queue
    case_id = await queue.claim_next("ada", EVERYTHING, now)
    await queue.skip("ada", case_id, now)
    assert await queue.claim_next("ada", EVERYTHING, now) is None
    assert await queue.claim_next("bo", EVERYTHING, now) == case_id
    assert await queue.claim_next("ada", EVERYTHING, now + SKIP_SECONDS + 1) == case_id


async def test_another_tools_verdict_closes_a_case_and_an_appeal_reopens_it(platform):
    confirmed, dismissed = await platform.say(DOUBTFUL, "a"), await platform.say(DOUBTFUL, "b")
    await platform.rule(confirmed, "confirm")
    await platform.rule(dismissed, "overturn")
    assert await platform.cases() == []
    await platform.rule(confirmed, "appeal")
    assert [(case.sender_id, case.kind) for case in await platform.cases()] == [("a", "appeal")]


async def test_a_reopened_lift_has_no_sanction_to_uphold(platform):
    lifted = await platform.say(INSULT)
    await platform.rule(lifted, "overturn")
    await platform.rule(lifted, "appeal")
    assert [case.kind for case in await platform.cases()] == ["flagged"]


async def test_repeats_in_any_order_and_on_several_replicas_change_nothing(platform, now):
    decisions = [await platform.say(DOUBTFUL, sender) for sender in "aabbcd"]
    await platform.rule(decisions[0], "overturn")
    await platform.rule(decisions[4], "confirm")
    await platform.rule(decisions[5], "confirm")
    await platform.rule(decisions[5], "appeal")

    async def state():
        cases = [(case.kind, sorted(case.members)) for case in await platform.cases()]
        return sorted(cases), await read_figures(platform.store, now)

    before, records = await state(), platform.records
    assert len(before[0]) == 3 and before[1].overturned[1:] == (1, 3)
    for from_nothing in False, True:
        if from_nothing:
            own = [key for key in await platform.everything_stored() if "{console}" in key]
            await platform.store.one("DEL", *own)
        orders = (random.Random(seed).sample(records, len(records)) for seed in range(4))
        await asyncio.gather(*map(platform.file, orders))
        assert await state() == before


async def test_an_unreadable_record_stops_nothing(platform, caplog):
    await platform.say(DOUBTFUL)
    topics = platform.store.settings.topics
    await platform.file(
        SimpleNamespace(topic=topic, partition=0, offset=7, timestamp=-1, value=value)
        for topic in (topics.queue, topics.verdicts)
        for value in (b"secret words", b'{"text": "secret \xff"}', b"[" * 9999, None)
    )
    assert len(await platform.cases()) == 1
    assert caplog.text.count("offset 7") == 6 and "secret" not in caplog.text


async def test_a_case_goes_when_the_ledger_forgets_its_decisions(platform, now):
    await platform.say(DOUBTFUL, "queued", lang="de")
    await platform.rule(await platform.say(INSULT, "appealing"), "appeal")
    await platform.queue.sweep(now + platform.store.short_life + 60)
    assert await senders(platform) == ["appealing"]
    assert await platform.queue.length(Filter("insult", "de")) == 0


async def test_a_case_whose_decision_is_gone_does_not_block_the_queue(platform):
    await platform.say(SEXUAL, "gone")
    await platform.say(DOUBTFUL, "here")
    await platform.store.ledger.erase("gone", 0)
    case = await platform.queue.case(await platform.desk.take_next("ada", EVERYTHING))
    assert case.sender_id == "here"
    assert await platform.queue.length() == 1
