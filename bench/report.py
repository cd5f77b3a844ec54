"""Figures from alternating rounds, printed as the median and the range."""

from collections import defaultdict
from statistics import median


class Report:
    def __init__(self) -> None:
        self._rounds: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, name: str, value: float) -> float:
        self._rounds[name].append(value)
        return value

    def flush(self, title: str) -> None:
        print(f"\n{title}\n\n| Measure | Median | Range |\n|---|---|---|")
        for name, values in self._rounds.items():
            low, middle, high = map(_spell, (min(values), median(values), max(values)))
            print(f"| {name} | {middle} | {f'{low} to {high}' if values[1:] else 'one run'} |")
        print(flush=True)
        self._rounds.clear()


def _spell(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
