"""One page on a tuned model, and its short form for a notebook. report.jinja has their words."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.labelling.audit import audit
from el_keras.labelling.backtest import backtest
from el_keras.labelling.drawings import item_map, line_chart
from el_keras.labelling.outlook import learning_curve
from el_keras.labelling.reasons import counted
from el_keras.labelling.suggest import suggest
from el_keras.labelling.tables import captions, shown
from el_keras.model.model import Model
from el_keras.sources.tables.questions import question_summary
from el_keras.sources.tables.source import asked_among

POPULATIONS = {"item": "unlabelled items", "group": "items of new groups", "time": "later items"}
ROWS = 10

_TEMPLATES = Environment(
    loader=PackageLoader("el_keras.labelling", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"shown": shown, "grouped": "{:,}".format, "log2": math.log2}
_TEMPLATES.tests["gap"] = math.isnan


@dataclass(frozen=True)
class Report:
    model: Model
    scoring: Any

    def short(self, title: str) -> str:
        """Without what takes a refit or a layout."""
        return self._rendered(whole=False, title=title)

    def page(self, read: str) -> str:
        """`read` says what the inputs were."""
        model, advice = self.model, {}
        marked = np.zeros(0, np.intp)
        if not self._question:  # its answers are computed, so nobody can give or correct one
            suggested = suggest(model, ROWS)
            advice["doubtful"] = self._captioned(audit(model).head(ROWS))
            advice["suggested"] = self._captioned(suggested)
            marked = model.items.rows(suggested["id"].tolist())
        return self._rendered(
            whole=True,
            charts=self._backtest() if model.validation.by == "time" else [],
            errors=_errors(model) if model.held_out.judged.any() else None,
            curve=list(learning_curve(model).items()),
            advice=advice,
            map=item_map(model, marked),
            read=read,
        )

    @property
    def _question(self) -> list[str]:
        asked = asked_among(self.model.sources)
        return [] if asked is None else list(question_summary(asked.database))

    def _rendered(self, **parts: Any) -> str:
        model = self.model
        return _TEMPLATES.get_template("report.jinja").render(
            model=model,
            question=self._question,
            metric=self.scoring if isinstance(self.scoring, str) else "score",
            labelled=len(np.unique(model.labels.rows)),
            audience=POPULATIONS[model.validation.by],
            counted=counted(model),
            most=ROWS,
            **parts,
        )

    def _captioned(self, advice: pd.DataFrame) -> pd.DataFrame:
        """With each item's title or text beside its id."""
        texts = captions(self.model.sources, advice["id"].tolist(), self.model.batch.tables)
        advice = advice.astype(object).assign(id=advice["id"].map(str))
        if any(texts):
            advice.insert(1, "text", texts)
        return advice

    def _backtest(self) -> list[dict[str, Any]]:
        """Of the scores, and of the output whose mean was furthest off."""
        table = backtest(self.model, self.scoring).set_index("date").drop(columns="labels")
        expected, true = np.split(table.drop(columns="score").to_numpy(), 2, axis=1)
        worst = 1 + np.abs(expected - true).sum(axis=0).argmax()
        return [line_chart(table[["score"]]), line_chart(table.iloc[:, [worst, worst + true.shape[1]]])]


def _errors(model: Model) -> dict[str, Any]:
    """Of the held-out labels: a row for each output, or how often each class was taken for each."""
    (held, scores), names = model.judged, model.labels.names
    if held.kind == REGRESSION:
        errors = np.quantile(np.abs(held.targets - model.warp.predictions(scores)), [0.5, 0.9, 1], axis=0)
        return {"rows": list(zip(names, *errors.tolist(), held.targets.std(axis=0).tolist(), strict=True))}
    if held.kind == MULTILABEL:
        truth, said = held.targets > 0, scores > 0
        rows = zip(names, *np.sum([truth, truth & ~said, said & ~truth], axis=1), strict=True)
        return {"rows": sorted(rows, key=lambda row: -row[2] - row[3])}
    given = model.labels.in_words(held.targets)
    pairs, totals = Counter(zip(given, model.labels.in_words(scores), strict=True)), Counter(given)
    weakest = sorted(totals, key=lambda name: (pairs[name, name] + 1) / (totals[name] + 2))
    confused = [pair for pair, _ in pairs.most_common() if pair[0] != pair[1]]
    return {"pairs": pairs, "totals": totals, "weakest": weakest, "confused": confused}
