"""Time and memory of fits on related tables. Each is measured in a process of its own, on one thread."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import machine, versions

from ..compare.table_tasks import digest_of
from ..datasets.databases import Question, load_groceries
from ..plain_results import write_plain_results
from ..rivals.aggregates import featuretools_matrix
from .memory import peak_bytes

ROWS, ITEMS, LABELS = 10_000_000, 100_000, 2000
_NOTE = (
    "Seconds are processor time for el.Tables and a fit, which scores all items; memory is the process's "
    f"peak, with the DataFrames. The invented shops ask about each customer at four dates, and {LABELS:,} of "
    "the earlier questions have a label. Their orders have a customer, a product, a time, an amount and a "
    "channel. The shop that is asked gets its questions and all its labels from Tables.ask, whose seconds "
    "count. Featuretools' seconds are for its aggregates alone, without any fit."
)


def invented_shop(rows: int, items: int) -> Question:
    random, customers, start = np.random.default_rng(0), items // 4, pd.Timestamp("2024-01-01")
    who, leaves = random.integers(customers, size=rows), random.uniform(100, 900, customers)
    orders = {
        "customer_id": who,
        "product_id": (5000 * random.random(rows) ** 2).astype(int),
        "date": start + pd.to_timedelta(random.random(rows) * np.minimum(leaves, 500)[who], unit="D"),
        "amount": random.lognormal(3, 1, rows),
        "channel": pd.Categorical.from_codes(random.integers(3, size=rows), ["shop", "web", "phone"]),
    }
    asked, day = np.tile(np.arange(customers), 4), np.repeat([200, 290, 380, 470], customers)
    tables = {
        "customers": pd.DataFrame(
            {"customer_id": range(customers), "age": random.integers(18, 90, customers)}
        ),
        "products": pd.DataFrame({"product_id": range(5000), "price": random.lognormal(2, 1, 5000)}),
        "orders": pd.DataFrame(orders),
        "questions": pd.DataFrame({"customer_id": asked, "date": start + pd.to_timedelta(day, unit="D")}),
    }
    labels = (leaves[asked] < day + 30)[: 3 * customers]
    return Question("An invented shop", tables, {"items": "questions", "horizon": "90 days"}, labels)


def measure_asking(rows: int) -> dict[str, Any]:
    """The shop is asked who will stop ordering, and all the labels that have come due are learned."""
    tables, started = invented_shop(rows, ITEMS).tables, time.process_time()
    del tables["questions"]
    shop = el.Tables(tables, "customers")
    churn = shop.ask("count(*) = 0", of="orders", horizon="90 days", among="count(*) > 0", every="90 days")
    el.EmbeddingClassifierCV(churn, "roc_auc").fit(churn.labels.index, churn.labels)
    return _record("invented shop, asked", rows, len(churn), len(churn.labels), started)


def _record(data: str, rows: int, items: int, labels: int, started: float) -> dict[str, Any]:
    sizes = {"data": data, "method": "el-auto", "rows": rows, "items": items, "labels": labels}
    return sizes | {
        "seconds": round(time.process_time() - started, 1),
        "gigabytes": round(peak_bytes() / 1e9, 2),
    }


def measure(rows: int, items: int) -> dict[str, Any]:
    """No rows stand for the groceries, and no items for those that `ask` gives."""

    def fit(question: Question, count: int) -> el.Tables:
        tables = el.Tables(question.tables, **question.arguments)
        known = np.random.default_rng(0).permutation(len(question.labels))[:count]
        el.EmbeddingClassifierCV(tables, "roc_auc").fit(
            [tables.ids[row] for row in known], question.labels[known]
        )
        return tables

    warnings.simplefilter("ignore")
    fit(invented_shop(5000, 400), 200)  # loads the libraries and the compiled code
    if rows and not items:
        return measure_asking(rows)
    question = invented_shop(rows, items) if rows else load_groceries()
    labels, started = LABELS if rows else len(question.labels) // 2, time.process_time()
    tables = fit(question, labels)
    longest = max(map(len, question.tables.values()))
    return _record("invented shop" if rows else "groceries", longest, len(tables), labels, started)


def run_tables_benchmark(folder: Path, cache: Path) -> Document:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    records = [
        json.loads(
            subprocess.check_output(
                [sys.executable, "-m", __name__, str(rows), str(items)], env=os.environ | threads
            )
        )
        for rows, items in ((ROWS // 10, ITEMS), (ROWS, ITEMS), (ROWS, 0), (0, 0))
    ]
    groceries, question = records[-1], load_groceries()
    for defaults, way in ((False, "the comparison's primitives"), (True, "its default primitives")):
        kept = cache / f"featuretools-{digest_of(question)}{'-defaults' if defaults else ''}.npz"
        theirs = featuretools_matrix(question, kept, defaults)[1]
        method = f"Featuretools {theirs['version']}, {way}"
        records.append(
            groceries | {"method": method, "seconds": round(theirs["seconds"], 1), "gigabytes": None}
        )
    measured = [
        ["" if cell is None else cell if isinstance(cell, str) else f"{cell:,}" for cell in each.values()]
        for each in records
    ]
    table = Table("Measured", [name.capitalize() for name in groceries], measured)
    document = Document("Time and memory on related tables", [table, _NOTE])
    details = {"study": "tables", "all_methods": True, "versions": versions(), "machine": machine()}
    write_plain_results(folder, pd.DataFrame(records), document, details)
    return document


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
