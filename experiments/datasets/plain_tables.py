"""Public tables of numbers and categories."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .fetch import locate
from .single_tables import SingleTable


class PlainFile(NamedTuple):
    file: str
    title: str
    classes: bool
    dropped: tuple[str, ...] = ()  # row numbers, empty columns, and those that add up to the label
    label: str | None = None  # the last column, unless named
    headed: bool = True


FILES = {
    "adult": PlainFile("adult-test.csv", "Census records, by income", True, headed=False),
    "car": PlainFile("car.arff", "Cars, by how acceptable they are", True),
    "credit": PlainFile("credit.g.arff", "German loans, by risk", True),
    "jobs": PlainFile("hpc_data.csv", "Compute jobs, by duration", True, ("rownames",)),
    "phoneme": PlainFile("phoneme.csv", "Nasal and oral vowels", True, headed=False),
    "segment": PlainFile("segment.arff", "Image segments, by what they show", True),
    "thyroid": PlainFile("sick.arff", "Thyroid patients, by diagnosis", True, ("TBG measured", "TBG")),
    "bikes": PlainFile("Bikeshare.csv", "Hours, by bikes rented", False, ("casual", "registered")),
    "concrete": PlainFile("concrete.csv", "Concrete, by strength", False, ("rownames",)),
    "diamonds": PlainFile("diamonds.csv", "Diamonds, by price", False, label="price"),
    "houses": PlainFile("cal.housing.arff", "California's districts, by the value of a house", False),
    "insurance": PlainFile("insurance.csv", "Simulated patients, by charges", False),
}


def load_plain(name: str) -> SingleTable:
    file = FILES[name]
    path = locate(f"plain/{file.file}")
    if path.suffix == ".arff":
        table = read_arff(path)
    else:
        table = pd.read_csv(path, header=0 if file.headed else None, na_values="?", skipinitialspace=True)
    table = table.drop(columns=list(file.dropped)).rename(columns=str)
    labels = table.pop(file.label or table.columns[-1])
    return SingleTable(file.title, table, labels.to_numpy(str if file.classes else float))


def read_arff(path: Path) -> pd.DataFrame:
    """Its rows are CSV. SciPy's reader would keep the quotes of some categories, and a gap as a category."""
    lines = path.read_text().splitlines()
    start = [line.strip().lower() for line in lines].index("@data") + 1
    declared = re.findall(r"^@attribute\s+('[^']+'|\S+)", "\n".join(lines[:start]), re.I | re.M)
    names = [name.strip("'") for name in declared]
    return pd.read_csv(path, names=names, skiprows=start, quotechar="'", comment="%", na_values="?")
