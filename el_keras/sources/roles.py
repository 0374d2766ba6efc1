"""The names by which a table's column is known to play a role."""

import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence

NONE = "none"  # in place of a column's name: no column plays this role

# For each role, tiers of names as `plain` leaves them. A name outranks those of later tiers.
_NAMES = {
    "source": (
        "source src sourceid srcid sourcenode",
        "from fromid fromnode fromnodeid node1 id1 nodea vertex1",
        "start startid head u follower sender citing parent subject origin",
    ),
    "target": (
        "target dst targetid dstid targetnode",
        "to toid tonode tonodeid node2 id2 nodeb vertex2 dest destination",
        "end endid tail v followee receiver recipient cited child object",
    ),
    "weight": ("weight weights edgeweight",),
    "id": ("id ids", "nodeid node docid documentid itemid", "item vertex", "name nodename word"),
    "label": ("label labels classlabel", "class category target group sentiment"),
    "text": ("text", "document review content body sentence message"),
}
_PARTNERS = {"source": "target", "target": "source"}
# These mean too many things to settle a role while another column could play it.
_VAGUE = {"weight": "w strength value count", "label": "y value"}


def plain(name: object) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", str(name))).casefold()


def named(role: str, header: Iterable[object]) -> list[int]:
    """The columns that bear a name of this role, from the best tier that has any."""
    names = [plain(name) for name in header]
    tiers = _tiers(role, names)
    if partner := _PARTNERS.get(role):  # beside `from` and `to`, a column `source` is something else
        tiers = [ours for ours, theirs in zip(tiers, _tiers(partner, names), strict=True) if theirs] + tiers
    return next(filter(None, tiers), [])


def _tiers(role: str, names: Sequence[str]) -> list[list[int]]:
    return [[at for at, name in enumerate(names) if name in tier.split()] for tier in _NAMES[role]]


def suggests(role: str, name: object) -> bool:
    """Whether this is a name of the role, however vague."""
    return bool(named(role, [name])) or plain(name) in _VAGUE.get(role, "").split()


def edge_roles(header: Sequence[Hashable], asked: Mapping[str, Hashable]) -> list[int]:
    """The positions of a DataFrame's sources, targets and, if it has any, weights."""
    found: dict[str, int] = {}
    for role, name in asked.items():
        if name is not None and name in header:
            found[role] = header.index(name)
        elif name is not None and (role, name) != ("weight", NONE):
            raise ValueError(f"{role} must be one of the columns {header}; received {name!r}.")
    for role in (role for role, name in asked.items() if name is None):
        if len(columns := [at for at in named(role, header) if at not in found.values()]) > 1:
            raise ValueError(f"Which of the columns {header} is the {role}? Say so with {role}=.")
        if columns:
            found[role] = columns[0]
    free = [at for at in range(len(header)) if at not in found.values()]
    ends = [role for role in ("source", "target") if role not in found]
    unweighted = "weight" not in found and asked["weight"] is None
    first_is_id = bool(ends) and len(free) > len(ends) and plain(header[free[0]]) in ("id", "edgeid", "index")
    if len(free) < len(ends) or (ends and len(free) > len(ends) + ("weight" not in found)) or first_is_id:
        raise ValueError(
            f"Which of the columns {header} are the edges' ends? Say so with source= and target=."
        )
    found.update({role: free.pop(0) for role in ends})
    if unweighted and len(header) == 3 and asked["source"] is None:  # rows of (source, target, weight)
        found["weight"], name = free[0], header[free[0]]
        if isinstance(name, str) and not suggests("weight", name):
            warnings.warn(
                f"The column {name!r} is taken for the weights; say weight={name!r} or weight={NONE!r}.",
                stacklevel=4,
            )
    return [found[role] for role in ("source", "target", "weight") if role in found]
