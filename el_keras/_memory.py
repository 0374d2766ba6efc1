"""Refuses at once the work that the machine's memory cannot hold."""

import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> int:
    """Bytes of physical memory, or the container's limit if that is less."""
    limits = [2**62]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require(needed: float, work: str, remedy: str) -> None:
    if needed > (limit := available()):
        raise MemoryError(
            f"{work} needs about {needed / 1e9:,.1f} GB and this machine has {limit / 1e9:,.1f} GB; {remedy}."
        )
