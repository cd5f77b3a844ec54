"""What the worker notices by itself, and logs, even with nothing collecting its metrics."""

import logging
from collections.abc import Mapping

from comity.telemetry.shift import WINDOW_MESSAGES, WINDOW_SECONDS, Shift

log = logging.getLogger(__name__)

Signal = tuple[str, str]
"""What is counted, and of what, such as `("flags", "threat")`."""

_FLOOD_RECORDS = 50
_FLOOD_REMINDER_SECONDS = 30
_FLOOD_LAPSE_SECONDS = 300


class ShiftAlarm:
    """Give it running totals as often as you like: it cuts them into windows."""

    def __init__(self, signals: list[Signal], now: float) -> None:
        self.shifts = {signal: Shift() for signal in signals}
        self._opened_at, self._messages = now, 0
        self._totals: Mapping[Signal, float] = dict.fromkeys(signals, 0)

    def check(self, totals: Mapping[Signal, float], all_messages: int, now: float) -> None:
        messages = all_messages - self._messages
        if messages < WINDOW_MESSAGES or now - self._opened_at < WINDOW_SECONDS:
            return
        for signal, shift in self.shifts.items():
            before, count = shift.direction, totals[signal] - self._totals[signal]
            shift.add(count, messages)
            if shift.direction != before:
                state = ("is back to", "is far above", "is far below")[shift.direction]
                log.log(
                    logging.WARNING if shift.direction else logging.INFO,
                    "the rate of %s (%s) %s its usual level",
                    *(*signal, state),
                    extra={"rate": round(count / messages, 5), "usual": round(shift.usual, 5)},
                )
        self._opened_at, self._messages, self._totals = now, all_messages, dict(totals)


class FloodAlarm:
    """On while most of a topic's records are dead letters, judged 50 or more at a time."""

    def __init__(self, topic: str) -> None:
        self._flooded = False
        self._topic = topic
        self._records = self._dead = 0
        self._quiet_until = self._lapses_at = float("-inf")

    def is_on(self, now: float) -> bool:
        """It lapses, since a quiet topic may take hours to bring the records that would end it."""
        return self._flooded and now < self._lapses_at

    def add(self, records: int, dead: int, now: float) -> None:
        if dead:
            self._flooded = self.is_on(now)
            self._lapses_at = now + _FLOOD_LAPSE_SECONDS
        self._records += records
        self._dead += dead
        if self._records < _FLOOD_RECORDS:
            return
        was_on, self._flooded = self._flooded, 2 * self._dead > self._records
        if self._flooded and now >= self._quiet_until:
            self._quiet_until = now + _FLOOD_REMINDER_SECONDS
            log.error(
                "%d of the last %d records on %s were unusable, and nothing moderated them: "
                "`comity tail dead-letter` says why, and `comity redrive` sends them back",
                *(self._dead, self._records, self._topic),
            )
        elif was_on and not self._flooded:
            log.info("most records on %s are usable again", self._topic)
        self._records = self._dead = 0
