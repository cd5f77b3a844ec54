"""The worker's decisions without the worker: the same judge, on a ledger in memory."""

from collections.abc import AsyncIterator, Iterable, Sequence

from comity.judge.judge import Judge
from comity.ledger import MemoryLedger
from comity.policy import Policy
from comity.records import Decision, Message
from comity.tagger.tagger import Tagger


async def replay(
    messages: Iterable[Message], tagger: Tagger, policies: Sequence[Policy], context_messages: int
) -> AsyncIterator[list[list[Decision]]]:
    """For each batch, in order: every policy's decisions. Each policy has its own histories."""
    judges = [
        Judge(tagger, policy, MemoryLedger(policy), context_messages=context_messages)
        for policy in policies
    ]
    for batch, scores in tagger.stream(messages, lambda message: message.text):
        yield [await judge.decide(batch, scores) for judge in judges]
