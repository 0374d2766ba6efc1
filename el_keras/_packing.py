"""Zip archives that wrap a single file."""

import zipfile
from pathlib import PurePosixPath

ZIP = b"PK\x03\x04"


def is_clutter(path: str) -> bool:
    """Whether a file is one that an operating system leaves in folders and archives."""
    return any(
        part.startswith(".") or part in ("__MACOSX", "Thumbs.db", "desktop.ini")
        for part in PurePosixPath(path).parts
    )


def members_of(archive: zipfile.ZipFile) -> list[str]:
    names = archive.namelist()
    return [name for name in names if not (name.endswith("/") or is_clutter(name) or "README" in name)]


def only_member(archive: zipfile.ZipFile) -> str:
    names = members_of(archive)
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files; unpack it, and give the one to read.")
    return names[0]
