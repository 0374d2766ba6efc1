"""GraphML and GEXF. NetworkX reads them, once what it would drop or refuse is put in a form that it knows."""

import io
from collections.abc import Iterable
from copy import deepcopy
from xml.etree.ElementTree import Element, SubElement, tostring

from el_keras.io.files import MAX_DEPTH, InputFile
from el_keras.io.networks import Network

_GRAPHML, _GEXF = "http://graphml.graphdrawing.org/xmlns", "http://www.gexf.net/1.2draft"
_YED = "{http://www.yworks.com/xml/graphml}"
_TYPES = ("boolean", "int", "integer", "long", "float", "double", "string")
_OWN_LABEL = "label attribute"


def read_graphml(file: InputFile) -> Network:
    import networkx

    root = _parsed(file)
    top = _only_graph(root)
    if root.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges, which join more than two nodes")
    edges = [
        (edge, edge.get("directed", str(graph.get("edgedefault") == "directed")).lower() in ("true", "1"))
        for graph in top.iter("graph")
        for edge in graph.findall("edge")
    ]
    nodes, nested = list(top.iter("node")), top.find(".//graph") is not None
    for element in (*nodes, *(edge for edge, _ in edges)):
        element[:] = element.findall("data")
        element.attrib.pop("yfiles.foldertype", None)
    for key in root.findall("key"):
        key.set("attr.name", key.get("attr.name") or key.get("id", ""))
        _known_type(key, "attr.type")
        for default in key.findall("default"):  # NetworkX misses those that are for all elements
            key.remove(default)
            for element in (*nodes, *(edge for edge, _ in edges)) if (default.text or "").strip() else ():
                applies = key.get("for", "all") in ("all", element.tag)
                if applies and all(data.get("key") != key.get("id") for data in element):
                    SubElement(element, "data", key=key.get("id", "")).text = default.text
    for data in root.iter("data"):
        data.text = (data.text or "").strip() or None
    top[:] = [*nodes, *_one_direction(edges, top, "edgedefault")]
    # igraph numbers the nodes n0, n1, and keeps the ids that it was given in its attribute `name`.
    numbered = all(node.get("id") == f"n{at}" for at, node in enumerate(nodes))
    by_igraph = numbered and root.find("key[@id='v_name']") is not None
    graph = networkx.read_graphml(_written(root, _GRAPHML), force_multigraph=True)
    notes = ["the nested graphs were read as one"] * nested
    return Network.from_networkx(graph, ["name"] * by_igraph, notes)


def read_gexf(file: InputFile) -> Network:
    import networkx

    root = _parsed(file)
    top = _only_graph(root)
    nodes, links = list(top.iter("node")), list(top.iter("edge"))
    edges = [(edge, edge.get("type", top.get("defaultedgetype")) == "directed") for edge in links]
    titles = {}
    for attributes in top.findall("attributes"):
        attributes.attrib.pop("mode", None)
        for attribute in attributes:
            _known_type(attribute, "type")
            attribute[:] = [each for each in attribute.findall("default") if (each.text or "").strip()]
            title = attribute.get("title") or attribute.get("id", "")
            # NetworkX would overwrite an attribute of this name with the label to display.
            attribute.set("title", _OWN_LABEL if title == "label" else title)
            titles[attributes.get("class"), attribute.get("id")] = title
    changing = _keep_steady_values([*nodes, *links])
    if any(kind == "edge" and titles.get((kind, key), key).lower() == "weight" for kind, key in changing):
        raise ValueError("its weights change over time; export the graph of one moment")
    all_nodes, all_edges = Element("nodes"), Element("edges")
    all_nodes.extend(nodes)
    all_edges.extend(_one_direction(edges, top, "defaultedgetype"))
    top[:] = [*top.findall("attributes"), all_nodes, all_edges]
    notes = [f"ignored {titles.get(each, each[1])!r}, which changes over time" for each in sorted(changing)]
    graph = networkx.read_gexf(_written(root, _GEXF))
    if "label" in titles.values():
        for attributes in (graph.graph.get("node_default", {}), *graph.nodes.values()):
            attributes.pop("label", None)
            if _OWN_LABEL in attributes:
                attributes["label"] = attributes.pop(_OWN_LABEL)
    return Network.from_networkx(graph, notes=notes)


def _keep_steady_values(elements: list[Element]) -> set[tuple[str, str]]:
    """Leave GEXF's nodes and edges without times or looks. Returns the attributes that change over time."""
    changing = set()
    for element in elements:
        element[:] = element.findall("attvalues")
        element.attrib = {key: each for key, each in element.attrib.items() if key not in ("start", "end")}
        seen: dict[str, str | None] = {}
        for value in element.iter("attvalue"):
            value.set("for", key := value.get("for") or value.get("id", ""))  # version 1.0 says `id`
            if seen.setdefault(key, value.get("value")) != value.get("value"):
                changing.add((element.tag, key))
    for element in elements:
        for values in element:
            kept = (each for each in values if (element.tag, each.get("for")) not in changing)
            values[:] = [each for each in kept if each.get("value")]
    return changing


def _parsed(file: InputFile) -> Element:
    """The tree, without the namespaces, which differ between versions and writers. Entities are refused."""
    from defusedxml import ElementTree

    depth = 0
    for event, element in ElementTree.iterparse(io.BytesIO(file.content.lstrip()), ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if not element.tag.startswith(_YED):
            element.tag = element.tag.rpartition("}")[2]
    return element


def _written(root: Element, namespace: str) -> io.BytesIO:
    root.attrib = {"xmlns": namespace}
    return io.BytesIO(tostring(root))


def _only_graph(root: Element) -> Element:
    if len(graphs := root.findall("graph")) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs; give a file with one")
    return graphs[0]


def _known_type(declaration: Element, key: str) -> None:
    """A value of any other type stays text, and is read as a table's cell is."""
    if declaration.get(key) not in _TYPES:
        declaration.set(key, "string")


def _one_direction(edges: Iterable[tuple[Element, bool]], graph: Element, default: str) -> list[Element]:
    """Make the graph directed if any edge is. An undirected edge then stands both ways."""
    edges, found = list(edges), []
    directed = any(one_way for _, one_way in edges)
    graph.set(default, "directed" if directed else "undirected")
    for edge, one_way in edges:
        for key in ("id", "directed", "type"):
            edge.attrib.pop(key, None)
        if None in (ends := (edge.get("source"), edge.get("target"))):
            raise ValueError("an edge lacks its source or its target")
        found.append(edge)
        if directed and not one_way:
            found.append(back := deepcopy(edge))
            back.attrib.update(source=str(ends[1]), target=str(ends[0]))
    return found
