"""The changes that the ablations try: at least one for every default, each on data where it can act."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .study import Cell


class Change(NamedTuple):
    default: str
    value: float
    cells: Sequence[Cell]
    figure: str = "true"
    beside: tuple[str, float] | None = None  # another default, which must move too for this one to act

    @property
    def name(self) -> str:
        return f"{self.default}={self.value:g}"

    @property
    def values(self) -> dict[str, float]:
        return dict(filter(None, [(self.default, self.value), self.beside]))


def _random(world: str, labels: int) -> Cell:
    return Cell(world, "random", labels)


_NEVER = 10**9
_DIABETES, _WEAK, _CORA = _random("diabetes", 20), _random("weak", 50), _random("cora", 20)
_NOISE, _LOPSIDED = Cell("beside-noise", "even", 15), Cell("lopsided", "even", 40)
_AIRPORTS, _WIDE, _UNEVEN = _random("airports", 50), _random("wide-noise", 100), _random("uneven-noise", 150)
_CAR, _SEGMENT, _CONCRETE = _random("car", 100), _random("segment", 100), _random("concrete", 100)
_TRAFFIC, _LARGE_CORA, _LARGE_WEAK = _random("traffic", 700), _random("cora", 700), _random("weak", 700)
_MINES, _DIABETES_150 = _random("mines", 700), _random("diabetes", 150)
_SHARES = [_DIABETES, _WEAK, _NOISE, _AIRPORTS]
_USELESS, _NEWS = Cell("useless-graph", "even", 30), Cell("news", "even", 16)
_TEXTS = [Cell("trec", "even", 48), Cell("emotion", "even", 24), _NEWS]

STATISTICAL = [
    Change("part_spread", 0.3, _SHARES),
    Change("family_spread", 0.0, _SHARES),
    Change("correlation_penalty", 0.0, [*_SHARES, _USELESS, _WIDE, _NEWS]),
    Change("share_steps", 0, _SHARES),
    Change("share_steps", 15, [_DIABETES, _NOISE]),
    Change("least_share", 0.0, [_TRAFFIC, _LARGE_CORA]),
    Change("meaning", 1.0, _TEXTS),
    Change("inner_layers", 1e-3, _TEXTS),
    Change("column_spread", 0.1, [_CAR, _CONCRETE, _UNEVEN]),
    Change("column_steps", 0, [_CAR, _CONCRETE, _UNEVEN]),
    Change("column_trust", 1.0, [_WIDE, _USELESS, _CONCRETE, _UNEVEN]),
    Change("names_weight", 1e-6, _TEXTS),
    Change("names_doubt", 1e-3, [*_TEXTS, Cell("misnamed-emotion", "even", 24)]),
    Change("folds", 2, [_WEAK, _NOISE, _CONCRETE]),
    Change("fewest_labels", 2, [_random("diabetes", 8)]),
    Change("pseudo_count", 1e-3, [_CORA, _random("cancer", 10)]),
    Change("handful", 1e-3, [_CORA, _NOISE]),
    Change("bias_variance", 1e3, [_CORA, _NOISE]),
    Change("prevalence_weight", 0.0, [_LOPSIDED]),
    Change("self_training_rounds", 1, [_NOISE, _CORA]),
    Change("self_training_noise", 0.0, [_NOISE, _WEAK, _CORA]),
    Change("self_training_expected", -1e4, [_NOISE, _WEAK, _CORA, _LOPSIDED]),
    Change("self_training_labels", 0, [_NOISE, _CORA, _random("cancer", 10)]),
    Change("self_training_pool", 100, [_NOISE, _CORA]),
    Change("head_labels", _NEVER, [_MINES]),
    Change("column_head_labels", _NEVER, [_CAR, _SEGMENT, _random("thyroid", 100)]),
    Change("column_head_expected", -1.0, [_CAR, _SEGMENT, _random("thyroid", 100)]),
    Change("head_outputs", 1, [_CAR, _SEGMENT]),
    Change("doubted_expected", 1.0, [_CONCRETE, _DIABETES_150, _MINES]),
    Change("spread_labels", 30, [_UNEVEN], "size"),
    Change("interval_inflation", 1.0, [_WEAK, _DIABETES, _AIRPORTS], "in_range"),
]
LIMITS = [
    Change("most_choosing", 200, [_LARGE_CORA]),
    Change("most_choosing_in_fold", 200, [_LARGE_WEAK]),
    Change("most_nested", 500, [_LARGE_WEAK], beside=("most_choosing", 300)),
    Change("most_held_out", 200, [_LARGE_WEAK]),
    Change("most_dense", 200, [_LARGE_WEAK]),
    Change("most_double", 200, [_LARGE_WEAK]),
    Change("most_pairs", 200, [_AIRPORTS]),
    Change("largest_product", 1e4, [_LARGE_WEAK]),
    Change("low_rank_entries", 1e4, [_LARGE_WEAK], beside=("largest_product", 1e4)),
    Change("smoothed_entries", 1e4, [_LARGE_CORA]),
    Change("dense_budget", 1e4, [_LARGE_CORA]),
    Change("diffusion_budget", 1e4, [_LARGE_CORA]),
    Change("cost_of_all", 1e4, [_LARGE_CORA]),
    Change("solving_budget", -1, [_random("weak-lle", 50)]),
    Change("advice_budget", -1, [_UNEVEN], "size"),
]
