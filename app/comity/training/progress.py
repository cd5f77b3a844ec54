"""Progress on standard error: a bar on a terminal, and a line a minute in a log."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Step = TypeVar("Step")

SECONDS_BETWEEN_LINES = 60

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
say = console.print


def track(steps: Sequence[Step], task: str, detail: Callable[[], str] = str) -> Iterator[Step]:
    last_line = time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(task, total=len(steps))
        for done, step in enumerate(steps, 1):
            yield step
            progress.update(bar, completed=done, description=f"{task} {detail()}")
            if not console.is_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                say(f"{task} {done}/{len(steps)} {detail()}")
