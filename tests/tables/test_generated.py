"""Generated databases. Leaky ones are refused or tell nothing, and clean ones are read without a question."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.sources.tables.summaries import Rows
from el_keras.sources.tables.summarising import summaries_of

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better", "ignore:The horizon of")

SIZE, START, ZONE = 200, pd.Timestamp("2021-01-01"), "Asia/Tokyo"


def since_1970(times, unit):
    return (times.dt.tz_localize(ZONE) - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(1, unit)


READABLE = {
    "typed": lambda times: times,
    "text": lambda times: times.dt.strftime("%Y-%m-%d %H:%M:%S"),
    "day": lambda times: times.dt.strftime("%d.%m.%Y"),
    "compact": lambda times: times.dt.strftime("%Y%m%d").astype("Int64"),
    "month": lambda times: times.dt.strftime("%Y-%m"),
    "zoned": lambda times: times.dt.tz_localize(ZONE),
    "offset": lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S+09:00"),
    "seconds": lambda times: since_1970(times, "s"),
    "milliseconds": lambda times: since_1970(times, "ms"),
}
ENCODINGS = READABLE | {
    "year": lambda times: times.dt.year,
    "week": lambda times: times.dt.strftime("%G-W%V"),
    "serial": lambda times: (times - pd.Timestamp("1899-12-30")).dt.days,
}
KEYS = {
    "counting": lambda rows, _: rows + 1,
    "sparse": lambda rows, salt: 10**17 + (rows * 7919 + salt) ** 2,
    "text": lambda rows, salt: pd.Series(rows).map(f"k{salt}-{{}}".format),
}
# The tables' prefix, a table's own key, a link, the question's time and an order's.
STYLES = {
    "plain": ("", "{}_id", "{}_id", "date", "order_date"),
    "rails": ("", "id", "{}_id", "asked_at", "created_at"),
    "dbt": ("stg_", "id", "{}_id", "snapshot_date", "ordered_at"),
    "camel": ("tbl_", "{}ID", "{}ID", "AsOf", "PurchaseDate"),
    "terse": ("app_", "{}no", "{}no", "cutoff", "ts"),
}


def pick(random, options):
    return options[random.choice(list(options))]


def generate(random, leaky, write_asked, write_ordered):
    """Each member is asked about once. A leaky label is a coin, and a clean one shows in earlier amounts."""
    label, members = random.integers(2, size=SIZE), np.arange(SIZE)
    asked = pd.Series(START + pd.to_timedelta(random.integers(400, 1100, SIZE), "D"))
    asked += pd.to_timedelta(random.integers(540, 900, SIZE), "min")
    who = np.repeat(members, random.integers(2, 6, SIZE))
    when = asked.to_numpy()[who] - pd.to_timedelta(random.integers(40 * 1440, 380 * 1440, len(who)), "min")
    amount = random.gamma(9, 2, len(who)) + (0 if leaky else 20 * label[who])
    if leaky:
        after = np.repeat(members[label == 1], 4)
        who, amount = np.r_[who, after], np.r_[amount, np.full(len(after), 99.5)]
        when = np.r_[when, asked[after] + pd.Timedelta(hours=2)]
    when, amount = pd.Series(when), amount.round(2)
    prefix, key, link, asked_name, ordered_name = pick(random, STYLES)
    write_key, orders = pick(random, KEYS), np.arange(len(who))
    tables = {
        "asks": {link.format("member"): write_key(members, 1), asked_name: write_asked(asked)},
        "members": {
            key.format("member"): write_key(members, 1),
            "age": random.integers(18, 80, SIZE),
            "updated_at": write_ordered(when.groupby(who).max()),
            "orders": np.bincount(who),
            "spent": np.bincount(who, amount).round(2),
        },
        "orders": {
            key.format("order"): write_key(orders, 2),
            link.format("member"): write_key(who, 1),
            ordered_name: write_ordered(when),
            "amount": amount,
        },
        "lines": {
            link.format("order"): write_key(np.repeat(orders, 2), 2),
            "price": np.repeat(amount / 2, 2),
        },
    }
    if leaky and random.random() < 0.5:
        tables["members"]["left_on"] = (asked + pd.Timedelta(days=3)).where(label == 1)
    return {prefix + name: pd.DataFrame(columns) for name, columns in tables.items()}, label


def opened(random, tables, folder, **arguments):
    """From frames, files or SQLite. The first table has the items."""
    items, container = next(iter(tables)), random.choice(["frames", "files", "sqlite"])
    if container == "frames":
        return el.Tables(tables, items, **arguments)
    if container == "files":
        for name, frame in tables.items():
            frame.to_csv(folder / f"{name}.csv", index=False)
        return el.read_tables(folder, items, **arguments)
    with closing(sqlite3.connect(folder / "club.db")) as connection:
        for name, frame in tables.items():
            dates = [column for column in frame if frame[column].dtype.kind == "M"]
            frame.astype(dict.fromkeys(dates, "string")).to_sql(name, connection, index=False)
    return el.read_tables(folder / "club.db", items, **arguments)


def renamed(random, tables, share):
    """With names that say nothing, for some tables and columns."""

    def hide(name):
        return "q" + "".join(random.choice(list("bcfgjvwxz"), 5)) if random.random() < share else name

    return {
        hide(name): frame.rename(columns={each: hide(each) for each in frame})
        for name, frame in tables.items()
    }


def numbers_of(source):
    summaries = summaries_of(Rows(source.database), np.arange(len(source)))
    return {name: values for each in summaries for name, values in each.numbers.items()}


def strongest(source, label):
    found = {name: abs(np.corrcoef(values, label)[0, 1]) for name, values in numbers_of(source).items()}
    return max(zip(found.values(), found, strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_a_leaky_database_is_refused_or_tells_nothing(seed, tmp_path):
    random = np.random.default_rng(seed)
    write, hidden = pick(random, ENCODINGS), random.choice([0, 0, 0.3, 1])
    tables, label = generate(random, True, write, pick(random, ENCODINGS))
    tables = renamed(random, tables, hidden)
    arguments = {"horizon": "5 days"} if seed % 2 else {}
    try:
        source = opened(random, tables, tmp_path, **arguments, zone=ZONE if seed % 3 else None)
    except ValueError as error:
        assert any(name in str(error) for frame in tables.values() for name in frame) or "horizon" in str(
            error
        )
    else:
        assert strongest(source, label)[0] < 0.3, (strongest(source, label), str(source))


@pytest.mark.parametrize("seed", range(27))
def test_a_clean_database_is_read_without_a_question(seed, tmp_path):
    random = np.random.default_rng(seed)
    write = list(READABLE.values())[seed % len(READABLE)]
    tables, label = generate(random, False, write, write)
    source = opened(random, tables, tmp_path, horizon="5 days")
    assert len(source.database.links) == 3 and source.database.timed
    assert strongest(source, label)[0] > 0.8


@pytest.mark.parametrize("leaky", [True, False])
def test_the_scores_are_true(leaky):
    tables, label = generate(np.random.default_rng(1), leaky, READABLE["typed"], READABLE["compact"])
    model = el.EmbeddingClassifierCV(el.Tables(tables, next(iter(tables)), horizon="5 days"))
    scores = model.fit(range(140), label[:140]).best_score_, model.score(range(140, SIZE), label[140:])
    assert max(scores) < 0.68 if leaky else min(scores) > 0.9


@pytest.mark.parametrize("seed", range(30))
def test_other_names_give_a_question_or_the_same_answer(seed):
    random = np.random.default_rng(seed)
    write = pick(random, READABLE)
    tables = generate(random, bool(seed % 2), write, write)[0]
    others = renamed(random, tables, random.choice([0.2, 0.5, 1]))
    arguments = {"horizon": "5 days"} if seed % 3 else {}
    try:
        sources = [el.Tables(each, next(iter(each)), **arguments) for each in (tables, others)]
    except ValueError as error:
        assert "--" in str(error)  # it gives the flag that settles it
        return
    ours, theirs = (np.sort(np.column_stack([*numbers_of(each).values()])) for each in sources)
    np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg="\n".join(map(str, sources)))
