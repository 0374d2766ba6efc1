"""Infers when each row came to be known. A doubt that could show an item its future is a question."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks, names
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.evidence import Values
from el_keras.sources.tables.hindsight import lags, precedes
from el_keras.sources.tables.schema import DATES, STEPS, Schema, Time

_FEWEST_EVENTS = 20  # a smaller table that the items name is a lookup table
_LIFETIME = 3652 * clocks.DAY  # a date so long before the rows that name its row is a birth or the like


class Timer:
    """Completes the times of a database's schema, for the tables that `known` has not yet settled."""

    def __init__(self, known: Schema, database: Database) -> None:
        self.known, self.database, self.items = known, database, database.items
        self.doubts: list[str] = []
        self.times = {
            table: time and self._read(table, time)
            for table, time in known.times.items()
            if table in database.frames
        }
        self._open = [
            table for table in database.given if table not in known.times and table not in known.types
        ]
        self._options = {table: dict(self._options_of(table)) for table in self._open}

    def infer(self) -> dict[str, Time | None]:
        events = self._time_the_items() if self.items in self._open else []
        if self.times.get(self.items):
            self._time_the_rows(events)
        else:  # all rows are seen, and their times only tell which are recent
            for table in self._open:
                if table != self.items and len(best := self._best(table)) == 1:
                    self.times[table] = self._options[table][best[0]]
            self._add_details(self._open, {table for table, time in self.times.items() if time})
        return self.times

    def _read(self, table: str, time: Time) -> Time:
        """A time that was named or settled, as its column now writes it."""
        if time.column is None:
            return time
        column = self.database.frames[table][time.column]
        if table in self.known.types and column.isna().all():
            return time
        if (encoding := clocks.encoding_of(column)) is None:
            raise ValueError(
                f"Expected dates or numbers in {table}.{time.column}, which times (--time-column) names; it "
                f"holds {column.dropna().head(1).tolist()}. Write dates as year-month-day."
            )
        found = clocks.time_of(column, STEPS if time.encoding == STEPS and encoding != DATES else encoding)
        return found._replace(zone=found.zone or time.zone)

    def _free(self, table: str) -> list[str]:
        key = self.database.keys.get(table, ())
        ids = {
            *(key if len(key) == 1 else ()),
            *(name for link in self.database.links_from(table) for name in link.columns),
        }
        ids.update(self.database.schema.unused.get(table, ()))
        ids.difference_update(time.column for time in self.known.times.values() if time)
        return [
            name
            for name in self.database.frames[table]
            if (name not in ids or names.is_time_or_period(name)) and not self.known.is_outcome(table, name)
        ]

    def _options_of(self, table: str) -> Iterator[tuple[str, Time]]:
        """Dates show themselves, also as 20240131 or "2024-01". Other numbers need a name."""
        frames, items = self.database.frames, self.items
        named = {time.column for time in self.known.times.values() if time}
        for name in self._free(table):
            column = frames[table][name]
            encoding = clocks.encoding_of(column)
            if encoding is None or names.is_birth(name) or column.isna().all():
                continue
            plain = names.is_own_time(name, table) and names.is_time_or_period(name)
            shared = plain and name in frames[items] and sum(name in frame for frame in frames.values()) > 1
            proposed = {
                STEPS: shared and items in self._open,
                clocks.YEARS: shared or (plain and not (table == items and self._below([items]))),
                clocks.YEAR_MONTHS: names.is_time_or_period(name) or column.dtype == "category",
                **dict.fromkeys(clocks.SINCE_1970, names.is_time_or_period(name) or names.is_creation(name)),
            }
            if proposed.get(encoding, True) or name in named:
                yield name, clocks.time_of(column, encoding)

    def _best(self, table: str, among: Iterable[str] | None = None) -> list[str]:
        """Dates before mere years or steps, and of those the ones with the plainest names."""
        options = self._options[table]
        found = list(options if among is None else among)
        found = [name for name in found if options[name].encoding not in (STEPS, clocks.YEARS)] or found
        plain = [name for name in found if names.is_own_time(name, table)]
        return plain or list(filter(names.is_creation, found)) or found

    def _suspects(self, table: str, periods: bool = True) -> list[str]:
        """Columns that may be a time which was not read, such as "2024-Q1"."""
        frame = self.database.frames[table]
        return [
            name
            for name in self._free(table)
            if name not in self._options[table] and not names.is_beginning(name) and frame[name].notna().any()
            if names.says_when(name, table, periods)
            or clocks.encoding_of(frame[name]) in clocks.SINCE_1970
            or clocks.mentions_years(frame[name])
        ]

    def _below(self, tables: Iterable[str], beside: Iterable[str] = ()) -> list[str]:
        """The tables whose rows name those of these, also through others."""
        found, skipped = list(tables), {*tables, *beside}
        for table in found:
            found += [
                each
                for each in dict.fromkeys(link.table for link in self.database.links_to(table))
                if each not in skipped and each not in found
            ]
        return [table for table in found if table not in skipped]

    def _so_far(self, table: str | None = None) -> Database:
        """With the times that are settled and, to try a date of `table`, the likely ones of the others."""
        likely = {
            each: self._options[each][self._best(each)[0]]
            for each in self._open
            if table and each != table and len(self._best(each)) == 1
        }
        return replace(self.database, schema=replace(self.database.schema, times=likely | self.times))

    def _seconds(self, table: str, name: str, zone: str | None = None) -> np.ndarray:
        return clocks.seconds(self.database.frames[table][name], self._options[table][name], zone)

    def _lags(self, table: str, name: str, database: Database) -> np.ndarray:
        """From this date to the rows that name its row. The questions count only if there are no others."""
        found = lags(database, table, self._seconds(table, name, database.zone))
        others = [each for below, each in found if below != self.items]
        return np.concatenate([[], *(others or [each for _, each in found])])

    def _time_the_items(self) -> list[str]:
        """Gives the table of the event that they detail, if they have no time of their own."""
        items, database = self.items, self.database
        asked, below = self.known.horizon is not None, self._below([items])
        dates = [name for name in self._options[items] if not names.is_beginning(name)]
        so_far = self._so_far(items)
        for name in [name for name in dates if not (asked or names.is_own_time(name, items))]:
            # The day of an export, or of each item's last row, leaves no later row to hide.
            after, stamps = self._lags(items, name, so_far), self._seconds(items, name)
            exported = np.nanmax(stamps) - np.nanmin(stamps) < clocks.DAY
            is_last = np.sum(after > -clocks.DAY) >= 0.9 * np.sum(~np.isnan(stamps))
            if len(after) and after.max() <= 0 and (exported or is_last):
                dates.remove(name)
        best = self._best(items, dates)
        if best:
            plain = names.is_own_time(best[0], items)
            if not database.links:  # nothing but the item itself is seen
                if len(best) == 1:
                    self.times[items] = self._options[items][best[0]]
                return []
            if below:  # were it the day when a customer came, she would see none of her orders
                dated = self._options[items][best[0]].encoding not in (STEPS, clocks.YEARS)
                direct = {link.table for link in database.links_to(items)} - {items}
                sure = plain and dated and all(self._options.get(each, True) for each in direct)
            else:
                sure = plain or names.is_creation(best[0])
            if len(best) > 1 or not (sure or asked):
                self._ask(items, best)
            if asked or not (below and self.doubts):
                self.times[items] = self._options[items][best[0]]
            return []
        events = self._events_of_the_items(asked)
        if events:
            self.times[items] = Time()
        elif database.links:
            suspects = self._suspects(items, periods=not below) or self._grid()
            if suspects:
                self._ask(items, suspects)
        return events

    def _events_of_the_items(self, asked: bool) -> list[str]:
        """A lookup table is small, or is named by items that have a history of their own."""
        database, size = self.database, len(self.database.frames[self.items])
        history = any(
            (self._options.get(table) or self.times.get(table)) and len(database.frames[table]) > size
            for table in self._below([self.items])
        )
        for table in (link.target for link in database.links_from(self.items) if link.target != self.items):
            time = self.times.get(table)
            dates = []
            if time and time.column:
                dates = [time.column]
            elif table in self._open:
                dates = self._best(table)
            dates = [name for name in dates if not names.is_beginning(name)]
            lookup = history or len(database.frames[table]) < _FEWEST_EVENTS
            if dates and (asked or not lookup):
                if not time and (lookup or len(dates) > 1 or not names.is_own_time(dates[0], table)):
                    if self._grid():
                        return []
                    self.doubts.append(
                        f"Is each item asked about at {table}.{dates[0]}, the time of the row that it names? "
                        f"Say {_saying(table, dates[0])}, or {_saying(self.items, None)} if the items have "
                        "no time."
                    )
                self.times[table] = time or self._options[table][dates[0]]
                return [table]
        return []

    def _grid(self) -> list[str]:
        """The columns that tell apart the items which name one row, as a season does a player's."""
        database, found = self.database, []
        frame, links = database.frames[self.items], database.links_from(self.items)
        things = [
            each
            for each in links
            if each.target in database.given and len(database.frames[each.target]) >= _FEWEST_EVENTS
        ]
        names_of_things = {name for link in things for name in link.columns}
        for link in links:
            related = [each.table for each in database.links_to(link.target) if each.table != self.items]
            for name in frame.columns if related else ():
                is_id = names.stem(name) == "" or names.naming(name, names.words(self.items))
                if is_id or name in (*names_of_things, *link.columns, *database.outcomes):
                    continue
                values = Values.of(frame[name])
                if values is not None and _tells_apart(link, frame[name]):
                    others = [
                        Values.of(column) for table in related for _, column in database.frames[table].items()
                    ]
                    shared = any(each and values.fit(each).share >= 0.5 for each in others)
                    if shared or any(self._options.get(table) or self.times.get(table) for table in related):
                        found.append(name)
        return sorted(set(found), key=lambda name: frame[name].nunique())

    def _time_the_rows(self, events: list[str]) -> None:
        database, items = self.database, self.items
        subjects = [link.target for table in (items, *events) for link in database.links_from(table)]
        above = [items]
        for table in above:
            above += [link.target for link in database.links_from(table) if link.target not in above]
        # What is known of the things that are asked about needs a time. Farther up, a lookup table does not.
        history = self._below([items, *subjects], above)
        history += [table for table in self._below(above) if not database.links_to(table)]
        rest = [table for table in self._open if table not in self.times]
        for table in (table for table in rest if table not in above and self._options[table]):
            best = self._best(table)
            if table in history and not names.is_own_time(best[0], table):
                so_far = self._so_far(table)
                early = [name for name in self._options[table] if precedes(self._lags(table, name, so_far))]
                if not early:
                    self._ask(table, best)
                best = self._best(table, early) or best[:1]
            if table in history or names.is_own_time(best[0], table):
                if len(best) > 1:
                    self._ask(table, best)
                self.times[table] = self._options[table][best[0]]
        timed = {
            table for table, time in self.times.items() if time and not names.is_beginning(time.column or "")
        }
        clear = [
            table
            for table in rest
            if table not in above and not (self._options[table] or self._suspects(table))
        ]
        self._add_details(clear, (timed - set(above)) | {items, *events})
        for table in (table for table in rest if table not in self.times):
            further = table in clear and any(map(database.is_one_to_one, database.links_from(table)))
            if table in history and len(database.frames[table]) and not further:
                self._ask(table, self._suspects(table))
            else:
                self._time_a_lookup(table)

    def _add_details(self, tables: list[str], events: set[str]) -> None:
        for table in tables * len(tables):
            named = {link.target for link in self.database.links_from(table)}
            if table not in self.times and table != self.items and named & events:
                self.times[table] = Time()
                events.add(table)

    def _time_a_lookup(self, table: str) -> None:
        """The latest date that came before all rows that name its row, if there is one."""
        frame, options, found = self.database.frames[table], self._options[table], {}
        so_far = self._so_far()
        for name in options:
            after = self._lags(table, name, so_far)
            if names.is_own_time(name, table) and not precedes(after):
                self._ask(table, [name])
            if frame[name].nunique() < 2:
                continue
            if not len(after) or (
                precedes(after) and np.median(after) < _LIFETIME and not frame[name].hasnans
            ):
                found[name] = np.nanmedian(self._seconds(table, name))
        if found:
            self.times[table] = options[max(self._best(table, found), key=found.__getitem__)]

    def _ask(self, table: str, columns: list[str]) -> None:
        which = " or ".join(f"{table}.{name}" for name in columns)
        if table == self.items:
            text = (
                f"Is {which} the time at which each item is asked about, so that it sees only earlier rows?"
            )
            below = self._below([table])
            if below:
                text += f" A row of {below[0]!r} that has no time is then as late as its item, and hidden."
        elif columns:
            text = f"Is {which} the time at which a row came to be known?"
        else:
            text = (
                f"When did a row of {table!r} come to be known? Without its time, or that of an event that "
                "it names, an item would see later rows. Its columns are "
                f"{', '.join(self.database.frames[table])}."
            )
        ways = _saying(table, columns[0] if columns else "COLUMN"), _saying(table, None)
        self.doubts.append(f"{text} Say {ways[0]}, or {ways[1]} if the table has no such time.")


def _saying(table: str, column: str | None) -> str:
    return f"times={{{table!r}: {column!r}}} (--time-column {table}.{column or 'none'})"


def _tells_apart(link: Link, column: pd.Series) -> bool:
    """Whether two rows that name the same row agree in the column far less often than any two do."""

    def pairs(*columns: object) -> float:
        counts = pd.DataFrame(dict(enumerate(columns)))[link.rows >= 0].value_counts().to_numpy(float)
        return float(np.sum(counts * (counts - 1)) / 2)

    codes = pd.factorize(column)[0]
    expected = pairs(link.rows) * pairs(codes) / max(pairs(0 * codes), 1)
    return expected >= 5 and pairs(link.rows, codes) < expected / 5
