import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2023-01-01")


def days(numbers):
    return START + pd.to_timedelta(np.asarray(numbers), unit="D")


def make_shop(seed=0, customers=60, dates=(150, 210, 270, 330, 390)):
    """Customers order at their own pace until they leave. `questions` asks who orders nothing in 60 days."""
    random = np.random.default_rng(seed)
    pace, leaves, taste = (
        random.uniform(8, 30, customers),
        random.uniform(60, 700, customers),
        random.integers(2, size=customers),
    )
    who = np.repeat(np.arange(customers), (np.minimum(leaves, 480) / pace).astype(int))
    when = (random.random(len(who)) * np.minimum(leaves, 480)[who]).astype(int)
    order = np.repeat(np.arange(len(who)), 2)
    product = 2 * random.integers(6, size=len(order)) + (
        taste[who][order] ^ (random.random(len(order)) < 0.2)
    )
    questions = pd.DataFrame(
        [(each + 1, date) for date in dates for each in range(customers)], columns=["customer_id", "day"]
    )
    gone = [
        not np.any((who + 1 == each) & (when >= date) & (when < date + 60))
        for each, date in questions.to_numpy()
    ]
    tables = {
        "customers": pd.DataFrame(
            {
                "customer_id": np.arange(customers) + 1,
                "town": random.choice(["Ghent", "Oslo", "Turin"], customers),
            }
        ),
        "orders": pd.DataFrame(
            {
                "order_id": np.arange(len(who)) + 1,
                "customer_id": who + 1,
                "date": days(when),
                "amount": random.lognormal(3, 1, len(who)).round(2),
                "note": [" ".join(random.choice(list("abcdefghijkl"), 6)) for _ in who],
            }
        ),
        "lines": pd.DataFrame(
            {"order_id": order + 1, "product_id": product + 1, "count": random.integers(1, 5, len(order))}
        ),
        "products": pd.DataFrame(
            {"product_id": np.arange(12) + 1, "price": random.uniform(1, 9, 12).round(1)}
        ),
        "questions": questions[["customer_id"]].assign(date=days(questions["day"]), gone=gone),
    }
    return tables, taste


@pytest.fixture
def shop():
    return make_shop
