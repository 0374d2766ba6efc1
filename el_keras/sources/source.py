"""What the learner asks of any kind of data about its items."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.over_items import OverItems

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.sources.batch import Batch
    from el_keras.sources.features import Features
    from el_keras.sources.graph import Graph
    from el_keras.sources.parts import Parts


class Size(NamedTuple):
    """What a source brings to a fit, for the estimate of its memory."""

    links: int = 0
    cells: int = 0
    characters: int = 0
    columns: int = 0  # that may be averaged over links


class Traits(NamedTuple):
    """For each of a source's items, a number that it shares with the items that agree with it in everything,
    and the chance that another item does so by accident."""

    codes: np.ndarray
    chance: np.ndarray


class Times(NamedTuple):
    """When each item is asked about, NaN if it has no time, and how much later its label is known."""

    values: np.ndarray
    horizon: float = 0.0
    dated: bool = False  # whether the values are seconds since 1970, and no plain numbers

    def past(self, labelled: np.ndarray) -> np.ndarray:
        """The items that were known at the last of these labels. Only they may shape a fit."""
        earlier = ~(self.values >= np.nanmax(self.values[labelled]))
        return np.union1d(np.flatnonzero(earlier), labelled)


class Source(OverItems):
    """Something known about the items, from which the learner takes parts of U.

    For a kind of your own, subclass this, pass the ids to `__init__` and write `add_parts`. Add `get_config`
    to save a model that has it.

    Parameters
    ----------
    ids : sequence of hashable
        The items that this source knows. They are matched with those of other sources by id.

    Examples
    --------
    >>> import el_keras as el
    >>> class Hours(Source):
    ...     def __init__(self, ids, hours):
    ...         super().__init__(ids)
    ...         self.turns = 2 * np.pi * np.asarray(hours) / 24
    ...     def add_parts(self, parts):
    ...         parts.add_points("hour", self, np.column_stack([np.sin(self.turns), np.cos(self.turns)]))
    >>> hours = np.arange(48) / 2
    >>> model = el.EmbeddingClassifierCV(Hours(range(48), hours))
    >>> model = model.fit(range(0, 48, 2), abs(hours[::2] - 12) > 6)
    >>> model.predict([47, 25]).tolist()
    [True, False]
    """

    def __len__(self) -> int:
        return len(self.item_set)

    def add_parts(self, parts: Parts) -> None:
        """Offer the learner some ways in which items may be alike.

        Parameters
        ----------
        parts : object
            `parts.add(name, how, prior)` takes a `Prior`. `parts.add_points(name, self, array)` takes a row
            of numbers for each of `ids`, which are compared in several ways, and also averaged over the links
            of other sources. `parts.add_graph(name, graph)` takes a `Graph`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define add_parts(parts).")

    def _prepared(self, items: Items, labels: Labels | None) -> Source:
        """This source as a fit on these items may use it. `labels` are the labels, if there are any yet."""
        return self

    def _size(self) -> Size:
        return Size()

    def _times(self) -> Times | None:
        """None unless what it says of an item is as of that item's time. Labels are then held out by it."""
        return None

    def _traits(self) -> Traits | None:
        """None if the source cannot tell which items are copies."""
        return None

    def _attributes(self) -> pd.DataFrame | None:
        """A row for each item, with the columns that might hold its time or its group."""
        return None

    def _components(self) -> np.ndarray | None:
        """A number for each item, which it shares with all that it is linked to, however far."""
        return None

    def _informed(self) -> np.ndarray:
        """True for each of its items of which it says anything."""
        return np.ones(len(self), bool)

    @cached_property
    def _is_informed(self) -> np.ndarray:
        return self._informed()

    def _informed_of(self, ids: Sequence[Hashable]) -> np.ndarray:
        """The same for any ids, also those that it lacks."""
        informed = np.array([item in self.item_set for item in ids], bool)
        if informed.any():
            informed[informed] = self._is_informed[self.item_set.rows([i for i in ids if i in self.item_set])]
        return informed

    def _captions(self, ids: Sequence[Hashable]) -> list[str]:
        """For each id a title or a text by which a person would know the item, or else nothing."""
        return [""] * len(ids)

    # What arrives after a fit.

    _opaque = False  # true for a loss or a prior, which may read any of a batch's links and tables

    @property
    def _graph(self) -> Graph | None:
        """The graph that a batch's links add to."""
        return None

    @property
    def _table(self) -> Features | None:
        """The table that a batch's rows add to."""
        return None

    def _with(self, batch: Batch) -> Any:
        """This source with the batch's links and rows."""
        return self

    def _on(self, graph: Graph) -> Any:
        """This source with another graph for its `_graph`."""
        return graph

    def _after(self, earlier: Source, allow_missing: bool) -> Source:
        """This source as it may take the place of an earlier one of its kind."""
        return self

    _numbered = False  # true where the ids are only the numbers of the rows

    def _contents(self) -> pd.DataFrame | None:
        """A row for each item, by which it is known again if it has no id. None unless this is a table."""
        return None

    def _with_earlier(self, earlier: Any, names: Mapping[Hashable, Hashable]) -> Source:
        """This source with all that an earlier one has beyond it. `names` has today's id for each of then."""
        raise ValueError(f"The earlier items cannot be added to {self!r}; give it in full.")


def traits_of_rows(matrix: sparse.csr_array) -> Traits:
    """Rows with under three entries may well agree by chance."""
    projected = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    return Traits(pd.factorize(projected)[0], np.diff(matrix.indptr) < 3)
