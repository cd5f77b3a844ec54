"""The long run, which only `make chaos` collects. SEED picks the traffic and the faults."""

import os
import time
from collections import Counter
from random import Random

import pytest

from tests.faults import catalogue as faults
from tests.faults.night import night_on

ROUNDS = 50
MESSAGES = 1_000_000

# A round has at most one fault of each family, so its faults overlap.
FAMILIES = [
    {
        faults.kill_9: 22,
        faults.sigterm: 12,
        faults.replica_joins_and_leaves: 8,
        faults.frozen_worker: 8,
    },
    {
        faults.redis_crash: 9,
        faults.lost_redis_reply: 12,
        faults.redis_falls_silent: 3,
        faults.redis_out_of_memory: 9,
    },
    {
        faults.leader_crash: 4,
        faults.leader_shutdown: 3,
        faults.frozen_leader: 3,
        faults.kafka_outage: 2,
        faults.rejected_produce: 5,
    },
]


def plan(random):
    rounds = [[] for _ in range(ROUNDS)]
    for family in map(Counter, FAMILIES):
        chosen = random.sample(rounds, family.total())
        for faults_of_round, fault in zip(chosen, family.elements(), strict=True):
            faults_of_round.append(fault)
    return rounds


@pytest.mark.timeout(3600)
async def test_chaos(three_brokers, tiny_model, tmp_path):
    seed, began = int(os.environ.get("SEED", 1)), time.monotonic()
    rounds = plan(Random(seed))
    print(f"\nSeed {seed}. The workers' logs go to {tmp_path}.")
    async with night_on(three_brokers, tiny_model, tmp_path, seed=seed) as night:
        for number, faults_of_round in enumerate(rounds, 1):
            names = " + ".join(fault.__name__ for fault in faults_of_round)
            print(f"{time.monotonic() - began:4.0f} s  round {number}: {names}", flush=True)
            await night.play(faults_of_round, MESSAGES // ROUNDS)
            assert not night.fleet.bad_exits
        seen, broken = await night.dawn()

    expected = night.script.expected
    print(
        f"{sum(map(len, rounds))} faults over {len(expected.revisions):,} messages "
        f"in {time.monotonic() - began:.0f} s: {len(seen.decisions):,} decisions and revisions, "
        f"{seen.repeats:,} identical repeats, {len(seen.dead_letters)} dead letters, "
        f"{sum(len(history.strikes) for history in seen.histories.values()):,} strikes, "
        f"lag {seen.lag}, {len(broken)} promises broken."
    )
    assert {promise: (len(cases), cases[:5]) for promise, cases in broken.items()} == {}
