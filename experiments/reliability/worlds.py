"""The data sets. An invented one is drawn anew each time; in a real one only the labelled items change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import el_keras as el

from ..datasets import nodes, texts
from ..datasets.plain_tables import load_plain
from ..rivals.texts import ENCODER, REVISION

_SIZE = 1200


@dataclass(frozen=True)
class World:
    sources: list[Any]
    y: np.ndarray
    scoring: str = "accuracy"

    def estimator(self) -> Any:
        return (el.EmbeddingRegressorCV if self.scoring == "r2" else el.EmbeddingClassifierCV)(
            self.sources, self.scoring
        )


def _links(y: np.ndarray, degree: int, alike: float, random: np.random.Generator) -> el.Graph:
    """Random links, of which the share `alike` is made to stay within a class."""
    ends = random.integers(len(y), size=(len(y) * degree // 2, 2))
    for link in np.flatnonzero(random.random(len(ends)) < alike):
        ends[link, 1] = random.choice(np.flatnonzero(y == y[ends[link, 0]]))
    return el.Graph.from_edges([(a, b) for a, b in ends.tolist() if a != b], ids=range(len(y)))


def weak(random: np.random.Generator, strength: float = 1.0, share: float = 0.5) -> World:
    y = (random.random(_SIZE) < share).astype(int)
    columns = random.normal(size=(_SIZE, 10))
    columns[:, :3] += 0.6 * strength * y[:, None]
    return World([_links(y, 6, 0.25 * strength, random), el.Features(columns)], y)


def weak_lle(random: np.random.Generator) -> World:
    world = weak(random)
    return World([el.LLE(world.sources[0]), world.sources[1]], world.y)


def beside_noise(random: np.random.Generator) -> World:
    y = random.integers(3, size=_SIZE)
    return World([_links(y, 10, 0.6, random), el.Features(random.normal(size=(_SIZE, 8)))], y)


def wide_noise(random: np.random.Generator) -> World:
    y = random.integers(2, size=_SIZE)
    columns = random.normal(size=(_SIZE, 100)) * np.exp(2 * random.normal(size=100))
    return World([_links(y, 10, 0.35, random), el.Features(columns)], y)


def mines(random: np.random.Generator, side: int = 35) -> World:
    """The game of Minesweeper on a torus. Half of the cells show the number of mines around them."""
    cells = np.arange(side * side).reshape(side, side)
    around = np.array(
        [np.roll(cells, step, (0, 1)).ravel() for step in product((-1, 0, 1), repeat=2) if any(step)]
    )
    y = (random.random(cells.size) < 0.2).astype(int)
    shown = np.where(random.random(cells.size) < 0.5, y[around].sum(axis=0), np.nan)
    links = [(cell, other) for row in around.tolist() for cell, other in enumerate(row) if cell < other]
    return World([el.Graph.from_edges(links, ids=range(len(y))), el.Features(shown[:, None])], y)


def five_classes(random: np.random.Generator, graph: bool = False) -> World:
    """The same draw gives the same columns, with or without the graph of random links."""
    y = np.arange(_SIZE // 2) % 5
    columns, links = random.normal(size=(len(y), 20)) + 2 * np.eye(5, 20)[y], _links(y, 5, 0, random)
    return World([el.Features(columns), links] if graph else [el.Features(columns)], y)


def noisy_cora(random: np.random.Generator) -> World:
    cora = _real("cora")
    return World(cora.sources, np.where(random.random(len(cora.y)) < 0.2, random.permutation(cora.y), cora.y))


def rare(random: np.random.Generator) -> World:
    y = (random.random(2 * _SIZE) < 0.15).astype(int)
    columns = random.normal(size=(len(y), 8))
    columns[:, :2] += 1.2 * y[:, None]
    return World([el.Features(columns)], y, "balanced_accuracy")


def uneven_noise(random: np.random.Generator) -> World:
    """Friedman's first function, with noise that grows along a column which the function ignores."""
    columns, values = datasets.make_friedman1(_SIZE, 8, random_state=int(random.integers(2**31)))
    return World([el.Features(columns)], values + 4 * columns[:, 7] * random.normal(size=_SIZE), "r2")


def patients(random: np.random.Generator) -> World:
    """Five visits of each patient, whose own traits say more of the label than any rule does."""
    patient = np.repeat(np.arange(_SIZE // 5), 5)
    traits = random.normal(size=(_SIZE // 5, 6))
    y = (traits[:, 0] + random.normal(size=len(traits)) > 0)[patient]
    table = pd.DataFrame(traits[patient] + 0.2 * random.normal(size=(_SIZE, 6)), columns=list("abcdef"))
    return World([el.Features(table.assign(patient=np.char.add("p", patient.astype(str))))], y.astype(int))


def payments(random: np.random.Generator, size: int = 750) -> World:
    """Each account is active for a short while, and has a risk of its own beside that of the amount."""
    account, amount = np.arange(size) // 6, random.normal(size=size)
    y = amount + 1.5 * random.normal(size=size)[account] + 0.5 * random.normal(size=size) > 0.5
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(size), "D")
    table = pd.DataFrame({"account": np.char.add("a", account.astype(str)), "amount": amount, "day": day})
    return World([el.Features(table)], y.astype(int), "roc_auc")


@cache
def _real(name: str) -> World:
    if name == "traffic":
        pages = nodes.load_traffic()
        return World([pages.graph, el.Features(pages.attributes)], pages.labels, "r2")
    if name in ("cora", "airports"):
        found = getattr(nodes, f"load_{name}")()
        attributes = [] if found.attributes is None else [el.Features(found.attributes)]
        return World([found.graph, *attributes], np.unique(found.labels, return_inverse=True)[1])
    columns, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return World([el.Features(columns)], y, "r2" if name == "diabetes" else "accuracy")


def real(name: str, random: np.random.Generator) -> World:
    return _real(name)


def plain_table(name: str, random: np.random.Generator) -> World:
    found = load_plain(name)
    rows, values = random.permutation(len(found.labels))[:_SIZE], found.labels.dtype.kind == "f"
    table = found.table.iloc[rows].reset_index(drop=True)
    return World([el.Features(table)], found.labels[rows], "r2" if values else "accuracy")


@cache
def _sentences(name: str) -> World:
    """Some of a collection's training texts. The classes are their names."""
    found = getattr(texts, name)()
    rows = np.random.default_rng(0).permutation(found.training or len(found.texts))[: _SIZE // 2]
    names = [(found.names or {}).get(found.labels[row], found.labels[row]) for row in rows]
    encoder = el.TextEncoder(ENCODER, revision=REVISION)
    return World([el.Texts([found.texts[row] for row in rows], encoder=encoder)], np.array(names))


def sentences(name: str, random: np.random.Generator) -> World:
    return _sentences(name)


def misnamed(name: str, random: np.random.Generator) -> World:
    """Each class has the name of another."""
    world = _sentences(name)
    names, codes = np.unique(world.y, return_inverse=True)
    return World(world.sources, np.roll(names, 1)[codes])


WORLDS: dict[str, Callable[[np.random.Generator], World]] = {
    "weak": weak,
    "rare": rare,
    "uneven-noise": uneven_noise,
    "cancer": partial(real, "breast_cancer"),
    "diabetes": partial(real, "diabetes"),
    "airports": partial(real, "airports"),
    "cora": partial(real, "cora"),
    "coins": partial(weak, strength=0.0),
    "lopsided": partial(weak, strength=2.0, share=0.15),
    "patients": patients,
    "payments": payments,
    "beside-noise": beside_noise,
    "five-classes": five_classes,
    "useless-graph": partial(five_classes, graph=True),
    "noisy-cora": noisy_cora,
    "weak-lle": weak_lle,
    "mines": mines,
    "wide-noise": wide_noise,
    "traffic": partial(real, "traffic"),
    **{name: partial(plain_table, name) for name in ("car", "concrete", "segment", "thyroid")},
    "trec": partial(sentences, "trec"),
    "emotion": partial(sentences, "emotion"),
    "misnamed-emotion": partial(misnamed, "emotion"),
    "news": partial(sentences, "ag_news"),
}
