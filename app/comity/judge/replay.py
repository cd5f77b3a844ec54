"""The worker's decisions without the worker: the same judge, on a ledger in memory."""

from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from comity.judge.judge import Judge
from comity.ledger import MemoryLedger
from comity.policy import Policy
from comity.records import Decision, Message
from comity.tagger.tagger import Scores, Tagger

_BATCH = 2048


async def replay(
    messages: Iterable[Message], tagger: Tagger, policies: Sequence[Policy], context_messages: int
) -> AsyncIterator[list[list[Decision]]]:
    """For each batch, in order: every policy's decisions. Each policy has its own histories."""
    judges = [
        Judge(tagger, policy, MemoryLedger(policy), context_messages=context_messages)
        for policy in policies
    ]
    remaining = iter(messages)
    with ThreadPoolExecutor(1) as scoring:

        def start_batch() -> tuple[list[Message], Future[Scores]]:
            batch = list(islice(remaining, _BATCH))
            return batch, scoring.submit(tagger.score, tagger.prepare([m.text for m in batch]))

        batch, scores = start_batch()
        while batch:
            following = start_batch()  # The model works on it while this batch is decided.
            yield [await judge.decide(batch, scores.result()) for judge in judges]
            batch, scores = following
