"""Asks a database about the future: builds the table of questions, and answers those that have come due.

The schema is settled with that table empty, so that the rule of time holds as for any timed items, and no
guess depends on which dates are asked. `with_questions` then fills it.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_categories
from el_keras.sources.tables import clocks, dates
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.schema import CATEGORIES, DATES, NUMBERS, STEPS, Horizon, Question, Schema, Time

if TYPE_CHECKING:
    from el_keras.sources.tables.expressions import Expression

_EARLIER = (1, 3, 10)  # so many earlier answers are averaged for the model to see
DATE, ANSWER = "date", "answer"
_TAKEN = ("id", DATE, ANSWER, "label", "score", "reachable", "labelled", "set")  # here or in predictions


def about_questions(database: Database, said: Schema, horizon: Horizon) -> tuple[Schema, pd.DataFrame]:
    """What is known of a schema whose items are questions about these items; and their table, empty."""
    schema, subject = database.schema, database.items
    key = database.keys.get(subject) or next((link.onto for link in database.links_to(subject)), None)
    if key is None:
        raise ValueError(f"No table links to {subject!r}, so there is nothing to ask about its rows.")
    table = "questions"
    while table in database.frames:
        table += "_"
    names = [f"{subject}_{name}" if name.lower() in _TAKEN else name for name in key]
    blank = database.frames[subject][list(key)][:0].set_axis(names, axis=1)
    in_steps = horizon.unit == STEPS
    blank[DATE] = pd.Series(dtype=float if in_steps else "datetime64[us]")
    own_time = {subject: schema.times[subject]} if database.timed else {}
    known = Schema(
        table,
        keys=schema.keys | {table: ()},
        links=said.links | schema.links | {(table, tuple(names)): (subject, key)},
        times=own_time | said.times | {table: Time(DATE, STEPS if in_steps else DATES)},
        unused={subject: list(schema.outcomes)} if schema.outcomes else {},
        horizon=horizon,
        zone=schema.zone,
    )
    return known, blank


def question_of(
    expression: str, of: str, among: str | None, every: Any, now: Any, database: Database
) -> Question:
    """From the arguments of `Tables.ask`."""
    horizon, zone = database.schema.horizon, database.zone
    assert horizon is not None
    today = None if now is None else dates.time_of(now, "now", horizon, zone)
    if pd.api.types.is_list_like(every):
        listed = [dates.time_of(each, "every", horizon, zone) for each in every]
        return Question(expression, of, among, None, listed, today)
    period = None if every is None else dates.period_of(every, "every", horizon)
    return Question(expression, of, among, period, [], today)


def asked_again(earlier: Database, schema: Schema | None, today: Any = None) -> Question | None:
    """The earlier question, for newer tables. If those were asked too, on their dates and on the earlier."""
    before, now = earlier.schema.question, schema.question if schema else None
    if before is None:
        return None
    if schema is None or now is None:
        return before._replace(now=question_of(before.expression, before.of, None, None, today, earlier).now)
    if (before[:3], earlier.schema.horizon) != (now[:3], schema.horizon):
        raise ValueError(
            f"The model was asked {before.expression!r} of {before.of!r} over {earlier.schema.horizon}, "
            f"among {before.among!r}; these tables are asked something else. Fit a new model for that."
        )
    past = earlier.times[earlier.items][earlier.frames[earlier.items][ANSWER].notna()]
    lacking = before.dates if now.every == before.every else np.union1d(before.dates, past)
    return now._replace(dates=np.union1d(now.dates, lacking).tolist())


@dataclass(frozen=True)
class _Events:
    """Some rows of the table that is asked about, in the order of time, each with its item."""

    rows: np.ndarray
    owners: np.ndarray
    times: np.ndarray

    @classmethod
    def before(cls, now: float, owners: np.ndarray, times: np.ndarray) -> _Events:
        rows = np.flatnonzero((owners >= 0) & (times < now))
        rows = rows[np.argsort(times[rows], kind="stable")]
        return cls(rows, owners[rows], times[rows])

    def firsts(self, size: int) -> np.ndarray:
        """The time of the first row of each of so many items."""
        found = np.full(size, np.inf)
        np.minimum.at(found, self.owners, self.times)
        return found

    def answers(self, expression: Expression, items: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Any:
        """For each item over its own window. A complex number holds both ends of one."""
        windows, distinct = pd.factorize(starts + 1j * ends)
        bounds = np.searchsorted(self.times, np.column_stack([distinct.real, distinct.imag]))
        found = expression.over(self.rows, self.owners, bounds)
        return found.reindex(
            pd.MultiIndex.from_arrays([windows, items]), fill_value=expression.when_empty
        ).to_numpy()


def with_questions(database: Database, question: Question) -> Database:
    """From a database whose table of questions is empty. Rows from the date of the open ones on are gone."""
    from el_keras.sources.tables.expressions import Expression  # DuckDB takes a while to load

    schema, horizon, (about,) = database.schema, database.schema.horizon, database.links_from(database.items)
    assert horizon is not None
    table, owners = _owners(database, question.of, about.target)
    times, frame = _times_of(database, table, horizon), database.frames[table]
    asked = Expression(question.expression, "the question (--ask)", table, frame)
    among = None if question.among is None else Expression(question.among, "among (--among)", table, frame)
    if among is not None and not among.is_truth:
        raise ValueError(f"Expected for among (--among) a truth value, such as '{question.among} > 0'.")
    question, past, now = dates.schedule(question, horizon, times, schema.times[table], table)

    events, subjects = _Events.before(now, owners, times), database.frames[about.target][list(about.onto)]
    since = database.times.get(about.target, np.full(len(subjects), -np.inf))
    since = np.where(subjects.isna().any(axis=1), np.inf, since)
    if among is None:
        since = np.maximum(since, events.firsts(len(subjects)))
    places, items = np.nonzero(since < np.r_[past, now][:, None])
    when = np.r_[past, now][places]
    if among is not None and len(items):
        chosen = events.answers(among, items, dates.shifted(when, horizon, -1), when) == 1
        items, when = items[chosen], when[chosen]
    if len(items):
        # An open question's window is empty here, since no row from now on is among the events.
        answers = pd.Series(events.answers(asked, items, when, clocks.ends(when, horizon))).mask(when == now)
        kept = answers.notna().to_numpy() | (when == now)
    if not len(items) or not kept.any():
        raise ValueError(f"No row of {about.target!r} is asked about on any date; ease among (--among).")
    items, when, answers = items[kept], when[kept], answers[kept].reset_index(drop=True)

    questions = subjects.iloc[items].set_axis(list(about.columns), axis=1).reset_index(drop=True)
    questions[DATE] = when if horizon.unit == STEPS else dates.as_dates(when)
    earlier = {}
    if _tells_no_future(asked, database):
        time = schema.times[table]
        known = times if time is None or horizon.unit == STEPS else clocks.period_ends(times, time.encoding)
        earlier = _earlier_answers(asked, _Events.before(now, owners, known), items, when, horizon)
    if asked.is_truth:
        answers = pd.Series(pd.Categorical.from_codes(answers.fillna(-1).astype(int), [False, True]))
    questions = questions.assign(
        **earlier, **{ANSWER: answers if asked.is_number else answers.astype("category")}
    )
    # In the order of the keys, whatever that of the rows.
    questions = questions.sort_values([DATE, *about.columns], ignore_index=True)
    kinds = schema.types[schema.items] | dict.fromkeys(earlier, NUMBERS)
    kinds[ANSWER] = NUMBERS if asked.is_number else CATEGORIES
    schema = replace(schema, types=schema.types | {schema.items: kinds}, outcomes=[ANSWER], question=question)
    return Database.of(schema, _before(database, now) | {schema.items: questions})


def _tells_no_future(expression: Expression, database: Database) -> bool:
    """Whether its earlier answers are numbers that were known at the time, as a delivery's date is not."""
    table, frame = expression.table, database.frames[expression.table]
    late = {name for name in database.attributes(table) if frame[name].dtype.kind == "M"}
    late.update(database.schema.unused.get(table, ()))
    return (expression.is_truth or expression.is_number) and late.isdisjoint(expression.columns)


def _earlier_answers(
    expression: Expression, events: _Events, items: np.ndarray, when: np.ndarray, horizon: Horizon
) -> dict[str, np.ndarray]:
    """The same question over the horizons before each date, from the item's first row on."""
    ends = np.array([dates.shifted(when, horizon, -back) for back in range(max(_EARLIER) + 1)])
    found = events.answers(expression, np.tile(items, max(_EARLIER)), ends[1:].ravel(), ends[:-1].ravel())
    size = int(max(items.max(), events.owners.max(initial=0))) + 1
    windows = pd.DataFrame(found.reshape(-1, len(items))).where(ends[:-1] > events.firsts(size)[items])
    return {
        f"{expression.text} in the {horizon} before"
        if count == 1
        else f"mean of {expression.text} over the last {count} horizons": windows[:count].mean().to_numpy()
        for count in _EARLIER
    }


def _owners(database: Database, of: str, subject: str) -> tuple[str, np.ndarray]:
    """The table that `of` names, and the row of `subject` that each of its rows leads to, or -1."""
    links = [link for link in database.links if link.table != database.items]
    chains: list[list[Link]] = [[link] for link in links if of in (link.table, str(link))]
    for _ in database.frames:
        found = [chain for chain in chains if chain[-1].target == subject]
        if found:
            break
        chains = [[*chain, link] for chain in chains for link in links if link.table == chain[-1].target]
    if not found:
        linking = sorted({link.table for link in links if link.target == subject})
        raise ValueError(
            f"Expected for of (--of) a table that links to {subject!r}, also through others, such as one of "
            f"{linking}; received {of!r}."
        )
    if len(found) > 1:
        ways = " and by ".join(" then ".join(map(str, chain)) for chain in found)
        raise ValueError(
            f"{of!r} leads to {subject!r} by {ways}. Name the first link, as in of='{found[0][0]}' (--of "
            f"{found[0][0]}), or say that one is no link in links (--link)."
        )
    rows = found[0][0].rows
    for link in found[0][1:]:
        rows = np.r_[link.rows, -1, -1][rows]
    return found[0][0].table, rows


def _times_of(database: Database, table: str, horizon: Horizon) -> np.ndarray:
    if database.frames[table].empty:
        raise ValueError(f"{table!r} has no rows, so nothing can be asked about its future.")
    if table not in database.times or np.isnan(database.times[table]).all():
        raise ValueError(
            f"{table!r} has no time, so nothing can be asked about its future. Name its column of dates, "
            f"as in times={{{table!r}: 'COLUMN'}} (--time-column {table}.COLUMN)."
        )
    encodings = {time.encoding for time in database.schema.times.values() if time and time.column}
    if STEPS in encodings and len(encodings) > 1:
        expected = "a length of time such as '90 days'" if horizon.unit == STEPS else "a number of steps"
        raise ValueError(
            f"By the tables' times, expected for horizon (--horizon) {expected}; received {horizon}."
        )
    return database.times[table]


def _before(database: Database, now: float) -> dict[str, pd.DataFrame]:
    frames = database.given
    for table, times in database.times.items():
        if table in frames and np.any(times >= now):
            frames[table] = frames[table][~(times >= now)].reset_index(drop=True)
    return frames


def check_history(database: Database) -> None:
    questions, question = database.frames[database.items], database.schema.question
    assert question is not None
    if questions[ANSWER].isna().all():
        windows = "two windows, one for among and one for the answer," if question.among else "a window"
        raise ValueError(
            f"No question has an answer yet: the rows of {question.of!r} before "
            f"{dates.written(questions[DATE][:1])[0]} are too short a history. It must hold {windows} of "
            f"{database.schema.horizon} around one of the dates. Give a shorter horizon, other dates with "
            "every, or more rows."
        )


def warn_of_hindsight(earlier: Database, labelled: np.ndarray, today: Database) -> None:
    """`labelled` are the rows of the earlier questions whose answers a model has learned."""
    assert earlier.schema.horizon is not None
    ends = clocks.ends(earlier.times[earlier.items][labelled], earlier.schema.horizon)
    if np.any(ends > today.times[today.items].max()) and today.frames[today.items][ANSWER].isna().any():
        warnings.warn(
            "The model has learned answers from after the date of these tables' open questions, so its "
            "scores for them are no forecast. To replay that date, fit again with it as now (--now).",
            stacklevel=4,
        )


def question_summary(database: Database) -> Iterator[str]:
    """What was asked, of whom, and on which dates."""
    question, horizon, questions = (
        database.schema.question,
        database.schema.horizon,
        database.frames[database.items],
    )
    assert question is not None
    subject, known = database.links_from(database.items)[0].target, questions[ANSWER].notna()
    yield f"Asked: {question.expression}, over the rows of {question.of} in the {horizon} from a date."
    whom = (
        f"for which {question.among} in the {horizon} before"
        if question.among
        else f"with an earlier row of {question.of}"
    )
    yield f"Of whom: the {subject} {whom}."
    answers, past = questions[ANSWER][known], dates.written(questions[DATE][known].drop_duplicates())
    if len(past):
        period = f", every {question.every}" if question.every else ""
        if answers.dtype == "category":
            shares = answers.value_counts(normalize=True)[:4]
            about = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
        else:
            about = f"with a mean of {answers.mean():.4g}"
        when = f"{len(past):,} dates from {past[0]} to {past[-1]}" if len(past) > 1 else past[0]
        yield f"Known: {len(answers):,} answers, {about}, on {when}{period}."
    today = "".join(f" on {each}" for each in dates.written(questions[DATE][~known][:1]))
    yield f"Open: {np.sum(~known):,} questions{today}."


def question_ids(database: Database) -> list[str]:
    """Such as "17|2025-04-01"."""
    questions, (about,) = database.frames[database.items], database.links_from(database.items)
    codes, distinct = pd.factorize(questions[DATE])
    cells = [*(as_categories(questions[name]) for name in about.columns), dates.written(distinct)[codes]]
    return ["|".join(row) for row in zip(*cells, strict=True)]
