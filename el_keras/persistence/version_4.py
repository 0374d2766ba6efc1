"""Turns a model file of version 4, which held an estimator's attributes, into one that holds a `Model`."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.data.labels import Labels, class_samples
from el_keras.learn.matching import Written, as_source, check_sources
from el_keras.losses import Mixture
from el_keras.persistence.schema import TERM, Content
from el_keras.priors.kernels import Linear
from el_keras.priors.points import Given
from el_keras.sources.texts import Texts

_OF_THE_MODEL = (
    "additions_ best_params_ best_score_ constant_score_ cv_results_ embedding_ held_out_by_ "
    "held_out_column_ ids_ later_score_ loss_ output_names_ refit_due_ score_interval_ shares_ strength_ "
    "threshold_ tilt_"
)


def from_version_4(old: Content) -> Content:
    fallbacks = [each for _, each in old.get("fallbacks") or () if each]
    return {
        "estimator": old["estimator"],
        "parameters": old["parameters"],
        "attributes": {
            name: each for name, each in old["attributes"].items() if name not in _OF_THE_MODEL.split()
        },
        "points": [points for each in [old, *fallbacks] for points in each.get("points", ())],
        "model": _model(old),
    }


def _model(old: Content) -> Content:
    attributes, labels, history = old["attributes"], _labels(old), old.get("history")
    own = _of_texts(old, labels) if old["estimator"] == "TextEmbeddingClassifier" else _of_ids(old, labels)
    shares, kept, titles = dict(attributes.get("shares_", {})), old.get("kept"), old.get("titles", [])
    key_of = _keys(
        [*shares, *titles, *(title for each in kept["shares"] for title in each["by_title"])]
        if kept
        else [*shares, *titles]
    )
    threshold, fallbacks = attributes.get("threshold_"), old.get("fallbacks")
    return own | {
        "labels": labels,
        "calibration": old.get("calibration"),
        "validation": _validation(old),
        "shares": [(key_of[title], share) for title, share in shares.items()],
        "keys": [key_of[title] for title in titles],
        "strength": attributes.get("strength_", np.nan),
        "threshold": None if threshold is None else np.atleast_1d(threshold),
        "additions": attributes.get("additions_", {}),
        "selection": _selection(kept, key_of, own["predictor"]["loss"].item_set) if kept else None,
        "promised": history["promised"] if history and history["updated"] else None,
        "refit_due": attributes.get("refit_due_"),
        "fallbacks": fallbacks
        and [(without, _model(each) | {"fallbacks": None}) for without, each in fallbacks if each],
    }


def _labels(old: Content) -> Content:
    """The weights that the user gave were held apart, or before version 4 not at all."""
    samples, history = Labels(**old["samples"]), old.get("history") or {}
    class_weight, of_classes = old["parameters"].get("class_weight"), None
    if class_weight is not None and history:
        of_classes = np.ones(len(samples.names))
        of_classes[samples.codes] = samples.weights / history["weights"]
    elif class_weight is not None:
        of_classes = class_samples(samples.rows, samples.y, None, class_weight, samples.names).class_weights
    groups = history.get("groups")
    return old["samples"] | {
        "groups": None if groups is None else np.fromiter(groups, object, len(groups)),
        "times": history.get("times"),
        "class_weights": of_classes,
        "output_names": old["attributes"].get("output_names_"),
    }


def _of_ids(old: Content, labels: Content) -> Content:
    """The scores were held as an embedding, of the fitted and the added items alike."""
    loss, fitted, overlay = old["attributes"]["loss_"], old["fitted"], old.get("overlay")
    size, dual, terms = len(loss.item_set), fitted.get("dual"), []
    if dual is not None:
        terms = [("process", {"prior": loss.prior, "dual": dual})]
        terms += [("mean", fitted["mean"])] if fitted.get("mean") else []
        terms += [("head", fitted["trees"] | {"labels": labels})] if fitted.get("trees") else []

    def values_of(embedding: np.ndarray) -> np.ndarray:
        return embedding if dual is None else embedding @ fitted["head"][0]

    whole = values_of(fitted["embedding"])
    values, unreachable = whole[:size].copy(), fitted["unreachable"][:size].copy()
    rows = np.arange(size, len(whole)) if overlay is None else overlay["rows"]
    if overlay is not None:
        values[rows[rows < size]] = values_of(overlay["embedding"])
        unreachable[rows[rows < size]] = overlay["unreachable"]
    given = old["parameters"].get("graph_or_losses")
    return {
        "sources": [Written(loss)]
        if given is None
        else [as_source(each, loss.item_set) for each in check_sources(given)],
        "predictor": {
            "loss": loss,
            "values": values,
            "layers": fitted["head"],
            "unreachable": unreachable,
            "baseline": fitted["fallback"],
            "terms": terms,
            "dual": dual,
            **{name: fitted[name] for name in ("objective", "duality_gap", "history")},
        },
        "batch": _batch(None, old["added_ids"]) | (old.get("batch") or {}),
        "placed": {
            "rows": rows,
            "values": whole[rows],
            "unreachable": fitted["unreachable"][rows],
            "without": 0 * rows if overlay is None else overlay["without"],
        },
    }


def _of_texts(old: Content, labels: Content) -> Content:
    """The fitted texts' scores were not held. Files before version 3 lack the texts too."""
    attributes, dual, source = old["attributes"], old.get("dual"), old.get("source")
    if source is None:
        size = int(labels["rows"].max()) + 1
        source = Texts([""] * size)
        nothing = Given(source.item_set, np.zeros((size, 1), np.float32), sparse.csr_array((size, 0)))
        loss = Mixture([(1.0, Linear(nothing))], 0.0)
    else:
        loss, source = Mixture(old["prior"].terms, 0.0), copy.copy(source)
        source.item_set = old["names"]
    words = {
        "vocabulary": attributes["ids_"],
        "embedding": attributes["embedding_"],
        "tilt": attributes["tilt_"],
    }
    terms = [("words", words | {name: old.get(name) for name in ("rarity", "pairs", "spelling")})]
    _, bags, embedding = TERM.restored(terms[0]).bags(source.texts)
    values = bags @ embedding
    if old.get("of_wholes") is not None:
        terms.append(("process", {"prior": old["of_wholes"], "dual": sparse.csr_array(dual)}))
        values += old["of_wholes"].product(dual)
    if old.get("mean") is not None:
        terms.append(("mean", old["mean"]))
        values += TERM.restored(terms[-1]).at(np.arange(len(values)))
    values[~source._is_informed] = 0
    return {
        "sources": [source],
        "predictor": {
            "loss": loss,
            "values": values,
            "layers": [np.eye(values.shape[1]), old["intercepts"]],
            "unreachable": ~values.any(axis=1),
            "baseline": Labels(**labels).mean,
            "terms": terms,
            "dual": None if dual is None else sparse.csr_array(dual),
            "objective": np.nan,
            "duality_gap": np.nan,
            "history": [],
        },
        "batch": _batch(source.item_set, []),
        "placed": None,
    }


def _batch(known: Items | None, added: list[Any]) -> Content:
    rows = dict.fromkeys(("moved", "starts", "ends"), np.zeros(0, np.intp))
    return {"known": known, "added": added, "weights": np.zeros(0), "tables": [], **rows}


def _validation(old: Content) -> Content:
    attributes, held_out, beats_constant = old["attributes"], old.get("held_out"), None
    if held_out is not None:
        covers = old.get("history") is not None and "fitted" in old
        held_out = held_out | {"covers_unreachable": covers, "units": held_out["copies"]}
        beats_constant = held_out.pop("beats_constant", None)
        del held_out["copies"]
    results = attributes.get("cv_results_", {})
    columns = [
        results.get("loss", results.get("shares", ())),
        *(results.get(name, ()) for name in ("strength", "score", "deviance")),
    ]
    return {
        "estimate": {
            "score": attributes.get("best_score_", np.nan),
            "interval": attributes.get("score_interval_", (np.nan, np.nan)),
            "constant_score": attributes.get("constant_score_", np.nan),
            "beats_constant": beats_constant,
        },
        "held_out": held_out,
        "by": attributes.get("held_out_by_", "item"),
        "column": attributes.get("held_out_column_"),
        "later_score": attributes.get("later_score_", np.nan),
        "tried": [
            dict(zip(("loss", "strength", "score", "deviance"), line, strict=True))
            for line in zip(*columns, strict=True)
        ],
    }


def _keys(titles: Iterable[str]) -> dict[str, Content]:
    """A part was known by its title: "source: kernel", "source over links: kernel", or a loss's repr."""
    found: dict[str, Content] = {}
    for title in dict.fromkeys(titles):
        if own := re.match(r"(\w+)\(\d", title):
            number = sum(key["title"].startswith(own[0][:-1]) for key in found.values()) + 1
            kernel = own[1] if number == 1 else f"{own[1]} {number}"
            found[title] = {"source": "", "kernel": kernel, "graph": "", "title": title}
        else:
            source, _, kernel = title.rpartition(": ")
            over = re.fullmatch(r"(.*) over (links(?: \d+)?)", source)
            source, graph = over.groups() if over else (source, "")
            found[title] = {"source": source, "kernel": kernel, "graph": graph, "title": ""}
    return found


def _selection(kept: Content, key_of: dict[str, Content], items: Items) -> Content | None:
    if not (kept["shares"] or kept["others"]):
        return None
    weights = []
    for each in kept["shares"]:
        shares, rows = (
            [(key_of[title], share) for title, share in each["by_title"].items()],
            items.find(each["chosen_by"]),
        )
        weights.append(
            {
                "shares": shares,
                "noise": each["noise"],
                "chosen_by": rows[rows >= 0],
                "mean_weight": each.get("mean_weight", 0.0),
            }
        )
    return {
        "weights": weights,
        "self_training": "self-training" in kept["additions"],
        "supervised": bool(set(kept["additions"]) - {"self-training", "head"}),
        **{name: kept[name] for name in ("others", "variants", "items", "labels")},
    }
