"""Opens zip files and the arrays in them, without believing the sizes that they claim."""

import io
import math
import zipfile
from typing import IO

import numpy as np


class Refused(ValueError):
    """The archive is readable, and says of itself why it should not be read."""


def open_zip(file: IO[bytes], max_expansion: int) -> zipfile.ZipFile:
    size = file.seek(0, io.SEEK_END)
    archive = zipfile.ZipFile(file)
    claimed = sum(member.file_size for member in archive.infolist())
    if claimed > max_expansion * size + 2**20:
        raise Refused(f"claims an absurd size: {claimed:,} bytes in a file of {size:,}.")
    return archive


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read a .npy member, checking its header's claim before any memory is set aside for it."""
    with archive.open(name) as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )(member)
        held = archive.getinfo(name).file_size - member.tell()
        if dtype.hasobject:
            raise Refused(f"holds pickled objects in {name}, which are never loaded.")
        if math.prod(shape) * max(dtype.itemsize, 1) != held:
            raise Refused(f"claims an absurd size: an array of shape {shape} in {held:,} bytes.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
