"""What losses and priors share: each is fixed once built, and has a row for each of its items."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from el_keras.data.items import Items, as_list


class Fixed:
    """An object that does not change once built, so that copies can share what it has computed."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # scikit-learn's clones then share one factorisation

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, 0), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    def get_config(self) -> dict[str, Any]:
        """Plain values, arrays, graphs, losses and priors from which `from_config` rebuilds this object."""
        raise ValueError(
            f"{type(self).__name__} cannot be saved: give it a get_config method that returns the arguments "
            "of its constructor as a dict."
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        """Rebuild the object. By default this calls the constructor with `config` as its arguments.

        Parameters
        ----------
        config : dict
            What `get_config` returned.
        """
        return cls(**config)


class OverItems(Fixed):
    item_set: Items

    def __init__(self, ids: Any) -> None:
        listed = as_list(ids)
        self.item_set = Items(len(listed), listed)

    @property
    def ids(self) -> list[Any]:
        """The items, in the order of the rows."""
        return self.item_set.ids

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.item_set)} items)"


class Coupled(OverItems):
    """What losses and priors share: they tie items to each other."""

    def coupling(self) -> sparse.csr_array:
        """A matrix whose entries join the items that can influence each other. By default all can."""
        return star(np.arange(len(self.item_set)), len(self.item_set))

    @cached_property
    def component_labels(self) -> np.ndarray:
        """A number for each item; no label can influence an item with another number."""
        return connected_components(self.coupling(), directed=False)[1]

    def widened(self, items: Items) -> Any:
        """The same on a superset of its items, in their order."""
        raise ValueError(f"{self!r} can only be combined with sources of the same ids in the same order.")

    def on_items(self, items: Items) -> Any:
        return self if self.item_set is items or self.ids == items.ids else self.widened(items)


def star(rows: np.ndarray, size: int) -> sparse.csr_array:
    """Links from the first of `rows` to each of them."""
    return sparse.csr_array((np.ones(len(rows)), (np.repeat(rows[:1], len(rows)), rows)), (size, size))
