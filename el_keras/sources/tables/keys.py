"""Settles each table's key and the links between the tables: as the user says, else by names and values."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_categories
from el_keras.sources.tables.database import DANGLING, EMPTY, Link, Names, spelled
from el_keras.sources.tables.names import is_time_or_period, names_table, stem

Frames = dict[str, pd.DataFrame]
Wanted = dict[tuple[str, Names], tuple[str, Names] | None]  # a target and its columns; () means its key

_LEAST_MATCHED = 0.5  # of a column's values, for a link to be inferred


def table_named(name: Any, frames: Frames, argument: str) -> str:
    if not isinstance(name, str) or name not in frames:
        raise ValueError(f"{argument} names the table {name!r}, which is not among {list(frames)}.")
    return name


def columns_named(table: str, given: Any, frames: Frames, argument: str) -> Names:
    """A name, several with commas between them, or a list."""
    header = list(frames[table].columns)
    if not isinstance(given, list | tuple):
        given = [given] if str(given) in header else [each.strip() for each in str(given).split(",")]
    if absent := [name for name in map(str, given) if name not in header]:
        raise ValueError(f"{argument} names {table}.{absent[0]}, but the columns of {table!r} are {header}.")
    return tuple(map(str, given))


def place_named(given: Any, frames: Frames, argument: str) -> tuple[str, Names]:
    """From "table.column", or from a pair of a table and its columns."""
    if isinstance(given, tuple | list) and len(given) == 2:
        return table_named(given[0], frames, argument), columns_named(*given, frames, argument)  # type: ignore[call-arg]
    fitting = [table for table in frames if str(given).startswith(f"{table}.")]
    if not fitting:
        raise ValueError(
            f"Expected TABLE.COLUMN in {argument}, with one of {list(frames)}; received {given!r}."
        )
    table = max(fitting, key=len)
    return table, columns_named(table, given[len(table) + 1 :], frames, argument)


def wanted_links(links: Mapping[Any, Any], frames: Frames) -> Wanted:
    wanted: Wanted = {}
    for place, target in links.items():
        source = place_named(place, frames, "links")
        if target is None:
            wanted[source] = None
        elif isinstance(target, str) and (target in frames or "." not in target):
            if target not in frames and (close := get_close_matches(target, frames, 1, 0.8)):
                raise ValueError(
                    f"links leads {spelled(*source)} to {target!r}; is the table {close[0]!r} meant?"
                )
            wanted[source] = target, ()
        else:
            wanted[source] = place_named(target, frames, "links")
    return wanted


def settle(
    frames: Frames, items: str, given: Mapping[str, Names], wanted: Wanted, infer: bool
) -> tuple[Frames, dict[str, Names], list[Link]]:
    """The implied tables, each table's key, and the links. A given key of () says that there is none."""
    keys = {**(_inferred_keys(frames, items, given, wanted) if infer else {}), **given}
    keys = {table: key for table, key in keys.items() if key}
    for table, key in keys.items():
        _check_unique(table, frames[table], key)
    inferred = _inferred_links(frames, items, keys, wanted) if infer else {}
    targets = {place: target for place, target in (inferred | wanted).items() if target}
    implied = _implied_tables(frames, targets)
    frames, links = frames | implied, []
    keys |= {table: tuple(frame.columns) for table, frame in implied.items()}
    for (table, columns), (target, onto) in targets.items():
        place = spelled(table, columns)
        if not (onto := onto or keys.get(target, ())):
            raise ValueError(f"{place} links to {target!r}, which has no key; name one in keys (--key).")
        if len(onto) != len(columns):
            raise ValueError(f"{place} cannot link to {spelled(target, onto)}; mend links (--link) or keys.")
        if onto != keys.get(target):
            _check_unique(target, frames[target], onto)
        rows = matched(frames[table][list(columns)], frames[target][list(onto)])
        links.append(Link(table, columns, target, onto, rows))
        if infer:
            _check_matches(links[-1], frames, (table, columns) in wanted)
    return implied, keys, sorted(links, key=str)


def _check_unique(table: str, frame: pd.DataFrame, key: Names) -> None:
    filled = frame[list(key)].dropna()
    if (again := filled.duplicated()).any():
        value = filled[again].head(1).astype(object).iloc[0].tolist()
        raise ValueError(
            f"The key {spelled(table, key)} repeats {value[0] if len(key) == 1 else tuple(value)!r}. Drop "
            "the "
            f"repeated rows, or name the table's key in keys (--key); keys={{{table!r}: None}} "
            f"(--key {table}.none) says that it has none."
        )


def _check_matches(link: Link, frames: Frames, given: bool) -> None:
    found, lost = np.sum(link.rows >= 0), np.sum(link.rows == DANGLING)
    if not lost or (found if given else found >= _LEAST_MATCHED * (found + lost)):
        return
    ours = frames[link.table][list(link.columns)].iloc[[int(np.argmax(link.rows == DANGLING))]]
    ours, theirs = (
        each.astype(object).to_numpy().ravel().tolist()
        for each in (ours, frames[link.target][list(link.onto)].head(1))
    )
    remedy = f"links={{{str(link)!r}: None}} (--link {link}=none) says that it is no link"
    if found:
        remedy = (
            f"links={{{str(link)!r}: {link.target!r}}} (--link {link}={link.target}) keeps it, and {remedy}"
        )
    raise ValueError(
        f"{link} matches {spelled(link.target, link.onto)} in {f'only {found:,}' if found else 'none'} of "
        "its "
        f"{found + lost:,} rows: one has {ours}, the other {theirs}. Write them alike; or {remedy}."
    )


def _inferred_keys(
    frames: Frames, items: str, given: Mapping[str, Names], wanted: Wanted
) -> dict[str, Names]:
    """A column named "id" or after its table; else a unique one that is named like a key."""
    keys = dict(given)
    linking = {(table, name) for (table, columns), target in wanted.items() if target for name in columns}
    for table in (table for table in frames if table not in given):
        frame = frames[table]
        free = [name for name in frame.columns if (table, name) not in linking]
        named = [name for name in free if stem(name) == ""] or [
            name for name in free if names_table(name, table, exactly=True)
        ]
        plain = [name for name in named if stem(name) is not None]
        named = plain or [name for name in named if _is_unique(frame[name])]
        if len(named) > 1:
            raise ValueError(
                f"Which of {named} is the key of {table!r}? Say so in keys (--key {table}.COLUMN)."
            )
        if named:
            keys[table] = (named[0],)
    # Where several tables have the same unique column, it is the key of the items' or else of the longest.
    for table in sorted(frames, key=lambda table: (table != items, -len(frames[table]))):
        frame, taken = frames[table], {key[0] for key in keys.values() if len(key) == 1}
        like_keys = [name for name in frame.columns if stem(name) is not None]
        unique = [name for name in like_keys if _is_unique(frame[name])]
        others = [other for other in frames if other != table]
        own = [
            name
            for name in unique
            if name not in taken and (table, name) not in linking
            if not any(names_table(name, other) for other in others)
        ]
        # An item that is one customer, and no question about one at some time, goes by the customer's id.
        dated = any(dtype.kind == "M" for dtype in frame.dtypes)
        if (
            table not in keys
            and own[:1] == like_keys[:1] != []
            and not (table == items and dated and own[0] != frame.columns[0])
        ):
            keys[table] = (own[0],)
        elif table not in keys and table == items and len(like_keys) == len(unique) == 1 and not dated:
            keys[table] = (unique[0],)
    return keys


def _is_unique(column: pd.Series) -> bool:
    amounts = column.dtype.kind == "f" and (column % 1).any()  # they differ by chance, and name nothing
    return not (amounts or column.hasnans) and column.head(1000).is_unique and column.is_unique


def _inferred_links(frames: Frames, items: str, keys: Mapping[str, Names], wanted: Wanted) -> Wanted:
    found: Wanted = {}
    for table, frame in frames.items():
        said = {name for owner, columns in wanted if owner == table for name in columns}
        for target, key in keys.items():
            has_key = len(key) > 1 and target != table and set(key) <= set(frame.columns) - said
            if (
                has_key
                and (set(key) != set(keys.get(table, ())) or table == items)
                and _mostly_match(frame, frames[target], key)
            ):
                found[table, key] = target, ()
        covered = {name for owner, columns in found if owner == table for name in columns}
        for name in frame.columns:
            if name in said or stem(name) == "" or frame[name].dtype.kind in "bM":
                continue
            if targets := _targets(table, name, frames, keys):
                if len(targets) > 1:
                    raise ValueError(
                        f"{table}.{name} may link to any of {targets}; say which, as in "
                        f"links={{'{table}.{name}': {targets[0]!r}}} (--link {table}.{name}={targets[0]})."
                    )
                # A plain word, such as "status" beside a table of that name, must also have the values.
                theirs = frames[targets[0]][list(keys[targets[0]])]
                if stem(name) is not None or np.any(matched(frame[[name]].head(1000), theirs) >= 0):
                    found[table, (name,)] = targets[0], ()
            elif items not in frames and names_table(name, items):
                found[table, (name,)] = items, ()
            elif (implied := stem(name)) and keys.get(table) != (name,) and name not in covered:
                found[table, (name,)] = implied if implied not in frames else f"{implied} of {table}", ()
    return found


def _mostly_match(ours: pd.DataFrame, theirs: pd.DataFrame, key: Names) -> bool:
    """Orders have a customer and a date, and do not therefore name a question about the two."""
    if any(theirs[name].dtype.kind == "M" or is_time_or_period(name) for name in key):
        return False
    rows = matched(ours[list(key)], theirs[list(key)])
    return bool(np.sum(rows >= 0) > _LEAST_MATCHED * np.sum(rows != EMPTY))


def _targets(table: str, name: str, frames: Frames, keys: Mapping[str, Names]) -> list[str]:
    """The tables that a column may name, by the plainest kind of agreement that any has."""
    single = {target: key[0] for target, key in keys.items() if len(key) == 1}
    single = {target: key for target, key in single.items() if (target, key) != (table, name)}
    by_name = [target for target in single if names_table(name, target, exactly=True)]
    if keys.get(table) == (name,):
        return [target for target in by_name if not names_table(name, table, exactly=True)]
    by_key = [target for target, key in single.items() if key.casefold() == name.casefold()]
    by_ending = [
        target
        for target, key in single.items()
        if names_table(name, target) or names_table(name, stem(key) or "")
    ]
    return by_name or by_key or by_ending


def _implied_tables(frames: Frames, targets: Mapping[tuple[str, Names], tuple[str, Names]]) -> Frames:
    """A table that is named and not given has a row for each value that names it."""
    values: dict[str, list[pd.DataFrame]] = {}
    for (table, columns), (target, _) in targets.items():
        if target not in frames:
            values.setdefault(target, []).append(frames[table][list(columns)].drop_duplicates().dropna())
    implied = {}
    for target, found in values.items():
        if len({each.shape[1] for each in found}) > 1:
            raise ValueError(f"The links to {target!r} differ in their number of columns.")
        joined = {
            name: pd.concat(_alike(*(each.iloc[:, at] for each in found)), ignore_index=True)
            for at, name in enumerate(found[0].columns)
        }
        implied[target] = pd.DataFrame(joined).drop_duplicates().sort_values(list(joined), ignore_index=True)
    return implied


def _alike(*columns: pd.Series) -> list[pd.Series]:
    """Columns without gaps, as they can be compared: 7, 7.0 and "7" are one key."""
    plain = [pd.Series(np.asarray(each)) for each in columns]
    plain = [
        each.astype(np.int64) if each.dtype.kind == "f" and not (each % 1).any() else each for each in plain
    ]
    if len({each.dtype.kind for each in plain}) == 1 and plain[0].dtype.kind != "O":
        return plain
    return [as_categories(each) for each in plain]


def matched(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    """For each of our rows, the one of theirs with the same values, or EMPTY or DANGLING."""
    sizes, empty = len(ours), np.zeros(len(ours), bool)
    joint, lacking = np.zeros(sizes + len(theirs), np.int64), np.zeros(len(theirs), bool)
    for (_, our), (_, their) in zip(ours.items(), theirs.items(), strict=True):
        (first, our_values), (second, their_values) = pd.factorize(our), pd.factorize(their)
        both = pd.concat(_alike(pd.Series(our_values), pd.Series(their_values)), ignore_index=True)
        shared = np.r_[pd.factorize(both)[0], 0]
        codes = np.r_[shared[first], shared[len(our_values) + second]]
        joint = pd.factorize(joint * len(shared) + codes)[0] if joint.any() else codes
        empty, lacking = empty | (first < 0), lacking | (second < 0)
    row_of = np.full(joint.max(initial=0) + 1, DANGLING, np.int32)
    row_of[joint[sizes:][~lacking]] = np.flatnonzero(~lacking)
    return np.where(empty, np.int32(EMPTY), row_of[joint[:sizes]])
