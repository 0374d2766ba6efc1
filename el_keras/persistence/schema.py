"""What a model file holds, written down apart from the classes. docs/formats.md describes it.

The keys here are the file's, and never change once released. When the code renames a field or a private
attribute, say so with `kept_as`. A field that earlier versions lack needs `if_absent` or a migration.
The losses' fields are in persistence/built_in.py.

The sizes are: `known`, the items of the loss; `items`, those and the ones that `extend` added, or a text
model's terms; `width`, of the embedding; `samples`; `outputs`; and `trials`, of the search.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.items import Items, is_missing
from el_keras.data.labels import Labels
from el_keras.estimators.fitting import Predictor
from el_keras.estimators.history import History
from el_keras.estimators.learners import EmbeddingClassifier, EmbeddingRegressor
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.io.nodes import Meanings
from el_keras.labelling.explain import parts_of
from el_keras.learn.additions.head import Head
from el_keras.learn.additions.trees import Trees
from el_keras.learn.calibration import Calibration
from el_keras.learn.held_out import HeldOut
from el_keras.learn.kept import Kept, Shares
from el_keras.learn.spread import Spread
from el_keras.losses import QuadraticLoss
from el_keras.persistence.built_in import SPARSE, loss_on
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
    ArrayOr,
    ByName,
    Each,
    Field,
    Layers,
    Pair,
    Section,
    Sizes,
    Value,
    one_of,
)
from el_keras.priors.base import Prior
from el_keras.priors.links import Links
from el_keras.priors.meaning import Meaning, PriorMean
from el_keras.priors.mixture import PriorSum
from el_keras.priors.points import View
from el_keras.priors.terms import Spelling, Terms
from el_keras.sources.features import Features
from el_keras.sources.texts import Texts

Content = dict[str, Any]


def _distinct(values: Any) -> bool:
    return len(set(values)) == len(values) and not any(map(is_missing, values))


def _targets_suit_kind(samples: Content) -> bool:
    kind, targets, outputs = samples["kind"], samples["targets"], samples["targets"].shape[1]
    if kind == "regression":
        return bool(outputs == 1 or not samples["flat"])
    return bool(
        np.isin(targets, (-1, 1)).all()
        and (outputs == 1) == (kind == "binary")
        and len(samples["classes"]) == max(outputs, 2)
        and (kind != "multiclass" or np.all((targets > 0).sum(axis=1) == 1))
    )


def _samples(rows_among: str | None, kinds: Field, classes: Field) -> Field:
    fields = {
        "kind": kinds,
        "rows": Array("i", "samples", indexes=rows_among),
        "targets": Array("f", "samples outputs"),
        "weights": Array("f", "samples").must(
            "be at least 0, not all 0", lambda w: not len(w) or (w.any() and w.min() >= 0)
        ),
        "classes": classes,
        "flat": FLAG,
    }
    section = Section(fields, Labels).kept_as("_samples")
    return section.must("have targets and classes that suit its kind", _targets_suit_kind)


_CLASS_KINDS = one_of("binary", "multiclass", "multilabel")
_CLASSES = Array("biufmMOSU", "classes").must("be distinct", lambda classes: _distinct(classes.tolist()))
_SLOPE = Array("f", "outputs").must("be above 0", lambda slope: np.all(slope > 0))
_CALIBRATION = Section({"kind": _CLASS_KINDS, "slope": _SLOPE, "bias": Array("f", "outputs")}, Calibration)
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
_HEAD = Section(
    {
        "views": Each(Value(View, "known", lambda view: len(view.item_set))),
        "links": Each(Value(Links, "known", lambda links: len(links.item_set))),
        "messages": Each(_TREES),
        "nodes": Each(_TREES, "outputs"),
        "scale": Array("f", "outputs"),
        "offset": Array("f", "outputs"),
    },
    Head,
)


class _Directions(Array):
    """Each view has a width of its own."""

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        super()._check(value, where, {"outputs": sizes["outputs"]})


def _prior_mean(size: str) -> Field:
    fields = {
        "views": Each(Value(Meaning, size, lambda view: len(view.item_set)), "compared"),
        "directions": Each(_Directions("f", "width outputs"), "compared"),
        "exclusive": FLAG,
        "weight": POSITIVE,
    }
    return Section(fields, PriorMean).must("suit its views", _directions_suit_views).if_absent(None)


def _directions_suit_views(mean: Content) -> bool:
    widths = [view.vectors.shape[1] for view in mean["views"]]
    return bool(widths) and widths == [len(each) for each in mean["directions"]]


_FITTED = {
    "embedding": Array("f", "items width"),
    "head": Layers("width", "outputs").kept_as("layers"),
    "objective": MEASURE,
    "duality_gap": MEASURE,
    "history": Each(MEASURE),
    "unreachable": Array("b", "items"),
    "fallback": Array("f", "outputs"),
    "dual": SPARSE.if_absent(None),
    "trees": _HEAD.kept_as("head").if_absent(None),
    "mean": _prior_mean("known"),
}

# Sections: the estimator's private state.
_BATCH = {
    "moved": Array("i", "moved", indexes="known"),
    "starts": Array("i", "edges", indexes="items"),
    "ends": Array("i", "edges", indexes="items"),
    "weights": Array("f", "edges").must("be above 0", lambda weights: np.all(weights > 0)),
    "tables": Each(Value(Features)),
}
_OVERLAY = {
    "rows": Array("i", "over", indexes="items").must("rise", lambda rows: np.all(np.diff(rows) > 0)),
    "without": Array("i", "over"),
    "embedding": Array("f", "beneath width"),
    "unreachable": Array("b", "beneath"),
}
_HELD_POINTS = {
    "view": Value(View),
    "rows": Array("i", "rows").must("rise", lambda rows: len(rows) and np.all(np.diff(rows) > 0)),
    "dense": Array("f", "rows width"),
    "thin": SPARSE,
    "distance": NUMBER.or_none(),
    "centre": Array("f", "width").or_none(),
    "directed": FLAG.or_none(),
}
_ON_IDS = {
    "points": Each(Apart(_HELD_POINTS)).if_absent([]),
    "fitted": Section(_FITTED, Predictor),
    "added_ids": Value(list, "added"),
    "batch": Section(_BATCH).if_absent(None),
    "overlay": Section(_OVERLAY).if_absent(None),
}
_REGRESSOR = {"samples": _samples("known", one_of("regression"), Value(type(None))), **_ON_IDS}
_CLASSIFIER = {
    "samples": _samples("known", _CLASS_KINDS, _CLASSES),
    "calibration": _CALIBRATION.kept_as("_calibrated"),
    **_ON_IDS,
}
_SPREAD = {
    "rows": Array("i", "measured", indexes="known"),
    "errors": Array("f", "measured outputs"),
    "loss": loss_on("known", QuadraticLoss).or_none(),
    "noise": POSITIVE,
    "size_loss": loss_on("known", QuadraticLoss).or_none(),
    "size_dual": Array("f", "measured"),
    "size_intercept": NUMBER,
}
_HELD_OUT = {
    "positions": Array("i", "held", indexes="samples"),
    "scores": Array("f", "held outputs"),
    "copies": Array("i", "samples", indexes="samples").kept_as("units"),
    "judged": Array("b", "held").must("not all be false", lambda judged: judged.any() or not len(judged)),
    "unlabelled": Array("f", "sampled outputs").if_absent(None),
    "prevalence": Array("f", "outputs").if_absent(None),
    "by_class": FLAG.if_absent(False),
    "spread": Section(_SPREAD, Spread).if_absent(None),
    "beats_constant": FLAG.if_absent(None),
}
_ADVICE = {
    "held_out": Section(_HELD_OUT, HeldOut).kept_as("_held_out").if_absent(None),
    "titles": Each(TEXT).kept_as("_titles").if_absent([]),
}
_KEPT_SHARES = {
    "by_title": ByName(NUMBER),
    "noise": NUMBER,
    "chosen_by": Value(list),
    "mean_weight": NUMBER.if_absent(0.0),
}
_KEPT = {
    "shares": Each(Section(_KEPT_SHARES, Shares)),
    "others": FLAG,
    "keys": ByName(Pair(WHOLE, ANY)),
    "variants": Value(list),
    "additions": Each(TEXT),
    "items": WHOLE,
    "labels": WHOLE,
}
_HISTORY = {
    "weights": Array("f", "samples"),
    "groups": Value(list, "samples").or_none(),
    "times": Array("f", "samples").or_none(),
    "promised": MEASURE,
    "stale": WHOLE,
    "updated": FLAG,
}
_UPDATES = {
    "kept": Section(_KEPT, Kept).kept_as("_kept").if_absent(None),
    "history": Section(_HISTORY, History).kept_as("_history").if_absent(None),
}
# The content of each model that does without some sources, by a number with a bit for each of those.
_FALLBACKS = {"fallbacks": Each(Pair(WHOLE, Value(dict).or_none())).if_absent(None)}
_SPELLING = {
    "runs": Each(TEXT, "runs"),
    "rarity": Array("f", "runs"),
    "embedding": Array("f", "runs outputs"),
}
_TEXT = {
    "samples": _samples(None, _CLASS_KINDS, _CLASSES),
    "calibration": _CALIBRATION.kept_as("_calibrated"),
    "intercepts": Array("f", "outputs").kept_as("_intercepts"),
    "pairs": FLAG.kept_as("_pairs"),
    "rarity": Array("f", "items").kept_as("_rarity").if_absent(None),
    "spelling": Section(_SPELLING, Spelling).kept_as("_spelling").if_absent(None),
    "source": Value(Texts, "texts").kept_as("_source").if_absent(None),
    "names": Value(Items, "texts").kept_as("_names").if_absent(None),
    "prior": loss_on("texts", PriorSum).kept_as("_prior").if_absent(None),
    "of_wholes": loss_on("texts", Prior).kept_as("_text_prior").if_absent(None),
    "dual": Array("f", "texts outputs").kept_as("_dual").if_absent(None),
    "mean": _prior_mean("texts").kept_as("_mean"),
    **_ADVICE,
    **_UPDATES,
}


def _search(candidate: str) -> dict[str, Field]:
    trials = {
        candidate: Each(TEXT, "trials"),
        "strength": Array("f", "trials"),
        "score": Array("f", "trials", finite=False),  # NaN with too few labels to tune on
        "deviance": Array("f", "trials", finite=False),
    }
    return {
        "best_score_": MEASURE,
        "constant_score_": MEASURE,
        "score_interval_": Pair(MEASURE, MEASURE),
        "later_score_": MEASURE.if_absent(np.nan),
        "held_out_by_": one_of("item", "group", "time").if_absent("item"),
        "held_out_column_": ANY.if_absent(None),
        "refit_due_": TEXT.if_absent(None),
        "strength_": POSITIVE,
        "additions_": Value(dict).if_absent({}),
        "cv_results_": Section(trials, extensible=True),
    }


# Attributes: the public ones, whose names end in an underscore.
_LOSS = {"loss_": loss_on("known")}
_SHARES = Value(pd.Series).must(
    "sum to 1", lambda shares: shares.dtype.kind == "f" and abs(shares.to_numpy().sum() - 1) < 1e-6
)
_TUNED = {**_LOSS, **_search("loss"), "best_params_": Value(dict), "shares_": _SHARES}
_THRESHOLD = {"threshold_": ArrayOr(Array("f", "outputs"), NUMBER)}
_TERMS = {
    "ids_": Each(TEXT, "items").must("be distinct", _distinct),
    "embedding_": Array("f", "items outputs"),
    "shares_": Value(dict).must("be finite", lambda shares: np.isfinite([*shares.values()]).all()),
    "tilt_": NUMBER,
    **_search("shares"),
}

# The attribute `column_meanings_`, which `el-keras fit` sets so that new items' files are read alike.
MEANINGS = Section(
    {
        "kinds": Value(dict).if_absent({}),
        "habits": Value(dict).if_absent({}),
        "id_columns": Value(list).if_absent([]),
        "members": Value(list).if_absent([]),
        "closed": FLAG.if_absent(False),
    },
    Meanings,
)

# Each estimator's stored name, its class, its attributes and its sections.
ESTIMATORS: dict[str, tuple[type, dict[str, Field], dict[str, Field]]] = {
    "EmbeddingClassifier": (EmbeddingClassifier, _LOSS, _CLASSIFIER),
    "EmbeddingRegressor": (EmbeddingRegressor, _LOSS, _REGRESSOR),
    "EmbeddingClassifierCV": (
        EmbeddingClassifierCV,
        _TUNED | _THRESHOLD,
        _CLASSIFIER | _ADVICE | _UPDATES | _FALLBACKS,
    ),
    "EmbeddingRegressorCV": (EmbeddingRegressorCV, _TUNED, _REGRESSOR | _ADVICE | _UPDATES | _FALLBACKS),
    "TextEmbeddingClassifier": (TextEmbeddingClassifier, _TERMS, _TEXT),
}


def layout(estimator: str) -> Section:
    """The whole content of an estimator's file.

    The names of parameters and attributes are public and cannot change, so unlisted ones are kept too.
    """
    _, attributes, sections = ESTIMATORS[estimator]
    head = {"estimator": TEXT, "parameters": Value(dict), "attributes": Section(attributes, extensible=True)}
    whole = Section(head | sections)
    if "calibration" in sections:
        whole = whole.must("be calibrated for its samples' kind", _calibration_suits_samples)
    if "added_ids" in sections:
        whole = whole.must("have one row of its embedding for each id", _embedding_suits_ids)
    if "pairs" in sections:
        whole = whole.must("have its samples among its texts", _rows_suit_texts)
    if "held_out" in sections:
        whole = whole.must("have all that its advice needs, or no held-out scores", _advice_is_whole)
    return whole


def _advice_is_whole(content: Content) -> bool:
    if content.get("held_out") is None:
        return True
    attributes, titles = content["attributes"], len(content.get("titles", ()))
    if "loss_" in attributes:
        return titles == len(parts_of(attributes["loss_"]))
    whole = all(content.get(name) is not None for name in ("source", "names", "prior", "dual", "rarity"))
    views = [getattr(prior, "view", None) for _, prior in content["prior"].terms] if whole else []
    heights = {view.placement.shape[0] for view in views if type(view) is Terms}
    return whole and titles == len(views) and heights <= {len(attributes["ids_"])}


def _calibration_suits_samples(content: Content) -> bool:
    return bool(content["calibration"]["kind"] == content["samples"]["kind"])


def _embedding_suits_ids(content: Content) -> bool:
    ids = len(content["attributes"]["loss_"].ids) + len(content["added_ids"])
    dual, known = content["fitted"].get("dual"), len(content["attributes"]["loss_"].ids)
    suits = dual is None or dual.shape == (known, len(content["fitted"]["fallback"]))
    if (overlay := content.get("overlay")) is not None:
        answering = {0, *(without for without, model in content.get("fallbacks") or () if model)}
        suits = suits and set(overlay["without"]) <= answering
        suits = suits and np.sum(overlay["rows"] < known) == len(overlay["embedding"])
        suits = suits and np.sum(overlay["rows"] >= known) == ids - known
    return suits and ids == len(content["fitted"]["embedding"])


def _rows_suit_texts(content: Content) -> bool:
    rows, dual = content["samples"]["rows"], content.get("dual")
    if any(content.get(name) is not None for name in ("of_wholes", "mean")) and (
        dual is None or content.get("source") is None
    ):
        return False
    return bool(np.all((rows >= 0) & (rows < len(content.get("source") or rows))))
