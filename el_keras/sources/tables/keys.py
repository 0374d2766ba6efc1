"""Infers each table's key and the links between the tables. Names propose, and values decide."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks, names
from el_keras.sources.tables.arguments import saying
from el_keras.sources.tables.evidence import Fit, Values
from el_keras.sources.tables.matching import EMPTY, matched
from el_keras.sources.tables.names import ENDING, EXACT, HINT, TRAILING, naming, stem
from el_keras.sources.tables.schema import DATES, TEXTS, Place, Schema, columns_of, connected

HALF, MOST, ALL = 0.5, 0.9, 0.99  # of a column's values, or of a table's keys
_MANY = 20  # distinct values; fewer are unique by chance


class Column(NamedTuple):
    table: str
    name: str

    @property
    def place(self) -> Place:
        return self.table, (self.name,)


class Candidate(NamedTuple):
    """A column might name the rows of `target`."""

    target: Column
    named: int  # how plainly it is named after that column or its table
    fit: Fit


class LinkInference:
    """Completes the keys and links of a schema, for the columns that it has not yet settled."""

    def __init__(
        self, known: Schema, frames: Mapping[str, pd.DataFrame], types: Mapping[str, Mapping[str, str]]
    ) -> None:
        self.known, self.frames = known, frames
        self.schema = replace(known, keys=dict(known.keys), links=dict(known.links))
        self.doubts: list[tuple[str, str]] = []  # each with the table that it is about
        self._nouns = names.nouns(frames)
        times = {(table, time.column) for table, time in known.times.items() if time}
        found = {
            Column(table, name): Values.of(frame[name])
            for table, frame in frames.items()
            for name in frame
            if types[table][name] != TEXTS and (table, name) not in times
            if not known.is_outcome(table, name)
        }
        self._values = {column: values for column, values in found.items() if values is not None}
        self._row_numbers = set(filter(self._numbers_rows, {column.name for column in self._values}))
        self._said = columns_of(known.links)
        encodings = (clocks.encoding_of(column) or "" for _, column in frames.get(known.items, {}).items())
        self._dated_items = any(each.startswith((DATES, clocks.YEAR_MONTHS)) for each in encodings)

    def infer(self) -> Schema:
        for table in self.frames:
            if table not in self.known.keys and table not in self.known.types:
                self._add_key(table)
        self._targets = list(filter(self._may_be_named, self._values))
        for place, (table, onto) in self.known.references.items():
            if table in self.frames and not onto:
                self.schema.links[place] = table, self._onto(Column(place[0], place[1][0]), table)
        self._add_composite_links()
        self._candidates = {
            column: list(self._candidates_of(column))
            for column in self._values
            if column not in self._said and column.name not in self.known.types.get(column.table, ())
        }
        for link in (self._link_by_name, self._link_by_values):
            for column in self._unlinked():
                link(column)
        joined = {table: self._joined_to(table) for table in self.frames}
        doubtful = {each: self._doubtful_targets(each, joined[each.table]) for each in self._unlinked()}
        for column in filter(doubtful.get, doubtful):
            self._ask(column, doubtful[column])
        self._add_implied_tables(self._unlinked())
        return self.schema

    def _unlinked(self) -> list[Column]:
        return [column for column in self._candidates if column.place not in self.schema.links]

    def _is_key(self, column: Column) -> bool:
        return self.schema.keys.get(column.table) == (column.name,)

    def _is_own_key(self, column: Column) -> bool:
        """A key need not be its table's own: "user_id" may be unique among cancellations, too."""
        return self._is_key(column) and self._has_own_name(column)

    def _has_own_name(self, column: Column) -> bool:
        numbers_rows = column.name in self._row_numbers and names.ends_like_a_key(column.name)
        return stem(column.name) == "" or numbers_rows or column.table in self._owners(column.name)

    def _leads(self, column: Column) -> bool:
        return self._is_key(column) or column.name == self.frames[column.table].columns[0]

    def _is_filled_once(self, column: Column) -> bool:
        values = self._values[column]
        return values.unique and len(values) > 0 and not self.frames[column.table][column.name].hasnans

    def _owners(self, name: str) -> list[str]:
        """The tables that a column is most plainly named after."""
        scores = {table: naming(name, noun) for table, noun in self._nouns.items()}
        return [table for table, score in scores.items() if score == max(*scores.values(), TRAILING)]

    def _numbers_rows(self, name: str) -> bool:
        """Whether each table that has the column counts its own rows in it, as in "ROW_ID"."""
        found = [values for column, values in self._values.items() if column.name == name]
        lengths = {len(values) for values in found if values.is_unbroken}
        unique = all(values.unique for values in found)
        return len(lengths) > 1 and unique and stem(name) != "" and not self._owners(name)

    def _add_key(self, table: str) -> None:
        """A column named "id" or after its table; else the first that is named like a key, if unique."""
        linking = columns_of(self.known.references)
        free = [each for each in self._values if each.table == table and each not in linking]
        like_keys = [each for each in free if stem(each.name) is not None]
        own = [each for each in like_keys if self._has_own_name(each) and self._values[each].unique]
        own.sort(key=lambda each: (stem(each.name) != "", each.name in self._row_numbers))
        own += filter(self._is_faulty_key, like_keys)
        own += [each for each in free if self._has_own_name(each) and self._is_filled_once(each)]
        # An item that is one customer, and no question about one at some time, goes by the customer's id.
        borrows = table == self.known.items and not self._dated_items and len(like_keys) == 1
        others = [noun for other, noun in self._nouns.items() if other != table and not borrows]
        first = [
            each
            for each in like_keys[:1]
            if self._is_filled_once(each) and not names.is_time(each.name)
            if all(naming(each.name, noun) < ENDING for noun in others)
            if self._leads(each) or table != self.known.items or not self._dated_items
        ]
        if own or first:
            self.schema.keys[table] = ((own or first)[0].name,)

    def _is_faulty_key(self, column: Column) -> bool:
        """One that repeats, and is refused later. "teamID" is none where "Teams" has each team's seasons."""
        table, name = column
        if stem(name) and naming(name, self._nouns[table]) < EXACT:
            return False
        frame, others = self.frames[table], [each.name for each in self._values if each.table != table]
        is_named = [table] in map(self._owners, filter(stem, others))
        is_history = 1 < len(self._values[column]) <= len(frame) / 2
        return table == self.known.items or (is_named and not (is_history and not frame.duplicated().any()))

    def _may_be_named(self, column: Column) -> bool:
        """Beside a key, unique numbers are amounts, or as "user_id" the ids of other things."""
        values, like_key = self._values[column], names.ends_like_a_key(column.name)
        if self._is_key(column) or not (values.unique and len(values)):
            return self._is_key(column)
        key = self.schema.keys.get(column.table)
        if key:
            second_key = like_key and (stem(column.name) is None or key[0] in self._row_numbers)
            return len(values if second_key else values.words) >= _MANY
        first = self._leads(column) or stem(column.name) is not None
        return first or len(values.words) > 1 or len(values) >= _MANY

    def _onto(self, column: Column, table: str) -> tuple[str, ...]:
        """The table's key. If it has none, the unique column that has most of the values."""
        if self.schema.keys.get(table) or column not in self._values:
            return self.schema.keys.get(table, ())
        targets = [each for each in self._targets if each.table == table and each != column]
        shares = {each.name: self._values[column].fit(self._values[each]).share for each in targets}
        if max(shares.values(), default=0) < HALF:
            return ()
        onto = (max(shares, key=shares.__getitem__),)
        self.schema.keys.setdefault(table, onto)
        return onto

    def _rank(self, column: Column) -> tuple[int, ...]:
        """Of two unique columns with the same values, the one of lower rank names the other."""
        items = 0
        if column.table == self.known.items:
            items = -1 if self._dated_items else 1
        return self._is_own_key(column), len(self._values[column]), items, -self._targets.index(column)

    def _candidates_of(self, column: Column) -> Iterator[Candidate]:
        for target in self._targets:
            if target == column or (target.table == column.table and self._is_key(column)):
                continue
            named = self._naming(column, target)
            outranks = column in self._targets and self._rank(column) > self._rank(target)
            if not outranks or (named and target.table in self._owners(column.name)):
                fit = self._values[column].fit(self._values[target])
                if self._leads(target) or named or fit.telling:
                    yield Candidate(target, named, fit)

    def _naming(self, column: Column, target: Column) -> int:
        name, within = column.name, column.table == target.table
        if name.casefold() == target.name.casefold() and stem(name) != "":
            if name in self._row_numbers:
                return HINT
            plain = self._leads(target) or names.ends_like_a_key(name) or len(self._values[column].words)
            return TRAILING if plain else 0
        # "order_products" is not what "product_id" names, since it has such a column itself.
        has_it_too = not stem(name) if within else name in self.frames[target.table]
        if has_it_too or not self._leads(target) or self._is_own_key(column):
            return 0
        key = names.words(stem(target.name) or "") if self._is_key(target) or not within else ()
        return max(naming(name, self._nouns[target.table]), min(naming(name, key), ENDING))

    def _link_by_name(self, column: Column) -> None:
        """A bare word such as "visits" may be a count, so its values must also range over the keys."""
        like_key = stem(column.name) is not None
        fitting = {
            each.target: (each.named, each.target.table != column.table, each.fit.telling)
            for each in self._candidates[column]
            if each.named and each.fit.share >= (HALF if self._is_own_key(each.target) else ALL)
            if each.fit.telling or each.fit.span >= HALF or (like_key and each.named >= ENDING)
        }
        if not fitting or column.name in self._row_numbers:
            return
        strongest = max(fitting.values())
        best = [target for target, evidence in fitting.items() if evidence == strongest]
        # Several tables that have the column as their key describe the same things.
        if (
            len(best) == 1
            or strongest[-1]
            or {each.name.casefold() for each in best} == {column.name.casefold()}
        ):
            self._link(column, max(best, key=self._rank))
        else:
            self._ask(column, best)

    def _link_by_values(self, column: Column) -> None:
        telling = [each for each in self._candidates[column] if each.fit.telling and each.fit.share >= HALF]
        best = max(telling, key=lambda each: (each.fit.share >= MOST, self._rank(each.target)), default=None)
        if best is None:
            self._link_in_spite_of_values(column)
        elif self._repeats_a_link(column, best.target):
            self.schema.links[column.place] = None
        elif best.fit.share >= (MOST if self._is_own_key(best.target) else ALL):
            self._link(column, best.target)
        elif not (self._values[column].unique and best.target.table in self._joined_to(column.table)):
            self._ask(column, [best.target])

    def _joined_to(self, table: str) -> set[str]:
        """Also through the tables that will be implied."""
        implied = [each for each in self._unlinked() if stem(each.name) and not self._is_own_key(each)]
        return connected(
            table, self.schema.pairs + [{each.table, f"{stem(each.name)} id"} for each in implied]
        )

    def _link_in_spite_of_values(self, column: Column) -> None:
        """To items that have no table; or by a plain name, which is refused later with an example of each."""
        items = self.known.items
        if items not in self.frames and naming(column.name, names.words(items)) >= ENDING:
            self.schema.links[column.place] = items, ()
        elif stem(column.name) is not None and not self._is_own_key(column):
            for target, named, fit in sorted(self._candidates[column], key=lambda each: each.named):
                apart = self._is_key(target) and not self._is_key(column) and not fit.matches
                if named >= TRAILING and (apart or self._is_own_key(target)):
                    self._link(column, target)

    def _repeats_a_link(self, column: Column, target: Column) -> bool:
        """As a customer's address does beside her id, in an order."""
        ours, theirs = self.frames[column.table], self.frames[target.table]
        rows = matched(ours[[column.name]], theirs[[target.name]])
        others = [np.arange(len(ours))] if column.table == target.table else []
        for (source, columns), (end, onto) in self.schema.references.items():
            if (source, end) == (column.table, target.table) and len(onto) == len(columns):
                others.append(matched(ours[list(columns)], theirs[list(onto)]))
            elif (source, end) == (target.table, column.table) and self._values[column].unique:
                return True
        return any(np.sum((each == rows) & (rows >= 0)) >= MOST * np.sum(rows >= 0) for each in others)

    def _link(self, column: Column, target: Column) -> None:
        self.schema.links[column.place] = target.place
        if target.table not in self.known.types and self._is_filled_once(target):
            self.schema.keys.setdefault(*target.place)

    def _ask(self, column: Column, targets: list[Column]) -> None:
        """The first target stands meanwhile, so that what follows from it is asked in the same error."""
        place = ".".join(column)
        ends = [each.table if self._is_key(each) else ".".join(each) for each in targets[:4]]
        ways = ", or ".join(saying("links", place, end) for end in (*ends, None))
        question = f"Does {place} name rows of {' or '.join(ends)}? Its values would fit."
        self.doubts.append((column.table, f"{question} Say {ways} if it does not."))
        self.schema.links[column.place] = targets[0].place

    def _doubtful_targets(self, column: Column, joined: set[str]) -> list[Column]:
        """Counting numbers fit any table. These are the ones that they fill, or are the only way to."""
        table, name = column
        if names.is_time(name) or (stem(name) == "" and not self._is_key(column)):
            return []
        is_key = self._is_own_key(column) if table == self.known.items else self._is_key(column)
        like_key, unique = bool(stem(name)) and not is_key, self._values[column].unique
        found = {}
        for target, named, fit in self._candidates[column]:
            if target.table in joined:
                direct = target.table == table or {table, target.table} in self.schema.pairs
                fills = fit.share >= ALL and fit.span >= MOST and fit.matches >= _MANY / 2
                likely = fills and (like_key or not (direct or unique))
            else:
                fills = fit.matches >= (_MANY / 2 if unique else 2) and fit.span >= (1 if unique else MOST)
                likely = fit.share >= HALF if named else fit.share >= ALL and (like_key or fills)
            if likely and fit.matches:
                found[target] = named, fit.span
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return [each for each in ranked if each.table != table] or ranked

    def _add_composite_links(self) -> None:
        """To a key of several columns, from a table that has them all. Each table has its own "id"."""
        for target, key in self.schema.keys.items():
            # Orders have a customer and a date, and do not therefore name a question about the two.
            if len(key) < 2 or any(stem(name) == "" or names.is_time(name) for name in key):
                continue
            for table, frame in self.frames.items():
                same = set(key) == set(self.schema.keys.get(table, ())) and table != self.known.items
                is_open = table != target and not same and table not in self.known.types
                if is_open and columns_of([(table, key)]) <= self._values.keys() - self._said:
                    rows = matched(frame[list(key)], self.frames[target][list(key)])
                    if np.sum(rows >= 0) > HALF * np.sum(rows != EMPTY):
                        self.schema.links[table, key] = target, key

    def _add_implied_tables(self, columns: list[Column]) -> None:
        """A column such as "store_id" that names no table implies one, unless no two rows share a value."""
        taken = self.schema.linking
        stems = {each: stem(each.name) for each in columns if not (each in taken or self._is_own_key(each))}
        for column, noun in stems.items():
            table, name = column
            shared = list(stems.values()).count(noun) > 1 or (noun, ()) in self.known.links.values()
            shared &= name not in self._row_numbers
            own = self._is_key(column) or naming(name, self._nouns[table]) == EXACT
            if not noun or names.is_time(name) or (own and not shared):
                continue
            if self._values[column].unique and not shared and len(self.frames[table]) >= _MANY:
                self.schema = self.schema.without_use([column])
            else:
                self.schema.links[column.place] = f"keys of {noun}" if noun in self.frames else noun, ()


def may_be_reached(known: Schema, first_rows: Mapping[str, pd.DataFrame]) -> set[str]:
    """The tables that a link, a name or some strings might connect to the items."""
    pairs, nouns, said = known.pairs, names.nouns(first_rows), columns_of(known.links)
    holders: dict[str, set[str]] = {}
    for table, frame in first_rows.items():
        for name in (name for name in frame if (table, name) not in said):
            pairs += [{table, other} for other, noun in nouns.items() if naming(name, noun)]
            if stem(name) and naming(name, nouns[table]) < TRAILING:
                pairs.append({table, known.items})
            values = Values.of(frame[name]) if frame[name].dtype.kind == "O" else None
            for word in values.words if values and len(values) >= _MANY else ():
                holders.setdefault(word, set()).add(table)
    return connected(known.items, pairs + list(map(set, set(map(frozenset, holders.values())))))
