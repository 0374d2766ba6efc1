"""Runs a study's tasks on an existing Dask cluster."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import distributed

CONNECT_SECONDS = 5
WORKER_SECONDS = 30


class _Holder(distributed.WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to one that joins late."""

    def __init__(self, shared: Any) -> None:
        self.shared = shared


def _with_shared(work: Callable[..., Any], holder: str, task: Any) -> Any:
    plugin: Any = distributed.get_worker().plugins[holder]
    return work(plugin.shared, task)


def on_cluster(
    address: str,
    work: Callable[..., Any],
    shared: Any,
    tasks: Sequence[Any],
    versions: Callable[[], dict[str, str]],
) -> Iterator[Any]:
    """`work(shared, task)` for each task, in any order. The scheduler runs a lost worker's tasks again."""
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Is one running there?"
        ) from None
    holder = f"el-keras-{uuid.uuid4().hex}"
    with client:
        _check_workers(client, address, versions)
        client.register_plugin(_Holder(shared), holder)
        try:
            futures = [
                client.submit(_with_shared, work, holder, task, pure=False, priority=-number)
                for number, task in enumerate(tasks)
            ]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise ValueError(
                f"The cluster at {address} lost the work ({error}). "
                "Finished records are kept; run the command again."
            ) from None
        finally:
            if client.status == "running":
                with suppress(Exception):  # a worker that died meanwhile must not hide the outcome
                    client.unregister_worker_plugin(holder)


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
