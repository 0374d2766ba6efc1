"""The container behind model files and saved layers: a zip of one JSON tree and its arrays, no pickle."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from el_keras._version import __version__
from el_keras._zips import Refused, open_zip, read_array
from el_keras.persistence.values import Decoder, Encoder

FORMAT_VERSION = 5
_MANIFEST = "manifest.json"
_MAX_EXPANSION = 100  # members are written uncompressed; this leaves room for a file that was zipped again


class Packed:
    """Content that is known to be storable: making this raises ValueError if it is not, and needs no file."""

    def __init__(self, content: Any) -> None:
        encoder = Encoder()
        try:
            self._tree, self._arrays = encoder.encode(content), encoder.arrays
        except RecursionError:
            raise ValueError("Cannot save a value or a config that contains itself.") from None

    def write(self, kind: str, file: IO[bytes]) -> None:
        manifest = {
            "format": kind,
            "version": FORMAT_VERSION,
            "written_by": __version__,
            "arrays": [_description(array) for array in self._arrays],
            "content": self._tree,
        }
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
            for number, array in enumerate(self._arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def dump(content: Any, kind: str, file: IO[bytes]) -> None:
    Packed(content).write(kind, file)


def load(
    file: IO[bytes],
    kind: str,
    build: Callable[[Any], Any],
    custom_objects: Mapping[str, type] | None = None,
    migrations: Mapping[int, Callable[[Any], Any]] | None = None,
    text_encoders: list[Any] | None = None,
) -> Any:
    """Raises ValueError, with a clause that follows the file's name, on anything but a sound archive.

    `migrations` holds, for a version, what turns its content into that of the next. The encoders of texts
    that the content holds are added to `text_encoders`.
    """
    try:
        with open_zip(file, _MAX_EXPANSION) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != kind:
                raise Refused(f"holds {manifest['format']!r}, not an {kind}.")
            version = manifest["version"]
            if version > FORMAT_VERSION:
                raise Refused(
                    f"has format version {version}, from a newer el_keras; this one reads "
                    f"up to version {FORMAT_VERSION}. Upgrade el_keras."
                )
            if version < 1:
                raise ValueError(f"there is no version {version}")

            def listed_array(number: int) -> np.ndarray:
                # The list also covers the arrays that no schema knows, such as those of a user's class.
                array = read_array(archive, f"{number}.npy")
                if version >= 3 and _description(array) != manifest["arrays"][number]:
                    raise ValueError(f"{number}.npy is not of the type and shape that the manifest lists")
                return array

            decoder = Decoder(listed_array, custom_objects or {})
            content = decoder.decode(manifest["content"])
            if text_encoders is not None:
                text_encoders += decoder.text_encoders
            for earlier in range(version, FORMAT_VERSION):
                if migrations:
                    content = migrations[earlier](content)
            return build(content)
    except Refused:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise ValueError(f"is damaged or is not an {kind} ({error}).") from None


def _description(array: np.ndarray) -> list[Any]:
    return [array.dtype.str, list(array.shape)]
