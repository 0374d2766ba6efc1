"""The comparison that `el-keras evaluate` runs on a user's own sources and labels."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from el_keras.data.items import Items
from el_keras.data.labels import class_samples
from el_keras.evaluation import graph_methods, node_inputs
from el_keras.evaluation.boosting import gradient_boosting
from el_keras.evaluation.comparison import Comparison, Method, Outcome, Resources, constant
from el_keras.evaluation.protocol import Apart, Known
from el_keras.evaluation.runner import fingerprint
from el_keras.learn.matching import items_of
from el_keras.learn.structure import (
    found_structure,
    given_structure,
    timed_structure,
    times_of,
    with_structure,
)
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph, widened
from el_keras.sources.tables.source import Tables
from el_keras.sources.tables.summaries import Rows
from el_keras.sources.tables.summarising import summaries_of

CATEGORIES, RANK, NEIGHBOURS = 32, 128, 10


def comparison(
    sources: Sequence[Graph | Features | Tables],
    ids: Sequence[Hashable],
    y: Any,
    groups: Any = None,
    time: Any = None,
) -> Comparison:
    """`y` holds the classes of the items `ids`, which are held out as `fit` holds them out.

    Ours weighs its sources itself. The rivals get the sum of the graphs, and the features as one matrix.
    """
    items = items_of(sources)
    graphs = [widened(source, items) for source in sources if isinstance(source, Graph)]
    samples = class_samples(items.rows(ids), y)
    # Preparing finds the columns of related tables that hold the labels, which the rivals must not see.
    features = [
        source._prepared(items, samples) if isinstance(source, Tables) else source
        for source in sources
        if not isinstance(source, Graph)
    ]
    structure = given_structure(with_structure(samples, groups, time))
    if (times := times_of(sources, items, samples)) is not None:
        structure = timed_structure(times, samples, structure)
    structure = structure or found_structure(sources, items, samples)[0]
    splitter = None if structure.by == "item" else Apart(structure)

    ours = partial(graph_methods.embedding_learner, sources=partial(_given, list(sources)))
    table: dict[str, Method] = {"el-auto": ours, "constant": constant}
    table["label-spreading"] = graph_methods.label_spreading if graphs else _spreading_among_nearest
    if graphs:
        table["spectral-logistic"] = graph_methods.spectral_logistic
    attributes = np.hstack([matrix_of(each, items) for each in features]) if features else None
    if features:
        table |= {"attributes-logistic": _logistic, "gradient-boosting": gradient_boosting}

    content = [*(graph.weights for graph in graphs), samples.rows, samples.targets, None]
    content += [attributes, [_cells(each) for each in features]] if features else []
    content += [structure.by, structure.codes, structure.horizon] if splitter else []
    settings = {"data_fingerprint": fingerprint(*content), "classes": np.asarray(samples.classes).tolist()}
    links = sum((graph.weights for graph in graphs), sparse.csr_array((len(items), len(items))))
    resources = Resources(Graph(links, items.ids), attributes=attributes)
    return Comparison("evaluation", resources, samples, table, settings, splitter)


def _given(sources: list[Any], resources: Resources) -> list[Any]:
    return sources


def _cells(features: Any) -> str:
    """Ours reads the table itself, which may differ where the rivals' matrix does not."""
    if isinstance(features, Tables):
        cells = (pd.util.hash_pandas_object(frame).to_numpy() for frame in features.tables.values())
        return fingerprint(str(features), *cells)
    table = features.table
    return fingerprint(table if sparse.issparse(table) else table.to_csv())


def matrix_of(features: Any, items: Items) -> np.ndarray:
    """The usual encoding as numbers, with a row for each of `items`. One without features gets the mean."""
    columns = np.hstack([np.zeros((len(features), 1)), *_encoded(features)])
    matrix = np.tile(columns.mean(axis=0), (len(items), 1))
    matrix[items.rows(features.ids)] = columns
    return matrix


def _encoded(features: Any) -> Iterator[np.ndarray]:
    if isinstance(features, Tables):  # the items' own columns, and the aggregates of their related rows
        if features._features is not None:
            yield from _encoded(features._features)
        for summary in summaries_of(Rows(features.database), np.arange(len(features))):
            yield from (values[:, None] for values in summary.numbers.values())
        return
    if sparse.issparse(features.table):
        yield node_inputs.leading(node_inputs.weighted(features.table), 4, RANK)
        return
    for name, column in features.table.items():
        if name in features.text:
            texts = column.fillna("").astype(str).tolist()
            terms = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
            if any(map(str.strip, texts)):
                yield node_inputs.leading(terms.fit_transform(texts), 4, RANK)
            for encoder in features.encoders:
                yield encoder.encode(texts)
        elif column.dtype.kind in "biufmM":
            if column.dtype.kind in "mM":
                column = (column - column.min()) / pd.Timedelta(days=1)
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)[:, None]
            yield SimpleImputer(
                strategy="median", add_indicator=True, keep_empty_features=True
            ).fit_transform(values)
        else:
            words = np.array([[str(value)] for value in column])
            yield OneHotEncoder(max_categories=CATEGORIES, sparse_output=False).fit_transform(words)


def _logistic(resources: Resources, known: Known) -> Outcome:
    return graph_methods.logistic_regression(known, {"attributes": node_inputs.dense_attributes(resources)})


def _spreading_among_nearest(resources: Resources, known: Known) -> Outcome:
    """Without links, on the graph that joins each item to those of the nearest attributes."""
    attributes = node_inputs.dense_attributes(resources)
    count = min(NEIGHBOURS, len(attributes) - 1)
    nearest = resources.get("nearest", lambda _: Graph.from_features(attributes, n_neighbors=count))
    return graph_methods.label_spreading(Resources(nearest), known)
