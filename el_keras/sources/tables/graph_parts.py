"""The parts of U that the keys give as a graph, in which the rows of all tables are nodes.

A graph has no direction of time, so these parts are for items that have no time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from el_keras.linalg import selector
from el_keras.priors.attributes import Reduced
from el_keras.priors.base import Mapped
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.kernels import Radial
from el_keras.priors.links import Links
from el_keras.priors.points import Given, Points
from el_keras.priors.position import Position
from el_keras.priors.profiles import Profiles
from el_keras.priors.smoothed import Smoothed
from el_keras.sources.graph import Graph
from el_keras.sources.parts import DIFFUSIONS, HUBS, Parts
from el_keras.sources.tables.bag_parts import Placing
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.scales import Scales
from el_keras.sources.tables.summaries import Rows

_MOST_LINKS = 5_000_000  # a larger graph would take far longer than the bags, which say much the same
_SMOOTHING = 100_000_000  # multiplications for one step over the links


def add_graph_parts(parts: Parts, rows: Rows, placing: Placing) -> None:
    database, defaults = rows.database, parts.plan.defaults
    starts = _node_tables(database)
    if (weights := _weights(database, starts)) is None:
        return
    # A node that leads nowhere and has no attribute, such as a customer's own basket, would only cost time.
    bare = np.repeat([table in database.implied for table in starts][:-1], np.diff(list(starts.values())))
    kept = np.flatnonzero((np.diff(weights.indptr) > bare) | (np.arange(len(bare)) < len(placing.own)))
    weights = weights[kept][:, kept]
    if not weights.nnz:
        return
    graph, name = Graph(weights), f"keys{parts.suffix}"
    links, own = Links(graph), np.arange(len(placing.own))
    mapping = sparse.csr_array(selector(placing.own.positions_in(parts.items), len(parts.items)))
    mapping.resize((len(parts.items), len(graph)))
    # Where each item is a graph of its own, as a molecule is, nothing spreads from one to another.
    joined = len(np.unique(graph.component_labels[own])) < len(own)
    # Its blocks are for the labels and for the items that self-training may add.
    columns = min(parts.plan.labels, defaults.most_choosing) + parts.plan.self_training_pool
    for reach, (alpha, steps, expected) in DIFFUSIONS.items():
        # A way from one item to another takes two links or more, so the sign of a single one says nothing.
        diffusion = Diffusion(links, alpha, steps)
        if joined and alpha > 0 and diffusion.column_cost * columns <= defaults.diffusion_budget:
            parts.add(name, reach, Mapped(diffusion, mapping, parts.items), expected)
    parts.add(
        name, "position", Radial(position := placing.view(Position([links]).points[own])), family="position"
    )
    parts.head_views.append(position)
    if joined and len(own) <= defaults.most_pairs:
        context = placing.view(Profiles(graph, hubs=HUBS)._describe(weights[own]))
        parts.add(name, "context", Radial(context), family="context")
        parts.add(name, "broad context", Radial(context, 0.5), family="context")
    width = int(np.clip(min(defaults.smoothed_entries // len(graph), _SMOOTHING // weights.nnz), 16, 256))
    for kind, points in _attributes(rows, starts):
        reduced = Reduced.of(Given(graph.item_set, points.dense[kept], points.sparse[kept]), width)
        near = Smoothed(Smoothed(reduced, links, "mean"), links, "mean")
        for how, view in (("two links away, ", near), ("along walks, ", Smoothed(reduced, links, "walk"))):
            found = view.points[own]
            found = found.at_unit_length() if kind == "words" else found
            parts.add_kernels(f"{kind} over {name}", how, placing.view(found))


def _node_tables(database: Database) -> dict[str, int]:
    """Where each table's rows begin among the nodes, and last their number. The items come first.

    The rows of a table that nothing names are no nodes: they are edges between the rows that they name.
    """
    tables = list(dict.fromkeys([database.items, *(link.target for link in database.links)]))
    sizes = np.cumsum([0, *(len(database.frames[table]) for table in tables)])
    return dict(zip([*tables, ""], sizes.tolist(), strict=True))


def _weights(database: Database, starts: dict[str, int]) -> sparse.csr_array | None:
    """None if no item has a link, or if there are too many."""
    size = starts[""]
    weights = sparse.csr_array((size, size), dtype=np.float32)
    for table in database.frames:
        ends = [
            np.where(link.rows < 0, -1, link.rows + starts[link.target])
            for link in database.links_from(table)
        ]
        if table in starts:
            ends.insert(0, starts[table] + np.arange(len(database.frames[table])))
        # Of a row that names several, the one that is nearest to being an item is linked to the others.
        elif nearest := next(
            (at for at, link in enumerate(database.links_from(table)) if link.target == database.items), 0
        ):
            ends.insert(0, ends.pop(nearest))
        for other in ends[1:]:
            both = (ends[0] >= 0) & (other >= 0)
            weights += sparse.csr_array(
                (np.ones(both.sum(), np.float32), (ends[0][both], other[both])), (size, size)
            )
            if weights.nnz > _MOST_LINKS / 2:
                return None
    weights = weights.maximum(weights.T)
    weights.data = 1 + np.log(weights.data)
    return weights if weights.indptr[len(database.frames[database.items])] else None


def _attributes(rows: Rows, starts: dict[str, int]) -> Iterator[tuple[str, Points]]:
    """The nodes' words and their other attributes, with coordinates of their own for each table."""
    database, blocks = rows.database, dict[str, dict[str, sparse.csr_array]]()
    tables = [table for table in starts if table]
    for table in tables:
        hidden = database.outcomes if table == database.items else []
        columns = [name for name in database.attributes(table) if name not in hidden]
        everyone = np.arange(len(database.frames[table]))
        found = {
            kind: Scales().directions(kind, counts, everyone) for kind, counts in rows.vectors(table, columns)
        }
        found = {
            kind: sparse.hstack([each.dense, each.sparse], "csr") for kind, each in found.items() if each
        }
        if "words" in found:
            blocks.setdefault("words", {})[table] = found["words"]
        numbers = [np.nan_to_num(each.values) for each in rows.measures(table, columns, everyone)]
        others = [sparse.csr_array(np.column_stack(numbers) / np.sqrt(len(numbers)))] if numbers else []
        if others := others + ([found["categories"]] if "categories" in found else []):
            blocks.setdefault("attributes", {})[table] = sparse.hstack(others, "csr")
    for kind, of_table in blocks.items():
        listed = [of_table.get(table, sparse.csr_array((len(database.frames[table]), 0))) for table in tables]
        yield kind, Points.of(sparse=sparse.block_diag(listed, "csr"))
