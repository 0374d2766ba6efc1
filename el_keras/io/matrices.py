"""Matrices in .mat, .npz and Matrix Market files."""

import io
import math
from typing import Any

import scipy.io
from scipy import sparse

from el_keras import _memory
from el_keras.storage.archive import open_zip, read_array
from el_keras.storage.atomic import PathLike


def read_matrices(content: bytes, path: PathLike) -> dict[str, Any] | None:
    """The file's matrices by name; None if it is no matrix file."""
    try:
        if content.startswith(b"MATLAB "):
            return _mat(content)
        if content.lstrip(b"\xef\xbb\xbf")[:14].lower() == b"%%matrixmarket":
            return _market(content.lstrip(b"\xef\xbb\xbf"))
        if content.startswith(b"PK\x03\x04") and (
            str(path).lower().endswith(".npz") or b".npy" in content[:200]
        ):
            return _npz(content)
    except MemoryError:
        raise
    except Exception as error:  # the parsers raise all kinds on a damaged file
        raise ValueError(f"{path} cannot be read as a matrix file: {error}") from None
    return None


def _room_for(shape: tuple[int, ...], entries: int) -> None:
    _memory.require(200 * max(shape) + 16 * entries, f"A matrix of shape {shape}", "check the file's header")


def _mat(content: bytes) -> dict[str, Any]:
    if content.startswith(b"MATLAB 7.3"):
        raise ValueError("it is MATLAB 7.3 (HDF5); save it with -v7.")
    for _, shape, kind in scipy.io.whosmat(io.BytesIO(content)):
        _room_for(shape, 0 if kind in ("sparse", "logical") else math.prod(shape))
    found = scipy.io.loadmat(io.BytesIO(content))
    matrices = {
        name: value
        for name, value in found.items()
        if getattr(value, "ndim", 0) == 2 and value.dtype.kind in "fiubc"
    }
    for matrix in filter(sparse.issparse, matrices.values()):
        matrix.tocsc().check_format()
    return matrices


def _market(content: bytes) -> dict[str, Any]:
    rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
    _room_for((rows, columns), entries)
    return {"matrix": scipy.io.mmread(io.BytesIO(content))}


def _npz(content: bytes) -> dict[str, Any]:
    with open_zip(io.BytesIO(content), max_expansion=2000) as archive:
        arrays = {name.removesuffix(".npy"): read_array(archive, name) for name in archive.namelist()}
    if "format" not in arrays:
        return {name: array for name, array in arrays.items() if array.ndim == 2}
    _room_for(tuple(arrays["shape"].tolist()), 0)
    matrix = sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return {"matrix": matrix}
