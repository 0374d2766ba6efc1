"""Refuses at once the work that the memory cannot hold, and slices other work so that it can."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

BLOCK_ENTRIES = 4_000_000


def available() -> int:
    """Bytes of physical memory, or the container's limit if that is less."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:  # psutil sees the host's memory from inside a container
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require(needed: float, work: str, remedy: str) -> None:
    if needed > (limit := available()):
        raise MemoryError(
            f"{work} needs about {needed / 1e9:,.1f} GB and this machine has {limit / 1e9:,.1f} GB; {remedy}."
        )


def chunks(count: int, height: int, entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Slices of `count` lines of this height, each small enough to work on at once."""
    width = max(1, entries // max(height, 1))
    return [slice(start, start + width) for start in range(0, count, width)]
