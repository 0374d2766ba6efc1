"""Featuretools' aggregates of the tables in a folder. It needs pandas 2, so it is run by a Python of its own.

The folder holds a Parquet file for each table, `asked.parquet`, and `schema.json`. It gets `found.parquet`.
"""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd

PRIMITIVES = ["count", "mean", "std", "sum", "min", "max", "num_unique", "mode"]
TIMED_PRIMITIVES = ["last", "time_since_last", "time_since_first"]


def main(folder: Path) -> None:
    schema = json.loads((folder / "schema.json").read_text())
    frames = {name: pd.read_parquet(folder / f"{name}.table.parquet") for name in schema["tables"]}
    asked, started, entities = pd.read_parquet(folder / "asked.parquet"), time.process_time(), ft.EntitySet()
    for name, frame in frames.items():
        kinds = {column: "Categorical" for column in frame if frame[column].dtype == "category"}
        kinds |= {column: "Double" for column in frame if frame[column].dtype.kind == "f"}
        clock = "_time" if "_time" in frame else None
        entities.add_dataframe(frame, name, "_row", logical_types=kinds, time_index=clock)
    for table, column, target in schema["links"]:
        entities.add_relationship(target, "_row", table, column)
    timed = "time" in asked
    found, _ = ft.dfs(
        entityset=entities,
        target_dataframe_name=schema["target"],
        agg_primitives=None if schema["defaults"] else PRIMITIVES + TIMED_PRIMITIVES * timed,
        trans_primitives=None if schema["defaults"] else [],
        max_depth=schema["depth"],
        include_cutoff_time=False,
        **({"cutoff_time": asked} if timed else {"instance_ids": asked["instance_id"].tolist()}),
    )
    cost = {
        "seconds": time.process_time() - started,
    }
    found.reset_index(drop=True).to_parquet(folder / "found.parquet")
    (folder / "cost.json").write_text(json.dumps(cost | {"version": ft.__version__}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main(Path(sys.argv[1]))
