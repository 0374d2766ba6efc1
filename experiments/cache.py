"""Keeps costly arrays that need no labels, such as trained word vectors, from one run to the next."""

import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from el_keras._atomic import replacing
from el_keras.evaluation.comparison import timed
from el_keras.evaluation.runner import fingerprint

Timed = tuple[np.ndarray, float]


def cached_arrays(
    folder: Path, data: str, makers: Mapping[str, Callable[[], np.ndarray]], jobs: int | None
) -> dict[str, Timed]:
    """Each array with the seconds that it took. `data` is a fingerprint of all that the makers depend on."""
    stem = fingerprint(data, version("gensim"), version("el_keras"))
    paths = {name: folder / f"{name}-{stem}.npz" for name in makers}
    found = {name: kept for name, path in paths.items() if (kept := _read(path))}
    if missing := [name for name in makers if name not in found]:
        work = (joblib.delayed(_make)(makers[name], paths[name]) for name in missing)
        results = joblib.Parallel(jobs or -1, return_as="generator")(work)
        found.update(zip(missing, tqdm(results, "embeddings", len(missing), unit="model"), strict=True))
    return {name: found[name] for name in makers}


def _read(path: Path) -> Timed | None:
    with (
        suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        np.load(path, allow_pickle=False) as kept,
    ):
        return kept["array"], float(kept["seconds"])
    return None


def _make(maker: Callable[[], np.ndarray], path: Path) -> Timed:
    with threadpool_limits(1):
        array, seconds = timed(maker)
    with replacing(path) as scratch, open(scratch, "wb") as file:
        np.savez(file, array=array, seconds=seconds)
    return array, seconds
