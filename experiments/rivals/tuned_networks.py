"""The graph networks and Correct and Smooth, each with its ladders. Needs the extra `gnn`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize
from torch_geometric.nn import CorrectAndSmooth

from el_keras.data.labels import Labels
from el_keras.evaluation import node_inputs
from el_keras.evaluation.comparison import Outcome, Resources, describe
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.search import (
    Model,
    Setting,
    Training,
    Trial,
    at_end,
    folds_of,
    refit,
    search,
    tuned,
)
from el_keras.linalg import row_normalized
from el_keras.sources.graph import Graph

from .links import normalised
from .networks import NARROW, Sparse, by_product, train

LADDERS: dict[str, Sequence[Any]] = {
    "depth": (1, 2, 3, 5, 8, 12, 18, 27),
    "decay": (0.0, 5e-5, 5e-4, 5e-3, 5e-2, 0.5),
    "dropout": (0.0, 0.2, 0.5, 0.7, 0.85, 0.95),
    "width": (4, 8, 16, 32, 64, 128, 256, 512),
}
APPNP_LADDERS = {
    "alpha": (0.0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9),
    **LADDERS,
    "depth": (1, 2, 5, 10, 20, 40, 80),
}
ALPHAS = (0.0, 0.2, 0.5, 0.8, 0.9, 0.97, 1.0)
PROPAGATIONS = 50


def _inputs(resources: Resources, name: str) -> Sparse:
    """The attributes, a learned vector for each item, or the links' spectrum; always with the degrees."""
    parts: list[Any] = []
    if name == "identity":
        parts.append(sparse.eye_array(len(resources.data)))
    if "attributes" in name and sparse.issparse(resources.attributes):
        parts.append(normalize(resources.attributes))
    elif "attributes" in name:
        dense = node_inputs.dense_attributes(resources)
        parts.append(dense if dense.shape[1] <= NARROW else normalize(dense))
    if "spectrum" in name:
        parts.append(normalize(node_inputs.spectrum(resources)))

    def join(graph: Graph) -> Sparse:
        # Beside rows of length one, degrees of unit variance would outweigh all else.
        wide = sum(part.shape[1] for part in parts) > NARROW
        columns = [*parts, node_inputs.degrees(graph) * (0.2 if wide else 1)]
        return Sparse(sparse.hstack([sparse.csr_array(part) for part in columns]))

    return resources.get(f"inputs {name}", join)


def _adjacency(resources: Resources, kind: str, direction: str) -> Sparse:
    form: Any = {"sage": row_normalized, "smooth": partial(normalised, loops=False)}
    name = kind if kind in form else "gcn"
    scaled = form.get(kind, normalised)
    return resources.get(
        f"{name} {direction}", lambda graph: Sparse(scaled(node_inputs.links(graph, direction)))
    )


def _training(
    resources: Resources, samples: Labels, kind: str, inputs: str, links: str = "both", **setting: Any
) -> Iterator[Model]:
    return train(kind, _inputs(resources, inputs), _adjacency(resources, kind, links), samples, **setting)


def _start(resources: Resources) -> Setting:
    """Words and learned vectors overfit, and get the usual strong regularisation; a few columns do not."""
    if resources.attributes is not None and resources.attributes.shape[1] <= NARROW:
        return {"width": 32, "dropout": 0.2, "decay": 0.0}
    return {"width": 64, "dropout": 0.5, "decay": 5e-4}


def _tuned_network(
    shapes: Sequence[Setting], ladders: dict[str, Sequence[Any]], resources: Resources, known: Known
) -> Outcome:
    inputs = ("identity", "spectrum") if resources.attributes is None else ("attributes",)
    starts = [
        {**shape, "inputs": name, "links": "both", **_start(resources)} for shape in shapes for name in inputs
    ]
    ladders = {"links": node_inputs.directions(resources.data), **ladders}
    return tuned(known, partial(_training, resources), starts, ladders, plateaus=True)


gcn = partial(_tuned_network, [{"kind": "gcn", "depth": 2}, {"kind": "residual-gcn", "depth": 3}], LADDERS)
graphsage = partial(_tuned_network, [{"kind": "sage", "depth": 3}], LADDERS)
appnp = partial(_tuned_network, [{"kind": "appnp", "depth": 10, "alpha": 0.1}], APPNP_LADDERS)


def _corrected(resources: Resources, known: Known, base: Trial) -> Training:
    """The two propagations of the output of the perceptron `base`."""
    perceptron = partial(_training, resources)
    held = {part.rows.tobytes(): model for (part, _), model in zip(folds_of(known), base.models, strict=True)}

    def training(samples: Labels, correct: float, smooth: float, scale: str, links: str) -> Iterator[Model]:
        logits = (
            refit(known, perceptron, base)
            if samples is known.both
            else held[samples.rows.tobytes()](slice(None))
        )
        steps = CorrectAndSmooth(PROPAGATIONS, correct, PROPAGATIONS, smooth, autoscale=scale == "auto")
        by_product(steps.prop1), by_product(steps.prop2)
        given = (
            torch.tensor(samples.codes),
            torch.tensor(samples.rows).long(),
            _adjacency(resources, "smooth", links),
        )
        shares = steps(torch.tensor(softmax(logits, axis=1)).float(), *given)
        yield np.log(shares.nan_to_num().numpy() + 1e-4).__getitem__

    return training


def correct_and_smooth(resources: Resources, known: Known) -> Outcome:
    """Huang and others 2021. The perceptron is tuned first, and then the two propagations of its output."""
    perceptron = partial(_training, resources)
    inputs = ("spectrum",) if resources.attributes is None else ("attributes", "attributes+spectrum")
    starts = [{"kind": "mlp", "depth": 1, "inputs": name, **_start(resources)} for name in inputs]
    base = search(known, perceptron, starts, LADDERS)
    starts = [{"correct": 0.8, "smooth": 0.8, "scale": scale, "links": "both"} for scale in ("auto", "fixed")]
    ladders = {"links": node_inputs.directions(resources.data), "smooth": ALPHAS, "correct": ALPHAS}
    scores, chosen = tuned(known, _corrected(resources, known, base), starts, ladders)
    return scores, {
        **chosen,
        "setting": f"{describe(base.setting)}; {chosen['setting']}",
        "at_end": " ".join([*at_end(base.setting, LADDERS), *chosen["at_end"].split()]),
    }
