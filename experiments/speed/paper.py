"""The fast ways of Tables 2 and 3 against the plain algorithms."""

import time
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import LLE, Graph
from el_keras.evaluation.rivals import PAPER_GRID, hinge_problem, paper_split
from el_keras.evaluation.runner import Record
from el_keras.nn.forward import initial_weights
from el_keras.solvers import ExactPath, Settings, solve

from ..datasets.graphs import load_network
from ..table3.hinge_trainer import HingeTrainer

SAMPLED_POINTS = 16
STEPS = 100


def grid() -> list[Record]:
    """All 961 points of one split by `exact`, and a sample of them by Algorithm 1 as printed, at p = 50.

    That is `bcd` without its balancing step. It has the same compiled solver of the dual, and the same Q^-1.
    """
    network = load_network("wikipedia")
    targets = network.targets(8)
    loss = LLE(network.graph)
    problem = hinge_problem(loss, paper_split(targets, 0)[0], dimension=50)
    started = time.perf_counter()
    ExactPath(problem).point(1.0, 1.0)  # inverts Q, which both sides then share, and loads the compiled code
    shared = time.perf_counter() - started

    points = sorted(product(PAPER_GRID, repeat=2), key=lambda pair: pair[0] * pair[1])
    started, path = time.perf_counter(), ExactPath(problem)
    by_product = cache(lambda tenths: path.point(1.0, 10 ** (tenths / 10)).objective)
    optima = [by_product(round(10 * np.log10(first * second))) for first, second in points]
    exact = time.perf_counter() - started

    sample = np.linspace(0, len(points), 2 * SAMPLED_POINTS + 1)[1::2].astype(int)  # evenly over the products
    started = time.perf_counter()
    plain = [
        solve(
            replace(problem, lambda1=points[k][0], lambda2=points[k][1]), "bcd", Settings(balance=False)
        ).objective
        for k in sample
    ]
    seconds = (time.perf_counter() - started) / len(sample) * len(points)
    worst = max(optima[k] / objective - 1 for k, objective in zip(sample, plain, strict=True))
    return [
        {
            "graph": "wikipedia",
            "method": "grid-exact",
            "seconds": exact,
            "shared_seconds": shared,
            "difference": worst,
        },
        {"graph": "wikipedia", "method": "grid-plain", "seconds": seconds},
    ]


def training() -> list[Record]:
    """Table 3's LLE stage at its own sizes: 2,000 reviews in two cliques, p = 300, one hidden layer."""
    import keras

    random, clique = np.random.default_rng(0), np.repeat([1, -1, 0], [269, 768, 963])
    loss = LLE(Graph(((clique[:, None] == clique) & (clique != 0)) & ~np.eye(2000, dtype=bool)))
    start, rows = (
        random.normal(scale=0.05, size=(2000, 300)).astype(np.float32),
        random.permutation(2000)[:1000],
    )
    targets, weights = np.sign(clique[rows] + random.normal(size=1000)), initial_weights([300, 128, 1], 0)

    def ours(steps: int) -> list[np.ndarray]:
        trainer = HingeTrainer(
            start, sparse.eye_array(2000, format="csr")[rows], targets, weights, 0.005, loss=loss, lambda2=0.1
        )
        for _ in range(steps):
            trainer.step()
        return [trainer.table, *trainer.network_weights]

    layers = [keras.layers.Embedding(2000, 300), keras.layers.Dense(128, "relu"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((), dtype="int32"), *layers])
    inner = keras.optimizers.OptimizerMap(
        keras.optimizers.Adam(0.005), {".*embeddings": keras.optimizers.SGD(1.0)}
    )
    model.compile(keras.optimizers.MultiOptimizer(inner), "hinge")
    model.optimizer.build(model.trainable_variables)
    fresh, table = (
        [(variable, variable.numpy()) for variable in model.optimizer.variables],
        layers[0].embeddings,
    )
    inverse = np.linalg.inv(np.eye(2000) + 0.1 * loss.gradient(np.eye(2000))).astype(np.float32)
    smooth = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: table.assign(inverse @ table.numpy()))

    def plain(steps: int) -> Any:
        model.set_weights([start, *weights])
        for variable, value in fresh:
            variable.assign(value)
        model.fit(
            rows,
            targets[:, None],
            batch_size=1000,
            epochs=steps,
            shuffle=False,
            verbose=0,
            callbacks=[smooth],
        )
        return model.get_weights()

    records, reached = [], []
    for name, fit in (("training-ours", ours), ("training-plain", plain)):
        fit(2)  # neither tracing nor compiling is timed
        started = time.perf_counter()
        reached.append(fit(STEPS))
        records.append({"graph": "cliques", "method": name, "seconds": time.perf_counter() - started})
    records[0]["difference"] = max(
        float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(*reached, strict=True)
    )
    return records
