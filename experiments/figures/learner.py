"""The manual's picture of the learner, from a fit on invented items."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import el_keras as el
from el_keras.learn.expected import parts_without_labels
from el_keras.priors.base import Prior

_SIZE, _LABELS = 90, 45
_SHOWN = {
    "links: middle": "Linked items are alike",
    "attributes 1: radial": "Items of like age are alike",
    "attributes 2: radial": "Items of like height are alike",
}


def parts_and_their_sum() -> Figure:
    """The class shows in the links and in the age, and not in the height."""
    random, y = np.random.default_rng(1), np.arange(_SIZE) * 3 // _SIZE
    links = np.triu(random.random((_SIZE, _SIZE)) < np.where(y[:, None] == y, 0.2, 0.03), 1)
    table = pd.DataFrame({"age": y + random.normal(size=_SIZE) / 2, "height": random.normal(size=_SIZE)})
    sources = [el.Graph(links + links.T), el.Features(table[["age"]]), el.Features(table[["height"]])]
    priors = {str(part.key): part.prior for part in parts_without_labels(sources).listed}
    known, shown = random.permutation(_SIZE)[:_LABELS], [priors[title] for title in _SHOWN]
    model = el.EmbeddingClassifierCV(shown).fit(known, y[known])
    weights = {id(prior): weight for weight, prior in model.loss_.terms}
    variances = [weights.get(id(prior), 0) * _block(prior).diagonal().mean() for prior in shown]
    titles = [
        f"{said}\nshare {each / sum(variances):.0%}"
        for said, each in zip(_SHOWN.values(), variances, strict=True)
    ]

    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = zip([*shown, model.loss_.prior], [*titles, "Their weighted sum\nis the kernel K"], strict=True)
    for ax, (prior, title) in zip(figure.subplots(1, 4), panels, strict=True):
        block = _block(prior)
        reach = np.quantile(np.abs(block), 0.97)
        ax.imshow(block, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ticks = np.arange(3) * _SIZE / 3 + _SIZE / 6
        ax.set_xticks(ticks, ["class A", "class B", "class C"], fontsize=9)
        ax.set_yticks(ticks, list("ABC"), fontsize=9)
        ax.set_title(title, fontsize=10)
    return figure


def _block(prior: Prior) -> np.ndarray:
    """Without what all items share."""
    block = prior.block(np.arange(_SIZE), np.arange(_SIZE))
    return block - block.mean()
