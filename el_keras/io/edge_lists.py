"""Finds the sources, targets and weights in a table with a row for each edge."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from el_keras.io.delimited import overlap
from el_keras.io.lists import parse_list
from el_keras.io.tables import CODED, Table, header_doubt
from el_keras.sources.roles import NONE, plain, suggests
from el_keras.sources.values import SHEET_ERRORS, is_number, parse_numbers

_EVIDENCE_ROWS, _EVIDENCE_COLUMNS = 50_000, 12
_NO_WEIGHT = re.compile(r"time|date|year|stamp|^ts?$|id$|type|index")


@dataclass(frozen=True)
class Edges:
    sources: np.ndarray  # positions in `ids`
    targets: np.ndarray
    weights: np.ndarray
    ids: list[str]
    notes: list[str]

    @classmethod
    def between(cls, table: Table, source: int, target: int, weights: pd.Series | None) -> Edges:
        ends, distinct = pd.factorize(
            np.column_stack([table.cells.column(at) for at in (source, target)]).ravel()
        )
        ids = table.cells.words[distinct].tolist()
        for bad in sorted({"", *SHEET_ERRORS}.intersection(ids)):
            raise table.fault(
                np.argmax(ends == ids.index(bad)) // 2, f"an edge needs two ids, and one is {bad or 'empty'}"
            )
        values = np.ones(len(table.cells)) if weights is None else weights.to_numpy(float)
        if (bad_rows := np.flatnonzero(~(values >= 0) | np.isinf(values))).size:
            value = values[bad_rows[0]]
            raise table.fault(
                bad_rows[0], f"the weight '{value:g}' is {'negative' if value < 0 else 'not finite'}"
            )
        return cls(ends[::2], ends[1::2], values, ids, table.notes)


def edge_list(table: Table) -> Edges:
    if not any(table.file.columns.values()):
        table.check_even(". If each line is a node and its neighbours, pass --edge-format adjacency-list")
    for role in ("source", "target", "weight"):
        if (column := table.told(role)) is not None:
            if column in table.roles:
                raise ValueError(f"{table.file}: one column cannot be both {table.roles[column]} and {role}.")
            table.roles[column] = role
    ends_named = "source" in table.roles.values()
    named_pair = {"source", "target"} <= set(table.roles.values())
    _find_ends(table)
    _check_ends_vary(table, named_pair)
    if "weight" not in table.roles.values() and table.file.columns.get("weight") is None:
        _find_weight(table, ends_named)
    at = {role: column for column, role in table.roles.items()}
    if not table.file.columns.get("target"):
        _check_single_targets(table, at["source"], at["target"])
    weights = table.parsed(at["weight"], "weight", parse_numbers) if "weight" in at else None
    table.notes = table.summary()
    edges = Edges.between(table, at["source"], at["target"], weights)
    if not table.header and table.file.header is None and not any(map(is_number, table.cells.row(0))):
        degrees = np.bincount(np.r_[edges.sources, edges.targets])
        alone = (degrees[edges.sources] == 1) & (degrees[edges.targets] == 1)
        coded = all(map(CODED.search, edges.ids[:4]))
        if alone[0] and len(alone) > 3 and alone[1:].mean() < 0.05 and not coded:
            raise header_doubt(
                table.file, table.cells.lines[0], table.cells.row(0), "an edge that touches no other"
            )
    return edges


def _find_ends(table: Table) -> None:
    """The two ends of edges are the columns that share their values."""
    missing = [role for role in ("source", "target") if role not in table.roles.values()]
    free = table.free
    if table.header and len(free) > len(missing):  # a column that numbers the edges is no end
        numbering = [
            at for at in free if table.is_unnamed(at) or plain(table.header[at]) in ("id", "edgeid", "index")
        ]
        free = [at for at in free if at not in numbering[: len(free) - len(missing)]]
    if len(free) < len(missing):
        raise ValueError(
            f"{table.file} needs two columns, source and target; it has {table.listed(table.columns)}. "
            "If its cells were not told apart, pass --separator."
        )
    chosen = tuple(free[: len(missing)])
    if missing and len(free) > len(missing):
        head = table.cells.take(slice(_EVIDENCE_ROWS))
        fixed = tuple(at for at, role in table.roles.items() if role != "weight")
        values = {at: np.unique(head.column(at)).tolist() for at in (*fixed, *free[:_EVIDENCE_COLUMNS])}
        shared = {
            pair: overlap(*(values[at] for at in fixed + pair))
            for pair in combinations(free[:_EVIDENCE_COLUMNS], len(missing))
        }
        best = max(shared, key=shared.__getitem__)
        words = not any(map(table.is_numeric, best))  # small numbers also coincide by chance
        if re.fullmatch(r"(<.*>|_:.*) <.*> .* \.", " ".join(table.cells.row(0))) and len(missing) == 2:
            chosen = (free[0], free[2])  # triples of subject, predicate and object
        elif words and shared[best] > 10 * shared[chosen]:
            chosen = best
        elif _doubtful(table, chosen, shared[best], shared[chosen], len(values[chosen[0]]) == len(head) > 3):
            raise table.doubt(missing[0], free, " and --target-column" * (len(missing) == 2))
        elif not table.header and len(values[chosen[0]]) == len(head) > 3:
            ends = {value for at in chosen for value in values[at]}
            third = free[len(missing)]
            if overlap(ends, values[third]) >= 0.5 and (
                len(values[third]) > 20 or not table.is_numeric(third)
            ):
                raise ValueError(
                    f"{table.file}: column {table.name(third)} holds ids too, so each line may be a node "
                    "and its neighbours. Say which with --edge-format adjacency-list, or --source-column and "
                    "--target-column."
                )
    table.roles.update(zip(chosen, missing, strict=True))


def _doubtful(
    table: Table, chosen: tuple[int, ...], best: float, shared: float, first_distinct: bool
) -> bool:
    """Whether the first columns are too unlike the ends of edges to be taken for their position alone."""
    if not table.header:
        return (first_distinct and best >= max(0.5, 1.5 * shared)) or (best > 0.3 and not shared)
    unlike = table.counts_rows(chosen[0]) or len(set(map(table.is_numeric, chosen))) > 1
    return best > 1.5 * shared or (unlike and not shared)


def _check_ends_vary(table: Table, named_pair: bool) -> None:
    """A column with one value is no end where another could be. With no other, the graph is a star."""
    ends = {at: role for at, role in table.roles.items() if role != "weight"}
    cells = {at: set(table.sample.texts(at)) for at in (*ends, *table.free[:_EVIDENCE_COLUMNS])}
    for at, role in ends.items():
        if (
            len(cells[at]) > 1
            or len(table.cells) < 3
            or table.was_asked(role)
            or np.ptp(table.cells.column(at))
        ):
            continue
        (other,) = set(ends) - {at}
        alike = [
            each
            for each in cells
            if each not in ends and len(cells[each]) > 1 and not table.is_leftover(each)
            if not table.is_numeric(each)
            or (table.is_numeric(other) and all(map(str.isdecimal, cells[each])))
        ]
        if rivals := [each for each in alike if not named_pair or cells[each] & cells[other]]:
            raise ValueError(
                f"{table.file}: column {table.listed([at])} holds only {min(cells[at])!r}, so it is hardly "
                f"the edges' {role}. Name the ends among {table.listed(sorted([*ends, *rivals]))} with "
                "--source-column and --target-column."
            )


def _check_single_targets(table: Table, source: int, target: int) -> None:
    sources = table.sample.texts(source)
    lists = [
        parts
        for cell in table.sample.texts(target)
        if len(parts := re.split(r"[,;| ]+", cell.strip("[]"))) > 1
    ]
    listed = all(cell[:1] == "[" and parse_list(cell) is not None for cell in table.sample.texts(target))
    if listed or (
        len(set(sources)) == len(sources) < 2 * len(lists) and overlap(sources, sum(lists, [])) > 0.3
    ):
        raise ValueError(
            f"{table.file}: the cells of column {table.listed([target])} look like lists of neighbours. "
            "Give a row for each edge or, if they are ids, pass --target-column."
        )


def _find_weight(table: Table, ends_named: bool) -> None:
    numeric = [at for at in table.free if table.is_numeric(at) and not table.is_unnamed(at)]
    if table.header:
        numeric = [at for at in numeric if not _NO_WEIGHT.search(plain(table.name(at)))]
        numeric = [at for at in numeric if at or not table.counts_rows(at)]
        likely = [at for at in numeric if suggests("weight", table.name(at))]
        if not likely and (ends_named or not numeric):
            table.notes.extend(
                ["every edge has the weight 1; --weight-column takes it from a column"] * bool(numeric)
            )
            return
    else:  # by custom a third column is the weight, but just as often a time
        numeric = [at for at in numeric if at > max(table.roles)]
        times = [
            at
            for at in numeric
            if all(re.fullmatch(r"\d{8,}(\.\d*)?|(19|20)\d\d", cell) for cell in table.sample.texts(at))
        ]
        likely = [at for at in numeric[:1] if at not in times and at == table.free[0]]
        numeric = [at for at in numeric if at not in times or not likely]
    if numeric != likely or len(likely) > 1:
        raise ValueError(
            f"{table.file}: column {table.listed(numeric)} may hold the edges' weights, or other numbers. "
            f"Say which with --weight-column {table.name((likely or numeric)[0])} or --weight-column {NONE}."
        )
    table.roles.update(dict.fromkeys(likely, "weight"))
