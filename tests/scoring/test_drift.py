"""What `predict` and `evaluate` say of columns that have drifted since training."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossWarning


def log(rows, seed):
    random = np.random.default_rng(seed)

    def some(*values):
        return random.choice(values, rows)

    return pd.DataFrame(
        {
            "zip": some("007", "012", *map(str, range(100, 118))),
            "version": some("4.1", "4.10", "4.2", "4.3"),
            "country": some("NA", "DE", "FR", "US", "GB"),
            "city": some("Zürich", "Bern", "Basel"),
            "tags": some("a|b", "b|c", "a", "c"),
            "user": [f"u{n}" for n in random.zipf(1.3, rows)],
            "price": random.lognormal(3, 0.5, rows).round(2),
            "views": random.integers(1, 9000, rows),
            "image": list(random.normal(0.5, 1, (rows, 8))),
            "watched": random.lognormal(12, 1, rows).astype(int),
            "click": random.integers(2, size=rows),
        }
    )


@pytest.fixture(scope="module")
def model():
    config = {"training": {"epochs": 1}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeepcrossWarning)
        return deepcross.train(log(2000, 0), label="click", model="logistic", config=config)


def through_pandas(column):
    text = column.to_frame().assign(n=0).to_csv(index=False)
    return pd.read_csv(io.StringIO(text))[column.name]


def in_part(share, value):
    return lambda column: column.mask(column.index < share * len(column), value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [20, 50, 2000])
def test_more_rows_of_the_same_kind_have_not_drifted(model, rows):
    for seed in range(1, 6):
        assert model.evaluate(log(rows, seed))["moved"] == []


@pytest.mark.parametrize(
    ("name", "changed", "change", "words"),
    [
        ("zip", through_pandas, "unseen", "lost their leading zeros"),
        ("version", through_pandas, "spelling", "4.10 seem to have become 4.1"),
        ("country", through_pandas, "missing", "keep_default_na"),
        ("country", lambda c: c.str.lower(), "unseen", "changed their case"),
        ("city", in_part(0.03, "NULL"), "unseen", "words such as NULL"),
        ("city", lambda c: c.str.encode("utf-8").str.decode("latin-1"), "unseen", "encoding"),
        ("city", lambda c: c.str.replace("ü", "u"), "unseen", "lost their accents"),
        ("city", in_part(0.15, "Genf"), "unseen", "in 15% of the rows, against 0% in training"),
        ("city", in_part(0.1, None), "missing", "missing in 10% of the rows"),
        ("tags", lambda c: c.str.replace("|", ";"), "unseen", "joined by ';'"),
        ("price", lambda c: c * 100, "out_of_range", "100 times larger"),
        ("price", lambda c: c / 1000, "out_of_range", "1,000 times smaller"),
        ("price", in_part(0.1, -999), "out_of_range", "unlike its range in training"),
        ("views", lambda c: c.map("{:,}".format).str.replace(",", "."), "out_of_range", "point"),
        ("watched", lambda c: c / 1000, "out_of_range", "1,000 times smaller"),
        ("image", lambda c: c * 3, "out_of_range", "another embedding model"),
        ("image", in_part(0.1, None), "missing", "missing in 10% of the rows"),
    ],
)
def test_a_column_that_has_drifted_is_named_with_the_likely_cause(
    model, name, changed, change, words
):
    rows = log(400, 1)
    rows[name] = changed(rows[name])
    with pytest.warns(DeepcrossWarning) as caught:
        (moved,) = model.evaluate(rows)["moved"]
    with pytest.warns(DeepcrossWarning) as again:
        model.predict(rows.to_dict("records"))
    assert (moved["column"], moved["change"]) == (name, change)
    assert words in moved["message"]
    assert [str(warning.message) for warning in [*caught, *again]] == [moved["message"]] * 2


def test_the_exported_file_says_the_same_as_the_folder(mixed_model, mixed_onnx, mixed_log):
    rows = [
        row | {"price": 5000.0, "site": "new", "image": [9.0, 9.0, 9.0]} for row in mixed_log[:60]
    ]
    said = []
    for scorer in (mixed_model, deepcross.load(mixed_onnx)):
        with pytest.warns(DeepcrossWarning) as caught:
            scorer.predict(rows)
        said.append([str(warning.message) for warning in caught])
    assert said[0] == said[1]
    assert sorted(message.split("'")[1] for message in said[0]) == ["image", "price", "site"]


def searches(lists, seed, first_user=0, returning=0.1):
    """Lists of 25 hotels. A town sets the level of their prices, and users come in order."""
    random, rows = np.random.default_rng(seed), []
    for number in range(lists):
        seen = random.integers(first_user, first_user + 300, 3 * (random.random() < returning))
        shared = {
            "user_id": first_user + number,
            "town": random.choice(["Zürich", *(f"Town{seed}x{n}" for n in range(9))]),
            "history": "|".join(f"h{n}" for n in seen) or None,
        }
        prices = random.lognormal(random.normal(4.4, 0.8), 0.3, 25).astype(int) + 1
        rows += [shared | {"price": int(p), "click": random.integers(2)} for p in prices]
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def hotels():
    kinds = {"user_id": {"kind": "numeric"}, "history": {"kind": "tags"}}
    config = {"features": kinds, "training": {"epochs": 1}}
    with warnings.catch_warnings(action="ignore", category=DeepcrossWarning):
        return deepcross.train(searches(200, 0), label="click", model="logistic", config=config)


@pytest.mark.filterwarnings("error")
def test_an_ordinary_list_of_a_new_user_raises_no_alarm(hotels):
    lists = [rows for _, rows in searches(60, 1, 5000, 0.5).groupby("user_id")]
    dearest = lists[0].assign(price=range(1000, 1025))
    assert dearest["price"].min() > 1.1 * hotels._scorer.by_name["price"].training_range.high
    for rows in [*lists, dearest]:
        context = rows.drop(columns="price").to_dict("records")[0]
        hotels.rank(rows[["price"]], context=context)
        hotels.rank(rows)
        hotels.predict(rows)


@pytest.mark.parametrize(
    ("prices", "words"),
    [(range(8000, 8025), "100 times larger, so its unit"), ([None] * 25, "missing in 100%")],
)
def test_a_list_with_broken_prices_still_does(hotels, prices, words):
    with pytest.warns(DeepcrossWarning, match=f"'price'.*{words}"):
        hotels.rank(searches(1, 1).assign(price=prices))


def test_new_integer_ids_and_fuller_histories_are_only_called_unseen(hotels):
    rows = searches(80, 0, first_user=10_000, returning=1)
    with pytest.warns(DeepcrossWarning):
        moved = {m["column"]: (m["change"], m["cause"]) for m in hotels.evaluate(rows)["moved"]}
    assert moved["user_id"] == moved["history"] == ("unseen", None)
    with pytest.warns(DeepcrossWarning) as caught:
        hotels.predict(searches(80, 0, returning=1).assign(history=lambda r: r.history.str.upper()))
    assert any("'history'" in str(w.message) and "case" in str(w.message) for w in caught)


@pytest.mark.filterwarnings("ignore:Nothing was learned")
def test_ids_that_were_as_new_in_validation_have_not_drifted():
    rows = np.arange(1500)
    visits = pd.DataFrame({"ts": 1_700_000_000 + 60 * rows, "visit": [f"v{n // 25}" for n in rows]})
    visits["click"] = np.random.default_rng(0).integers(2, size=len(rows))
    config = {"training": {"epochs": 1}}
    trained = deepcross.train(visits[:500], label="click", model="logistic", config=config)
    assert trained.evaluate(visits[500:])["moved"] == []
    updated = trained.update(visits[500:1000], accept_changes=True)
    assert updated.evaluate(visits[1000:])["moved"] == []


def test_ids_that_were_mostly_new_in_training_may_all_be_new():
    def sessions(rows, start):
        names = [f"s{n}" if n % 4 else f"s{start + n % 20}" for n in range(start, start + rows)]
        return log(rows, start)[["city", "click"]].assign(session=names)

    config = {"training": {"epochs": 1}, "features": {"session": {"kind": "categorical"}}}
    model = deepcross.train(sessions(1000, 0), label="click", model="logistic", config=config)
    assert model.evaluate(sessions(1000, 5000))["moved"] == []
