"""A pretrained sentence encoder for texts of any length."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from el_keras.encoders.files import ModelFiles
from el_keras.encoders.runtimes import Runtime, open_runtime

_BATCH_TOKENS = 1024


class TextEncoder:
    """A pretrained sentence encoder, which turns texts into vectors.

    It follows the model's own pooling, normalisation, prompt and length limit. A longer text is encoded in
    pieces, whose vectors are averaged. Nothing is read or downloaded until the first text is encoded.

    It needs the extra `encoder`, and `encoder-torch` for a model that ships without ONNX.

    Parameters
    ----------
    name : str or path
        A folder that holds the model, or else its name on Hugging Face.
    revision : str, optional
        A branch, tag or commit on Hugging Face. Once the model is loaded, this is the commit.
    prompt : str, optional
        What to put before each text, such as "query: " for E5. The default is the model's default prompt.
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
        verbose: bool = True,
    ) -> None:
        if not isinstance(name, str | os.PathLike) or not os.fspath(name).strip():
            raise ValueError(f"name must be a model's name on Hugging Face or a folder; received {name!r}.")
        for argument, value in (("revision", revision), ("prompt", prompt)):
            if not isinstance(value, str | None):
                raise ValueError(f"{argument} must be a string or None; received {value!r}.")
        folder = os.path.expanduser(name)
        if isinstance(name, os.PathLike) or os.path.isdir(folder):
            if revision is not None:
                raise ValueError(f"A folder has no revisions; received {revision!r} for {name}.")
            # An absolute path is never taken for a name on the hub, wherever the program goes later.
            name = str(Path(folder).absolute())
        self.name, self.revision, self.prompt, self.verbose = name, revision, prompt, verbose
        self._runtime: Runtime | None = None

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a float32 array with a row for each text.

        Parameters
        ----------
        texts : iterable of str
            Of any length; a long one is encoded in pieces.
        """
        distinct, rows = distinct_texts(texts)
        if self._runtime is None:
            files = ModelFiles(self.name, self.revision)
            self._runtime, self.revision = open_runtime(files, self.prompt), files.revision
        runtime = self._runtime
        if not distinct:
            return runtime.embed(["a"])[:0].astype(np.float32)
        pieces = [list(_pieces(text, runtime)) for text in distinct]
        vectors = self._embed(runtime, [piece for text in pieces for piece in text])
        result = np.empty((len(distinct), vectors.shape[1]), dtype=np.float32)
        for row, (start, stop) in enumerate(pairwise(np.cumsum([0, *map(len, pieces)]))):
            result[row] = _average(vectors[start:stop], [length for _, length in pieces[row]])
        return result[rows]

    def _embed(self, runtime: Runtime, pieces: list[tuple[str, int]]) -> np.ndarray:
        """Encode pieces in batches of about one length, so that little work goes into padding."""
        lengths = np.array([max(length, 1) for _, length in pieces])
        order = np.argsort(-lengths, kind="stable")
        batches, done = [], 0
        with tqdm(
            desc="encoding",
            total=int(lengths.sum()),
            unit="token",
            unit_scale=True,
            disable=not self.verbose,
            delay=2,
            leave=False,
        ) as progress:
            while done < len(order):
                batch = order[done : done + max(_BATCH_TOKENS // lengths[order[done]], 1)]
                batches.append(runtime.embed([pieces[piece][0] for piece in batch]))
                done += len(batch)
                progress.update(int(lengths[batch].sum()))
        return np.concatenate(batches)[np.argsort(order)]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_runtime": None}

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


def _average(vectors: np.ndarray, lengths: list[int]) -> np.ndarray:
    """The pieces' mean, stretched to their mean norm, so that long texts do not get shorter vectors."""
    if len(vectors) == 1:
        return vectors[0]
    mean = np.average(vectors, axis=0, weights=lengths)
    norm = np.average(np.linalg.norm(vectors, axis=1), weights=lengths)
    return mean * norm / max(np.linalg.norm(mean), 1e-12)
