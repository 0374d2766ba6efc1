"""Any encoder of texts behind one face, which checks its vectors and knows it again after loading."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.encoders.readings import VECTOR, names_of
from el_keras.encoders.text_encoder import TextEncoder, distinct_texts

_PROBES = (
    "The quick brown fox jumps over the lazy dog.",
    "Why was my card declined? I paid 25 dollars, and the service was not good!",
    "Das Wetter ist heute schön. 今天天气很好。",
)
# Half precision moves a vector by about a thousandth of its length, and another model by far more.
_TOLERANCE = 0.01
_OWN_ENCODE = TextEncoder.encode  # where a user has replaced it, the inner layers are not what it reads


class CheckedEncoder:
    """An encoder whose vectors are finite, of one width, and from the model that gave the earlier ones.

    Its fingerprint is a few texts with their vectors. Make one with `as_encoder` or `from_config`.
    """

    def __init__(self, source: Any, object_class: str | None = None) -> None:
        # `source` is None when a model that was fitted with a user's object is loaded without it.
        self.source, self.object_class = source, object_class
        self._width: int | None = None
        self._fingerprint: tuple[list[str], np.ndarray] | None = None
        self._recognised = False

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a finite float32 array with a row for each text. A repeated text is encoded once."""
        distinct, rows = distinct_texts(texts)
        if not distinct and self._width is not None:
            return np.empty((0, self._width), dtype=np.float32)
        self.recognise()
        return self._vectors(distinct or list(_PROBES))[rows]

    def read(self, texts: list[str]) -> dict[str, np.ndarray]:
        """The vectors of one or more texts, and whichever inner readings the encoder has."""
        if not isinstance(self.source, TextEncoder) or type(self.source).encode is not _OWN_ENCODE:
            return {VECTOR: self.encode(texts)}
        self.recognise()
        records = self.source._read(texts)
        readings = {name: np.nan_to_num(records[name]) for name in names_of(records)}
        return readings | {VECTOR: self._checked(records[VECTOR], texts)}

    def recognise(self) -> None:
        """Load the encoder, and raise ValueError unless it gives the vectors of the fingerprint."""
        if self.source is None:
            raise ValueError(
                f"This model was fitted with an encoder of class {self.object_class}, which its file does "
                "not hold. To score new texts, pass that object: el.load(path, encoder=...)."
            )
        if self._fingerprint is None:
            # A user's object is asked for texts other than the user's own only when a model is saved.
            if isinstance(self.source, TextEncoder):
                self._take_fingerprint()
        elif not self._recognised:
            texts, expected = self._fingerprint
            distance = np.linalg.norm(self._vectors(texts) - expected, axis=1)
            if (distance > _TOLERANCE * np.linalg.norm(expected, axis=1)).any():
                raise self._different("other vectors for the same texts")
            self._recognised = True

    def _take_fingerprint(self) -> None:
        self._fingerprint, self._recognised = (list(_PROBES), self._vectors(list(_PROBES))), True

    def _vectors(self, texts: list[str]) -> np.ndarray:
        return self._checked(self.source.encode(list(texts)), texts)

    def _checked(self, answer: Any, texts: list[str]) -> np.ndarray:
        expected = f"{self!r} must return a row of numbers for each of {len(texts)} texts"
        try:
            vectors = np.asarray(answer.toarray() if sparse.issparse(answer) else answer)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{expected}; received a {type(answer).__name__}: {error}") from None
        if (
            vectors.dtype.kind not in "biuf"
            or vectors.ndim != 2
            or len(vectors) != len(texts)
            or not vectors.size
        ):
            raise ValueError(f"{expected}; received shape {vectors.shape} of type {vectors.dtype}.")
        with np.errstate(over="ignore"):
            vectors = vectors.astype(np.float32)
        finite = np.isfinite(vectors).all(axis=1)
        if not finite.all():
            raise ValueError(
                f"{self!r} returned NaN or infinity for the text {texts[finite.argmin()][:60]!r}."
            )
        if self._width not in (None, vectors.shape[1]):
            raise self._different(f"vectors of {vectors.shape[1]} numbers, not {self._width}")
        self._width = vectors.shape[1]
        return vectors

    def _different(self, how: str) -> ValueError:
        return ValueError(
            f"{self!r} is not the encoder that this model was fitted with: it gives {how}. "
            "Pass the original one with el.load(path, encoder=...), or fit again."
        )

    def get_config(self) -> dict[str, Any]:
        """What a model file keeps of the encoder, as JSON values. It holds no weights."""
        if self._fingerprint is None and isinstance(self.source, TextEncoder):
            self._take_fingerprint()
        elif self._fingerprint is None and self.source is not None:
            try:
                self._take_fingerprint()
            except Exception as error:  # An object that looks vectors up knows only its own texts.
                warnings.warn(
                    f"{self!r} could not encode the texts of the fingerprint ({error!r}), so the saved model "
                    "will notice another encoder only if its vectors have another width.",
                    stacklevel=2,
                )
        named = isinstance(self.source, TextEncoder)
        texts, vectors = self._fingerprint or ([], np.empty((0, 0)))
        return {
            "name": self.source.name if named else None,
            "revision": self.source.revision if named else None,
            "prompt": self.source.prompt if named else None,
            "class": self.object_class,
            "width": self._width,
            "probe_texts": list(texts),
            "probe_vectors": [[float(f"{number:.5g}") for number in vector] for vector in vectors.tolist()],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], encoder: Any = None) -> "CheckedEncoder":
        """The encoder that `get_config` described, or `encoder` in its place. Neither is loaded yet."""
        if isinstance(encoder, str | os.PathLike):
            result = cls(TextEncoder(encoder, prompt=config["prompt"]))
        elif encoder is not None:
            given = as_encoder(encoder)
            result = cls(given.source, given.object_class)
        elif config["name"] is not None:
            result = cls(TextEncoder(config["name"], prompt=config["prompt"]))
            result.source.revision = config["revision"]
        else:
            result = cls(None, config["class"])
        result._width = config["width"]
        if config["probe_texts"]:
            texts, vectors = list(config["probe_texts"]), np.array(config["probe_vectors"], dtype=np.float32)
            if vectors.shape != (len(texts), result._width) or not np.isfinite(vectors).all():
                raise ValueError("The encoder's fingerprint is damaged.")
            result._fingerprint = texts, vectors
        return result

    def __getstate__(self) -> dict[str, Any]:
        # A copy loads the model again, perhaps on another machine, so it must check it again.
        return {**self.__dict__, "_recognised": False}

    def __sklearn_clone__(self) -> "CheckedEncoder":
        return self

    def __repr__(self) -> str:
        return repr(self.source) if isinstance(self.source, TextEncoder) else f"{self.object_class}.encode"


def as_encoder(encoder: Any) -> CheckedEncoder:
    """Take a model's name or folder, a `TextEncoder`, or any object with `.encode(list of str)`."""
    if isinstance(encoder, CheckedEncoder):
        return encoder
    if isinstance(encoder, str | os.PathLike):
        encoder = TextEncoder(encoder)
    if isinstance(encoder, TextEncoder):
        return CheckedEncoder(encoder)
    if isinstance(encoder, type) or not callable(getattr(encoder, "encode", None)):
        raise ValueError(
            "encoder must be a model's name or folder, a TextEncoder, or an object with "
            f".encode(list of str); received {encoder!r}."
        )
    return CheckedEncoder(encoder, type(encoder).__qualname__)


def as_encoders(given: Any) -> list[CheckedEncoder]:
    """Take None, one encoder, or a list of them."""
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [as_encoder(each) for each in listed]


def hand_over(encoder: Any, stored: list[CheckedEncoder]) -> None:
    """Put `encoder` in the place of each of a loaded model's encoders whose fingerprint it has."""
    if not stored:
        raise ValueError("An encoder was given, but this model was fitted without one.")
    refusals = []
    for place in stored:
        candidate = CheckedEncoder.from_config(place.get_config(), encoder)
        try:
            candidate.recognise()
        except ValueError as refusal:
            refusals.append(refusal)
        else:
            vars(place).update(vars(candidate))
    if len(refusals) == len(stored):
        raise refusals[0]
