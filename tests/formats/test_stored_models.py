"""Model files of version 5. Never regenerate them: they must open as they are."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el

HERE = Path(__file__).parent / "v5"
ROWS = pd.DataFrame(
    {"size": [0.4, None, -2.0], "town": ["Oslo", "Graz", None], "since": pd.to_datetime(["2021-03-04"] * 3)}
)


def frames(days=180):
    """A shop whose customers order ever more seldom, the higher their number."""
    orders = [(who, day) for day in range(days) for who in range(12) if (day + 5 * who) % (7 + 5 * who) == 0]
    who, day = np.array(orders).T
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    return {
        "customers": pd.DataFrame({"customer_id": range(12), "age": 20 + np.arange(12) % 5}),
        "orders": pd.DataFrame({"customer_id": who, "date": dates, "amount": 1.5 + (who * day) % 9}),
    }


def answers(name, model):
    """For items that the file does not hold, so that its terms are used, and not only its scores."""
    if name == "asked":
        model = model.extend(tables=frames(215))
        inputs = model.ids_[-4:]
    elif name == "daily":
        model, inputs = model.extend([("q", 3), ("q", 4)], ROWS[:1].set_axis(["q"])), [40, 65, "p", "q"]
    else:
        inputs = ["thing 1 is good", "a goodish thing", ""] if name == "text" else ROWS
    if name == "amounts":
        return np.c_[model.predict(inputs), model.predict_set(inputs)].tolist()
    return np.c_[model.predict_proba(inputs), [len(each) for each in model.predict_set(inputs)]].tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["table", "amounts", "daily", "text", "asked"])
def test_it_scores_new_items_as_it_did(name, tmp_path):
    model, expected = el.load(HERE / f"{name}.elk"), json.loads((HERE / "expected.json").read_text())[name]
    el.save(model, tmp_path / "again.elk")
    for each in (model, el.load(tmp_path / "again.elk")):
        np.testing.assert_allclose(answers(name, each), expected, rtol=1e-4, atol=1e-4)
