"""Decision trees as plain arrays: their growth and their predictions."""

import numba
import numpy as np

_BLOCK = 64  # rows that go down a tree side by side, so that the processor need not guess their branches


@numba.njit(cache=True, nogil=True)
def sum_of_leaves(
    inputs: np.ndarray, roots: np.ndarray, features: np.ndarray, values: np.ndarray, children: np.ndarray
) -> np.ndarray:
    """For each row of `inputs`, the sum over the trees of the leaf that it reaches.

    Reference:
        nodes, rows = np.tile(roots, (len(inputs), 1)), np.arange(len(inputs))[:, None]
        while (inner := features[nodes] >= 0).any():
            right = inputs[rows, features[nodes]] > values[nodes]
            nodes = np.where(inner, children[nodes, right.astype(int)], nodes)
        return values[nodes].sum(axis=1)
    """
    totals, nodes, active = np.zeros(len(inputs)), np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for first in range(0, len(inputs), _BLOCK):
        block = inputs[first : first + _BLOCK]
        for root in roots:
            for row in range(len(block)):
                nodes[row], active[row] = root, row
            count = len(block) if features[root] >= 0 else 0
            while count:
                left = 0
                for place in range(count):
                    row = active[place]
                    node = nodes[row]
                    node = children[node, np.uint32(block[row, np.uint32(features[node])] > values[node])]
                    nodes[row], active[left] = node, row
                    left += features[np.uint32(node)] >= 0
                count = left
            for row in range(len(block)):
                totals[first + row] += values[nodes[row]]
    return totals


@numba.njit(cache=True, nogil=True)
def grow_tree(
    bins: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    allowed: np.ndarray,
    fewest: int,
    ridge: float,
    nodes: np.ndarray,
    leaf_of: np.ndarray,
) -> int:
    """Splits the leaf that gains most by a Newton step, until `nodes` is full. Gives their number.

    `bins` holds a number below 64 for each row and feature. A node may use the features that its row of
    `allowed` marks, and leaves `fewest` rows on each side. Its row of `nodes` becomes the feature, the last
    bin that goes left, and the left child, which the right one follows; a leaf's stays as it was.

    Reference:
        def worth(rows):
            return slopes[rows].sum() ** 2 / (curvatures[rows].sum() + ridge)
        leaf_of[:], count = 0, 1
        while count < len(nodes):
            options = [
                (worth(left) + worth(own & ~left) - worth(own), -node, -feature, -last)
                for node in np.unique(leaf_of)
                for own in [leaf_of == node]
                for feature in np.flatnonzero(allowed[node])
                for last in np.unique(bins[own, feature]).tolist()
                for left in [own & (bins[:, feature] <= last)]
                if fewest <= left.sum() <= own.sum() - fewest
            ]
            gain, node, feature, last = max(options, default=(0, 0, 0, 0))
            if gain <= 1e-12:
                break
            own, nodes[-node] = leaf_of == -node, (-feature, -last, count)
            leaf_of[own] = count + (bins[own, -feature] > -last)
            count += 2
        return count
    """
    (size, width), most = bins.shape, len(nodes)
    order, spare = np.arange(size).astype(np.uint32), np.empty(size, np.uint32)
    starts, stops = np.zeros(most, np.int64), np.full(most, size)
    gains, splits = np.zeros(most), np.zeros((most, 2), np.int64)
    # For each leaf, feature and bin: the sums of the slopes and of the curvatures, and the count.
    sums, slot = np.empty((most // 2 + 1, width, 64, 3)), np.zeros(most, np.int64)

    def add_up(node: int) -> None:
        own = sums[slot[node]]
        own.fill(0)
        for row in order[starts[node] : stops[node]]:
            slope, curvature, line = slopes[row], curvatures[row], bins[row]
            for feature in range(width):
                own[feature, line[feature], 0] += slope
                own[feature, line[feature], 1] += curvature
                own[feature, line[feature], 2] += 1

    def find_split(node: int) -> None:
        own, rows = sums[slot[node]], stops[node] - starts[node]
        slope, curvature, best = own[0, :, 0].sum(), own[0, :, 1].sum(), 0.0
        for feature in range(width if rows >= 2 * fewest else 0):
            before, bend, count = 0.0, 0.0, 0.0
            for last in range(64 if allowed[node, feature] else 0):
                if own[feature, last, 2] == 0:
                    continue
                before += own[feature, last, 0]
                bend += own[feature, last, 1]
                count += own[feature, last, 2]
                if count > rows - fewest:
                    break
                worth = before**2 / (bend + ridge) + (slope - before) ** 2 / (curvature - bend + ridge)
                if count >= fewest and worth > best:
                    best, splits[node, 0], splits[node, 1] = worth, feature, last
        gains[node] = best - slope**2 / (curvature + ridge)

    add_up(0)
    find_split(0)
    leaf_of[:], count = 0, 1
    while count < most and gains.max() > 1e-12:
        node = gains.argmax()
        feature, last, middle, moved = splits[node, 0], splits[node, 1], starts[node], 0
        for row in order[starts[node] : stops[node]]:
            right = bins[row, feature] > last
            order[middle], spare[moved], leaf_of[row] = row, row, count + right
            middle, moved = middle + 1 - right, moved + right
        for place in range(moved):
            order[middle + place] = spare[place]
        nodes[node, 0], nodes[node, 1], nodes[node, 2], gains[node] = feature, last, count, 0
        starts[count], stops[count], starts[count + 1], stops[count + 1] = (
            starts[node],
            middle,
            middle,
            stops[node],
        )
        # Only the smaller child is added up. The larger one is what remains of its parent.
        small = count + (moved < middle - starts[node])
        large = 2 * count + 1 - small
        slot[small], slot[large], count = count // 2 + 1, slot[node], count + 2
        if count < most:
            add_up(small)
            whole, part = sums[slot[large]].reshape(-1), sums[slot[small]].reshape(-1)
            for place in range(len(whole)):
                whole[place] -= part[place]
            for child in (small, large):
                find_split(child)
    return count
