"""One page on a tuned model, and its short form for a notebook."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.labelling.audit import audit
from el_keras.labelling.drawings import item_map
from el_keras.labelling.markup import Markup, bar, fragment, joined, note, page, shown, table, tag
from el_keras.labelling.outlook import learning_curve
from el_keras.labelling.suggest import suggest
from el_keras.labelling.tables import captions
from el_keras.model.model import Model
from el_keras.sources.parts import Key

AUDIENCES = {"item": "unlabelled items", "group": "items of new groups", "time": "later items"}
ROWS = 10
_LARGEST_MATRIX = 10  # classes
_WORTHWHILE = 0.01  # the gain from a doubling of the labels


@dataclass(frozen=True)
class Report:
    model: Model
    metric: str

    def short(self, title: str) -> str:
        """Only what is at hand, so that showing a model costs nothing."""
        sources = [(name, bar(share)) for name, share in shares_by_source(self.model.shares)[:5]]
        return fragment(tag("b", title), self._quality(), table(["Source", "Share"], sources))

    def page(self, read: str) -> str:
        """`read` says what the inputs were."""
        model, suggested = self.model, suggest(self.model, ROWS)
        sections = {
            "How good it is": self._quality(),
            "Where it errs": _errors(model),
            "Which sources counted": self._sources(),
            "Would more labels help?": _more_labels(model),
            "Doubtful labels": _doubtful(self._captioned(audit(model).head(ROWS))),
            "What to label next": _next(self._captioned(suggested)),
            "A map of the items": item_map(model, model.items.rows(suggested["id"].tolist())),
            "What was read": tag("pre", read),
        }
        return page("Model report", *(joined([tag("h2", title), part]) for title, part in sections.items()))

    def _captioned(self, advice: pd.DataFrame) -> pd.DataFrame:
        """With each item's title or text beside its id."""
        texts, advice = (
            captions(self.model.sources, advice["id"].tolist(), self.model.batch.tables),
            advice.copy(),
        )
        if any(texts):
            advice.insert(1, "text", texts)
        return advice

    def _quality(self) -> Markup:
        samples, validation = self.model.labels, self.model.validation
        expected, (low, high), constant_score, beats_constant = validation.estimate
        classes = "" if samples.kind == REGRESSION else f", in {len(self.model.labels.names):,} classes"
        size = f"{len(np.unique(samples.rows)):,} of {len(self.model.items):,} items are labelled{classes}. "
        if math.isnan(expected):
            return tag("p", size, "That is too few to tell how good the model is.")
        against = f" ({low:.3f} to {high:.3f}); a constant prediction scores {constant_score:.3f}."
        if not math.isnan(validation.later_score):
            against += f" On later items, held out by their date, it is {validation.later_score:.3f}."
        verdict = (
            tag("b", " The model is not clearly better than a constant.") if beats_constant is False else ""
        )
        about = f"It is for {AUDIENCES[validation.by]}, and lies in that range nine times in ten."
        if beats_constant is None:
            about = "An earlier release fitted this model, and its scores were too high. Fit it again."
        score = tag("b", f"{expected:.3f}")
        return joined([tag("p", size, f"Expected {self.metric}: ", score, against, verdict), note(about)])

    def _sources(self) -> Markup:
        largest = sorted(self.model.shares.items(), key=lambda pair: -pair[1])[:ROWS]
        tables = [
            table([title, "Share"], [(name, bar(share)) for name, share in shares[:ROWS]])
            for title, shares in (("Source", shares_by_source(self.model.shares)), ("Largest parts", largest))
        ]
        added = [
            f" The scores also have {name}, at a weight of {each:.2g}."
            for name, each in self.model.additions.items()
        ]
        about = "A share is of the variance that the model expects. Sources that say the same divide theirs."
        return joined(
            [
                *tables[: 1 + (len(shares_by_source(self.model.shares)) < len(self.model.shares))],
                note(about + "".join(added)),
            ]
        )


def shares_by_source(shares: Mapping[Key, float]) -> list[tuple[str, float]]:
    """The shares of the parts of U, added up by source; largest first."""
    sources: dict[str, float] = {}
    for key, share in shares.items():
        sources[key.origin] = sources.get(key.origin, 0.0) + share
    return sorted(sources.items(), key=lambda pair: -pair[1])


def _errors(model: Model) -> Markup:
    (held, scores), names = model.judged, model.labels.names
    if not len(scores):
        return tag("p", "No label could be held out yet.")
    if held.kind == REGRESSION:
        errors = np.quantile(np.abs(held.targets - model.warp.predictions(scores)), [0.5, 0.9, 1], axis=0)
        rows = np.vstack([errors, held.targets.std(axis=0)]).T.tolist()
        header = [
            "Output",
            "Median error",
            "9 in 10 are within",
            "Largest",
            "Standard deviation of the values",
        ]
        return table(header, [[name, *row] for name, row in zip(names, rows, strict=True)][: 2 * ROWS])
    if held.kind == MULTILABEL:
        truth, said = held.targets > 0, scores > 0
        counts = np.array([truth, truth & ~said, said & ~truth]).sum(axis=1).T
        worst = np.argsort(-counts[:, 1:].sum(axis=1), kind="stable")[:ROWS]
        return table(
            ["Label", "Items", "Missed", "Wrongly given"], [[names[at], *counts[at]] for at in worst]
        )
    pairs = Counter(zip(model.labels.in_words(held.targets), model.labels.in_words(scores), strict=True))
    totals = Counter(model.labels.in_words(held.targets))
    if len(names) <= _LARGEST_MATRIX and sum(len(str(name)) for name in names) <= 60:
        lines = [
            [
                name,
                *(
                    tag("b", pairs[name, name]) if other == name else pairs[name, other] or ""
                    for other in names
                ),
            ]
            + [bar(pairs[name, name] / totals[name])]
            for name in names
            if totals[name]
        ]
        about = "Held-out items, with a row for their label and a column for their prediction."
        return joined([table(["", *names, "Right"], lines), note(about)])
    wrong = [
        (*pair, f"{count:,} of {totals[pair[0]]:,}")
        for pair, count in pairs.most_common()
        if pair[0] != pair[1]
    ]
    weakest = sorted(totals, key=lambda name: (pairs[name, name] + 1) / (totals[name] + 2))[:ROWS]
    right = [
        (name, bar(pairs[name, name] / totals[name], f"{pairs[name, name]:,} of {totals[name]:,}"))
        for name in weakest
    ]
    confusions = table(["Label", "Taken for", "Held-out items"], wrong[:ROWS]) if wrong else ""
    return joined([confusions, table(["Weakest classes", "Right"], right)])


def _more_labels(model: Model) -> Markup:
    if len(curve := learning_curve(model)) < 2:
        return tag("p", "This cannot be told here: the labels are too few, or refits would take too long.")
    (fewer, before), (more, now) = list(curve.items())[-2:]
    gain = (now - before) / math.log2(more / fewer)
    metric = "R²" if model.labels.kind == REGRESSION else "Accuracy"
    verdict = "Probably." if gain > _WORTHWHILE else "Probably not much."
    evidence = f" From {fewer:,} labels to {more:,}, {metric.replace('A', 'a')} moved by {now - before:+.3f}."
    rows = [(f"{count:,}", bar(quality, f"{quality:.3f}")) for count, quality in curve.items()]
    about = "Refits on random parts of the labels, at the same shares, without self-training or a head."
    return joined([tag("p", tag("b", verdict), evidence), table(["Labels", metric], rows), note(about)])


def _doubtful(found: pd.DataFrame) -> Markup:
    found = found.assign(doubt=found["doubt"].map("{:.3f}".format))
    about = "The labels that the others support least. Many are only unusual. el-keras audit lists them all."
    return joined([_frame(found), note(about)])


def _next(suggested: pd.DataFrame) -> Markup:
    if suggested.empty:
        return tag("p", "Every item has a label.")
    return joined([_frame(suggested), note("el-keras suggest writes such a list as a file to fill in.")])


def _frame(frame: pd.DataFrame) -> Markup:
    rows = zip(*(map(str if name == "id" else shown, frame[name].tolist()) for name in frame), strict=True)
    return table([str(name).capitalize() for name in frame], rows)
