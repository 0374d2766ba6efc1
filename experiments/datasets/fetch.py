"""Finds a data file, or downloads it, and checks its content against the manifest either way."""

import json
import logging
import os
import sys
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pooch

Content = TypeVar("Content")
Reader = Callable[[Path], tuple[Content, dict[str, Any]]]  # the content, and the facts that identify it

TIMEOUT_SECONDS = 30
RETRIES = 3  # after one, two and three seconds


def manifest() -> dict[str, Any]:
    return json.loads(resources.files("el_keras_experiments.manifest").joinpath("manifest.json").read_text())


def data_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EL_KERAS_DATA") or cache / "el_keras").expanduser().absolute()


def fetch(name: str, read: Reader[Content]) -> Content:
    """Read the manifest's file `name`. A download is kept only once it has passed the check."""
    entry, path = manifest()[name], data_folder() / name
    advice = f"Get it from {entry['url']} and put it in {path.parent} as {path.name}."
    if path.exists():
        return _checked(path, read, entry, f"{path} is not the expected data", advice)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", path.parent) as folder:
            scratch = _download(entry["url"], Path(folder) / path.name)
            content = _checked(
                scratch, read, entry, f"The download of {name} was refused and not kept", advice
            )
            os.replace(scratch, path)
    except OSError as error:  # the errors of HTTP are among these
        raise ValueError(f"{name} is missing and could not be downloaded ({error}). {advice}") from None
    return content


def locate(name: str) -> Path:
    """Where the manifest's file `name` is, once it has been fetched and has passed its checksum."""
    fetch(name, lambda path: (None, {}))
    return data_folder() / name


def _download(url: str, path: Path) -> Path:
    """A refused or broken transfer starts again from the beginning."""
    pooch.get_logger().setLevel(logging.WARNING)
    source = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, retry_if_failed=RETRIES)
    transfer = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), chunk_size=2**16, timeout=TIMEOUT_SECONDS
    )
    source.fetch(path.name, downloader=transfer)
    path.chmod(0o644)  # pooch leaves it private, and a data folder is often shared
    return path


def _checked(path: Path, read: Reader[Content], entry: dict[str, Any], verdict: str, advice: str) -> Content:
    with open(path, "rb") as file:
        if file.read(256).lstrip().startswith(b"<"):
            raise ValueError(f"{verdict}: it is an HTML page. {advice}")
    if "sha256" in entry and pooch.file_hash(str(path)) != entry["sha256"]:
        raise ValueError(f"{verdict}: its SHA-256 should be {entry['sha256']}. {advice}")
    try:
        content, facts = read(path)
    except Exception as error:  # parsers raise all kinds on a damaged file
        raise ValueError(f"{verdict}: it is truncated or damaged ({error}). {advice}") from None
    for fact, expected in entry.get("facts", {}).items():
        if facts[fact] != expected:
            raise ValueError(f"{verdict}: its {fact} should be {expected}, not {facts[fact]}. {advice}")
    return content
