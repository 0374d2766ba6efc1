"""Plots of a fitted model. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from el_keras.estimators.tabular import TunedOnTable

# Okabe and Ito's palette, which the colour-blind can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
OURS, THEIRS, PAPER = PALETTE[0], "#888888", PALETTE[5]
_MARKERS = "os^Dv"
_MOST_POINTS = 20_000


def _axes(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    return ax


def _style(number: int) -> dict[str, str]:
    return {"color": PALETTE[number % len(PALETTE)], "marker": _MARKERS[number % len(_MARKERS)]}


def _literal(name: Any) -> str:
    """Matplotlib reads text between dollar signs as a formula, and hides a name that starts with _."""
    return " " + str(name).replace("$", r"\$")


def plot_path(model: Any, ax: Any = None) -> Any:
    """The cross-validated score of each loss that a tuned model tried, against its strength.

    Parameters
    ----------
    model : fitted tuned estimator
        Its `cv_results_` are drawn.
    ax : Matplotlib axes, optional
        The default is a new figure.
    """
    check_is_fitted(model)
    if not hasattr(model, "cv_results_"):
        raise ValueError(
            f"Expected a tuned model, such as EmbeddingClassifierCV; received {type(model).__name__}."
        )
    results, ax = model.cv_results_, _axes(ax)
    names = np.array(results["loss" if "loss" in results else "shares"])
    for number, name in enumerate(dict.fromkeys(names)):
        label = name if len(name) <= 70 else name[:67] + "..."
        ax.plot(
            results["strength"][names == name], results["score"][names == name], label=label, **_style(number)
        )
    ax.axhline(model.constant_score_, color=THEIRS, linestyle="--", label="constant")
    ax.plot(model.strength_, model.best_score_, "k*", markersize=14, fillstyle="none", label="chosen")
    metric = model.scoring if isinstance(model.scoring, str) else "score"
    ax.set(xscale="log", xlabel="Strength of the constraint", ylabel=f"Cross-validated {metric}")
    ax.legend(fontsize="x-small")
    return ax


def plot_embedding(model: Any, labels: Any = None, ax: Any = None) -> Any:
    """The items on the embedding's first two principal axes, 20,000 of them at most.

    An embedding of rank one, as a linear binary model has, is spread out at random along the second axis.

    Parameters
    ----------
    model : fitted estimator or ConstrainedEmbedding
        Its embedding is drawn.
    labels : sequence, optional
        A class or a value for each item. An estimator's default is the predicted one.
    ax : Matplotlib axes, optional
        The default is a new figure.
    """
    layer = hasattr(model, "embedding_loss")  # isinstance would load TensorFlow for every estimator
    if not layer:
        check_is_fitted(model)
        model = model._on_ids() if isinstance(model, TunedOnTable) else model
    embedding = np.asarray(model.get_weights()[0], dtype=float) if layer else model.embedding_
    random, size = np.random.default_rng(0), len(embedding)
    if labels is not None and len(labels) != size:
        raise ValueError(f"Expected a label for each of the {size} items; received {len(labels)}.")
    rows = random.permutation(size)[:_MOST_POINTS]
    centred = embedding[rows] - embedding[rows].mean(axis=0)
    left, values, _ = np.linalg.svd(centred, full_matrices=False)
    flat = len(values) < 2 or values[1] <= 1e-6 * values[0]
    first, second = left[:, 0] * values[0], random.uniform(size=len(rows)) if flat else left[:, 1] * values[1]
    ax = _axes(ax)
    if labels is not None:
        shown = np.asarray(labels)[rows]
    elif hasattr(model, "unreachable_"):
        shown = model.predict([model.ids_[row] for row in rows])
    else:  # neither a layer's items nor a text model's terms have a class
        shown = np.full(len(rows), "items" if layer else "terms")
    shown = shown.reshape(len(rows), -1)[:, 0]
    if shown.dtype.kind != "f" if layer else hasattr(model, "classes_"):
        for number, label in enumerate(sorted(set(shown.tolist()), key=str)):
            chosen = shown == label
            ax.scatter(
                first[chosen],
                second[chosen],
                s=8,
                alpha=0.6,
                linewidths=0,
                label=_literal(label),
                **_style(number),
            )
        ax.legend(markerscale=2, fontsize="small")
    else:
        ax.figure.colorbar(ax.scatter(first, second, s=8, c=shown), ax=ax, label="Value")
    ax.set(
        xlabel="First principal axis",
        ylabel="Random spread (the rank is one)" if flat else "Second principal axis",
    )
    if flat:
        ax.set_yticks([])
    return ax


def plot_history(model: Any, ax: Any = None) -> Any:
    """An estimator's `history_`, or each series of the History that Keras's `fit` returned.

    Parameters
    ----------
    model : fitted estimator on ids, or Keras History
        Its history is drawn.
    ax : Matplotlib axes, optional
        The default is a new figure.
    """
    if hasattr(model, "history_"):
        series, unit = (
            {"training loss" if len(model._model.predictor.layers) > 2 else "objective": model.history_},
            "Iteration",
        )
    elif isinstance(getattr(model, "history", None), dict):
        series, unit = model.history, "Epoch"
    else:
        raise ValueError(
            f"Expected a fitted estimator on ids or a Keras History; received {type(model).__name__}."
        )
    ax = _axes(ax)
    for number, (name, values) in enumerate(series.items()):
        ax.plot(
            range(1, len(values) + 1),
            values,
            label=name,
            markevery=0.1 if len(values) > 20 else 1,
            **_style(number),
        )
    positive = all(min(values) > 0 for values in series.values())
    ax.set(xlabel=unit, ylabel="Value", yscale="log" if positive else "linear")
    ax.legend()
    return ax
