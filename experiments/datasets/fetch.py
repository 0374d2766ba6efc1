"""Finds a data file, or downloads it, and checks its content against the manifest either way."""

import http.client
import json
import os
import shutil
import urllib.request
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from el_keras.storage.atomic import replacing

Content = TypeVar("Content")
Reader = Callable[[Path], tuple[Content, dict[str, Any]]]  # the content, and the facts that identify it

TIMEOUT_SECONDS = 30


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
        with replacing(path) as scratch:
            with (
                urllib.request.urlopen(entry["url"], timeout=TIMEOUT_SECONDS) as response,
                open(scratch, "wb") as file,
            ):
                shutil.copyfileobj(response, file)
                if response.length:  # reading in pieces does not notice an early end
                    raise http.client.IncompleteRead(b"", response.length)
            return _checked(scratch, read, entry, f"The download of {name} was refused and not kept", advice)
    except http.client.IncompleteRead:
        raise ValueError(f"The download of {name} was truncated and not kept. {advice}") from None
    except (OSError, http.client.HTTPException) as error:
        raise ValueError(f"{name} is missing and could not be downloaded ({error}). {advice}") from None


def _checked(path: Path, read: Reader[Content], entry: dict[str, Any], verdict: str, advice: str) -> Content:
    with open(path, "rb") as file:
        if file.read(256).lstrip().startswith(b"<"):
            raise ValueError(f"{verdict}: it is an HTML page. {advice}")
    try:
        content, facts = read(path)
    except Exception as error:  # parsers raise all kinds on a damaged file
        raise ValueError(f"{verdict}: it is truncated or damaged ({error}). {advice}") from None
    for fact, expected in entry["facts"].items():
        if facts[fact] != expected:
            raise ValueError(f"{verdict}: its {fact} should be {expected}, not {facts[fact]}. {advice}")
    return content
