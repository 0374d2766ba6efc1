"""Embedding learning (Dai, Shen and Wang, JASA 2022): embeddings and a classifier, learned together.

Only the names in `__all__` are public. Each is imported on first use, so TensorFlow is loaded only
for the Keras layer or a network.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

from el_keras._version import __version__
from el_keras.backend import numba_cache as _numba_cache

if TYPE_CHECKING:
    from el_keras import theory
    from el_keras.encoders.text_encoder import TextEncoder
    from el_keras.estimators.learners import EmbeddingClassifier, EmbeddingRegressor
    from el_keras.estimators.tabular import TableEmbeddingClassifier, TableEmbeddingRegressor
    from el_keras.estimators.text import TextEmbeddingClassifier
    from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
    from el_keras.io.databases import read_tables
    from el_keras.io.graphs import read_graph
    from el_keras.io.nodes import read_nodes
    from el_keras.losses import LLE, Context, EmbeddingLoss, Laplacian, Mixture, MultiWord, Ordinal, Transfer
    from el_keras.nn.callback import EmbeddingProjection
    from el_keras.nn.layer import ConstrainedEmbedding
    from el_keras.persistence.custom import register
    from el_keras.persistence.model_file import load, save
    from el_keras.plots import plot_embedding, plot_history, plot_path
    from el_keras.priors.base import Prior
    from el_keras.sources.features import Features
    from el_keras.sources.graph import Graph
    from el_keras.sources.source import Source
    from el_keras.sources.tables.source import Tables
    from el_keras.sources.texts import Texts

__all__ = [
    "LLE",
    "ConstrainedEmbedding",
    "Context",
    "EmbeddingClassifier",
    "EmbeddingClassifierCV",
    "EmbeddingLoss",
    "EmbeddingProjection",
    "EmbeddingRegressor",
    "EmbeddingRegressorCV",
    "Features",
    "Graph",
    "Laplacian",
    "Mixture",
    "MultiWord",
    "Ordinal",
    "Prior",
    "Source",
    "TableEmbeddingClassifier",
    "TableEmbeddingRegressor",
    "Tables",
    "TextEmbeddingClassifier",
    "TextEncoder",
    "Texts",
    "Transfer",
    "__version__",
    "load",
    "plot_embedding",
    "plot_history",
    "plot_path",
    "read_graph",
    "read_nodes",
    "read_tables",
    "register",
    "save",
    "theory",
]

_HOMES = {
    "sources.features": ["Features"],
    "priors.base": ["Prior"],
    "sources.graph": ["Graph"],
    "sources.source": ["Source"],
    "sources.tables.source": ["Tables"],
    "sources.texts": ["Texts"],
    "encoders.text_encoder": ["TextEncoder"],
    "losses": ["LLE", "Context", "EmbeddingLoss", "Laplacian", "Mixture", "MultiWord", "Ordinal", "Transfer"],
    "estimators.learners": ["EmbeddingClassifier", "EmbeddingRegressor"],
    "estimators.tuned": ["EmbeddingClassifierCV", "EmbeddingRegressorCV"],
    "estimators.tabular": ["TableEmbeddingClassifier", "TableEmbeddingRegressor"],
    "estimators.text": ["TextEmbeddingClassifier"],
    "io.databases": ["read_tables"],
    "io.graphs": ["read_graph"],
    "io.nodes": ["read_nodes"],
    "persistence.model_file": ["load", "save"],
    "persistence.custom": ["register"],
    "plots": ["plot_embedding", "plot_history", "plot_path"],
    "nn.layer": ["ConstrainedEmbedding"],
    "nn.callback": ["EmbeddingProjection"],
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("el_keras.theory")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"el_keras.{home}"), name)
    raise AttributeError(f"module 'el_keras' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


# Keras loads only the layers that are registered, so register ours whenever Keras is imported.
wrapt.register_post_import_hook(lambda _: import_module("el_keras.nn.layer"), "keras")
wrapt.register_post_import_hook(_numba_cache.provide, "numba")
