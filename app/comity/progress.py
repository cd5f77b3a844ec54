"""A progress bar on standard error, for runs that turn out to be long."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


def with_progress(
    items: Iterable[Item], unit: str, share_done: Callable[[], float] | None = None
) -> Iterator[Item]:
    """Yields `items`, counting them on a terminal. `share_done` gives 0 to 1, if it is known."""
    items = iter(items)
    if not sys.stderr.isatty():
        yield from items
        return

    started, count = time.monotonic(), 0
    for item in items:
        count += 1
        yield item
        if time.monotonic() - started > _QUIET_SECONDS:
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    # Results are printed above the bar if they share its terminal, and left alone if piped.
    bar = Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task(f"{count:,} {unit}", total=1 if share_done else None)
    drawn = started
    with bar:
        for item in items:
            count += 1
            if (now := time.monotonic()) - drawn > _REDRAW_SECONDS:
                drawn = now
                bar.update(
                    task,
                    description=f"{count:,} {unit}, {count / (now - started):,.0f} a second",
                    completed=share_done() if share_done else 0,
                )
            yield item
