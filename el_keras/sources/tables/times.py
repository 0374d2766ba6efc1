"""Infers when each row came to be known. A doubt that could show an item its future is a question.

The docstring of `Tables` has the main rules. A column of the items is also asked about if it tells apart the
items that name one row, or if it is a number like a year or a count of days.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks, names
from el_keras.sources.tables.arguments import saying
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.evidence import Values
from el_keras.sources.tables.hindsight import lags, precedes
from el_keras.sources.tables.schema import DATES, STEPS, Schema, Time

_FEWEST_EVENTS = 20  # a smaller table that the items name is a lookup table
_LIFETIME = 3652 * clocks.DAY  # a date so long before the rows that name its row is a birth or the like


class TimeInference:
    """Completes the times of a database's schema, for the tables that `known` has not yet settled."""

    def __init__(self, known: Schema, database: Database) -> None:
        self.known, self.database, self.items = known, database, database.items
        self.doubts: list[str] = []
        self.times = {
            table: time and self._read(table, time) for table, time in database.schema.times.items()
        }
        self._named = {time.column for time in known.times.values() if time}
        self._open = [table for table in database.given if table not in known.times | known.types]
        self._candidates = {table: dict(self._candidates_of(table)) for table in self._open}

    def infer(self) -> dict[str, Time | None]:
        events = self._time_the_items() if self.items in self._open else []
        if self.times.get(self.items):
            self._time_the_rows(events)
        else:  # all rows are seen, and their times only tell which are recent
            self.times = self._likely_times()
            self._add_details(self._open, {table for table, time in self.times.items() if time})
        if any(time and time.encoding == STEPS for time in self.times.values()):
            for table, time in self.times.items():
                if time and time.encoding == clocks.YEARS:  # numbers that only look like years
                    self.times[table] = time._replace(encoding=STEPS)
        return self.times

    def _read(self, table: str, time: Time) -> Time:
        """A time that was named or settled, as its column now writes it."""
        column = self.database.frames[table].get(time.column)
        if column is None or (table in self.known.types and column.isna().all()):
            return time
        encoding = clocks.encoding_of(column)
        if encoding is None:
            raise ValueError(
                f"Expected dates or numbers in {table}.{time.column}, which times (--time-column) names; it "
                f"holds {column.dropna().head(1).tolist()}. Write dates as year-month-day."
            )
        found = clocks.time_of(column, STEPS if time.encoding == STEPS and encoding != DATES else encoding)
        return found._replace(zone=found.zone or time.zone)

    def _free(self, table: str) -> Iterator[tuple[str, pd.Series]]:
        """The columns that are no ids or outcomes. "yearID" may only seem to be an id."""
        database, key = self.database, self.database.keys.get(table, ())
        ids = {name for link in database.links_from(table) for name in link.columns}
        ids.update(key if len(key) == 1 else (), database.schema.unused.get(table, ()))
        for name, column in database.frames[table].items():
            free = name not in ids or name in self._named or names.is_time(name)
            if free and column.notna().any() and not self.known.is_outcome(table, name):
                yield name, column

    def _candidates_of(self, table: str) -> Iterator[tuple[str, Time]]:
        """Dates show themselves, also as 20240131 or "2024-01". Other numbers need a name."""
        frames, items = self.database.frames, self.items
        for name, column in self._free(table):
            encoding = clocks.encoding_of(column)
            plain = names.is_own_time(name, table) and names.is_time(name)
            shared = plain and name in frames[items] and sum(name in frame for frame in frames.values()) > 1
            proposed = {
                STEPS: shared and items in self._open,
                clocks.YEARS: shared or (plain and not (table == items and self._below([items]))),
                clocks.YEAR_MONTHS: names.is_time(name) or column.dtype == "category",
                **dict.fromkeys(clocks.SINCE_1970, names.is_time(name) or names.is_creation(name)),
            }
            is_proposed = proposed.get(encoding or DATES, True) or name in self._named
            if encoding and is_proposed and not names.is_birth(name):
                yield name, clocks.time_of(column, encoding)

    def _best(self, table: str, among: Iterable[str] | None = None) -> list[str]:
        """Dates before mere years or steps, and of those the ones with the plainest names."""
        candidates = self._candidates.get(table, {})
        found = list(candidates if among is None else among)
        found = [name for name in found if candidates[name].encoding not in (STEPS, clocks.YEARS)] or found
        plain = [name for name in found if names.is_own_time(name, table)]
        return plain or list(filter(names.is_creation, found)) or found

    def _suspects(self, table: str, periods: bool = True) -> list[str]:
        """Columns that may be a time which was not read, such as "2024-Q1"."""
        return [
            name
            for name, column in self._free(table)
            if name not in self._candidates[table] and not names.is_beginning(name)
            if names.says_when(name, table, periods)
            or clocks.encoding_of(column) in clocks.SINCE_1970
            or clocks.mentions_years(column)
        ]

    def _is_dated(self, table: str) -> bool:
        return bool(self._candidates.get(table) or self.times.get(table))

    def _below(self, tables: Iterable[str], beside: Iterable[str] = ()) -> list[str]:
        """The tables whose rows name those of these, also through others."""
        found, skipped = list(tables), {*tables, *beside}
        for table in found:
            naming = dict.fromkeys(link.table for link in self.database.links_to(table))
            found += [each for each in naming if each not in skipped and each not in found]
        return [table for table in found if table not in skipped]

    def _likely_times(self) -> dict[str, Time | None]:
        """Those that are settled, and for the other tables but the items' their one best candidate."""
        best = {table: self._best(table) for table in self._open if table != self.items}
        likely = {table: self._candidates[table][each[0]] for table, each in best.items() if len(each) == 1}
        return likely | self.times

    def _lags(self, table: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each candidate, its dates, and how long after them the rows came that name their rows."""
        database = self.database.under(replace(self.database.schema, times=self._likely_times()))
        for name, time in self._candidates[table].items():
            dates = clocks.seconds(database.frames[table][name], time, database.zone)
            found = lags(database, table, dates)
            # The questions count only if there are no other rows.
            others = [each for below, each in found if below != self.items]
            yield name, dates, np.concatenate([[], *(others or [each for _, each in found])])

    def _take(self, table: str, columns: list[str], sure: bool = True) -> None:
        """After a question the first stands meanwhile, so that what follows is asked in the same error."""
        if len(columns) > 1 or not sure:
            self._ask(table, columns)
        self.times[table] = self._candidates[table][columns[0]]

    def _time_the_items(self) -> list[str]:
        """Gives the table of the event that they detail, if they have no time of their own."""
        items, database = self.items, self.database
        has_horizon, below = self.known.horizon is not None, self._below([items])
        dates = [
            name
            for name, times, after in self._lags(items)
            if has_horizon or names.is_own_time(name, items) or not _hides_no_row(times, after)
            if not names.is_beginning(name)
        ]
        best = self._best(items, dates)
        if not database.links:  # nothing but the item itself is seen
            if len(best) == 1:
                self._take(items, best)
        elif best and below and not has_horizon:
            # Were it the day when a customer came, she would see none of her orders.
            exact = self._candidates[items][best[0]].encoding not in (STEPS, clocks.YEARS)
            direct = {link.table for link in database.links_to(items)} - {items}
            sure = exact and all(self._candidates.get(each, True) for each in direct)
            if sure and len(best) == 1 and names.is_own_time(best[0], items):
                self._take(items, best)
            else:
                self._ask(items, best)
        elif best:
            plain = names.is_own_time(best[0], items) or names.is_creation(best[0])
            self._take(items, best, has_horizon or plain)
        else:
            return self._time_the_items_by_an_event()
        return []

    def _time_the_items_by_an_event(self) -> list[str]:
        """A lookup table is no event. It is small, or is named by items that have a history of their own."""
        items, frames, below = self.items, self.database.frames, self._below([self.items])
        history = any(self._is_dated(table) and len(frames[table]) > len(frames[items]) for table in below)
        for table in (link.target for link in self.database.links_from(items) if link.target != items):
            time = self.times.get(table)
            dates = [time.column] if time and time.column else self._best(table)
            dates = [name for name in dates if not names.is_beginning(name)]
            lookup = history or len(frames[table]) < _FEWEST_EVENTS
            if not dates or (lookup and self.known.horizon is None):
                continue
            if not time and (lookup or len(dates) > 1 or not names.is_own_time(dates[0], table)):
                if self._possible_steps():
                    break
                self.doubts.append(
                    f"Is each item asked about at {table}.{dates[0]}, the time of the row that it names? Say "
                    f"{saying('times', table, dates[0])}, or {saying('times', items, None)} if the items "
                    "have no time."
                )
            self.times |= {table: time or self._candidates[table][dates[0]], items: Time()}
            return [table]
        suspects = self._suspects(items, periods=not below) or self._possible_steps()
        if suspects:
            self._ask(items, suspects)
        return []

    def _possible_steps(self) -> list[str]:
        """Columns of the items that may say when a row is asked about, as a season does of a player."""
        database, items = self.database, self.items
        frame, links, found = database.frames[items], database.links_from(items), {}
        ids = {name for name in frame if names.stem(name) == "" or names.naming(name, names.words(items))}
        things = [link for link in links if len(database.given.get(link.target, ())) >= _FEWEST_EVENTS]
        # Where no name says which of two tables with the same keys names the other, either may.
        twins = [link for link in database.links_to(items) if link.is_unique and ids.isdisjoint(link.onto)]
        for link in links + twins:
            related = [each for each in database.links_to(link.target) if each.table != items]
            taken = {*ids, *database.outcomes, *(name for each in (link, *things) for name in each.columns)}
            for name, column in frame.items() if related else ():
                values = None if name in taken else Values.of(column)
                if values and any(self._may_be_a_step(column, values, link, each) for each in related):
                    found[name] = len(values)
        return sorted(found, key=found.__getitem__)

    def _may_be_a_step(self, column: pd.Series, values: Values, link: Link, related: Link) -> bool:
        """`link` leads from the items to a table, and `related` from other rows to the same."""
        rows, name = self.database.frames[related.table], str(column.name)
        if link.is_unique:  # so only its name in a history, or numbers such as years, can show it
            if related.is_unique or len(values.numbers) < 2 or values.unique or names.is_beginning(name):
                return False
            changes = name in rows and rows[name].groupby(related.rows).nunique().mean() > 1.5
            return changes or 10 * np.ptp(values.numbers) < values.numbers[0]
        others = filter(None, (Values.of(each) for _, each in rows.items()))
        return _tells_apart(link, column) and (
            self._is_dated(related.table) or any(values.fit(each).share >= 0.5 for each in others)
        )

    def _time_the_rows(self, events: list[str]) -> None:
        database, items = self.database, self.items
        subjects = [link.target for table in (items, *events) for link in database.links_from(table)]
        above = [items]
        for table in above:
            above += [link.target for link in database.links_from(table) if link.target not in above]
        # What is known of the things that are asked about needs a time. Farther up, a lookup table does not.
        history = self._below([items, *subjects], above)
        history += [table for table in self._below(above) if not database.links_to(table)]
        undated = []
        for table in (table for table in self._open if table not in above):
            best = self._best(table)
            if best and names.is_own_time(best[0], table):
                self._take(table, best)
            elif best and table in history:
                early = self._best(table, [name for name, _, after in self._lags(table) if precedes(after)])
                self._take(table, early or best, bool(early))
            elif not (best or self._suspects(table)):
                undated.append(table)
        timed = {each: time.column or "" for each, time in self.times.items() if time and each not in above}
        happened = [table for table, column in timed.items() if not names.is_beginning(column)]
        self._add_details(undated, {items, *events, *happened})
        for table in (table for table in self._open if table not in self.times):
            further = table in undated and any(map(database.is_one_to_one, database.links_from(table)))
            if table in history and len(database.frames[table]) and not further:
                self._ask(table, self._suspects(table), above)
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
        early, late = {}, []
        for name, dates, after in self._lags(table):
            recent = not len(after) or (np.median(after) < _LIFETIME and not np.isnan(dates).any())
            if precedes(after) and recent and self.database.frames[table][name].nunique() > 1:
                early[name] = np.nanmedian(dates)
            elif not precedes(after) and (names.is_own_time(name, table) or not _is_one_day(dates)):
                late.append(name)
        # A row that one event has to itself, as an order has its shipment, may be a later event.
        from_events = [link for link in self.database.links_to(table) if self.times.get(link.table)]
        is_event = from_events and all(link.is_unique for link in from_events) and not early
        doubtful = [name for name in late if is_event or names.is_own_time(name, table)]
        if doubtful:
            self._ask(table, doubtful)
        elif early:
            self._take(table, [max(self._best(table, early), key=early.__getitem__)])

    def _ask(self, table: str, columns: list[str], above: Iterable[str] = ()) -> None:
        which = " or ".join(f"{table}.{name}" for name in columns)
        ways = [saying("times", table, columns[0] if columns else "COLUMN")]
        if table == self.items:
            text = f"Is {which} the time at which each item is asked about, to see only earlier rows?"
            for below in self._below([table])[:1]:
                text += f" A row of {below!r} that has no time is then as late as its item, and hidden."
        elif columns:
            text = f"Is {which} the time at which a row came to be known?"
        else:
            text = (
                f"When did a row of {table!r} come to be known? Without its time, or that of an event that "
                "it names, an item would see later rows. Its columns are "
                f"{', '.join(self.database.frames[table])}."
            )
            for event in (link.target for link in self.database.links_from(table)):
                ways += [saying("times", event, name) for name in self._best(event)[:1] if event not in above]
        ways.append(saying("times", table, None))
        self.doubts.append(f"{text} Say {', or '.join(ways)} if the table has no such time.")


def _is_one_day(dates: np.ndarray) -> bool:
    """As that of an export is."""
    return bool(np.nanmax(dates) - np.nanmin(dates) < clocks.DAY)


def _hides_no_row(dates: np.ndarray, after: np.ndarray) -> bool:
    """Whether the dates are that of an export, or that of each item's last row."""
    is_last = np.sum(after > -clocks.DAY) >= 0.9 * np.sum(~np.isnan(dates))
    return bool(len(after) and after.max() <= 0 and (is_last or _is_one_day(dates)))


def _tells_apart(link: Link, column: pd.Series) -> bool:
    """Whether two rows that name the same row agree in the column far less often than any two do."""

    def pairs(*columns: object) -> float:
        counts = pd.DataFrame(dict(enumerate(columns)))[link.rows >= 0].value_counts().to_numpy(float)
        return float(np.sum(counts * (counts - 1)) / 2)

    codes = pd.factorize(column)[0]
    expected = pairs(link.rows) * pairs(codes) / max(pairs(0 * codes), 1)
    return expected >= 5 and pairs(link.rows, codes) < expected / 5
