"""The classes' names or descriptions in the prior mean, at a weight that the labels can lower."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from el_keras.data.labels import BINARY, MULTICLASS, Labels
from el_keras.encoders.readings import VECTOR
from el_keras.learn.defaults import Defaults
from el_keras.priors.meaning import Meaning, PriorMean, read
from el_keras.priors.points import View
from el_keras.solvers.gaussian import GaussianFit

_WORD = regex.compile(r"\p{L}{3}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")


def described_classes(sources: Sequence[Any]) -> list[Any]:
    """Those that any source describes. They are classes of the model even if no label has them yet."""
    given = [getattr(getattr(source, "settings", None), "descriptions", None) for source in sources]
    return list(dict.fromkeys(label for each in given for label in each or ()))


def class_texts(classes: Sequence[Any], descriptions: Any) -> list[str]:
    """Each class's description, or else its name if that is words, or else an empty text."""
    if descriptions is False:
        return [""] * len(classes)
    names = [
        _spelled_out(label) if isinstance(label, str) and _WORD.search(label) else "" for label in classes
    ]
    if len({regex.sub(r"\P{L}", "", name) for name in names}) == 1:  # such as "class 1" and "class 2"
        names = [""] * len(classes)
    return [(descriptions or {}).get(label, name) for label, name in zip(classes, names, strict=True)]


def _spelled_out(name: str) -> str:
    return " ".join(regex.sub(r"_|(?<=\p{Ll})(?=\p{Lu})", " ", name).split())


def prior_mean(meanings: Sequence[Meaning], labels: Labels, defaults: Defaults) -> PriorMean | None:
    """At its full weight. It takes the classes from `samples`, and no item's label."""
    if labels.classes is None:
        return None
    views, directions, logits = list[View](), [], np.zeros(())
    for view in meanings:
        if (found := _directions(view, labels)) is None:
            continue
        likeness = view.points.dense @ found
        if (spread := _spread(likeness)) > 1e-6:
            views.append(view)
            directions.append(found / spread)
            logits = logits + likeness / spread
    if not views or (spread := _spread(logits)) < 1e-6:
        return None
    scaled = [(each / spread).astype(np.float32) for each in directions]
    return PriorMean(views, scaled, labels.kind == MULTICLASS, defaults.names_weight)


def _directions(view: Meaning, labels: Labels) -> np.ndarray | None:
    descriptions = view.features.settings.descriptions
    texts = class_texts(np.asarray(labels.classes).tolist(), descriptions)
    try:
        vectors = read(view.encoder, texts).get(VECTOR)
    except Exception:  # An object that looks vectors up knows only its own texts, and nobody asked for more.
        if descriptions:
            raise
        return None
    if vectors is None:
        return None
    # What all names share, such as being short, says nothing of the class.
    named = np.array(list(map(bool, texts)))
    centre = vectors[named].mean(axis=0) if labels.has_one_class_each and named.sum() > 1 else view.centre
    directions = ((vectors - centre) * named[:, None]).T
    return np.diff(directions) if labels.kind == BINARY else directions


def _spread(likeness: np.ndarray) -> float:
    return float(np.sqrt(np.sum(likeness**2) / max(np.count_nonzero(likeness), 1)))


def mean_factor(
    mean: PriorMean, known: Labels, blocks: np.ndarray, fractions: np.ndarray, defaults: Defaults
) -> float:
    """From 1 to 0, how much of its weight the mean keeps beside these labels.

    `fractions` are the shares of their `blocks`, and last of the noise. With G their covariance, the labels
    regress on the mean m with the slope m'G^-1 y / m'G^-1 m, which has a normal prior around 1.
    """
    if not (variance := float(known.targets.var(axis=0).mean())):
        return 1.0
    values = mean.at(known.rows) / mean.weight
    block = np.tensordot(fractions[:-1].astype(np.float32), blocks, 1).astype(np.float64)
    noise = (fractions[-1] + 1e-3) * known.weights.mean() / known.weights
    solved, firmness = GaussianFit.of(block, noise, values).dual / variance, defaults.names_doubt**-2
    slope = (np.vdot(solved, known.targets) + firmness) / (np.vdot(solved, values) + firmness)
    # Names that hold for only some classes give a middling slope, and harm the others as much as they help.
    return round(float(np.clip(slope, 0, 1)) ** 2, 2)
