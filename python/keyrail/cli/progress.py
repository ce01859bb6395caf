"""A line on the terminal that shows long work moving."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from keyrail.cli.output import printable

T = TypeVar("T")

_INTERVAL = 0.5


@dataclass
class Progress:
    label: str
    total: int | None
    done: int = 0

    def advance(self, amount: int = 1) -> None:
        self.done += amount

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for each in items:
            yield each
            self.advance()


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Progress]:
    """Show the time taken, and the share done if ``total`` is known. Work that is soon over shows nothing."""
    state, finished = Progress(label, total), threading.Event()
    painter = threading.Thread(target=_paint, args=(state, finished), daemon=True)
    if sys.stderr.isatty():
        painter.start()
    try:
        yield state
    finally:
        finished.set()
        if painter.is_alive():
            painter.join()


def _paint(state: Progress, finished: threading.Event) -> None:
    started, line = time.monotonic(), ""
    while not finished.wait(_INTERVAL):
        share = f" {min(state.done / state.total, 1):.0%}," if state.total else ""
        line = f"{printable(state.label)}:{share} {time.monotonic() - started:.0f} s"
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
    if line:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
