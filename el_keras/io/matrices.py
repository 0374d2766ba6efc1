"""Arrays in .mat, .npz, .npy and Matrix Market files."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from el_keras import _memory
from el_keras._zips import open_zip, read_array
from el_keras.io.files import InputFile, parsing
from el_keras.io.formats import Format, format_of
from el_keras.io.typed import shown

_CSR_PARTS = ("data", "indices", "indptr", "shape")
ALONE = "matrix"  # the name of an array that has none
LABEL_ARRAYS = ("group", "labels", "label", "y", "node_labels")


def read_matrices(file: InputFile) -> dict[str, Any] | None:
    """The file's arrays by name; None if it is no matrix file."""
    readers = {Format.MAT: _mat, Format.MARKET: _market, Format.NPY: _npy, Format.NPZ: _npz}
    if (form := format_of(file)) not in readers:
        return None
    with parsing(file, "a matrix file"):
        return readers[form](file.content)


def pick(file: InputFile, matrices: dict[str, Any], names: Sequence[str], fitting: Sequence[str]) -> str:
    """The array that bears one of `names`, or else the only one of those whose shape is `fitting`."""
    found = [key for name in names for key in fitting if key.lower() == name][:1] or fitting
    if len(found) != 1:
        held = ", ".join(f"{name} {matrix.shape}" for name, matrix in matrices.items()) or "none"
        raise ValueError(
            f"{file} must hold one fitting array, or one named {' or '.join(names)}; it holds {held}."
        )
    return found[0]


def row_ids(matrices: dict[str, Any], size: int) -> list[str] | None:
    """The ids that the file gives its rows, as `el-keras export` writes them."""
    ids = matrices.get("ids")
    return list(map(shown, ids.tolist())) if ids is not None and ids.shape == (size,) else None


def room_for(shape: tuple[int, ...], entries: int = 0) -> None:
    _memory.require(200 * max(shape) + 16 * entries, f"A matrix of shape {shape}", "check the file's header")


def _mat(content: bytes) -> dict[str, Any]:
    if content.startswith(b"MATLAB 7.3"):
        raise ValueError("it is MATLAB 7.3 (HDF5); save it with -v7.")
    for _, shape, kind in scipy.io.whosmat(io.BytesIO(content)):
        room_for(shape, 0 if kind in ("sparse", "logical") else math.prod(shape))
    found = scipy.io.loadmat(io.BytesIO(content))
    matrices = {
        name: value
        for name, value in found.items()
        if getattr(value, "ndim", 0) == 2 and value.dtype.kind in "fiubc"
    }
    for name, value in found.items():  # MATLAB stores a vector as a row or a column, and texts as cells
        if name.lower() in ("ids", "edge_weight", *LABEL_ARRAYS) and isinstance(value, np.ndarray):
            if value.dtype.kind in "OU":
                texts = ("".join(map(shown, np.ravel(each).tolist())).strip() for each in value.ravel())
                matrices[name] = np.array(list(texts), dtype=str)
            elif value.ndim == 2 and 1 in value.shape:
                matrices[name] = value.ravel()
    for matrix in filter(sparse.issparse, matrices.values()):
        matrix.tocsc().check_format()
    return matrices


def _npy(content: bytes) -> dict[str, Any]:
    return {ALONE: np.load(io.BytesIO(content), allow_pickle=False)}


def _market(content: bytes) -> dict[str, Any]:
    content = b"%%MatrixMarket " + content.split(maxsplit=1)[1]  # writers differ in the banner's spelling
    rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
    room_for((rows, columns), entries)
    return {ALONE: scipy.io.mmread(io.BytesIO(content))}


def _npz(content: bytes) -> dict[str, Any]:
    with open_zip(io.BytesIO(content), max_expansion=2000) as archive:
        room_for((1,), sum(member.file_size for member in archive.infolist()) // 8)
        arrays = {name.removesuffix(".npy"): read_array(archive, name) for name in archive.namelist()}
    if "format" in arrays:
        room_for(tuple(arrays["shape"].tolist()))
        arrays = {ALONE: sparse.load_npz(io.BytesIO(content))}
    for name in [name.removesuffix("_indptr") for name in arrays if name.endswith("_indptr")]:
        *parts, shape = (arrays.pop(f"{name}_{part}") for part in _CSR_PARTS)
        room_for(tuple(shape.tolist()))
        arrays[name] = sparse.csr_array(tuple(parts), shape=tuple(shape.tolist()))
    for matrix in arrays.values():
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    return {name: array for name, array in arrays.items() if array.ndim in (1, 2)}
