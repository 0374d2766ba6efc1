"""What a model file holds, written down apart from the classes.

The keys here are the file's, and never change once released. When the code renames a field, say so with
`kept_as`. A field that earlier versions lack needs `if_absent` or a migration. The fields of sources, losses
and priors are in persistence/built_in.py.

The sizes are: `known`, the fitted items; `items`, those and the ones that `extend` added; `labels`;
`outputs`; `width`, of the embedding; and `values`, which is one of the last two.

The archive's `manifest.json` has `format`, `version`, `written_by`, `arrays` (the type and shape of each) and
`content`, which is `FILE` below. A value that occurs several times is stored once. Loading checks the types,
shapes, finiteness and indices against each other. A `.keras` file holds the layer's loss as such an archive,
in base64.

A file holds data, not the points that are computed from it. So these are frozen with the format: how a column
becomes coordinates, the names and formulas of the aggregates of related tables, and the layers and poolings
behind an encoder's readings. What only a fit does is free to change.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from el_keras.data.items import Items, is_missing
from el_keras.data.labels import Labels
from el_keras.estimators.learners import EmbeddingClassifier, EmbeddingRegressor
from el_keras.estimators.tabular import TableEmbeddingClassifier, TableEmbeddingRegressor
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.io.nodes import Meanings
from el_keras.learn.additions.head import Head
from el_keras.learn.additions.trees import Trees
from el_keras.losses import QuadraticLoss
from el_keras.losses.mixture import parts_of
from el_keras.model.calibration import Calibration
from el_keras.model.model import Model, Placed
from el_keras.model.predictor import Predictor, Process
from el_keras.model.spread import Spread
from el_keras.model.validation import Estimate, HeldOut, Tried, Validation
from el_keras.model.warp import NO_WARP, Warp
from el_keras.model.weights import KernelWeights, Selection
from el_keras.model.words import TermEmbedding
from el_keras.persistence.built_in import SPARSE, loss_on, prior_on
from el_keras.persistence.fields import (
    ANY,
    FLAG,
    MEASURE,
    NUMBER,
    POSITIVE,
    TEXT,
    WHOLE,
    Apart,
    Array,
    ByName,
    Each,
    Field,
    Keyed,
    Layers,
    OneOf,
    Pair,
    Section,
    Shaped,
    Sizes,
    Value,
    one_of,
)
from el_keras.priors.links import Links
from el_keras.priors.meaning import Meaning, PriorMean
from el_keras.priors.points import View
from el_keras.priors.terms import Spelling, Terms
from el_keras.sources.batch import Batch
from el_keras.sources.features import Features
from el_keras.sources.parts import Key
from el_keras.sources.source import Source
from el_keras.sources.table_kernel import TERMS, ColumnWeights
from el_keras.sources.tables.source import Tables
from el_keras.sources.tables.views import NewerTables

Content = dict[str, Any]

ESTIMATORS: dict[str, type] = {
    "EmbeddingClassifier": EmbeddingClassifier,
    "EmbeddingRegressor": EmbeddingRegressor,
    "EmbeddingClassifierCV": EmbeddingClassifierCV,
    "EmbeddingRegressorCV": EmbeddingRegressorCV,
    "TableEmbeddingClassifier": TableEmbeddingClassifier,
    "TableEmbeddingRegressor": TableEmbeddingRegressor,
    "TextEmbeddingClassifier": TextEmbeddingClassifier,
}


def _distinct(values: Any) -> bool:
    return len(set(values)) == len(values) and not any(map(is_missing, values))


def _targets_suit_kind(labels: Content) -> bool:
    kind, targets, outputs = labels["kind"], labels["targets"], labels["targets"].shape[1]
    if kind == "regression":
        return labels["classes"] is None and bool(outputs == 1 or not labels["flat"])
    return bool(
        np.isin(targets, (-1, 1)).all()
        and (outputs == 1) == (kind == "binary")
        and len(labels["classes"]) == max(outputs, 2)
        and (kind != "multiclass" or np.all((targets > 0).sum(axis=1) == 1))
    )


def _rising(rows: np.ndarray) -> bool:
    return bool(np.all(np.diff(rows) > 0))


_CLASS_KINDS = "binary", "multiclass", "multilabel"
_LABELS = Section(
    {
        "kind": one_of(*_CLASS_KINDS, "regression"),
        "rows": Array("i", "labels", indexes="known"),
        "targets": Array("f", "labels outputs"),
        "weights": Array("f", "labels").must(
            "be at least 0, not all 0", lambda w: not len(w) or (w.any() and w.min() >= 0)
        ),
        "classes": Array("biufmMOSU", "classes")
        .or_none()
        .must("be distinct", lambda classes: _distinct(classes.tolist())),
        "flat": FLAG,
        "groups": Array("O", "labels").or_none(),
        "times": Array("f", "labels").or_none(),
        "dated": FLAG.if_absent(False),
        "class_weights": Array("f", "classes").or_none(),
        "output_names": Value(list).or_none(),
    },
    Labels,
).must("have targets and classes that suit its kind", _targets_suit_kind)

_OF_WARP = Array("f", "warped", finite=False)
_WARP = {
    "knee": _OF_WARP.must("be above 0", lambda knee: np.all(knee > 0)),
    "limit": _OF_WARP.must("be at least 0", lambda limit: np.all(limit >= 0)),
    "floor": _OF_WARP.must("be below infinity", lambda floor: np.all(floor < np.inf)),
}

# The predictor and its terms.
_DUAL = Shaped(SPARSE, "known outputs")
_TREES = Apart(
    {
        "features": Array("i", "nodes"),
        "roots": Array("i", "trees", indexes="nodes"),
        "values": Array("f", "nodes"),
        "children": Array("i", "nodes sides", indexes="nodes"),
        "baseline": NUMBER,
    },
    Trees,
)
_HEAD = {
    "labels": _LABELS,
    "views": Each(Value(View, "known", lambda view: len(view.item_set))),
    "links": Each(Value(Links, "known", lambda links: len(links.item_set))),
    "messages": Each(_TREES),
    "nodes": Each(_TREES, "outputs"),
    "scale": Array("f", "outputs"),
    "offset": Array("f", "outputs"),
    "one_against_rest": FLAG.if_absent(True),
}


class _Directions(Array):
    """Each view has a width of its own."""

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        super()._check(value, where, {"outputs": sizes["outputs"]})


def _directions_suit_views(mean: Content) -> bool:
    widths = [view.vectors.shape[1] for view in mean["views"]]
    return bool(widths) and widths == [len(each) for each in mean["directions"]]


_PRIOR_MEAN = {
    "views": Each(Value(Meaning, "known", lambda view: len(view.item_set)), "compared"),
    "directions": Each(_Directions("f", "width outputs"), "compared"),
    "exclusive": FLAG,
    "weight": POSITIVE,
}
_SPELLING = {
    "runs": Each(TEXT, "runs"),
    "rarity": Array("f", "runs"),
    "embedding": Array("f", "runs outputs"),
}
_TERM_EMBEDDING = {
    "vocabulary": Each(TEXT, "terms").must("be distinct", _distinct),
    "embedding": Array("f", "terms outputs"),
    "rarity": Array("f", "terms").or_none(),
    "tilt": NUMBER,
    "pairs": FLAG,
    "spelling": Section(_SPELLING, Spelling).or_none(),
}


TERM = OneOf(
    {
        "process": Section({"prior": prior_on("known"), "dual": _DUAL}, Process),
        "head": Section(_HEAD, Head),
        "mean": Section(_PRIOR_MEAN, PriorMean).must("suit its views", _directions_suit_views),
        "words": Section(_TERM_EMBEDDING, TermEmbedding),
    }
)


def _suits_terms(predictor: Content) -> bool:
    width, beta = predictor["values"].shape[1], predictor["layers"][0]
    if not predictor["terms"]:
        return bool(width == len(beta))
    sizes = {len(term["vocabulary"]) for name, term in predictor["terms"] if name == "words"}
    views = [getattr(prior, "view", None) for _, prior in parts_of(predictor["loss"])] if sizes else []
    placed = all(view.placement.shape[0] in sizes for view in views if type(view) is Terms)
    return placed and width == beta.shape[1] <= len(beta) and not np.any(beta * (1 - np.eye(*beta.shape)))


_PREDICTOR = Section(
    {
        "loss": loss_on("known"),
        "values": Array("f", "known values"),
        "layers": Layers("width", "outputs"),
        "unreachable": Array("b", "known"),
        "baseline": Array("f", "outputs"),
        "terms": Each(TERM),
        "dual": _DUAL.or_none(),
        "objective": MEASURE,
        "duality_gap": MEASURE,
        "history": Each(MEASURE),
    },
    Predictor,
).must("have values and layers that suit its terms", _suits_terms)

# What held-out labels showed.
_SLOPE = Array("f", "outputs").must("be above 0", lambda slope: np.all(slope > 0))
_CALIBRATION = {
    "kind": one_of(*_CLASS_KINDS),
    "slope": _SLOPE,
    "bias": Array("f", "outputs"),
    "floor": NUMBER.must("lie between 0 and 1", lambda floor: 0 <= floor < 1).if_absent(0.0),
}
_SPREAD = {
    "rows": Array("i", "measured", indexes="known"),
    "errors": Array("f", "measured outputs"),
    "loss": loss_on("known", QuadraticLoss).or_none(),
    "noise": POSITIVE,
    "size_loss": loss_on("known", QuadraticLoss).or_none(),
    "size_dual": Array("f", "measured"),
    "size_intercept": NUMBER,
    "edge": MEASURE.must("be at least 0", lambda edge: edge >= 0).if_absent(np.inf),
    "widening": NUMBER.if_absent(0.0),
}
_HELD_OUT = {
    "positions": Array("i", "held", indexes="labels"),
    "scores": Array("f", "held outputs"),
    "units": Array("i", "labels", indexes="labels"),
    "judged": Array("b", "held").must("not all be false", lambda judged: judged.any() or not len(judged)),
    "unlabelled": Array("f", "sampled outputs").if_absent(None),
    "prevalence": Array("f", "outputs").if_absent(None),
    "by_class": FLAG.if_absent(False),
    "spread": Section(_SPREAD, Spread).if_absent(None),
    "covers_unreachable": FLAG,
}
_ESTIMATE = {
    "score": MEASURE,
    "interval": Pair(MEASURE, MEASURE),
    "constant_score": MEASURE,
    "beats_constant": FLAG.or_none(),
}
_VALIDATION = {
    "estimate": Section(_ESTIMATE, Estimate),
    "held_out": Section(_HELD_OUT, HeldOut).or_none(),
    "by": one_of("item", "group", "time"),
    "column": ANY,
    "later_score": MEASURE,
    "tried": Each(Section({"loss": TEXT, "strength": NUMBER, "score": MEASURE, "deviance": MEASURE}, Tried)),
}

# What an update keeps.
_KEY = Section({"source": TEXT, "kernel": TEXT, "graph": TEXT, "title": TEXT}, Key)
_SHARES = Keyed(Pair(_KEY, NUMBER))
_COLUMN_WEIGHTS = Apart({"names": Each(TEXT), "logarithms": Array("f", "learned")}, ColumnWeights).must(
    "have a number for each name and term",
    lambda own: len(own["logarithms"]) == len(own["names"]) + len(TERMS),
)
_WEIGHTS = {
    "shares": _SHARES,
    "noise": NUMBER,
    "chosen_by": Array("i", "chosen", indexes="known"),
    "mean_weight": NUMBER,
    "columns": ByName(_COLUMN_WEIGHTS).if_absent({}),
}
_SELECTION = {
    "weights": Each(Apart(_WEIGHTS, KernelWeights, shared=("known",))),
    "others": FLAG,
    "variants": Value(list),
    "self_training": FLAG,
    "supervised": FLAG,
    "items": WHOLE,
    "labels": WHOLE,
}


class _Added(Value):
    """The ids that follow the known ones. It fixes the size `items`."""

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        super()._check(value, where, sizes)
        sizes["items"] = sizes["known"] + len(value)


# What has come since the fit. `known` is left out where the loss has those ids.
_BATCH = {
    "known": Value(Items, "known").or_none(),
    "added": _Added(list),
    "moved": Array("i", "moved", indexes="known"),
    "starts": Array("i", "edges", indexes="items"),
    "ends": Array("i", "edges", indexes="items"),
    "weights": Array("f", "edges").must("be above 0", lambda weights: np.all(weights > 0)),
    "tables": Each(Value(Features)),
    "related": Each(Section({"tables": Value(Tables), "ids": Value(list)}, NewerTables)).if_absent([]),
}
_PLACED = {
    "rows": Array("i", "placed", indexes="items").must("rise", _rising),
    "values": Array("f", "placed values"),
    "unreachable": Array("b", "placed"),
    "without": Array("i", "placed"),
}


class _ModelSection(Apart):
    def stored(self, value: Any) -> Any:
        content = super().stored(value)
        if value.batch.known.ids == value.predictor.loss.ids:
            content["batch"]["known"] = None
        return content

    def restored(self, value: Any) -> Any:
        known = value["batch"]["known"] or value["predictor"]["loss"].item_set
        return super().restored(value | {"batch": value["batch"] | {"known": known}})


def _is_whole(model: Content) -> bool:
    loss, batch, placed = model["predictor"]["loss"], model["batch"], model["placed"]
    known, rows = batch["known"] or loss.item_set, np.zeros(0) if placed is None else placed["rows"]
    answering = {0, *(without for without, _ in model["fallbacks"] or ())}
    calibration, kind = model["calibration"], model["labels"]["kind"]
    return bool(
        (calibration["kind"] if calibration else "regression") == kind
        and (model["validation"]["held_out"] is None or len(model["keys"]) == len(parts_of(loss)))
        and ("warp" not in model or len(model["warp"]["knee"]) in (1, model["labels"]["targets"].shape[1]))
        and _distinct(batch["added"])
        and not any(item in known for item in batch["added"])
        and np.sum(rows >= len(known)) == len(batch["added"])
        and (placed is None or set(placed["without"]) <= answering)
    )


def _model(fallbacks: Field, shared: tuple[str, ...] = ()) -> Field:
    fields = {
        "predictor": _PREDICTOR,
        "labels": _LABELS,
        "sources": Each(Value(Source)),
        "batch": Section(_BATCH, Batch),
        "calibration": Section(_CALIBRATION, Calibration).or_none(),
        "validation": Section(_VALIDATION, Validation),
        "warp": Section(_WARP, Warp).if_absent(vars(NO_WARP)),
        "shares": _SHARES,
        "keys": Each(_KEY),
        "strength": MEASURE,
        "threshold": Array("f", "outputs").or_none(),
        "additions": Value(dict),
        "selection": Section(_SELECTION, Selection).or_none(),
        "promised": MEASURE.or_none(),
        "refit_due": TEXT.or_none(),
        "fallbacks": fallbacks.or_none(),
        "placed": Section(_PLACED, Placed).or_none(),
    }
    return _ModelSection(fields, Model, shared=shared).must(
        "have parts that agree with each other", _is_whole
    )


_HELD_POINTS = {
    "view": Value(View),
    "rows": Array("i", "rows").must("rise", lambda rows: len(rows) and _rising(rows)),
    "dense": Array("f", "rows width"),
    "thin": SPARSE.kept_as("sparse"),
    "distance": NUMBER.or_none(),
    "centre": Array("f", "width").or_none(),
    "directed": FLAG.or_none(),
}
FILE = Section(
    {
        "estimator": one_of(*ESTIMATORS),
        "parameters": Value(dict),
        "attributes": Value(dict),  # public ones that were set from outside, as the command does
        "points": Each(Apart(_HELD_POINTS)),
        "model": _model(Keyed(Pair(WHOLE, _model(Value(type(None)), ("known", "outputs"))))),
    }
)

# The attribute `column_meanings_`, which `el-keras fit` sets so that new items' files are read alike.
MEANINGS = Section(
    {
        "kinds": Value(dict).if_absent({}),
        "habits": Value(dict).if_absent({}).kept_as("column_formats"),
        "id_columns": Value(list).if_absent([]),
        "members": Value(list).if_absent([]),
        "closed": FLAG.if_absent(False),
    },
    Meanings,
)

# The attribute `label_columns_`: where the command found the labels, and their groups or times.
# Also the related tables and their columns that it left out.
LABEL_COLUMNS = Section(
    {
        "labels": Each(TEXT),
        "files": FLAG,
        "group": TEXT.or_none(),
        "time": TEXT.or_none(),
        "ignored": Each(TEXT),
    }
)
