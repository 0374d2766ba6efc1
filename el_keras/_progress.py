"""Says on standard error what a long fit is doing. A short one says nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

QUIET_SECONDS = 5.0
REPEAT_SECONDS = 20.0  # between two lines on one stage

Begin = Callable[[str], None]  # is told the name of each stage as it begins


_on_step: ContextVar[Callable[[], None] | None] = ContextVar("on_step", default=None)


def step() -> None:
    """A solver calls this for each of its steps, so that a long stage can say how far it has come."""
    if (count := _on_step.get()) is not None:
        count()


@contextmanager
def stages(verbose: bool) -> Iterator[Begin]:
    """Once the work has taken `QUIET_SECONDS`, a line for the stage that it is in, and for each later one."""
    started, lock = time.monotonic(), threading.Lock()
    current, speaking, steps, spoken = "", False, 0, started

    def say(stage: str) -> None:
        nonlocal spoken
        spoken = time.monotonic()
        print(f"[{time.monotonic() - started:4.0f} s] {stage}", file=sys.stderr, flush=True)

    def begin(stage: str) -> None:
        nonlocal current, steps
        with lock:
            current, steps = stage, 0
            if speaking:
                say(stage)

    def count() -> None:
        nonlocal steps
        with lock:
            steps += 1
            if speaking and time.monotonic() - spoken >= REPEAT_SECONDS:
                say(f"{current}: step {steps} of the solver")

    def speak_up() -> None:
        nonlocal speaking
        with lock:
            speaking = True
            if current:
                say(current)

    if not verbose:
        yield begin
        return
    timer = threading.Timer(QUIET_SECONDS, speak_up)
    timer.start()
    token = _on_step.set(count)
    try:
        yield begin
    finally:
        _on_step.reset(token)
        timer.cancel()
        timer.join()
    if speaking:
        say("Fitted")
