"""Refuses at once the work that the memory cannot hold, and slices other work so that it can."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# Where each version of Linux's control groups keeps a group's limit, by the controller that names the group.
_LIMIT_FILES = {"": "/sys/fs/cgroup{}/memory.max", "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"}

BLOCK_ENTRIES = 4_000_000


def available() -> int:
    """Bytes of physical memory, or the limit of this process's container or job if that is less."""
    limits = [psutil.virtual_memory().total]  # the host's, also from inside a container
    for path in _limit_files():
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _limit_files() -> list[str]:
    """Those of the process's own control group, and of each above it, whose limits bind it too."""
    groups = dict.fromkeys(_LIMIT_FILES, PurePosixPath("/"))
    with suppress(ValueError, OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(group)))
    return [
        path.format(str(group).rstrip("/"))
        for controller, path in _LIMIT_FILES.items()
        for group in (groups[controller], *groups[controller].parents)
    ]


def require(needed: float, work: str, remedy: str) -> None:
    if needed > (limit := available()):
        raise MemoryError(
            f"{work} needs about {needed / 1e9:,.1f} GB and this machine has {limit / 1e9:,.1f} GB; {remedy}."
        )


def chunks(count: int, height: int, entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Slices of `count` lines of this height, each small enough to work on at once."""
    width = max(1, entries // max(height, 1))
    return [slice(start, start + width) for start in range(0, count, width)]
