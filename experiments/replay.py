"""Asks the groceries about churn and spending as of past dates, and sees what came of each answer."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error, r2_score, roc_auc_score

import el_keras as el
from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import machine, versions

from .datasets.databases import load_groceries
from .plain_results import write_plain_results

DATES = ("2017-10-01", "2017-11-01", "2017-12-01")
_NOTE = (
    "Each row hides all purchases from its date on, asks the households that bought in the 30 days before, "
    "and fits on the answers that were known then. Churn is count(*) = 0, scored by AUC, and spending is "
    "sum(sales_value), scored by R squared, both over the next 30 days. The range is the model's "
    "score_interval_. The constant is the known answers' mean. The rival is scikit-learn's boosting on the "
    "same questions, with the days since the last purchase, and the days with a purchase and the amount in "
    "the last one and three horizons. Its leaves, leaf size and rounds are chosen on the last known date, "
    "from answers known by then. The defaults were developed on invented shops, and on windows that end "
    "before October."
)


class Shop(NamedTuple):
    """The tables, and where the rival finds who bought, when, and for how much."""

    tables: el.Tables
    of: str
    who: str
    when: str
    amount: str
    days: int


def groceries() -> Shop:
    tables = el.Tables(load_groceries().tables, "households")
    return Shop(tables, "transactions", "household_id", "transaction_timestamp", "sales_value", 30)


def recency_frequency_amount(shop: Shop, questions: pd.DataFrame) -> pd.DataFrame:
    rows, found = shop.tables.database.frames[shop.of], []
    rows = rows[[shop.who, shop.when, shop.amount]].assign(day=rows[shop.when].dt.normalize())
    for date, asked in questions.groupby("date"):
        earlier = rows[rows[shop.when] < date]
        columns = {"recency": (date - earlier.groupby(shop.who)[shop.when].max()) / pd.Timedelta(days=1)}
        for horizons in (1, 3):
            recent = earlier[earlier[shop.when] >= date - pd.Timedelta(days=horizons * shop.days)]
            columns[f"days in {horizons}"] = recent.groupby(shop.who)["day"].nunique()
            columns[f"amount in {horizons}"] = recent.groupby(shop.who)[shop.amount].sum()
        found.append(pd.DataFrame(columns).reindex(asked[shop.who]).fillna(0).set_axis(asked.index))
    return pd.concat(found)


def boosting(shop: Shop, asked: el.Tables) -> np.ndarray:
    """The probabilities or the values of the open questions."""
    questions, labels = asked.tables["questions"], asked.labels
    columns, dates = recency_frequency_amount(shop, questions), questions["date"][labels.index]
    classes = labels.dtype == bool

    def predicted(known: pd.Series, wanted: Any, leaves: int, least: int, rounds: int) -> np.ndarray:
        kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        trees = kind(max_leaf_nodes=leaves, min_samples_leaf=least, max_iter=rounds, early_stopping=False)
        trees.fit(columns.loc[known.index], known)
        return (
            trees.predict_proba(columns.loc[wanted])[:, 1] if classes else trees.predict(columns.loc[wanted])
        )

    earlier, last = labels[dates <= dates.max() - pd.Timedelta(days=shop.days)], labels[dates == dates.max()]
    loss = log_loss if classes else mean_squared_error
    settings = product((4, 12), (20, 100), (30, 60, 120))
    best = min(settings, key=lambda setting: loss(last, predicted(earlier, last.index, *setting)))
    return predicted(labels, asked.open, *best)


def replayed(shop: Shop, question: str, dates: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A record for each date."""
    arguments: dict[str, Any] = {"of": shop.of, "horizon": f"{shop.days} days", "among": "count(*) > 0"}
    answers = shop.tables.ask(question, **arguments, every=dates).labels
    classes = answers.dtype == bool
    for date in dates:
        asked, started = shop.tables.ask(question, **arguments, now=date), time.process_time()
        labels, truth = asked.labels, answers[asked.open]
        model = el.EmbeddingClassifierCV(asked, "roc_auc") if classes else el.EmbeddingRegressorCV(asked)
        model.fit(labels.index, labels)
        ours = model.predict_proba(asked.open)[:, 1] if classes else model.predict(asked.open)
        seconds, theirs = time.process_time() - started, boosting(shop, asked)
        score, error = (roc_auc_score, brier_score_loss) if classes else (r2_score, mean_squared_error)
        yield {
            "question": "churn" if classes else "spending",
            "date": date,
            "labels": len(labels),
            "score": score(truth, ours),
            "low": model.score_interval_[0],
            "high": model.score_interval_[1],
            "rival_score": score(truth, theirs),
            "true_mean": truth.mean(),
            "mean": ours.mean(),
            "rival_mean": theirs.mean(),
            "error": error(truth, ours),
            "rival_error": error(truth, theirs),
            "constant_error": error(truth, np.full(len(truth), labels.mean())),
            "seconds": seconds,
        }


def run_replay(folder: Path) -> Document:
    shop = groceries()
    with warnings.catch_warnings(action="ignore"):
        questions = "count(*) = 0", f"sum({shop.amount})"
        records = pd.DataFrame([each for question in questions for each in replayed(shop, question, DATES)])
    scores = [
        [
            each.question,
            each.date,
            f"{each.labels:,}",
            f"{100 * each.score:.1f}",
            f"{100 * each.low:.1f} to {100 * each.high:.1f}",
            f"{100 * each.rival_score:.1f}",
            f"{each.seconds:.0f}",
        ]
        for each in records.itertuples()
    ]
    figures = ["true_mean", "mean", "rival_mean", "error", "rival_error", "constant_error"]
    means = [
        [
            each["question"],
            each["date"],
            *(f"{each[name]:,.{4 if each['mean'] < 1 else 0}f}" for name in figures),
        ]
        for each in records.to_dict("records")
    ]
    errors = ["Squared error, el_keras", "Boosting", "Constant"]
    document = Document(
        "The groceries, asked as of past dates",
        [
            Table(
                "Scores, %",
                ["Question", "Date", "Labels", "el_keras", "Range", "Boosting", "Seconds"],
                scores,
            ),
            Table(
                "Means and errors; for churn the rates and the Brier scores",
                ["Question", "Date", "True mean", "el_keras's", "Boosting's", *errors],
                means,
            ),
            _NOTE,
        ],
    )
    details = {"study": "replay", "all_methods": True, "versions": versions(), "machine": machine()}
    write_plain_results(folder, records, document, details)
    return document
