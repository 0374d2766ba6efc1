"""Public tables with names and short texts among their columns."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .fetch import locate


@dataclass(frozen=True)
class SingleTable:
    """The columns are as pandas reads them, with no preparation."""

    title: str
    table: pd.DataFrame
    labels: np.ndarray


def _zipped(name: str) -> pd.DataFrame:
    with zipfile.ZipFile(locate(f"tables/{name}.zip")) as archive, archive.open(f"{name}/{name}.csv") as file:
        return pd.read_csv(file)


def load_salaries() -> SingleTable:
    table = _zipped("employee_salaries")
    salaries = table.pop("current_annual_salary").to_numpy()
    return SingleTable(
        "Montgomery County's employees, by the logarithm of their salary", table, np.log(salaries)
    )


def load_midwest() -> SingleTable:
    table = _zipped("midwest_survey").drop(columns=["RespondentID", "In_what_ZIP_code_is_your_home_located"])
    regions = table.pop("Census_Region").to_numpy(str)
    return SingleTable("A survey on the Midwest, by census region; id and ZIP code hidden", table, regions)


def load_wines() -> SingleTable:
    table = pd.read_parquet(locate("tables/wine_pl.parquet")).reset_index(drop=True)
    prices = table.pop("price").to_numpy()
    return SingleTable("Wines on the Polish market, by the logarithm of their price", table, prices)
