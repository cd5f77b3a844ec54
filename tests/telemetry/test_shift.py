import logging

import numpy as np
import pytest

from comity.telemetry.alarms import FloodAlarm, ShiftAlarm
from comity.telemetry.shift import Shift


def directions(rates, messages=1000, seed=0):
    random, shift, seen = np.random.default_rng(seed), Shift(), []
    for rate in rates:
        shift.add(int(random.binomial(messages, rate)), messages)
        seen.append(shift.direction)
    return seen


@pytest.mark.parametrize("messages", [1000, 1_000_000])
@pytest.mark.parametrize("rate", [0, 0.0001, 0.002, 0.02, 0.3])
def test_a_steady_day_raises_no_alarm(rate, messages):
    assert not any(directions([rate] * 8640, messages))


def test_a_daily_swing_and_short_bursts_raise_no_alarm():
    rates = 0.02 * (1 + 0.5 * np.sin(np.linspace(0, 2 * np.pi, 8640)))
    rates[100::200] *= 10
    rates[101::200] *= 10
    assert not any(directions(rates, 100_000))


@pytest.mark.parametrize("history", [12, 1000])
@pytest.mark.parametrize(
    ("usual", "new", "direction"), [(0.02, 0.07, 1), (0.02, 0, -1), (0, 0.02, 1)]
)
def test_a_shift_is_reported_within_four_windows_and_ends_with_its_cause(
    history, usual, new, direction
):
    seen = directions([usual] * history + [new] * 10 + [usual] * 15)
    assert not any(seen[: history + 2])
    assert set(seen[history + 3 : history + 10]) == {direction}
    assert seen[-1] == 0


def test_a_lasting_change_becomes_the_usual_level():
    seen = directions([0.02] * 100 + [0.1] * 1000)
    assert seen[130] == 1
    assert not any(seen[-300:])


def test_a_window_needs_both_enough_messages_and_enough_time(caplog):
    signal = ("flags", "threat")
    alarm, flags, messages, now = ShiftAlarm([signal], 0), 0, 0, 0

    def feed(steps, *, size, seconds, rate):
        nonlocal flags, messages, now
        for _ in range(steps):
            flags, messages, now = flags + rate * size, messages + size, now + seconds
            alarm.check({signal: flags}, messages, now)
        return alarm.shifts[signal].direction

    assert feed(20, size=1000, seconds=10, rate=0.01) == 0
    assert feed(20, size=1000, seconds=1, rate=0.5) == 0
    assert feed(9, size=100, seconds=60, rate=0.5) == 0
    assert feed(1, size=100, seconds=60, rate=0.5) == 1
    assert caplog.messages == ["the rate of flags (threat) is far above its usual level"]


def test_a_flood_is_most_of_many_records_and_is_repeated_sparingly(caplog):
    caplog.set_level(logging.ERROR)
    alarm = FloodAlarm("messages")
    alarm.add(10, 10, now=0)
    assert not alarm.is_on(0)
    alarm.add(90, 20, now=1)
    assert not alarm.is_on(1)
    for second in range(2, 62):
        alarm.add(100, 95, now=second)
    assert alarm.is_on(62)
    assert len(caplog.records) == 2
    alarm.add(100, 0, now=70)
    assert not alarm.is_on(70)


def test_a_flood_lapses_on_a_topic_that_has_gone_quiet():
    alarm = FloodAlarm("verdicts")
    alarm.add(100, 100, now=0)
    alarm.add(1, 1, now=200)
    alarm.add(5, 0, now=400)
    assert alarm.is_on(499) and not alarm.is_on(501)
    alarm.add(1, 1, now=600)
    assert not alarm.is_on(600)
