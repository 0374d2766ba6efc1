"""The losses that tuning tries when it is given a graph. One list serves every graph."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from el_keras.losses import LLE, Context, EmbeddingLoss, Laplacian, Transfer
from el_keras.losses.covariance import Similarity
from el_keras.sources.graph import Graph, widened
from el_keras.sources.items import Items

CONTEXT_LIMIT = 100_000  # above this many items the context loss has to be asked for
SHARPNESS = (1.5, 0.75)


def named_losses(name: str, graph: Graph) -> list[EmbeddingLoss]:
    if name == "context":
        return [Context(graph, sharpness=sharpness) for sharpness in SHARPNESS]
    return [LLE(graph) if name == "lle" else Laplacian(graph, normalized=True)]


def default_losses(graph: Graph) -> list[EmbeddingLoss]:
    names = ["laplacian", "lle"] + ["context"] * (len(graph) <= CONTEXT_LIMIT)
    return [loss for name in names for loss in named_losses(name, graph)]


def candidate_losses(sources: Any) -> list[EmbeddingLoss]:
    """Each graph's default losses, and each loss as it is, all on the union of their items."""
    listed = list(sources) if isinstance(sources, Sequence) else [sources]
    if not listed or not all(isinstance(source, Graph | EmbeddingLoss) for source in listed):
        raise ValueError(
            f"Expected an el.Graph, an embedding loss, or a list of them; received {type(sources).__name__}."
        )
    items = reduce(Items.union, (source.item_set for source in listed))
    losses: list[EmbeddingLoss] = []
    for source in listed:
        if isinstance(source, Graph):
            losses += default_losses(source if source.ids == items.ids else widened(source, items))
        else:
            losses.append(source.on_items(items))
    return losses


def linear_form(loss: EmbeddingLoss) -> EmbeddingLoss:
    """For a linear model, a transfer loss is a kernel on its vectors, which can be tuned and mixed."""
    return Similarity(loss) if isinstance(loss, Transfer) else loss
