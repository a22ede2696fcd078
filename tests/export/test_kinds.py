"""Stock ONNX Runtime scores every kind of column as `predict` does."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")

SPELLINGS = [
    *("7", "7.0", "7.000", " 7 ", "\t7\u3000", "\xa0 7.0\n", "7e+00", "07", "007", "007.0", "7."),
    *("+7", "-3", "-3.0", "0", "0.0", "-0", "-0.0", "1.5", "1.50", "1.5e+00", "1e-07", "1e-7"),
    *("1e+17", "100000000000000000.0", "1e+300", "1e17", "true", "True", "TRUE", " True", "tRUE"),
    *("", " ", "\u2003\n", "nan", "NaN", " nan ", "NAN", "NA", "null", "a b", "a  b", " a b "),
    *("é", "e\u0301", "広告", "😀", "7\0", "\0", "d1", " d2 ", "D1"),
    *("\\N", "Vie\u0323\u0302t", "\u212b", "x\u0301", "\u0301", " cafe\u0301 e\u0301", "か\u3099"),
]
# Printed lists, such as "[1, 2]", are for files: the ONNX file takes items and their separator.
any_text = st.text(st.characters(codec="utf-8", exclude_characters="["), max_size=8)
ids = st.sampled_from(SPELLINGS) | any_text
words = st.sampled_from(
    ["red", "RED", "shoes", "Café", "İZMİR", "οδος", "東京", "😀", "nan", "2024.0"]
)
texts = st.lists(words | any_text | st.sampled_from(" ,\n\u3000")).map("".join)
numbers = st.floats() | st.integers(-5, 70).map(float)
rows = st.fixed_dictionaries(
    {
        "ad": ids,
        "site": st.sampled_from(["news", "Spiele", "spiele", "新闻", ""]),
        "user": st.integers(0, 30).map("u{}".format),
        "device": ids,
        "price": numbers,
        "age": numbers,
        "score": numbers,
        "genres": st.lists(st.sampled_from(["a", "ç", "d e", "1.0", ","]) | ids).map(", ".join),
        "query": texts,
        "title": texts.map(lambda text: text[:30]),
        "ts": st.none() | st.floats(-6e10, 9e10) | st.floats(1e9, 2e9) | st.floats(1e12, 2e12),
        "history": st.lists(ids, max_size=8).map("|".join),
        "devices": st.lists(ids, max_size=6).map("|".join),
        "image": st.none() | st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3),
    }
)


def distinct(probabilities):
    """How many differ by more than the tolerance."""
    return 1 + np.count_nonzero(np.diff(np.sort(probabilities)) > 2e-5)


@given(st.lists(rows, min_size=1, max_size=6))
def test_any_rows(agree, rows):
    agree(rows)


@pytest.mark.parametrize("count", [0, 1, 2, 1200])
def test_batches_of_any_size(agree, mixed_log, count):
    assert agree(mixed_log[:count]).shape == (count,)


def test_a_row_of_nothing(agree, row):
    agree([dict.fromkeys(row)])


def test_every_column_counts_and_may_be_missing(agree, mixed_log):
    rows = mixed_log[:5]
    whole = agree(rows)
    for name in rows[0].keys() - {"click", "position"}:
        assert np.abs(agree([row | {name: None} for row in rows]) - whole).max() > 2e-5, name


@pytest.mark.parametrize("column", ["ad", "device", "genres", "query", "history", "devices"])
def test_ids_in_any_spelling(agree, row, column):
    agree([row | {column: cell} for cell in SPELLINGS])


def test_one_id_has_several_spellings_and_leading_zeros_make_another(agree, row):
    assert distinct(agree([row | {"ad": ad} for ad in ("7", "7.0", " 7", "7e+00")])) == 1
    assert distinct(agree([row | {"ad": ad} for ad in ("7", "007", "07", "")])) == 4


def test_a_value_on_an_edge_belongs_to_the_bin_above(agree, row):
    scores = [np.nextafter(0.7, 0), 0.7, np.nextafter(0.7, 1)]
    below, on, above = agree([row | {"score": float(score)} for score in scores])
    assert on == pytest.approx(above, abs=1e-6)
    assert distinct([below, on]) == 2


@pytest.mark.parametrize("column", ["price", "age"])
def test_fitted_edges_and_extreme_numbers(agree, row, mixed_model, column):
    edges = mixed_model._scorer.pipeline.columns.by_name[column].state["edges"]
    extremes = [0.0, -0.0, 5e-324, 2.0**53, 2.0**63, -1e308, math.inf, -math.inf, -math.nan]
    near = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    agree([row | {column: value} for value in [*near.tolist(), *extremes]])


def test_hours_follow_the_time_zone_across_a_change_of_the_clocks(agree, row):
    # On Lord Howe Island, 01:59:59 was followed by 02:30:00, and 03:00 came half an hour later.
    change = datetime(2024, 10, 5, 15, 30, tzinfo=UTC).timestamp()
    found = agree([row | {"ts": change + s} for s in (-3600, -0.5, 0, 1799, 1800)])
    assert [distinct(found[at : at + 2]) for at in range(4)] == [1, 2, 1, 2]


def test_a_history_keeps_its_newest_ids(agree, row):
    histories = ["7|0|é|NA", "-3|-3|7|0|é|NA", "7||0|nan|é|NA|", "-3|-3|7|0"]
    found = agree([row | {"ad": "NA", "history": history} for history in histories])
    assert (distinct(found[:3]), distinct(found)) == (1, 2)


def test_a_column_with_serve_as_takes_its_constant(agree, row, mixed_model):
    found = agree([{name: cell for name, cell in row.items() if name != "position"}])
    for position, same in ((1, True), (3, False)):
        logged = mixed_model.evaluate([row | {"position": position, "click": 1}])
        assert (abs(math.exp(-logged["log_loss"]) - found[0]) < 1e-5) == same
