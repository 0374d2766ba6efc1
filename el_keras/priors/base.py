"""What every prior offers: a block of K, a product with K, the same prior over more items, a plain state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from el_keras._memory import BLOCK_ENTRIES, chunks
from el_keras.backend.products import multiply_dense, multiply_precisely, project_precisely
from el_keras.data.items import Items
from el_keras.linalg import selector
from el_keras.over_items import Coupled
from el_keras.priors.new_items import AtNew, NewItems

Operator = Callable[[np.ndarray], np.ndarray]

LARGEST_BLOCK = 15_000  # rows; it takes 900 MB in single precision
IN_CACHE = 2**16  # entries, for work that takes several passes


class Prior(Coupled):
    """A prior covariance K of the items' embeddings: which items should be alike.

    It stands for the embedding loss U(X) = tr(X' K^-1 X) / 2, and goes wherever a loss does. For one of
    your own, subclass this, pass the ids to `__init__` and write `block`. Add `get_config` to save it, and
    `extended` to score new items. K must be symmetric and positive semi-definite; its scale is free.

    Parameters
    ----------
    ids : sequence of hashable
        One for each row of K.

    Examples
    --------
    >>> class Alike(Prior):
    ...     def block(self, rows, columns):
    ...         return np.ones((len(rows), len(columns)))
    >>> Alike(["a", "b"]).product(np.array([[1.0], [2.0]])).tolist()
    [[3.0], [3.0]]
    """

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """K[rows, columns], as an array of shape (len(rows), len(columns)).

        Parameters
        ----------
        rows, columns : array of int
            Row numbers, which are positions in `ids`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define block(rows, columns).")

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """K @ weights. By default it is computed from blocks, leaving out the items whose weights are zero.

        Parameters
        ----------
        weights : array of shape (items, outputs)
            A row for each of `ids`.
        rows : array of int, optional
            Give only these rows of the product.
        """
        rows = np.arange(len(self.item_set)) if rows is None else rows
        used = np.flatnonzero(weights.any(axis=1))
        result = np.zeros((len(rows), weights.shape[1]))
        if len(used):
            for part in chunks(len(rows), len(used)):
                result[part] = self.block(rows[part], used) @ weights[used]
        return result

    def extended(self, new: NewItems) -> Prior:
        """The same prior over its items followed by the new ones. By default it knows nothing of those.

        Parameters
        ----------
        new : object
            `new.ids` lists the new items, `new.links` is the sparse matrix of their links to the known
            ones, and `new.features` is a list of `Features` that describe some or all of them. A known item
            whose data has changed is listed too, under a stand-in whose `.id` is its real id.
        """
        nothing = sparse.csr_array((len(new), len(self.item_set)))
        return Mapped.placed(self, nothing if new.earlier is None else new.earlier, new)

    def at_new(self, weights: np.ndarray) -> AtNew:
        """A function that gives K[new, known] @ weights. It keeps what all new items share."""

        def product(new: NewItems) -> np.ndarray:
            padded = np.pad(weights, ((0, len(new)), (0, 0)))
            return self.extended(new).product(padded, np.arange(len(weights), len(padded)))

        return product

    @property
    def needs_blocks(self) -> bool:
        """Whether a product has to compute the entries of K."""
        return type(self).product is Prior.product

    def holds_block(self, size: int) -> bool:
        """Whether `operator` on so many rows is best served by their dense block."""
        return self.column_cost == 0 and size <= LARGEST_BLOCK

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        """Multiplies by K[rows, rows] many times; in single precision if `rough` and that is faster."""
        if Prior.holds_block(self, len(rows)):
            block = symmetric_block(self, rows, np.float32 if rough else np.float64)
            return lambda weights: multiply_dense(block, weights)
        spread = selector(rows, len(self.item_set))
        if not rough:
            return lambda weights: self.product(spread @ weights, rows)
        spread = spread.astype(np.float32)
        return lambda weights: self.product(spread @ weights.astype(np.float32), rows)

    @property
    def column_cost(self) -> float:
        """The multiplications that one column of a block takes, if it has to be computed for all items."""
        return 0.0

    @classmethod
    def blocks(cls, priors: Sequence[Any], rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
        """The blocks of several priors of this class, for those that can share their work."""
        return (prior.block(rows, columns) for prior in priors)

    def widened(self, items: Items) -> Any:
        return Mapped(self, selector(self.item_set.positions_in(items), len(items)), items)


class Mapped(Prior):
    """M K M': each item's embedding is a weighted sum of the embeddings of another prior's items."""

    def __init__(self, prior: Prior, mapping: sparse.csr_array, items: Items) -> None:
        if mapping.shape != (len(items), len(prior.item_set)):
            raise ValueError(f"A mapping of shape {mapping.shape} does not fit its items.")
        self.prior, self.mapping, self.item_set = prior, mapping, items

    @classmethod
    def placed(cls, prior: Prior, placement: sparse.csr_array, new: NewItems) -> Mapped:
        """Each new item lies at these weights of the known ones."""
        known = sparse.eye_array(len(prior.item_set), format="csr")
        return cls(prior, sparse.vstack([known, placement], format="csr"), new.items)

    def __repr__(self) -> str:
        return repr(self.prior)

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self.mapping.T.tocsr()

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return next(self.blocks([self], rows, columns))

    @classmethod
    def blocks(cls, priors: Sequence[Any], rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Neighbouring priors under one mapping may share their work."""
        for _, group in groupby(priors, lambda prior: id(prior.mapping)):
            alike = list(group)
            left, right = alike[0].mapping[rows], alike[0].mapping[columns]
            first, second = np.unique(left.indices), np.unique(right.indices)
            if not len(first) or not len(second):
                yield from (np.zeros((len(rows), len(columns))) for _ in alike)
                continue
            for block in blocks_of([each.prior for each in alike], first, second):
                yield left[:, first] @ block @ right[:, second].T

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        wanted = self.mapping if rows is None else self.mapping[rows]
        if not len(used := np.unique(wanted.indices)):
            return np.zeros((wanted.shape[0], weights.shape[1]))
        return wanted[:, used] @ self.prior.product(self._transposed @ weights, used)

    def extended(self, new: NewItems) -> Prior:
        inner = self.prior.extended(new.seen_from(self.prior.item_set, self.mapping))
        return Mapped(inner, sparse.block_diag([self.mapping, sparse.eye_array(len(new))], "csr"), new.items)

    def at_new(self, weights: np.ndarray) -> AtNew:
        inner = self.prior.at_new(self._transposed @ weights)
        return lambda new: inner(new.seen_from(self.prior.item_set, self.mapping))

    @property
    def column_cost(self) -> float:
        return self.prior.column_cost

    def coupling(self) -> sparse.csr_array:
        inner = self.prior.coupling()
        return self.mapping @ (inner + sparse.eye_array(inner.shape[0])) @ self._transposed

    def get_config(self) -> dict[str, Any]:
        return {"prior": self.prior, "mapping": self.mapping, "items": self.item_set}


def variance_of(block: np.ndarray) -> float:
    """How far a square block lets its items differ: the mean variance around their mean. Rounding gives 0."""
    diagonal, mean = float(block.diagonal().mean(dtype=np.float64)), float(block.mean(dtype=np.float64))
    return diagonal - mean if diagonal - mean > 1e-4 * abs(diagonal) else 0.0


def gram_operator(factor: np.ndarray, rough: bool) -> Operator:
    """Multiplies by factor @ factor.T; unless `rough`, in double precision."""
    if rough:
        return lambda weights: factor @ (factor.T @ weights.astype(factor.dtype))
    return lambda weights: multiply_precisely(factor, project_precisely(factor, weights))


def symmetric_block(prior: Prior, rows: np.ndarray, dtype: Any) -> np.ndarray:
    """K[rows, rows], exactly symmetric, from a strip of its lower half at a time."""
    result = np.empty((len(rows), len(rows)), dtype)
    for part in chunks(len(rows), len(rows), 2 * BLOCK_ENTRIES):
        lower, strip = rows[part.start :], rows[part]
        (block,) = blocks_of([prior], lower, lower if len(strip) == len(lower) else strip)
        result[part.start :, part], result[part, part.start :] = block, block.T
        result[part, part] = (result[part, part] + result[part, part].T) / 2
    return result


def blocks_of(priors: Sequence[Prior], rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """Each prior's block in turn. Priors of one class are asked together."""
    streams = {
        kind: kind.blocks([prior for prior in priors if type(prior) is kind], rows, columns)
        for kind in dict.fromkeys(type(prior) for prior in priors)
    }
    for prior in priors:
        block = np.asarray(next(streams[type(prior)]))
        if block.shape != (len(rows), len(columns)):
            raise ValueError(
                f"Expected a block of shape {len(rows), len(columns)} from {prior!r}; received {block.shape}."
            )
        yield block
