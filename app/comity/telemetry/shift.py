"""Notices when a rate, such as the share of messages flagged as threats, leaves its usual level."""

import math
from dataclasses import dataclass

WINDOW_MESSAGES = 1000
WINDOW_SECONDS = 10
"""A window closes once it has both."""

_FACTOR = 3
_WARM_UP_WINDOWS = 10
_MEMORY_WINDOWS = 360
_ALARM = 15.0
_MOST_PER_WINDOW = _ALARM / 3


@dataclass(slots=True)
class Shift:
    """Two CUSUM tests on Poisson counts: the rate has tripled, or it has fallen to a third.

    Chat comes in bursts, so one window's evidence is capped: it takes three to raise an alarm.
    The usual level follows slowly, so a lasting change ends up as the new normal.
    """

    usual: float = 0
    direction: int = 0
    """1 above the usual level, -1 below it, and otherwise 0."""
    _windows: int = 0
    _up: float = 0
    _down: float = 0

    def add(self, count: float, messages: int) -> None:
        """One window. A sum of probabilities serves as a count."""
        self._windows += 1
        if self._windows > _WARM_UP_WINDOWS:
            expected = self.usual * messages
            # What was never seen is rare, not impossible.
            self._up = _weigh(self._up, count, expected + 1, _FACTOR)
            self._down = _weigh(self._down, count, expected, 1 / _FACTOR)
            if _ALARM in (self._up, self._down):
                self.direction = 1 if self._up == _ALARM else -1
            elif not (self._up if self.direction > 0 else self._down):
                self.direction = 0
        # A short history must not absorb a shift before it can be reported.
        suspect = self.direction or max(self._up, self._down) >= _MOST_PER_WINDOW
        memory = _MEMORY_WINDOWS if suspect else min(self._windows, _MEMORY_WINDOWS)
        self.usual += (count / messages - self.usual) / memory


def _weigh(evidence: float, count: float, expected: float, factor: float) -> float:
    log_odds = count * math.log(factor) - expected * (factor - 1)
    step = max(-_MOST_PER_WINDOW, min(log_odds, _MOST_PER_WINDOW))
    return max(0, min(evidence + step, _ALARM))
