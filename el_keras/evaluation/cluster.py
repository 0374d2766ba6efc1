"""Runs a study's tasks on an existing Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from el_keras import _checks

CONNECT_SECONDS = 5
WORKER_SECONDS = 30


def on_cluster(
    address: str,
    work: Callable[..., Any],
    shared: Any,
    tasks: Sequence[Any],
    versions: Callable[[], dict[str, str]],
) -> Iterator[Any]:
    """`work(shared, task)` for each task, in any order. `shared` travels to each worker once."""
    distributed = _checks.optional("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Is `dask scheduler` running there?"
        ) from None
    with client:
        _check_workers(client, address, versions)
        # Every worker holds a copy, so losing one loses only its tasks, which the scheduler runs again.
        (copy,) = client.scatter([shared], broadcast=True, hash=False)
        futures = [
            client.submit(work, copy, task, pure=False, priority=-number) for number, task in enumerate(tasks)
        ]
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ValueError(
                    f"The cluster at {address} lost the work ({error}). Finished records are kept; run the command again."
                ) from None


def _check_workers(client: Any, address: str, versions: Callable[[], dict[str, str]]) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise ValueError(
            f"The scheduler at {address} has no worker. Start one with `dask worker {address}`."
        ) from None
    try:
        found = client.run(versions)
    except ImportError as error:
        raise ValueError(f"A worker at {address} lacks el_keras or one of its libraries ({error}).") from None
    ours = versions()
    for worker, theirs in found.items():
        if other := [
            f"{name} {theirs.get(name)}, not {ours[name]}" for name in ours if theirs.get(name) != ours[name]
        ]:
            raise ValueError(
                f"The worker {worker} has {'; '.join(other)}. Records of different versions are never mixed."
            )
