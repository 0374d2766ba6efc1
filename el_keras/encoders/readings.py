"""What one pass of an encoder gives: its own vector of each text, and other readings of its layers.

An encoder's last layer is trained to keep a text's subject and to forget its form. The layers before it
still know, say, that a question begins with "who".
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

VECTOR = "vector"  # the reading that the model itself gives
_OPENING = 3.0  # tokens, over which the weight falls by a factor of e

# Each takes the vectors of one text's tokens, without padding.
POOLINGS = {
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=np.arange(1, len(tokens) + 1)),
}
_INNER_POOLINGS = {**POOLINGS, "opening": lambda tokens: np.exp(-np.arange(len(tokens)) / _OPENING) @ tokens}

# Each reading's depth in thirds of the layers, and its pooling. Model files hold these names.
INNER = {
    "middle layer": (2, "mean"),
    "opening words": (2, "opening"),
}


def layers_read(count: int) -> dict[str, int]:
    """For each inner reading, which of so many layers it reads, counting from 0."""
    return {name: max(thirds * count // 3, 1) - 1 for name, (thirds, _) in INNER.items()} if count > 1 else {}


def inner_reading(name: str, texts: Sequence[np.ndarray]) -> np.ndarray:
    """At unit length, from each text's tokens in that reading's layer."""
    pool = _INNER_POOLINGS[INNER[name][1]]
    return unit(np.array([pool(tokens) if len(tokens) else tokens.sum(axis=0) for tokens in texts]))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def as_records(readings: Mapping[str, np.ndarray]) -> np.ndarray:
    """A record for each text, with a field for each reading. Half precision does for the inner ones."""
    fields = [(name, "<f4" if name == VECTOR else "<f2", each.shape[1:]) for name, each in readings.items()]
    records = np.empty(len(readings[VECTOR]), fields)
    for name, each in readings.items():
        records[name] = each
    return records


def names_of(records: np.ndarray) -> tuple[str, ...]:
    return records.dtype.names or ()
