"""Where the marks of the report's figures lie. The template draws them as SVG."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from el_keras.data.labels import REGRESSION
from el_keras.labelling.outlook import layout
from el_keras.labelling.tables import captions, shown
from el_keras.model.model import Model

_COLOURS = "#3b7fc4 #e8853a #4aa356 #d04a4a #8f6bbf #8c5d4b #e07fc0 #a8a832 #2fb5c4 #27406b #f2c230 #1d6148"
_VALUE_BANDS = ("#2c4f9e", "#74a9d8", "#c9c4b0", "#ee9b57", "#b8332c")
_OTHER_COLOUR = "#bbb"


def item_map(model: Model, suggested: np.ndarray) -> dict[str, Any]:
    """The dots, at places in the unit square, and the colours' legend."""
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
    ids = [model.items.ids[row] for row in rows]
    dots = pd.DataFrame(places, columns=["x", "y"]).assign(
        id=list(map(str, ids)),
        label=labels,
        text=captions(model.sources, ids, model.batch.tables),
        colour=[colours.get(group, _OTHER_COLOUR) for group in groups],
        labelled=np.isin(rows, model.labels.rows),
        suggested=np.isin(rows, suggested),
    )
    legend = colours if colours.keys() >= set(groups) else colours | {"all others": _OTHER_COLOUR}
    return {"dots": dots.sort_values("suggested", kind="stable").to_dict("records"), "legend": legend}


def line_chart(lines: pd.DataFrame) -> dict[str, Any]:
    """A line for each column, over the rows at even steps. All places lie in the unit square."""
    values = lines.to_numpy()[np.isfinite(lines.to_numpy())]
    locator = MaxNLocator(4, steps=[1, 2, 5, 10])  # so that a share's axis ends at 1
    ticks = np.asarray(locator.tick_values(values.min(), values.max()) if len(values) else [0, 1])
    heights, steps = (lines - ticks[0]) / np.ptp(ticks), (np.arange(len(lines)) + 0.5) / len(lines)
    points = {name: [*heights[name].set_axis(steps).dropna().items()] for name in lines}
    return {
        "lines": [
            (name, colour, points[name]) for name, colour in zip(lines, _COLOURS.split(), strict=False)
        ],
        "levels": list(zip(ticks.tolist(), (ticks - ticks[0]) / np.ptp(ticks), strict=True)),
        "dates": list(zip(lines.index, steps, strict=True))[:: 1 + len(lines) // 7],
    }
