"""Hands a file to the reader of its format, for the formats that have a structure of their own."""

from collections.abc import Callable, Sequence

from el_keras.io.cells import Cells
from el_keras.io.files import InputFile, parsing
from el_keras.io.formats import Format, format_of
from el_keras.io.json_tables import json_table, read_json
from el_keras.io.networks import Network
from el_keras.io.parquet import read_parquet
from el_keras.io.text_networks import read_gml, read_pajek, read_sif
from el_keras.io.workbooks import read_workbook
from el_keras.io.xml_networks import read_gexf, read_graphml

_NETWORKS: dict[Format, Callable[[InputFile], Network]] = {
    Format.GRAPHML: read_graphml,
    Format.GEXF: read_gexf,
    Format.GML: read_gml,
    Format.PAJEK: read_pajek,
    Format.SIF: read_sif,
}


def read_network(file: InputFile) -> Network | None:
    """None for a file in no format of graphs."""
    if (form := format_of(file)) not in _NETWORKS:
        return None
    with parsing(file, form.value):
        network = _NETWORKS[form](file)
        if not network.nodes:
            raise ValueError("it holds no node")
        return network


def read_records(file: InputFile, roles: Sequence[str]) -> Cells | None:
    """None for a file that is plain text."""
    if (form := format_of(file)) is Format.TEXT:
        return None
    if (network := read_network(file)) is not None:
        return network.node_cells(file)
    readers = {
        Format.XLSX: lambda: read_workbook(file.content),
        Format.PARQUET: lambda: read_parquet(file),
        Format.JSON: lambda: json_table(read_json(file), roles),
    }
    if form is Format.ARCHIVE:
        raise ValueError(f"{file} holds {len(file.members())} files; unpack it, and give the one to read.")
    if form not in readers:
        raise ValueError(f"{file} is {form.value}, and a table is needed here.")
    with parsing(file, form.value):
        return readers[form]()
