"""A pretrained sentence encoder for texts of any length."""

import math
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from el_keras.encoders.cache import VectorCache, cache_folder
from el_keras.encoders.files import ModelFiles
from el_keras.encoders.readings import INNER, VECTOR, as_records, names_of
from el_keras.encoders.runtimes import Runtime, open_runtime

_BATCH_TOKENS = 1024
_KEPT_TOGETHER = 1000  # texts; a run that is stopped loses no more work than this
_METHOD = 1  # is raised when a text's readings change, so that the cached ones are not used


class TextEncoder:
    """A pretrained sentence encoder, which turns texts into vectors.

    It follows the model's own pooling, normalisation, prompt and length limit. An ONNX export without such
    settings takes its original's, and any other model without them gets mean pooling and a warning. A text
    beyond the limit is encoded in pieces, whose vectors are averaged, where sentence-transformers would drop
    its end. Nothing is read or downloaded until the first text is encoded.

    It needs the extra `encoder`, and runs on the processor with as many threads as OMP_NUM_THREADS allows.
    A model without an ONNX file, or with layers after its pooling, needs `encoder-torch`. Where a mirror of
    the hub lacks the ONNX file of all-MiniLM-L6-v2, the export Xenova/all-MiniLM-L6-v2 is used.

    It runs no code from a model's folder, and loads no pickled weights. To use such a model, load it yourself
    and give the object to the estimator. The vectors of such an object are not cached, and its inner layers
    are not read.

    Parameters
    ----------
    name : str or path
        A folder that holds the model, or else its name on Hugging Face.
    revision : str, optional
        A branch, tag or commit on Hugging Face. Once the model is loaded, this is the commit.
    prompt : str, optional
        What to put before each text, such as "query: ". The default is the model's default prompt. The kernel
        "opening words" then reads the prompt, so leave it out where the label depends on how a text begins.
    cache : bool or path, default=True
        Keep each text's vectors on disk, so that no text is encoded twice. They go to this folder, or else to
        the one in the environment variable EL_KERAS_CACHE, or else to el_keras/vectors in the user's cache
        folder. False keeps nothing, and so does EL_KERAS_CACHE=off. Processes can share a cache.
    verbose : bool
        Show progress.

    Examples
    --------
    >>> encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")
    >>> encoder.encode(["My card has not arrived.", "Where is my card?"]).shape  # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        prompt: str | None = None,
        cache: bool | str | os.PathLike[str] = True,
        verbose: bool = True,
    ) -> None:
        if not isinstance(name, str | os.PathLike) or not os.fspath(name).strip():
            raise ValueError(f"name must be a model's name on Hugging Face or a folder; received {name!r}.")
        for argument, value in (("revision", revision), ("prompt", prompt)):
            if not isinstance(value, str | None):
                raise ValueError(f"{argument} must be a string or None; received {value!r}.")
        if not isinstance(cache, bool):
            if not isinstance(cache, str | os.PathLike) or not os.fspath(cache).strip():
                raise ValueError(f"cache must be True, False or a folder; received {cache!r}.")
            cache = str(Path(cache).expanduser().absolute())
        folder = os.path.expanduser(name)
        if isinstance(name, os.PathLike) or os.path.isdir(folder):
            if revision is not None:
                raise ValueError(f"A folder has no revisions; received {revision!r} for {name}.")
            # An absolute path is never taken for a name on the hub, wherever the program goes later.
            name = str(Path(folder).absolute())
        self.name, self.revision, self.prompt, self.verbose = name, revision, prompt, verbose
        self.cache = cache

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a float32 array with a row for each text.

        Parameters
        ----------
        texts : iterable of str
            Of any length; a long one is encoded in pieces.
        """
        return np.ascontiguousarray(self._read(texts)[VECTOR])

    @cached_property
    def _files(self) -> ModelFiles:
        files = ModelFiles(self.name, self.revision)
        self.revision = files.revision
        return files

    @cached_property
    def _runtime(self) -> Runtime:
        return open_runtime(self._files, self.prompt)

    @cached_property
    def _cache(self) -> VectorCache:
        folder = cache_folder(self.cache)
        return VectorCache(folder, repr((folder and self._files.identity(), self.prompt, INNER, _METHOD)))

    def _read(self, texts: Iterable[str]) -> np.ndarray:
        """A record of readings for each text. If the cache has them all, the model is not even loaded."""
        distinct, rows = distinct_texts(texts)
        if not distinct:
            return self._runtime.embed(["a"])[:0]
        found = self._cache.get(distinct)
        found |= self._encoded([text for text in distinct if text not in found])
        if len({record.dtype for record in found.values()}) > 1:  # another runtime had read other layers
            found = self._encoded(distinct)
        return np.frombuffer(b"".join(found[text].tobytes() for text in distinct), found[distinct[0]].dtype)[
            rows
        ]

    def _encoded(self, texts: list[str]) -> dict[str, np.ndarray]:
        pieces = {text: list(_pieces(text, self._runtime)) for text in texts}
        lengths = {text: sum(length for _, length in own) for text, own in pieces.items()}
        texts, found = sorted(texts, key=lambda text: -lengths[text]), dict[str, np.ndarray]()
        with tqdm(
            desc="encoding",
            total=sum(lengths.values()),
            unit="token",
            unit_scale=True,
            disable=not self.verbose,
            delay=2,
            leave=False,
        ) as progress:
            for start in range(0, len(texts), _KEPT_TOGETHER):
                some = texts[start : start + _KEPT_TOGETHER]
                records = self._whole([pieces[text] for text in some], progress)
                self._cache.put(some, records)
                found |= {text: records[row : row + 1] for row, text in enumerate(some)}
        return found

    def _whole(self, texts: list[list[tuple[str, int]]], progress: tqdm) -> np.ndarray:
        """Each text's record, from those of its pieces."""
        records = self._embed([piece for text in texts for piece in text], progress)
        spans = list(zip(pairwise(np.cumsum([0, *map(len, texts)])), texts, strict=True))
        return as_records(
            {
                name: np.array([_average(records[name][start:stop], text) for (start, stop), text in spans])
                for name in names_of(records)
            }
        )

    def _embed(self, pieces: list[tuple[str, int]], progress: tqdm) -> np.ndarray:
        """Encode pieces in batches of about one length, so that little work goes into padding."""
        lengths = np.array([max(length, 1) for _, length in pieces])
        order = np.argsort(-lengths, kind="stable")
        batches, done = [], 0
        while done < len(order):
            batch = order[done : done + max(_BATCH_TOKENS // lengths[order[done]], 1)]
            batches.append(self._runtime.embed([pieces[piece][0] for piece in batch]))
            done += len(batch)
            progress.update(int(lengths[batch].sum()))
        return np.concatenate(batches)[np.argsort(order)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if not name.startswith("_")}

    def __sklearn_clone__(self) -> "TextEncoder":
        # Fitting never changes an encoder, so clones may share the loaded model.
        return self

    def __repr__(self) -> str:
        given = {"revision": self.revision, "prompt": self.prompt}
        options = "".join(f", {name}={value!r}" for name, value in given.items() if value is not None)
        return f"TextEncoder({self.name!r}{options})"


def distinct_texts(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The different texts, and where among them each given text is."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable) or getattr(texts, "ndim", 1) != 1:
        raise ValueError(f"texts must be a flat list of strings; received a {type(texts).__name__}.")
    places: dict[str, int] = {}
    rows = []
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"Each text must be a string; text {position} is {text!r}.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"Text {position} is not valid Unicode: {error}.") from None
        rows.append(places.setdefault(str(text), len(places)))
    return list(places), np.array(rows, dtype=np.intp)


def _pieces(text: str, runtime: Runtime) -> Iterator[tuple[str, int]]:
    """Cut a text into near-equal pieces that fit the model, and give each one's number of tokens."""
    length = len(runtime.tokenizer.encode(runtime.prompt + text))
    if length <= runtime.limit:
        yield text, length
        return
    tokens = runtime.tokenizer.encode(text, add_special_tokens=False)
    starts, words = [start for start, _ in tokens.offsets], tokens.word_ids
    room = runtime.limit - (length - len(starts))
    count = max(math.ceil(len(starts) / max(room, 1)), 2)
    cuts = set()
    for part in range(1, count if starts else 0):
        token = part * len(starts) // count
        # A cut moves back to the start of its word, unless that is far, as in a script without spaces.
        near = range(token, max(token - 8, 0), -1)
        cuts.add(starts[next((first for first in near if words[first] != words[first - 1]), token)])
    cuts -= {0, len(text)}
    if room < 1 or not cuts:
        raise ValueError(
            f"The prompt leaves too little of the encoder's {runtime.limit} tokens for a text; shorten it."
        )
    # A piece on its own may take more tokens than it did within the text, so each is measured again.
    for start, stop in pairwise([0, *sorted(cuts), len(text)]):
        yield from _pieces(text[start:stop], runtime)


def _average(vectors: np.ndarray, pieces: list[tuple[str, int]]) -> np.ndarray:
    """The pieces' mean, stretched to their mean norm, so that long texts do not get shorter vectors."""
    if len(vectors) == 1:
        return vectors[0]
    vectors, lengths = vectors.astype(np.float32), [length for _, length in pieces]
    mean = np.average(vectors, axis=0, weights=lengths)
    norm = np.average(np.linalg.norm(vectors, axis=1), weights=lengths)
    return mean * norm / max(np.linalg.norm(mean), 1e-12)
