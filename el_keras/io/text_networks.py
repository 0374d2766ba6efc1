"""GML, Pajek and SIF."""

import re
from collections.abc import Iterator

from el_keras import _memory
from el_keras.io.files import InputFile
from el_keras.io.networks import Attributes, Network

_WORD = re.compile(r'"([^"]*)"|(\S+)')
_Rows = list[tuple[int, list[str]]]  # each with the number of its line


def read_gml(file: InputFile) -> Network:
    import networkx

    def respelled(match: re.Match[str]) -> str:
        if match["graph"]:  # else NetworkX refuses an edge that is listed again
            return f"{match[0]} multigraph 1 "
        if match["digits"]:  # else it reads 1e-05 as 1
            return f"{match[0]}.0"
        return match[0].upper() if match["special"] else match[0]

    pattern = (
        r'"[^"]*"|(?P<graph>\bgraph\s*\[)|(?<=\s)(?P<digits>[+-]?\d+)(?=[eE][+-]?\d)'
        r"|(?<=[ +-])(?P<special>NaN|Inf)\b"
    )
    text = re.sub(pattern, respelled, file.text)
    return Network.from_networkx(networkx.parse_gml(text.splitlines(), label=None), ("label", "name"))


def read_pajek(file: InputFile) -> Network:
    """NetworkX reads only a file's first section of edges rightly, and only if every node has a line."""
    sections = list(_sections(file.text))
    kinds = [words[0].lower() for words, _ in sections]
    if "*vertices" not in kinds or kinds.count("*network") > 1:
        raise ValueError("it must hold one network, which begins with *Vertices")
    (_, *counts), listed = sections[start := kinds.index("*vertices")]
    size, first_mode = int(counts[0]), int(counts[1]) if counts[1:] else 0
    _memory.require(400 * size, f"A graph of {size:,} nodes", "check the file's header")
    nodes: dict[str, Attributes] = {str(number): {"label": str(number)} for number in range(1, size + 1)}

    def node(line: int, word: str) -> str:
        if word not in nodes:
            raise ValueError(f"line {line} has {word!r}, and the vertices are numbered 1 to {size}")
        return word

    for line, (number, *rest) in listed:
        nodes[node(line, number)]["label"] = rest[0] if rest else number
    edges: list[tuple[str, str, Attributes]] = []
    directed = any(kind.startswith(("*arcs", "*matrix")) and sections[at][1] for at, kind in enumerate(kinds))
    for at in range(start + 1, len(sections)):
        kind, rows = kinds[at], sections[at][1]
        if kind == "*vertices" and kinds[at - 1] in ("*partition", "*vector") and len(rows) == size:
            name = " ".join(sections[at - 1][0][1:]) or kinds[at - 1][1:]
            for attributes, (_, words) in zip(nodes.values(), rows, strict=True):
                attributes[name] = words[0]
        elif kind not in ("*partition", "*vector"):
            both_ways = directed and (kind.startswith("*edges") or (kind == "*matrix" and first_mode > 0))
            for line, *ends, attributes in _pajek_edges(kind, rows, first_mode):
                one, other = (node(line, end) for end in ends)
                edges += [(one, other, attributes), (other, one, attributes)][: 1 + both_ways]
    return Network(nodes, edges, directed, ("label",))


def _sections(text: str) -> Iterator[tuple[list[str], _Rows]]:
    """Each line that begins with a star, and the rows below it."""
    heading: list[str] = []
    rows: _Rows = []
    for line, content in enumerate(re.split(r"\r\n?|\n", text), 1):
        words = [quoted or bare for quoted, bare in _WORD.findall(content)]
        if content.lstrip().startswith("*"):
            if heading:
                yield heading, rows
            heading, rows = words, []
        elif words and not content.lstrip().startswith(("%", "#")):
            rows.append((line, words))
    if heading:
        yield heading, rows


def _pajek_edges(kind: str, rows: _Rows, first_mode: int) -> Iterator[tuple[int, str, str, Attributes]]:
    if kind not in ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix"):
        raise ValueError(f"its section {kind} is not one of nodes or edges")
    for row, (line, words) in enumerate(rows, 1):
        if kind == "*matrix":  # of two modes, it has the first in its rows and the second in its columns
            for column, weight in enumerate(words, first_mode + 1):
                if float(weight):
                    yield line, str(row), str(column), {"weight": weight}
            continue
        words = words[1:] if words[0].endswith(":") else words  # the number of a relation
        if kind.endswith("list"):
            yield from ((line, words[0], other, {}) for other in words[1:])
        elif len(words) < 2:
            raise ValueError(f"line {line} has no two ends of an edge")
        else:  # a word in the place of the weight begins what is said of the edge's looks
            weighted = len(words) > 2 and not words[2][:1].isalpha()
            yield line, words[0], words[1], {"weight": words[2]} if weighted else {}


def read_sif(file: InputFile) -> Network:
    """A line is a node alone, or a node, a relation and its targets. Only tabs separate, if there are any."""
    nodes: dict[str, Attributes] = {}
    edges: list[tuple[str, str, Attributes]] = []
    separator = "\t" if "\t" in file.text else None
    for line, content in enumerate(file.text.splitlines(), 1):
        words = [] if content.startswith("# ") else [word.strip() for word in content.split(separator)]
        words = list(filter(None, words))
        if len(words) == 2:
            raise ValueError(
                f"line {line} has two cells, and an edge needs a source, a relation and a target"
            )
        nodes.update({word: {} for word in words[:1] + words[2:]})
        edges += [(words[0], target, {}) for target in words[2:]]
    if not edges:
        raise ValueError("no line has a source, a relation and a target, parted by tabs or spaces")
    return Network(nodes, edges, None)
