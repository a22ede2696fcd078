"""Logs as people really have them, from raw rows to scores."""

import csv
import gzip
import json
import math
import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning

CELLS = {
    "user": st.sampled_from(["7", "007", "NA", 'a "b", c', "用户", str(2**63 + 1), str(2**63 + 2)]),
    "ad": st.integers(0, 9),
    "price (€)": st.floats(-1e6, 1e6),
    "tags": st.lists(st.sampled_from("abc"), max_size=3),
    "ts": st.integers(1_600_000_000, 1_700_000_000),
    "image": st.lists(st.floats(-3, 3), min_size=2, max_size=2),
}
ROWS = st.lists(
    st.fixed_dictionaries({name: c | st.none() for name, c in CELLS.items()} | {"y": st.just(1)}),
    min_size=1,
    max_size=6,
)


def log(rows=300):
    random = np.random.default_rng(0)
    users = ["7", "007", "NA", 'a "b", c', "用户", str(2**63 + 1), str(2**63 + 2)]
    return [
        {
            "user": users[i % 7],
            "ad": None if i % 11 == 0 else i % 10,
            "price (€)": None if i % 13 == 0 else random.lognormal(),
            "tags": ["a", "b", "c"][i % 3 : i % 4],
            "ts": 1_700_000_000 + 4000 * i,
            "image": None if i % 17 == 0 else random.normal(size=2).tolist(),
            "y": int(random.random() < 0.3),
        }
        for i in range(rows)
    ]


def train(rows, valid=None, **config):
    # Decay would leave nothing of the embeddings of so few rows, and every id would score alike.
    config["training"] = {"epochs": 1, "embedding_l2": 0, **config.get("training", {})}
    return deepcross.train(rows, label="y", valid=valid, config=config)


def as_spreadsheet(rows, path):
    """A title, semicolons, decimal commas, a BOM, CRLF, capitals, words for labels, ISO times."""
    spelt = {
        "price (€)": lambda price: str(price).replace(".", ","),
        "tags": "|".join,
        "ts": lambda ts: datetime.fromtimestamp(ts, UTC).strftime("%Y/%m/%d %H:%M:%S"),
        "y": lambda y: ["No", "Yes"][y],
    }
    names = list(rows[0])
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Clicks in March"], [], [f" {name.upper()}" for name in names]])
        for row in rows:
            writer.writerow(["" if row[n] is None else spelt.get(n, str)(row[n]) for n in names])


def as_parts(rows, path):
    """A folder of two formats, the second with its columns in another order."""
    path.mkdir()
    (path / "_SUCCESS").touch()
    half = (len(rows) + 1) // 2
    pq.write_table(pa.Table.from_pylist(rows[:half]), path / "0.parquet")
    lines = (json.dumps(dict(reversed(row.items()))) + "\n" for row in rows[half:])
    (path / "1.jsonl").write_text("".join(lines))


FILES = {
    "pandas.csv": lambda rows, path: pd.DataFrame(rows).to_csv(path, index=False),
    "pandas.tsv.gz": lambda rows, path: pd.DataFrame(rows).to_csv(path, sep="\t"),
    "log.parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path),
    "log.jsonl.gz": lambda rows, path: path.write_bytes(
        gzip.compress("\n".join(map(json.dumps, rows)).encode())
    ),
    "sheet.csv": as_spreadsheet,
    "parts": as_parts,
}
FRAMES = {
    "arrow": pa.Table.from_pylist,
    "pandas": lambda rows: pd.DataFrame(rows, index=[3] * len(rows)),
    "nullable": lambda rows: pd.DataFrame(rows).astype({"user": "category", "ad": "Int64"}),
    "polars": lambda rows: pl.from_arrow(pa.Table.from_pylist(rows)),
}


def in_form(form, rows, folder):
    if form in FRAMES:
        return FRAMES[form](rows)
    FILES[form](rows, folder / form)
    return folder / form


@pytest.fixture(scope="module")
def model():
    return train(log())


@pytest.mark.parametrize("form", [*FILES, *FRAMES])
def test_training_on_any_form_gives_the_same_scores(model, form, tmp_path):
    rows = log()
    scores = train(in_form(form, rows, tmp_path)).predict(rows)
    assert scores == pytest.approx(model.predict(rows), abs=1e-6)


@settings(max_examples=15, phases=[Phase.generate])
@given(rows=ROWS)
def test_any_table_scores_the_same_in_every_form(model, tmp_path_factory, rows):
    folder, expected = tmp_path_factory.mktemp("forms"), model.predict(rows)
    for form in [*FILES, *FRAMES]:
        assert model.predict(in_form(form, rows, folder)) == pytest.approx(expected, abs=1e-6), form


def test_ids_that_look_alike_stay_apart_and_spellings_of_one_do_not(model):
    users = ["7", 7, 7.0, " 7.0", "007", 2**63 + 1, 2**63 + 2, "NA", None]
    scores = [model.predict([log(1)[0] | {"user": user}])[0] for user in users]
    assert len(set(scores[:4])) == 1
    assert len(set(scores[3:])) == 6


AWKWARD = {
    "two rows": {"y": [0, 1], "a": ["u", "v"]},
    "fifty rows": log(50),
    "only numbers": {"y": [0, 1, 1] * 9, "x": [math.inf, -1e308, 1e-320, 0.5, 1e308, *[None] * 22]},
    "empty and constant": {"y": [-1, 1] * 9, "a": [None] * 18, "b": ["u"] * 18, "c": [2.5] * 18},
    "one click": {"y": [1] + [0] * 999, "a": [*"uv"] * 500},
    "names of its own fields": [
        row | dict.fromkeys(["ts (hour)", "ts (hour)'", "n (bin)"], "x") | {"n": i % 40}
        for i, row in enumerate(log(100))
    ],
}


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_log_gives_probabilities(case):
    scores = train(AWKWARD[case]).predict(AWKWARD[case])
    assert len(scores) >= 2
    assert ((scores > 0) & (scores < 1)).all()


def test_batch_norm_survives_a_last_batch_of_one_row():
    config = {"model": {"name": "dcn", "batch_norm": True}, "training": {"batch_size": 2}}
    assert np.isfinite(train(log(33), valid=log(9), **config).predict(log(3))).all()


@pytest.mark.parametrize("kind", ["numeric", "categorical", "tags", "text", "time"])
def test_empty_column_may_be_of_any_kind(kind):
    model = train({"y": [0, 1] * 9, "c": [None] * 18}, features={"c": {"kind": kind}})
    assert 0 < model.predict([{"c": "1700000000"}])[0] < 1


def test_no_rows_give_no_scores(model, tmp_path):
    (tmp_path / "header.csv").write_text(",".join(CELLS), "utf-8")
    assert model.predict(tmp_path / "header.csv").shape == model.predict([]).shape == (0,)


def test_context_stands_for_a_value_in_every_row(model):
    rows = [row | {"user": "007"} for row in log(5)]
    without = pd.DataFrame(rows).drop(columns="user")
    assert model.predict(without, context={"user": "007"}).tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize(
    ("column", "cell", "state"),
    [("user", "new", "unseen"), ("tags", ["z"], "unseen"), *((c, None, "missing") for c in CELLS)],
)
def test_drifted_column_gets_one_warning(model, column, cell, state):
    rows = [row | {column: cell} for row in log(60)]
    for score in (model.predict, model.evaluate):
        with pytest.warns(DeepcrossWarning) as caught:
            score(rows)
        assert [f"{column!r} is {state}" in str(w.message) for w in caught] == [True]


def test_column_that_was_always_sparse_has_not_drifted():
    rows = [row | {"coupon": None if i % 9 else "x"} for i, row in enumerate(log())]
    model = train(rows)
    with warnings.catch_warnings(action="error", category=DeepcrossWarning):
        assert len(model.predict(rows)) == len(rows)


def test_unlisted_columns_are_ignored_or_refused():
    features = {"user": {}}
    model = train(log(), features=features, data={"unlisted": "ignore"})
    assert len(model.predict([{"user": "7"}])) == 1
    with pytest.raises(DeepcrossError, match="column 'ad', which features does not list"):
        train(log(), features=features, data={"unlisted": "error"})


def test_skipped_rows_are_counted_in_training_and_refused_in_scoring():
    rows = log()
    faults = [{"y": None}, {"y": 2}, {"price (€)": "free"}, {"image": [1]}, {"user": "x" * 2**20}]
    for place, fault in enumerate(faults):
        rows[50 * place] |= fault
    with pytest.warns(DeepcrossWarning, match=r"skipped .*: 5\."):
        model = train(rows, data={"bad_rows": "skip"})
    with pytest.raises(DeepcrossError, match=r"row 101: column 'price .*'free'"):
        model.predict(rows[:110])


def test_fault_in_the_last_row_is_found_before_training():
    figures, rows = [], [*log(), log(1)[0] | {"ts": "soon"}]
    with pytest.raises(DeepcrossError, match=r"row 301: column 'ts' .*'soon'"):
        deepcross.train(rows, label="y", callbacks=[figures.append])
    assert not figures


def test_column_named_as_a_cross_is_refused():
    rows = [row | {"user x ad": "u"} for row in log()]
    with pytest.raises(DeepcrossError, match="'user x ad' is both"):
        train(rows, model={"name": "wide-deep", "crosses": [["user", "ad"]]})
