"""The report's figures, as inline SVG."""

from __future__ import annotations

from collections import Counter

import numpy as np

from el_keras.data.labels import REGRESSION
from el_keras.labelling.markup import Markup, joined, note, shown, tag
from el_keras.labelling.outlook import layout
from el_keras.labelling.tables import captions
from el_keras.model.model import Model

_WIDTH, _HEIGHT, _MARGIN = 900, 560, 24
_COLOURS = "#3b7fc4 #e8853a #4aa356 #d04a4a #8f6bbf #8c5d4b #e07fc0 #a8a832 #2fb5c4 #27406b #f2c230 #1d6148"
_VALUE_BANDS = ("#2c4f9e", "#74a9d8", "#c9c4b0", "#ee9b57", "#b8332c")


def item_map(model: Model, suggested: np.ndarray) -> Markup:
    rows, scores, places = layout(model, suggested)
    labels = list(map(shown, model.labels.in_words(scores)))
    if model.labels.kind == REGRESSION:
        edges = np.quantile(scores[:, 0], np.linspace(0, 1, len(_VALUE_BANDS) + 1))
        bands = [f"{low:.3g} to {high:.3g}" for low, high in zip(edges, edges[1:], strict=False)]
        groups = [bands[band] for band in np.searchsorted(edges[1:-1], scores[:, 0])]
        colours = dict(zip(bands, _VALUE_BANDS, strict=True))
    else:
        groups = [label or "no label" for label in labels]
        common = [group for group, _ in Counter(groups).most_common()]
        colours = dict(zip(common, _COLOURS.split(), strict=False))
    places = _MARGIN + places * (np.array([_WIDTH, _HEIGHT]) - 2 * _MARGIN)
    dots, labelled, asked = [], np.isin(rows, model.labels.rows), np.isin(rows, suggested)
    ids = [model.items.ids[row] for row in rows]
    texts = captions(model.sources, ids, model.batch.tables)
    for at in np.argsort(asked, kind="stable"):
        colour = colours.get(groups[at], "#bbb")
        dots.append(
            tag(
                "circle",
                tag("title", f"{shown(ids[at])}: {labels[at]}\n{texts[at][:80]}".rstrip()),
                cx=f"{places[at, 0]:.0f}",
                cy=f"{places[at, 1]:.0f}",
                r=6 if asked[at] else 4,
                fill=colour,
                fill_opacity=1 if labelled[at] else 0.3,
                stroke="black" if asked[at] else colour,
                stroke_width=2 if asked[at] else 1,
            )
        )
    keys = colours | ({} if colours.keys() >= set(groups) else {"all others": "#bbb"})
    legend = [
        tag("span", tag("span", class_="dot", style=f"background: {colour}"), name[:40], class_="key")
        for name, colour in keys.items()
    ]
    about = (
        f"{len(rows):,} of the {len(model.items):,} items, laid out by t-SNE so that like items "
        "are near. The colour is the prediction. Labelled items are solid, and suggested ones "
        "have a black ring. Point at a dot for its id."
    )
    figure = tag("svg", *dots, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label="A map of the items")
    return joined([figure, tag("div", *legend), note(about)])
