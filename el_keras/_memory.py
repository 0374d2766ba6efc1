"""Refuses at once the work that the machine's memory cannot hold."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
