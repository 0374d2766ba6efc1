"""Infers each table's key and the links between the tables. Names propose, and values decide."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from el_keras.sources.tables.clocks import YEAR_MONTHS, encoding_of
from el_keras.sources.tables.evidence import Fit, Values
from el_keras.sources.tables.matching import EMPTY, matched
from el_keras.sources.tables.names import (
    ENDING,
    EXACT,
    TRAILING,
    is_time_or_period,
    naming,
    nouns,
    stem,
    words,
)
from el_keras.sources.tables.schema import DATES, TEXTS, Place, Schema, connected

Column = tuple[str, str]

HALF, MOST, ALL = 0.5, 0.9, 0.99  # of a column's values, or of a table's keys
_MANY = 10  # distinct values; fewer fill a small table by chance


class Reading(NamedTuple):
    """A column might name the rows of `table` by its column `onto`."""

    table: str
    onto: str
    named: int
    fit: Fit


class Linker:
    """Completes the keys and links of a schema, for the columns that it has not yet settled."""

    def __init__(
        self, known: Schema, frames: Mapping[str, pd.DataFrame], types: Mapping[str, Mapping[str, str]]
    ) -> None:
        self.known, self.frames = known, frames
        self.schema = replace(
            known, keys=dict(known.keys), links=dict(known.links), unused=dict(known.unused)
        )
        self.doubts: list[tuple[str, str]] = []  # each with the table that it is about
        self._nouns = nouns(frames)
        times = {(table, time.column) for table, time in known.times.items() if time}
        found = {
            (table, name): Values.of(frame[name])
            for table, frame in frames.items()
            for name in frame
            if types[table][name] != TEXTS
            and (table, name) not in times
            and not known.is_outcome(table, name)
        }
        self._values = {column: values for column, values in found.items() if values is not None}

    def infer(self) -> Schema:
        for table in self.frames:
            if table not in self.known.keys and table not in self.known.types:
                self._add_key(table)
        targets = [column for column in self._values if self._may_be_named(column)]
        for place, (target, onto) in self.known.references.items():
            if target in self.frames and not onto:
                self.schema.links[place] = target, self._onto(place, target, targets)
        self._add_composite_links()
        said = {(table, name) for table, columns in self.known.links for name in columns}
        readings = {
            column: list(self._readings(column, targets))
            for column in self._values
            if column not in said and column[1] not in self.known.types.get(column[0], ())
        }
        for choose in (self._by_name, self._by_values):
            for column in self._unlinked(readings):
                choose(column, readings[column])
        items = self.known.items
        for table, name in self._unlinked(readings) if items not in self.frames else ():
            if naming(name, words(items)) >= ENDING:
                self.schema.links[table, (name,)] = items, ()
        self._ask_of_counting_numbers({column: readings[column] for column in self._unlinked(readings)})
        self._add_implied(self._unlinked(readings))
        self._add_borrowed_key()
        return self.schema

    def _unlinked(self, columns: Mapping[Column, object]) -> list[Column]:
        return [(table, name) for table, name in columns if (table, (name,)) not in self.schema.links]

    def _is_key(self, column: Column) -> bool:
        return self.schema.keys.get(column[0]) == column[1:]

    def _is_filled_once(self, column: Column) -> bool:
        values = self._values[column]
        return values.unique and len(values) > 0 and not self.frames[column[0]][column[1]].hasnans

    def _owners(self, name: str) -> list[str]:
        """The tables that a column is most plainly named after."""
        scores = {table: naming(name, noun) for table, noun in self._nouns.items()}
        return [table for table, score in scores.items() if score == max(*scores.values(), TRAILING)]

    def _add_key(self, table: str) -> None:
        """A column named "id" or after its table; else the first that is named like a key, if unique."""
        frame, linking = self.frames[table], self.known.references
        free = [name for name in frame if (table, name) in self._values and (table, (name,)) not in linking]
        like_keys = [name for name in free if stem(name) is not None]
        named = [name for name in free if stem(name) == ""] or [n for n in free if table in self._owners(n)]
        named = [name for name in named if name in like_keys] or named
        unique = [name for name in named if self._values[table, name].unique]
        if len(unique) > 1 and stem(unique[0]) is not None:
            self.doubts.append(
                (table, f"Which of {unique} is the key of {table!r}? Say so in keys (--key {table}.COLUMN).")
            )
        # A key that repeats is refused later, if anything goes by it.
        others = [name for other in self.frames if other != table for name in self.frames[other]]
        needed = table == self.known.items or any(
            self._owners(name) == [table] for name in filter(stem, others)
        )
        plain = [name for name in like_keys if not stem(name) or naming(name, self._nouns[table]) == EXACT]
        first = [
            name
            for name in like_keys[:1]
            if self._is_filled_once((table, name)) and not is_time_or_period(name)
            if all(naming(name, noun) < ENDING for other, noun in self._nouns.items() if other != table)
            if name == frame.columns[0] or not self._is_dated_items(table)
        ]
        found = [name for name in unique if name in like_keys or self._is_filled_once((table, name))]
        found = found or (plain if needed else []) or first
        if found:
            self.schema.keys[table] = (found[0],)

    def _is_dated_items(self, table: str) -> bool:
        encodings = (encoding_of(column) or "" for _, column in self.frames[table].items())
        return table == self.known.items and any(each.startswith((DATES, YEAR_MONTHS)) for each in encodings)

    def _add_borrowed_key(self) -> None:
        """An item that is one customer, and no question about one at some time, goes by the customer's id."""
        items = self.known.items
        like_keys = [column for column in self._values if column[0] == items and stem(column[1]) is not None]
        is_open = items not in self.schema.keys and items not in self.known.types and len(like_keys) == 1
        if is_open and self._is_filled_once(like_keys[0]) and not self._is_dated_items(items):
            self.schema.keys[items] = like_keys[0][1:]

    def _may_be_named(self, column: Column) -> bool:
        """A key; or a unique column that stands where a key would, or that has many strings."""
        (table, name), values = column, self._values[column]
        if self._is_key(column) or not (values.unique and len(values)):
            return self._is_key(column)
        first = name == self.frames[table].columns[0] or stem(name) is not None
        if self.schema.keys.get(table):
            return len(values.words) >= 2 * _MANY
        return first or len(values.words) > 1 or len(values) >= 2 * _MANY

    def _onto(self, place: Place, target: str, targets: list[Column]) -> tuple[str, ...]:
        """The target's key. If it has none, the unique column that has most of the values."""
        values = self._values.get((place[0], place[1][0]))
        if self.schema.keys.get(target) or values is None:
            return self.schema.keys.get(target, ())
        own = [each for each in targets if each[0] == target and each != (place[0], place[1][0])]
        best = max(own, key=lambda each: values.fit(self._values[each]).share, default=None)
        if best is None or values.fit(self._values[best]).share < HALF:
            return ()
        self.schema.keys.setdefault(target, best[1:])
        return best[1:]

    def _rank(self, column: Column) -> tuple[object, ...]:
        """Of two unique columns with the same values, the one of lower rank names the other."""
        table, name = column
        items = 0 if table != self.known.items else -1 if self._is_dated_items(table) else 1
        return self._is_own(column), len(self._values[column]), items, -list(self._values).index(column)

    def _is_own(self, column: Column) -> bool:
        """Whether it is a key of its table's own. "user_id" may be unique among cancellations, too."""
        return self._is_key(column) and (stem(column[1]) == "" or column[0] in self._owners(column[1]))

    def _readings(self, column: Column, targets: list[Column]) -> Iterator[Reading]:
        table, name = column
        for target in targets:
            if target == column or (target[0] == table and self._is_key(column)):
                continue
            named = self._naming(column, target)
            if (
                column in targets
                and self._rank(column) > self._rank(target)
                and not (named and target[0] in self._owners(name))
            ):
                continue
            fit = self._values[column].fit(self._values[target])
            if self._leads(target) or named or fit.telling:
                yield Reading(*target, named, fit)

    def _leads(self, column: Column) -> bool:
        return self._is_key(column) or column[1] == self.frames[column[0]].columns[0]

    def _naming(self, column: Column, target: Column) -> int:
        """After the target's table or its column."""
        (table, name), (other, onto) = column, target
        if name.casefold() == onto.casefold() and stem(name) != "":
            return TRAILING if self._leads(target) or stem(name) or len(self._values[column].words) else 0
        # "order_products" is not what "product_id" names, since it has such a column itself.
        has_it_too = name in self.frames[other] if other != table else not stem(name)
        if has_it_too or not self._leads(target) or self._is_own(column):
            return 0
        after_key = (
            naming(name, tuple((stem(onto) or "").split())) if other != table or self._is_key(target) else 0
        )
        return max(naming(name, self._nouns[other]), min(after_key, ENDING))

    def _by_name(self, column: Column, readings: list[Reading]) -> None:
        """A bare word such as "visits" may be a count, so its values must also range over the keys."""
        like_key = stem(column[1]) is not None
        fitting = [
            each
            for each in readings
            if each.named and each.fit.share >= (HALF if self._is_own(each[:2]) else ALL)
            if each.fit.telling or each.fit.span >= HALF or (like_key and each.named >= ENDING)
        ]
        if (
            like_key
            and not fitting
            and not any(each.fit.telling and each.fit.share >= MOST for each in readings)
        ):
            # So plain a name with other values is refused later, with an example of each.
            fitting = [
                each
                for each in readings
                if each.named >= TRAILING and self._is_key(each[:2]) and not self._is_key(column)
                if self._is_own(each[:2]) or not each.fit.matches
            ]
        best = [each for each in fitting if each.named == max(other.named for other in fitting)]
        # Several tables that have the column as their key describe the same things.
        if len(best) == 1 or {each.onto.casefold() for each in best} == {column[1].casefold()}:
            self._link(column, max(best, key=lambda each: self._rank(each[:2])))
        elif any(each.fit.telling for each in best):
            self._by_values(column, best)
        elif best:
            self._ask(column, best)

    def _by_values(self, column: Column, readings: list[Reading]) -> None:
        telling = [each for each in readings if each.fit.telling and each.fit.share >= HALF]
        if not telling:
            return
        best = max(telling, key=lambda each: (each.fit.share >= MOST, self._rank(each[:2])))
        if self._repeats_a_link(column, best):
            self.schema.links[column[0], column[1:]] = None
        elif best.fit.share >= (MOST if self._is_own(best[:2]) else ALL):
            self._link(column, best)
        elif not self._values[column].unique or best.table not in connected(column[0], self._pairs()):
            self._ask(column, [best])

    def _repeats_a_link(self, column: Column, reading: Reading) -> bool:
        """As a customer's address does beside her id, in an order."""
        table, name = column
        ours, theirs = self.frames[table], self.frames[reading.table]
        rows = matched(ours[[name]], theirs[[reading.onto]])
        others = [np.arange(len(ours))] if table == reading.table else []
        for (source, columns), (target, onto) in self.schema.references.items():
            if (source, target) == (table, reading.table) and len(onto) == len(columns):
                others.append(matched(ours[list(columns)], theirs[list(onto)]))
            elif (source, target) == (reading.table, table) and self._values[column].unique:
                return True
        return any(np.sum((each == rows) & (rows >= 0)) >= MOST * np.sum(rows >= 0) for each in others)

    def _link(self, column: Column, reading: Reading) -> None:
        self.schema.links[column[0], column[1:]] = reading.table, (reading.onto,)
        if reading.table not in self.known.types and self._is_filled_once(reading[:2]):
            self.schema.keys.setdefault(reading.table, (reading.onto,))

    def _ask(self, column: Column, readings: list[Reading]) -> None:
        """The first reading stands meanwhile, so that what follows from it is asked in the same error."""
        place = ".".join(column)
        ends = [
            each.table if self._is_key(each[:2]) else f"{each.table}.{each.onto}" for each in readings[:4]
        ]
        ways = ", or ".join(f"links={{{place!r}: {end!r}}} (--link {place}={end})" for end in ends)
        text = (
            f"Does {place} name rows of {' or '.join(ends)}? Its values would fit. Say {ways}, or "
            f"links={{{place!r}: None}} (--link {place}=none) if it does not."
        )
        self.doubts.append((column[0], text))
        self.schema.links[column[0], column[1:]] = readings[0].table, (readings[0].onto,)

    def _pairs(self) -> list[set[str]]:
        return [{place[0], target[0]} for place, target in self.schema.references.items()]

    def _ask_of_counting_numbers(self, readings: dict[Column, list[Reading]]) -> None:
        """They fit any table. Ask where they fill one closely, or would be the only way to it."""
        pairs = self._pairs() + [{table, f"{stem(name)} id"} for table, name in readings if stem(name)]
        joined = {table: connected(table, pairs) for table in self.frames}
        for column, found in readings.items():
            table, name = column
            like_key = bool(stem(name)) and not self._is_key(column)
            doubtful = []
            for each in sorted(found, key=lambda each: (each.table == table, -each.named, -each.fit.span)):
                fills = each.fit.span >= MOST and each.fit.matches > 1
                if each.table not in joined[table]:
                    whole = each.fit.span >= 1 or not self._values[column].unique
                    likely = like_key or each.named or (fills and whole)
                else:
                    unlinked = {table, each.table} not in pairs and table != each.table
                    likely = (
                        fills
                        and each.fit.matches >= _MANY
                        and (like_key or (unlinked and not self._values[column].unique))
                    )
                if likely and each.fit.matches and each.fit.share >= ALL and not is_time_or_period(name):
                    doubtful.append(each)
            if doubtful and (stem(name) != "" or self._is_key(column)):
                self._ask(column, doubtful)

    def _add_composite_links(self) -> None:
        """To a key of several columns, from a table that has them all. Each table has its own "id"."""
        for target, key in self.schema.keys.items():
            theirs = self.frames[target][list(key)]
            # Orders have a customer and a date, and do not therefore name a question about the two.
            if len(key) < 2 or any(stem(name) == "" or is_time_or_period(name) for name in key):
                continue
            for table, frame in self.frames.items():
                said = {name for owner, columns in self.known.links if owner == table for name in columns}
                same = set(key) == set(self.schema.keys.get(table, ())) and table != self.known.items
                is_open = table != target and not same and table not in self.known.types
                if is_open and all((table, name) in self._values and name not in said for name in key):
                    rows = matched(frame[list(key)], theirs)
                    if np.sum(rows >= 0) > HALF * np.sum(rows != EMPTY):
                        self.schema.links[table, key] = target, key

    def _add_implied(self, columns: list[Column]) -> None:
        """A column such as "store_id" that names no table implies one, unless no two rows share a value."""
        taken = {(table, name) for table, names in self.schema.references for name in names}
        taken |= {(table, name) for table, names in self.schema.references.values() for name in names}
        stems = {each: stem(each[1]) for each in columns if each not in taken and not self._is_own(each)}
        for (table, name), target in stems.items():
            if not target or is_time_or_period(name) or naming(name, self._nouns[table]) == EXACT:
                continue
            shared = list(stems.values()).count(target) > 1 or (target, ()) in self.known.links.values()
            if self._is_key((table, name)) and not shared:
                continue
            if self._values[table, name].unique and not shared and len(self.frames[table]) >= 2 * _MANY:
                self.schema.unused[table] = [*self.schema.unused.get(table, ()), name]
            else:
                self.schema.links[table, (name,)] = (
                    f"{target} of {table}" if target in self.frames else target,
                    (),
                )


def may_be_reached(known: Schema, first_rows: Mapping[str, pd.DataFrame]) -> set[str]:
    """The tables that a link, a name or some strings might connect to the items."""
    pairs = [{place[0], target[0]} for place, target in known.references.items()]
    said = {(table, name) for table, columns in known.links for name in columns}
    named, holders = nouns(first_rows), dict[str, set[str]]()
    for table, frame in first_rows.items():
        for name in (name for name in frame if (table, name) not in said):
            pairs += [{table, other} for other, noun in named.items() if naming(name, noun)]
            if stem(name) and naming(name, named[table]) < TRAILING:
                pairs.append({table, known.items})
            values = Values.of(frame[name]) if frame[name].dtype.kind == "O" else None
            for word in values.words if values and len(values) >= 2 * _MANY else ():
                holders.setdefault(word, set()).add(table)
    return connected(known.items, pairs + list(map(set, set(map(frozenset, holders.values())))))
