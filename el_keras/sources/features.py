"""The items' attributes and texts, checked once."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items, as_array, counts_rows
from el_keras.data.leaks import FEWEST_ROWS, warn_of_leaks
from el_keras.encoders.checked import CheckedEncoder, as_encoders
from el_keras.priors.columns import WIDE, as_numbers, kind_of
from el_keras.priors.texts import texts_in
from el_keras.sources import reading
from el_keras.sources.column_parts import add_column_parts
from el_keras.sources.lacking import without_what_others_lack
from el_keras.sources.meaning_parts import check_descriptions
from el_keras.sources.networks import node_table
from el_keras.sources.new_rows import Usual, conformed, joined, rows_of, warn_of_drift, with_table
from el_keras.sources.parts import Parts
from el_keras.sources.source import Size, Source, Traits, traits_of_rows
from el_keras.sources.text_parts import TextSettings, add_name_parts, add_text_parts

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.sources.batch import Batch

_MANY_VALUES = 20


class Features(Source):
    """What is known of each item besides its links: numbers, categories, dates and texts.

    Nothing needs to be scaled, encoded or filled in. A column of strings is read as the command reads it: as
    numbers, dates, free text or categories. Categories that are names or titles also count by their words
    and letters. Items are matched with those of other sources by id, and may be missing from some.

    Columns are encoded as follows:

    - A number becomes the mean of its rank and its standardised value. A missing one becomes the column's
      mean, and is marked as missing. Whole numbers that repeat also count as categories, since they may be
      codes.
    - A date is a number, and also gives the time of the day, the week and the year.
    - Categories are one-hot. One that only a single item has, or that the fit never saw, counts as none.
    - Free text gets the kernels of `Texts`.
    - More than 32 columns that are mostly zero are also taken together as "sparse attributes", and more than
      32 of one scale as "vectors". Their kernels compare the rows' directions, and the kernel "size" their
      lengths. Only the 128 fullest sparse columns get weights of their own.

    A column that the unlabelled items lack is not learned from, and a warning names it. They lack it if it is
    empty for them, holds a placeholder such as "unknown" that no labelled item has, or is constant for them
    and gives the label away. If some of them have it, the labelled items keep it only as often.

    Parameters
    ----------
    table : pandas or Polars DataFrame, array or SciPy sparse matrix
        A row for each item. A DataFrame may hold numbers, booleans, categories, dates and gaps. A column of
        pandas' type "category" is never read as anything else.
    ids : sequence of hashable, optional
        One distinct id a row. The default is a DataFrame's index, or else the row numbers. Rows are never
        matched with another source's by position: a fit is refused if the other's ids are not those row
        numbers, or their text.
    text : str or list of str, optional
        Columns that hold free text, beside those of five words or more a cell.
    encoder : TextEncoder, name or object with `.encode(list of str)`, or a list of them, optional
        Also compares the texts by meaning.
    descriptions : dict or False, optional
        What each class is about, as for `TextEmbeddingClassifier`.
    vectors, lexicon : optional
        What is known of the texts' words, as for `TextEmbeddingClassifier`.

    Examples
    --------
    >>> people = pd.DataFrame({"age": [31, None], "town": ["Ghent", "Oslo"]}, index=["ann", "bo"])
    >>> Features(people)
    Features(2 items, 2 columns)
    """

    settings = TextSettings()

    def __init__(
        self,
        table: Any,
        ids: Any = None,
        text: Any = None,
        encoder: Any = None,
        *,
        vectors: Any = None,
        lexicon: Any = None,
        descriptions: Any = None,
    ) -> None:
        self._store(table, ids, text, encoder)
        if not sparse.issparse(self.table):
            self._read_strings()
            if len(self) >= FEWEST_ROWS:
                self._warn_of_ids()
        for name, given in (
            ("An encoder", self.encoder),
            ("A lexicon", lexicon),
            ("A set of word vectors", vectors),
        ):
            if given is not None and not self.text:
                raise ValueError(f"{name} needs texts; name their columns in text=[...].")
        if vectors is not None or lexicon is not None:
            texts = [text for name in self.text for text in texts_in(self.table[name])]
            self.settings = TextSettings.of(texts, vectors, lexicon)
        self._describe(descriptions)

    def _describe(self, descriptions: Any) -> None:
        self.settings = replace(
            self.settings, descriptions=check_descriptions(descriptions, bool(self.encoders))
        )

    @property
    def encoders(self) -> list[CheckedEncoder]:
        """The encoders of its texts, if any."""
        return as_encoders(self.encoder)

    def _store(self, table: Any, ids: Any, text: Any, encoder: Any, by_index: bool = True) -> None:
        table = as_array(table) if hasattr(type(table), "detach") else table
        table = table.to_pandas() if hasattr(table, "to_pandas") else table
        table = table.to_frame() if isinstance(table, pd.Series) else table
        self.headed = isinstance(table, pd.DataFrame)
        self._numbered = ids is None and (not self.headed or counts_rows(table.index))
        ids = table.index.to_flat_index() if self.headed and by_index and ids is None else ids
        self.table = _as_table(table)
        self.item_set = Items(self.table.shape[0], ids)
        self.text: list[Hashable] = [] if text is None else [text] if np.isscalar(text) else list(text)
        if absent := [column for column in self.text if column not in self.columns]:
            raise ValueError(f"The text column {absent[0]!r} is not among {self.columns[:12]}.")
        encoders = as_encoders(encoder)
        self.encoder = encoders[0] if len(encoders) == 1 else encoders or None
        self.column_formats: dict[Hashable, str] = {}
        self._strings: dict[Hashable, pd.Series] = {}  # the columns that were converted, as they were given
        self._check_finite()

    def _read_strings(self) -> None:
        for name in [name for name, dtype in self.table.dtypes.items() if dtype.kind == "O"]:
            kind = None if name in self.text else reading.kind_of_strings(column := self.table[name])
            if kind == reading.TEXTS:
                self.text.append(name)
            elif kind in reading.DTYPES:
                try:
                    self.table[name] = reading.converted(column, kind, self.column_formats)
                except ValueError as error:
                    warnings.warn(f"{error} The column is read as categories.", stacklevel=3)
                else:
                    self._strings[name] = column

    def __repr__(self) -> str:
        return f"Features({len(self)} items, {self.table.shape[1]} columns)"

    @cached_property
    def columns(self) -> list[Hashable]:
        return list(range(self.table.shape[1]) if sparse.issparse(self.table) else self.table.columns)

    @cached_property
    def names(self) -> dict[Hashable, float]:
        """The columns of categories that also count by their words, and how much is expected of that."""
        if sparse.issparse(self.table):
            return {}
        strings = [name for name, dtype in self.table.dtypes.items() if dtype.kind == "O"]
        worth = {name: reading.worth_as_names(self.table[name]) for name in strings if name not in self.text}
        return {name: each for name, each in worth.items() if each}

    def add_parts(self, parts: Parts) -> None:
        add_column_parts(parts, self)
        for column, worth in self.names.items():
            add_name_parts(parts, self, column, f"{column}{parts.suffix}", worth)
        for column in self.text:
            add_text_parts(parts, self, column, f"{column}{parts.suffix}")

    def _prepared(self, items: Items, labels: Labels | None) -> Self:
        if labels is None or sparse.issparse(self.table):
            return self
        row_of = self.item_set.rows_for(items)
        labels = labels.take(row_of[labels.rows] >= 0)
        prepared, table = self, without_what_others_lack(self.table, rows := row_of[labels.rows], labels)
        if table is not self.table:
            prepared = copy.copy(self)
            prepared.table = table
        warn_of_leaks(table.iloc[rows].drop(columns=self.text), labels)
        return prepared

    def _size(self) -> Size:
        if sparse.issparse(self.table):
            return Size(cells=self.table.nnz, columns=self.table.shape[1])
        characters = sum(sum(map(len, texts_in(self.table[name]))) for name in self.text)
        return Size(cells=self.table.size, characters=characters, columns=self.table.shape[1])

    def _traits(self) -> Traits:
        if sparse.issparse(self.table):
            return traits_of_rows(self.table)
        hashes, chance = np.zeros(len(self), np.uint64), np.ones(len(self))
        for name, column in self.table.items():
            if name in self.text:
                column = pd.Series([" ".join(text.casefold().split()) or None for text in texts_in(column)])
            codes, values = pd.factorize(column, use_na_sentinel=False)
            measured = len(values) > _MANY_VALUES and column.dtype.kind == "f"
            if name in self.text or (measured and (column % 1).any()):
                chance *= np.where(column.isna(), 1, 0)
            else:
                chance *= np.bincount(codes)[codes] / len(codes)
            hashes = pd.util.hash_array(hashes + codes.astype(np.uint64))
        return Traits(pd.factorize(hashes)[0], chance)

    def _attributes(self) -> pd.DataFrame | None:
        return None if sparse.issparse(self.table) else self.table.drop(columns=self.text)

    def _informed(self) -> np.ndarray:
        if sparse.issparse(self.table):
            return np.ones(len(self), bool)
        filled = self.table.drop(columns=self.text).notna().any(axis=1).to_numpy()
        for name in self.text:
            filled = filled | np.array([bool(text.strip()) for text in texts_in(self.table[name])])
        return filled

    def _captions(self, ids: Sequence[Hashable]) -> list[str]:
        titles = [name for name in self.columns if str(name).casefold() in ("title", "name", "subject")]
        columns = list(dict.fromkeys([*titles, *self.text])) or list(self.names)[:1]
        found, places = [""] * len(ids), [at for at, item in enumerate(ids) if item in self.item_set]
        if columns:
            table = self.table.iloc[self.item_set.rows([ids[at] for at in places])]
            for at, *texts in zip(places, *(texts_in(table[name]) for name in columns), strict=True):
                found[at] = " ".join(filter(None, texts))
        return found

    @property
    def _table(self) -> Features:
        return self

    def _with(self, batch: Batch) -> Features:
        later = next((table for table in batch.tables if table.columns == self.columns), None)
        return self if later is None else joined(self, later)

    def _after(self, earlier: Source, allow_missing: bool) -> Source:
        if (fitted := earlier._table) is None or fitted is self or not fitted.describes_like(self):
            return self
        warn_of_drift([(fitted, today := conformed(fitted, self, allow_missing, others=True))])
        return today

    def _contents(self) -> pd.DataFrame:
        if not sparse.issparse(self.table):
            return self.table
        return pd.DataFrame(self.table @ np.random.default_rng(0).random(self.table.shape[1]))

    def _with_earlier(self, earlier: Features, names: Mapping[Hashable, Hashable]) -> Features:
        rows = np.flatnonzero([names[item] not in self.item_set for item in earlier.ids])
        if not len(rows):
            return self
        ids = [names[earlier.ids[row]] for row in rows]
        return joined(self, with_table(earlier, rows_of(earlier, rows), ids))

    @cached_property
    def usual(self) -> Usual:
        return Usual.of(self)

    def its_own(self, tables: Sequence[Features]) -> Features | None:
        """The one of these tables that has this one's columns, or some of them."""
        found = [table for table in tables if self.describes_like(table)]
        if len(found) > 1:
            whole = [table for table in found if set(self.columns) <= set(table.columns)]
            if len(found := [table for table in whole if table.columns == self.columns] or whole) != 1:
                raise ValueError(f"Two of the new tables have columns of {self!r}; join them into one.")
        return found[0] if found else None

    def describes_like(self, other: Features) -> bool:
        """Whether the other table says of its items some of what this one says of its own."""
        if self.headed and other.headed:
            return not set(self.columns).isdisjoint(other.columns)
        return self.columns == other.columns

    def table_like(self, other: Features) -> Any:
        """The other's table, as sparse or as dense as this one, and with its strings read as here."""
        if sparse.issparse(self.table):
            dense = not sparse.issparse(other.table)
            return sparse.csr_array(np.nan_to_num(other.table.to_numpy(np.float64))) if dense else other.table
        if sparse.issparse(other.table):
            return pd.DataFrame(other.table.toarray())
        strings = {name: other.table[name] for name, dtype in other.table.dtypes.items() if dtype.kind == "O"}
        table = other.table.copy(deep=False)
        for name, column in (strings | other._strings).items():
            own = self.table[name].dtype.kind if name in self.table else "O"
            kind = {"b": reading.BOOLEAN, "M": reading.DATES}.get(own, reading.NUMBERS)
            table[name] = (
                reading.converted(column, kind, dict(self.column_formats)) if own in "biufM" else column
            )
        return table

    def _check_finite(self) -> None:
        if sparse.issparse(self.table):
            cells = self.table.tocoo()
            infinite = np.isinf(cells.data)
            found = [(cells.col[infinite][0], cells.row[infinite])] if infinite.any() else []
        elif self._is_one_finite_block():
            return
        else:
            found = [
                (name, rows)
                for name, column in self.table.items()
                if name not in self.text
                and kind_of(column) == "number"
                and len(rows := np.flatnonzero(np.isinf(as_numbers(column))))
            ]
        if found:
            column, rows = found[0]
            raise ValueError(
                f"The column {column} is infinite for the item {self.ids[rows[0]]!r}; use NaN for a gap."
            )

    def _is_one_finite_block(self) -> bool:
        """A pass over each column would take longer than all else that one new item needs."""
        first, *others = set(self.table.dtypes)
        plain = not others and isinstance(first, np.dtype) and first.kind in "biuf"
        return plain and not np.isinf(self.table.to_numpy()).any()

    def _warn_of_ids(self) -> None:
        for name, column in self.table.items():
            whole = column.dtype.kind in "iu"
            if name in self.text or name in self.names or not (whole or kind_of(column) == "category"):
                continue
            if not column.is_unique or column.hasnans:
                continue
            if not whole:
                warnings.warn(
                    f"Every item has another value in the column {name!r}, so it tells nothing as a "
                    "category. If it is an id, pass it as ids; if it is free text, name it in text.",
                    stacklevel=3,
                )
            elif (
                int(column.max()) - int(column.min()) < len(column)
                or "id" in str(name).lower().replace("_", " ").split()
                or column.tolist() == self.ids
            ):
                warnings.warn(
                    f"The column {name!r} looks like an id, and is used as a number. If the rows are sorted "
                    "by label it gives the label away; drop it, or pass it as ids.",
                    stacklevel=3,
                )

    def get_config(self) -> dict[str, Any]:
        return {
            "table": self.table,
            "headed": self.headed,
            "ids": self.item_set.given_ids,
            "text": self.text,
            "encoder": self.encoder,
            "settings": self.settings,
            "column_formats": self.column_formats,
            "numbered": self._numbered,
        }

    @classmethod
    def from_networkx(cls, graph: Any, drop: Any = (), text: Any = None, encoder: Any = None) -> Features:
        """The attributes of a NetworkX graph's nodes. `Graph.from_networkx` takes its links.

        Parameters
        ----------
        graph : NetworkX graph
            An attribute that is a vector gives a column for each of its places.
        drop : str or list of str, optional
            Attributes to leave out, such as the one that is the label.
        text : str or list of str, optional
            As for `Features`.
        encoder : TextEncoder, name or object with `.encode`, or a list of them, optional
            As for `Features`.

        Examples
        --------
        >>> import networkx
        >>> graph = networkx.Graph()
        >>> graph.add_nodes_from([("ann", {"age": 31, "team": "red"}), ("bo", {"age": 45})])
        >>> Features.from_networkx(graph, drop="team")
        Features(2 items, 1 columns)
        """
        return cls(node_table(graph, [drop] if isinstance(drop, str) else list(drop)), None, text, encoder)

    @classmethod
    def unchecked(cls, table: Any, ids: Any = None, text: Any = None, encoder: Any = None) -> Features:
        """As it stands: strings stay strings, and nothing warns of what a fit may learn from."""
        features = cls.__new__(cls)
        features._store(table, ids, text, encoder)
        return features

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Features:
        features = cls.unchecked(config["table"], config["ids"], config["text"], config["encoder"])
        features.item_set = Items(len(features), config["ids"])
        features.headed, features.column_formats = bool(config["headed"]), config["column_formats"]
        features.settings, features._numbered = config["settings"] or TextSettings(), config["numbered"]
        return features


def _as_table(table: Any) -> Any:
    """A copy: a DataFrame without an index of its own, or a sparse matrix if the table is that and wide."""
    if not (isinstance(table, pd.DataFrame) or sparse.issparse(table)):
        table = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(
            f"Expected a table with a row for each item and at least one column; received shape "
            f"{table.shape}."
        )
    if sparse.issparse(table) and table.shape[1] > WIDE:
        if table.dtype.kind == "c":
            raise ValueError("Expected real numbers; received complex ones.")
        matrix = sparse.csr_array(table, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.data[np.isnan(matrix.data)] = 0
        matrix.eliminate_zeros()
        return matrix
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=True)
    frame.columns = frame.columns.to_flat_index()
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            frame[name] = frame[name].sparse.to_dense()
        elif isinstance(dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif dtype == "O" and pd.api.types.infer_dtype(frame[name]) == "time":
            frame[name] = pd.to_timedelta(frame[name].map(str, na_action="ignore"))
    return frame.reset_index(drop=True).infer_objects()
