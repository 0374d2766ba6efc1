"""Names a file's format, by its signature or else by its extension."""

import io
import re
import zipfile
from enum import Enum
from pathlib import Path

from el_keras._packing import ZIP, is_clutter
from el_keras.io.files import InputFile, parsing


class Format(Enum):
    TEXT = "text"
    XLSX = "an .xlsx workbook"
    PARQUET = "Parquet"
    JSON = "JSON"
    ARCHIVE = "a zip archive"
    FOLDER = "a folder"
    MAT = "a MATLAB file"
    MARKET = "Matrix Market"
    NPY = "a NumPy array"
    NPZ = "a NumPy archive"
    GRAPHML = "GraphML"
    GEXF = "GEXF"
    GML = "GML"
    PAJEK = "Pajek"
    SIF = "SIF"


# Below, a string is the name of a format that is known and not read.
_BINARY: dict[bytes, Format | str] = {
    rb"PAR1.*\0": Format.PARQUET,
    rb"MATLAB .*\0": Format.MAT,
    rb"\x93NUMPY": Format.NPY,
    rb"\xd0\xcf\x11\xe0": "an .xls workbook or a protected Office file",
    rb"ARROW1\0|FEA1\0": "Feather (Arrow)",
    rb"ORC[\0-\x08\x0a-\x1f].*\0": "ORC",
    rb"Obj\x01": "Avro",
    rb"\x89HDF": "HDF5",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded",
    rb"RD[XAB][23]\n|X\n\0\0\0": "R data (RDS or RData)",
    rb"<stata_dta>": "Stata data",
    rb"\$FL[23]@": "SPSS data",
    rb"%PDF-": "PDF",
    rb"\x28\xb5\x2f\xfd": "packed by Zstandard",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar(\0| {2}\0)": "a tar archive",
}
_MEMBERS: dict[str, Format | str] = {
    r"xl/workbook\.bin": "an .xlsb workbook",
    r"word/document\.xml": "a Word document",
    r"mimetype": "an OpenDocument file (.ods)",
    r"Index/Document\.iwa": "a Numbers document",
    r".*/data\.pkl": "a PyTorch pickle, which is never loaded",
    r"\[Content_Types\]\.xml": Format.XLSX,
}
_PROLOGUE = r"(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^\[>]*(?:\[.*?\])?\s*>\s*)*+"
_REMARKS = r"(?:(?:[#%]|//)[^\r\n]*\s+|/\*.*?\*/\s*)*+"
_TEXT: dict[str, Format | str] = {
    r"%%?matrixmarket": Format.MARKET,
    _PROLOGUE + r"<(\w+:)?graphml[\s>]": Format.GRAPHML,
    _PROLOGUE + r"<(\w+:)?gexf[\s>]": Format.GEXF,
    _PROLOGUE + r"<graph\s[^>]*xgmml": "XGMML",
    _PROLOGUE + r"<(html|table)\b[^>]*>\s*<": "HTML",
    r"<(\?xml|!DOCTYPE)\s": "XML, and neither GraphML nor GEXF",
    _REMARKS + r'(?:(?:creator|version|comment)\s+(?:"[^"]*"|[\d.]+)\s+)*graph\s*\[\s': Format.GML,
    _REMARKS + r"(\*network\b[^\r\n]*\s+)?" + _REMARKS + r"\*vertices\s+\d": Format.PAJEK,
    _REMARKS + r"""(strict\s+)?(di)?graph(\s+(\w+|"[^"]*"))?\s*\{(?!['}])""": "Graphviz DOT",
    r"nodedef>": "GDF",
    r"dl[\s,]+n[rc]?\s*=": "UCINET DL",
    r"\*node (data|properties)\s": "Netdraw VNA",
    _REMARKS + r"LEDA\.GRAPH": "LEDA",
    r"\(tlp\s": "Tulip TLP",
    r">>(di|sparse|graph)\w*6<<": "graph6",
    r"(c\b[^\r\n]*\s+)*+p (edge|col|sp|max|min) +\d+ +\d+": "DIMACS",
    _REMARKS + r"@relation\s": "ARFF",
    _REMARKS + r"@(prefix|base)\s+\S*\s*<": "Turtle",
    r'(\[\s*)?\{\s*"[^"\n]*"\s*:': Format.JSON,
}
_EXTENSIONS: dict[str, Format | str] = {
    ".parquet .pq": Format.PARQUET,
    ".json .jsonl .ndjson": Format.JSON,
    ".graphml": Format.GRAPHML,
    ".gexf": Format.GEXF,
    ".gml": Format.GML,
    ".paj .pajek": Format.PAJEK,
    ".sif": Format.SIF,
    ".dot .gv": "Graphviz DOT",
    ".xgmml": "XGMML",
    ".gdf": "GDF",
    ".dl": "UCINET DL",
    ".g6 .s6 .d6": "graph6",
    ".lgl": "LGL",
    ".tgf": "Trivial Graph Format",
    ".metis": "METIS",
    ".cx .cx2 .cyjs": "Cytoscape's JSON",
    ".ttl": "Turtle",
    ".yaml .yml": "YAML",
    ".xml": "XML, and neither GraphML nor GEXF",
    ".html .htm": "HTML",
    ".rtf": "RTF",
    ".sql": "SQL",
    ".svm .libsvm .svmlight": "LIBSVM data",
    ".dta": "Stata data",
    ".sas7bdat .xpt": "SAS data",
    ".pkl .pickle .gpickle .joblib": "a pickle, which is never loaded",
}
_HEAD = 2**16


def format_of(file: InputFile) -> Format:
    """Refuses a format that is known and not read."""
    found = _of_folder(Path(file.path)) if file.is_folder else _of_file(file)
    if isinstance(found, str):
        raise unread(file, found)
    return found


def unread(file: InputFile, name: str) -> ValueError:
    return ValueError(
        f"{file} is {name}. el-keras does not read that format; save a table as CSV, .xlsx or Parquet, and "
        "a graph as an edge list or GraphML."
    )


def _of_file(file: InputFile) -> Format | str:
    head = file.content[:_HEAD]
    if head.startswith(ZIP) and b".npy" in head[:200]:
        return Format.NPZ
    if head.startswith(ZIP):
        with parsing(file, "a zip archive"):
            names = zipfile.ZipFile(io.BytesIO(file.content)).namelist()
        inside = (form for name, form in _MEMBERS.items() if any(re.fullmatch(name, each) for each in names))
        return next(inside, Format.ARCHIVE)
    # The signatures of text are ASCII, so without its zero bytes UTF-16 shows them too.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").decode("latin-1")
    found = [
        *(form for signature, form in _BINARY.items() if re.match(signature, head, re.S)),
        *(form for signature, form in _TEXT.items() if re.match(signature, text, re.S | re.I)),
        *(form for extensions, form in _EXTENSIONS.items() if file.suffix in extensions.split()),
    ]
    return found[0] if found else Format.TEXT


def _of_folder(folder: Path) -> Format | str:
    if (folder / "_delta_log").exists():
        return "a Delta table, whose folder also holds deleted rows"
    for part in parts_of(folder)[:1]:
        with open(part, "rb") as stream:
            if stream.read(4) == b"PAR1":
                return Format.PARQUET
    return "a folder of parts that are not Parquet" if (folder / "_SUCCESS").exists() else Format.FOLDER


def parts_of(folder: Path) -> list[Path]:
    """A data set's files, without the `_SUCCESS` and `_metadata` of its writer. Part 2 precedes part 10."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = (
        name.as_posix()
        for name in names
        if not is_clutter(name.as_posix()) and not any(re.fullmatch("_[^=]*", each) for each in name.parts)
    )
    ordered = sorted(kept, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [folder / name for name in ordered]
