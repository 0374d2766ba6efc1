"""Related tables, checked once."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from el_keras.data.items import Items
from el_keras.sources.features import Features
from el_keras.sources.parts import Parts
from el_keras.sources.source import Size, Source, Times
from el_keras.sources.tables.arguments import said_schema
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.frames import as_frame
from el_keras.sources.tables.ids import ids_of, index_keys, subject_columns
from el_keras.sources.tables.outcomes import check_horizon, with_labels_hidden
from el_keras.sources.tables.schema import DATES, STEPS, TEXTS, Schema
from el_keras.sources.tables.settling import settled
from el_keras.sources.tables.summary import summary_of

if TYPE_CHECKING:
    from el_keras.data.labels import Labels


class Tables(Source):
    """Tables that name each other's rows by keys, such as customers, orders and products.

    The rows of one table are the items. They are compared by the rows that keys lead to, with nothing to
    join or aggregate by hand. If the items' table has a time, each item is a question asked at that time:
    it sees only earlier rows, and labels are held out by time. Print it to see what was inferred.

    Parameters
    ----------
    tables : dict of DataFrame
        By name. Strings are read as `Features` reads them, and a named index is a column.
    items : str
        The table whose rows are labelled. Their ids are its key, or else its index.
    keys : dict, optional
        A table's key: a column, a list of them, or None if it has none. Else it is a named index, or a
        column named "id" or after the table.
    links : dict, optional
        Such as {"orders.customer_id": "customers"}, or {"lines.shop,number": "orders"} for a key of two
        columns; None says that a column is no link. Others are inferred from the values, with the help
        of the names. A target that is not among `tables` gets a row for each value that names it.
    times : dict, optional
        The column that says when each row of a table came to be known, or None if all always were. Else a
        table's column of dates is taken, or the time of the event that its rows detail.
    outcomes : list of str, optional
        Columns of `items` that arrive with the label. An item never sees its own, and sees those of earlier
        items. A column that holds the labels is one without being named.
    horizon : str, timedelta or number, optional
        How long after an item's time its label is known, such as "90 days" or "3 months". Later items wait
        so long for its outcomes, and so long a gap is left before each held-out label. Items that name the
        same row at several times need one; 0 says that a label is known at once.
    zone : str, optional
        Such as "Europe/Oslo": the time zone of the times that have none, if others have one.

    Examples
    --------
    >>> customers = pd.DataFrame({"customer_id": [1, 2], "town": ["Ghent", "Oslo"]})
    >>> orders = pd.DataFrame({"customer_id": [1, 1, 2], "amount": [5.0, 7.5, 3.0]})
    >>> print(Tables({"customers": customers, "orders": orders}, items="customers"))
    customers: 2 items; key customer_id; categories: town
    orders: 3 rows; numbers: amount
      orders.customer_id links to customers
    """

    _reference: np.ndarray | None = None  # the items that were known at the last label; None for all
    _said: Schema | None = None  # the arguments, for what an earlier model's schema has not settled

    def __init__(
        self,
        tables: Mapping[str, Any],
        items: str,
        *,
        keys: Mapping[str, Any] | None = None,
        links: Mapping[Any, Any] | None = None,
        times: Mapping[str, str | None] | None = None,
        outcomes: Sequence[str] | str = (),
        horizon: Any = None,
        zone: str | None = None,
    ) -> None:
        for argument, value in {"tables": tables, "keys": keys, "links": links, "times": times}.items():
            if not isinstance(value, Mapping) and (value is not None or argument == "tables"):
                raise ValueError(f"Expected a dict for {argument}; received {type(value).__name__}.")
        hidden = [outcomes] if isinstance(outcomes, str) else list(outcomes if outcomes is not None else ())
        frames = {str(name): as_frame(str(name), table) for name, table in tables.items()}
        keys = index_keys(tables) | dict(keys or {})
        self._said = said_schema(frames, items, keys, links or {}, times or {}, hidden, horizon, zone)
        self.database = settled(self._said, frames)
        ids = ids_of(self.database, tables)
        self.item_set = Items(len(ids), ids)

    @classmethod
    def _of(cls, database: Database, ids: Any) -> Self:
        tables = cls.__new__(cls)
        tables.database, tables.item_set = database, Items(len(database.frames[database.items]), ids)
        return tables

    def __repr__(self) -> str:
        return f"Tables({len(self)} items of {self.database.items!r}, {len(self.database.frames)} tables)"

    def __str__(self) -> str:
        return "\n".join(summary_of(self.database))

    @property
    def schema(self) -> Schema:
        """The keys, links, times and types that were settled, as a value that can be compared."""
        return self.database.schema

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Copies of the tables as they were read. That of the items is indexed by their ids."""
        frames = {name: frame.copy() for name, frame in self.database.frames.items()}
        frames[self.database.items].index = pd.Index(self.ids, tupleize_cols=False)
        return frames

    def with_tables(self, tables: Mapping[str, Any]) -> Tables:
        """Newer tables, read by the schema of these. Further ones are left out.

        Parameters
        ----------
        tables : dict of DataFrame
            With every table and column that these have.
        """
        frames = {}
        for name, types in self.schema.types.items():
            if name not in tables:
                raise ValueError(f"The new tables lack {name!r}; they are {list(tables)}.")
            frame = as_frame(name, tables[name])
            absent = [each for each in self.schema.needed(name) if each not in frame]
            if absent:
                raise ValueError(f"The new table {name!r} lacks the columns {absent[:8]}.")
            frames[name] = frame.reindex(columns=list(types))
        database = settled(self.schema, frames)
        return self._of(database, ids_of(database, tables))

    def with_ids(self, ids: Any) -> Self:
        """The same tables with other names for the items, such as those that another source has.

        Parameters
        ----------
        ids : sequence of hashable
            One for each row of the items' table.
        """
        tables = self._of(self.database, ids)
        tables._said = self._said
        return tables

    def add_parts(self, parts: Parts) -> None:
        # Polars takes a while to load, and only a fit needs it.
        from el_keras.sources.tables.bag_parts import Placing, add_bag_parts
        from el_keras.sources.tables.graph_parts import add_graph_parts
        from el_keras.sources.tables.summaries import Rows

        reference = np.arange(len(self)) if self._reference is None else self._reference
        rows, placing = Rows(self.database), Placing(self.item_set, parts.items, reference)
        parts.plan.begin("Following the keys")
        if self._features is not None:
            self._features.add_parts(parts)
        add_bag_parts(parts, rows, placing)
        if not self.database.timed:
            add_graph_parts(parts, rows, placing)

    @cached_property
    def _features(self) -> Features | None:
        """The own attributes of items without a time. Its scales come from all items."""
        if self.database.timed or (table := self._own_columns()).empty:
            return None
        worded = {
            name: kind
            for name, kind in self.database.worded.get(self.database.items, {}).items()
            if name in table
        }
        texts = [name for name, kind in worded.items() if kind == TEXTS]
        return Features.unchecked(table.astype(dict.fromkeys(worded, object)), self.ids, texts)

    def _own_columns(self) -> pd.DataFrame:
        database = self.database
        names = [name for name in database.attributes(database.items) if name not in database.outcomes]
        return database.frames[database.items][names]

    def _prepared(self, items: Items, samples: Labels | None) -> Self:
        if samples is None:
            return self
        row_of = np.full(len(items), -1)
        row_of[self.item_set.positions_in(items)] = np.arange(len(self))
        own = samples.take(row_of[samples.rows] >= 0)
        rows, prepared = row_of[own.rows], copy.copy(self)
        if not len(rows):
            return self
        prepared.database = with_labels_hidden(self.database, rows, own)
        vars(prepared).pop("_features", None)
        if (times := self._times()) is not None:
            labelled = rows[own.weights > 0] if own.weights.any() else rows
            check_horizon(prepared.database, labelled)
            prepared._reference = times.past(labelled)
        elif prepared._features is not None:
            prepared._features = prepared._features._prepared(items, samples)
        return prepared

    def _after(self, earlier: Source, allow_missing: bool) -> Source:
        assert isinstance(earlier, Tables)
        before, now = earlier.schema, self.schema
        if now.items != before.items:
            raise ValueError(f"The model's items are the rows of {before.items!r}; received {now.items!r}.")
        frames = self.database.given
        absent = [
            f"{table}.{name}"
            for table in before.types
            for name in before.needed(table)
            if name not in frames.get(table, ())
        ]
        if absent and not allow_missing:
            raise ValueError(
                f"The new tables lack {absent[:8]}, which the model was fitted with. Add them, with the "
                "links that reach them, or do without them with allow_missing=True."
            )
        for table, types in before.types.items():  # what is absent is all gaps
            frame = frames.get(table, earlier.database.frames[table][:0])
            frames[table] = frame.reindex(columns=list(dict.fromkeys([*types, *frame])))
        for table, time in now.times.items():
            if time and time.zone and now.types[table][str(time.column)] == DATES:
                zoned = frames[table][time.column].dt.tz_localize("UTC").dt.tz_convert(time.zone)
                frames[table] = frames[table].assign(**{str(time.column): zoned})
        # The types that strings were read as cannot be told from the frames any more.
        worded = {table: self.database.worded[table] for table in now.types}
        database = settled(before.under(self._said or now), frames, worded)
        key = database.keys.get(now.items)
        return self._of(
            database, ids_of(database, {}) if key not in (None, now.keys.get(now.items)) else self.ids
        )

    @property
    def _numbered(self) -> bool:  # type: ignore[override]
        keyless = self.database.items not in self.database.keys
        return keyless and all(str(item) == str(row) for row, item in enumerate(self.ids))

    def _contents(self) -> pd.DataFrame:
        """What each item names and its time; where those repeat, its attributes too."""
        own = self.database.frames[self.database.items]
        subjects = own[subject_columns(self.database)].astype("category")
        if subjects.empty or subjects.duplicated().any():
            return subjects.join(self._own_columns())
        return subjects

    def _captions(self, ids: Sequence[Any]) -> list[str]:
        own, worded = self._own_columns(), self.database.worded.get(self.database.items, {})
        if not (names := [name for name in worded if name in own]):
            return [""] * len(ids)
        return Features.unchecked(own[names[:2]].astype(object), self.ids, names[:2])._captions(ids)

    def _times(self) -> Times | None:
        database = self.database
        dated = all(time.encoding != STEPS for time in self.schema.times.values() if time)
        return Times(database.times[database.items], database.horizon, dated) if database.timed else None

    def _size(self) -> Size:
        return Size(cells=sum(frame.size for frame in self.database.frames.values()))

    def _attributes(self) -> pd.DataFrame | None:
        database = self.database
        if database.timed:
            return None
        texts = [name for name, kind in database.worded.get(database.items, {}).items() if kind == TEXTS]
        named = {
            str(link): np.where(link.rows < 0, np.nan, link.rows)
            for link in database.links_from(database.items)
        }
        return (
            self._own_columns()
            .drop(columns=texts, errors="ignore")
            .assign(**{name: pd.Categorical(rows) for name, rows in named.items()})
        )

    def get_config(self) -> dict[str, Any]:
        return {"schema": self.schema, "tables": self.database.given, "ids": self.ids}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tables:
        return cls._of(Database.of(config["schema"], config["tables"]), config["ids"])
