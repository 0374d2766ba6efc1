"""Related tables, checked once."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from el_keras.data.items import Items
from el_keras.sources.features import Features
from el_keras.sources.parts import Parts
from el_keras.sources.source import Size, Source, Times, Traits
from el_keras.sources.tables.arguments import said_schema
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.dates import overlapping, period_of
from el_keras.sources.tables.frames import as_frame
from el_keras.sources.tables.ids import ids_of, index_keys, subject_columns
from el_keras.sources.tables.newer import as_given, read_like, with_earlier_rows
from el_keras.sources.tables.outcomes import check_horizon, with_labels_hidden
from el_keras.sources.tables.questions import (
    ANSWER,
    about_questions,
    asked_again,
    check_history,
    question_ids,
    question_of,
    warn_of_hindsight,
    with_questions,
)
from el_keras.sources.tables.schema import STEPS, TEXTS, Schema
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
        columns, or {"staff.boss": "staff.email"} for another unique column. None says that a column is no
        link. Others are inferred from the values, with the help of the names. A target that is not among
        `tables` gets a row for each value that names it.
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

    Notes
    -----
    Primary keys are compared exactly at any length, and 7, 7.0 and "7" are one key. Case and trailing blanks
    count only if they tell two keys apart. A repeated key is an error, unless the table is a history, such as
    each team's seasons. Rows with an empty or dangling foreign key are counted and kept.

    Foreign keys are inferred as follows:

    - Strings or scattered numbers that match another table's keys are a foreign key, whatever their name.
    - Counting numbers must be named after the table or its key, as `to_customer_id` or `o_custkey` are. Under
      another name they are an error that asks, if they fill a table's keys or are the only way to it.
    - A column that is named after a table, but of which under half matches, is an error.
    - Any other column such as `store_id` implies a table with a row for each value, if its values repeat.

    Time columns are inferred as follows:

    - The items' time is a column named like `date` or `order_date`, or with a `horizon` their only date. A
      date of birth or of signing up is not taken, and any other likely column is an error that asks. With a
      `horizon`, finding no time is an error.
    - A table of events takes its only date, or the one named like `created_at`.
    - A detail table, such as an order's lines, takes the time of its event. So if the orders are the items,
      an order does not see its own lines; `times={"lines": None}` shows all lines to all items.
    - A lookup table takes its latest date that precedes all rows which refer to the row. Without such a date,
      it counts as always known.

    Dates, timestamps, `20240131` and "2024-01" are recognised by their values. Years, `202401` and counts
    since 1970 need a name that suggests a time, or `times`. So do plain numbers such as a week's, and then
    all times must be such numbers. `9999-12-31`, `0001-01-01`, `infinity` and zero dates are missing values,
    and a row with a missing time is never seen. Times are compared by the clock of one zone, so their order
    may be wrong within the hour that repeats when summer time ends.

    For items without a time, the keys also give a graph, unless it would have over 2.5 million edges.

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
    _summarised = False  # whether the parts that a fit took from these can place the items of newer tables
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
    def _of(cls, database: Database, ids: Any, said: Schema | None = None) -> Self:
        tables = cls.__new__(cls)
        tables._said = said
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

    def ask(
        self,
        question: str,
        *,
        of: str,
        horizon: Any,
        among: str | None = None,
        every: Any = None,
        now: Any = None,
    ) -> Tables:
        """Tables whose items are a question about the future of each of these items, on past dates and now.

        Their `labels` are the answers that are known, and `open` are the questions that are asked now. An id
        is the item's key and the date, such as "17|2025-04-01".

        Parameters
        ----------
        question : str
            An SQL aggregate over an item's rows of `of` from the date up to, but without, the date plus
            `horizon`, such as "count(*) = 0" or "sum(amount)". A truth value gives classes, and a number
            values. Without any row, counts and sums are 0, and other aggregates give no label.
        of : str
            A timed table that links to the items, also through others. Where it does so in several ways,
            name the first link, as in "ratings.rater".
        horizon : str, timedelta or number
            Such as "90 days" or "3 months"; a number if the times are numbers.
        among : str, optional
            An SQL aggregate over the `horizon` before the date, which is true for the items to ask about. By
            default those are all that have an earlier row of `of`.
        every : str, timedelta, number or list of dates, optional
            The period between the past dates, or these themselves. By default the horizon, or a third or a
            ninth of it where the history is short.
        now : date or number, optional
            When the open questions are asked. Rows from then on are hidden, so an earlier date replays the
            past. By default it is the end of the rows of `of`.

        Notes
        -----
        The SQL is DuckDB's, over the columns of `of`. Put a name with spaces in double quotes, and a text in
        single ones. Subqueries, `OVER` and functions that read the clock or the settings are refused. An
        answer that is a text gives classes.

        Periods are counted from 1970, so weeks begin on Mondays, "3 months" gives the calendar's quarters,
        and ids stay the same as the database grows. The first date follows the earliest row of `of`; with
        `among`, it follows by a whole horizon. A model keeps its period, but a new `ask` on a longer history
        may choose a longer one unless you give `every`. A few rows long after all others, as a mistyped year
        gives, are an error that asks for `now`. To replay a past date, give it as `now` before the fit; a
        model that has learned later answers warns.

        Beside the usual aggregates, the model sees the question's own answers over the last one, three and
        ten horizons. In an explanation, "mean status = late of orders" is the share of earlier orders with
        that status. "Recent" and "very recent" aggregates weigh each row by its age, so their counts need not
        be whole.

        `update` learns the answers that have come due, and corrects those that late rows have changed. If you
        fitted on other labels, such as the answers' logarithms, it warns and takes none; give them as `X` and
        `y`.

        Examples
        --------
        >>> dates = pd.to_datetime(["2025-01-10", "2025-01-20", "2025-02-05", "2025-03-15"])
        >>> orders = pd.DataFrame({"customer_id": [1, 2, 1, 2], "date": dates})
        >>> shop = Tables({"orders": orders}, items="customers")
        >>> churn = shop.ask("count(*) = 0", of="orders", horizon="1 month", every="1 month")
        >>> churn.labels.to_dict(), churn.open
        ({'1|2025-02-01': False, '2|2025-02-01': True}, ['1|2025-03-16', '2|2025-03-16'])
        """
        if self.schema.question:
            raise ValueError("These items are questions already; ask the tables that you read.")
        said = self._said or Schema(self.schema.items)
        known, blank = about_questions(self.database, said, period_of(horizon, "horizon"))
        database = settled(known, as_given(self.database) | {known.items: blank}, self.database.worded)
        database = with_questions(database, question_of(question, of, among, every, now, database))
        check_history(database)
        return self._of(database, question_ids(database), said)

    @property
    def labels(self) -> pd.Series:
        """After `ask`, the answers to the questions whose window has closed, by id."""
        known = self._answers.dropna()
        return known.astype(known.cat.categories.dtype) if known.dtype == "category" else known

    @property
    def open(self) -> list[Any]:
        """After `ask`, the ids of the questions that are asked now."""
        return self._answers.index[self._answers.isna()].tolist()

    @property
    def _answers(self) -> pd.Series:
        if self.schema.question is None:
            raise AttributeError("Only the tables that `ask` returns have labels and open questions.")
        answers = self.database.frames[self.database.items][ANSWER]
        return answers.set_axis(pd.Index(self.ids, name="id", tupleize_cols=False))

    def with_tables(self, tables: Mapping[str, Any] | Tables) -> Tables:
        """Newer tables, read by the schema of these and asked what these were. Further ones are left out.

        Parameters
        ----------
        tables : dict of DataFrame, or Tables
            With every table and column that these have.
        """
        return self._newer(tables)

    def _newer(
        self,
        tables: Mapping[str, Any] | Tables,
        said: Schema | None = None,
        allow_missing: bool = False,
        now: Any = None,
    ) -> Tables:
        """With `said`, which holds the user's arguments, the tables and columns that are new are read too."""
        earlier, other = self.database, tables.database if isinstance(tables, Tables) else None
        question = asked_again(earlier, other.schema if other else None, now)
        if isinstance(tables, Tables):
            items = earlier.items
            if question is not None and tables.schema.question is None:
                items = earlier.links_from(items)[0].target
            if tables.schema.items != items or (question is None and tables.schema.question):
                raise ValueError(
                    f"The model's items are the rows of {items!r}; received {tables.schema.items!r}."
                )
            if tables.schema == replace(self.schema, question=question):
                return tables
            frames, given = as_given(tables.database), {}
        elif isinstance(tables, Mapping):
            wanted = [name for name in tables if said or name in self.schema.types]
            frames, given = {str(name): as_frame(str(name), tables[name]) for name in wanted}, dict(tables)
        else:
            raise ValueError(f"Expected Tables or a dict of DataFrames; received {type(tables).__name__}.")
        # The types that strings were read as cannot be told from typed frames any more.
        database = read_like(earlier, frames, question, said, other.worded if other else None, allow_missing)
        key = database.keys.get(database.items)
        if question is not None:
            ids = question_ids(database)
        elif isinstance(tables, Tables) and key in (None, tables.schema.keys.get(database.items)):
            ids = tables.ids
        else:
            ids = ids_of(database, given)
        return self._of(database, ids, said or self._said)

    def with_ids(self, ids: Any) -> Self:
        """The same tables with other names for the items, such as those that another source has.

        Parameters
        ----------
        ids : sequence of hashable
            One for each row of the items' table.
        """
        return self._of(self.database, ids, self._said)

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
        row_of = self.item_set.rows_for(items)
        own = samples.take(row_of[samples.rows] >= 0)
        rows, prepared = row_of[own.rows], copy.copy(self)
        if not len(rows):
            return self
        prepared.database = with_labels_hidden(self.database, rows, own)
        vars(prepared).pop("_features", None)
        if (times := self._times()) is not None:
            labelled = rows[own.weights > 0] if own.weights.any() else rows
            check_horizon(prepared.database, labelled)
            prepared._reference, prepared._summarised = times.past(labelled), True
        elif prepared._features is not None:
            prepared._features = prepared._features._prepared(items, samples)
        return prepared

    def _after(self, earlier: Source, allow_missing: bool) -> Source:
        assert isinstance(earlier, Tables)
        if self.schema.question is None and earlier.schema.question:
            return earlier._newer(self, self._said or Schema(self.schema.items), allow_missing)
        return earlier._newer(self, self._said or self.schema, allow_missing)

    def _with_earlier(self, earlier: Any, names: Mapping[Hashable, Hashable]) -> Source:
        ids, question = [names[item] for item in earlier.ids], self.schema.question
        gone = self.item_set.find(ids) < 0
        database = read_like(
            self.database, with_earlier_rows(self.database, earlier.database, gone), question
        )
        joined = question_ids(database) if question else [*self.ids, *compress(ids, gone)]
        return self._of(database, joined, self._said)

    def _news(self, earlier: Tables, labelled: Sequence[Hashable]) -> list[Hashable]:
        """The items that are to be scored: all but the earlier tables' `labelled` ones, which are past."""
        then, now = earlier.item_set.find(labelled), self.item_set.find(labelled)
        if self.schema.question:
            warn_of_hindsight(earlier.database, then[then >= 0], self.database)
        then, now = then[(then >= 0) & (now >= 0)], now[(then >= 0) & (now >= 0)]
        # An id may be a mere row number, which another question now has.
        columns = [*subject_columns(earlier.database), *earlier._own_columns()]
        old, new = (
            each.database.frames[each.database.items][columns].iloc[rows].astype(object).to_numpy(na_value="")
            for each, rows in ((earlier, then), (self, now))
        )
        return [self.ids[row] for row in np.setdiff1d(np.arange(len(self)), now[(old == new).all(axis=1)])]

    def _due(self, earlier: Tables, known: pd.Series) -> pd.Series:
        """The answers that have come due since the earlier tables, and today's for the `known` labels."""
        then, labels = earlier.labels, self.labels
        if not np.all(then.reindex(known.index).to_numpy() == known.to_numpy()):
            warnings.warn(
                "The model's labels are not the answers to its question, so it takes none that have come "
                "due. Give them as X and y.",
                stacklevel=4,
            )
            return labels[:0]
        return labels[labels.index.isin(known.index) | ~labels.index.isin(then.index)]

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
        dated = database.unit != STEPS
        return Times(database.times[database.items], database.horizon, dated) if database.timed else None

    def _traits(self) -> Traits | None:
        """Questions about one thing whose windows overlap tell of the same events, and count as copies."""
        database = self.database
        columns = [name for link in database.links_from(database.items) for name in link.columns]
        if not (columns and database.timed and database.horizon):
            return None
        about, times = database.frames[database.items][columns], database.times[database.items]
        return Traits(overlapping(about, times, database.horizon), np.zeros(len(self)))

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
        return {
            "schema": self.schema,
            "tables": self.database.given,
            "ids": self.ids,
            "summarised": self._summarised,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tables:
        tables = cls._of(Database.of(config["schema"], config["tables"]), config["ids"])
        tables._summarised = config["summarised"]
        return tables


def asked_among(sources: Sequence[Any]) -> Tables | None:
    """The first of these whose items are the questions of `Tables.ask`."""
    return next((each for each in sources if isinstance(each, Tables) and each.schema.question), None)


def related_among(sources: Sequence[Any]) -> Tables:
    """The first related tables among a model's sources."""
    for source in sources:
        if isinstance(source, Tables):
            return source
    raise ValueError("The model was fitted without related tables, and cannot use any.")
