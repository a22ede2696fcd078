import math

import numpy as np
import pytest

from deepcross.data.batch import Batch, RowError
from deepcross.data.readers.records import from_objects
from deepcross.features.anomalies import count_anomalies
from deepcross.features.encoded import Contents
from deepcross.features.inference import decide
from deepcross.features.kinds.numeric import Numeric
from deepcross.features.stages.columns import Columns, spec_of
from deepcross.features.vocabulary import MISSING, RESERVED, UNKNOWN
from deepcross.settings import DataSettings


def batch(columns):
    return Batch({name: from_objects(cells) for name, cells in columns.items()})


def fitted(columns, timezone="UTC", **features):
    rows = batch(columns)
    decisions = decide(rows, list(columns), features, DataSettings(timezone=timezone))
    stage = Columns(spec_of([decision.column for decision in decisions]), Contents())
    counters = stage.counters()
    for name, tokens in stage.tokens(stage.read(rows)):
        counters[name].add(tokens)
    return stage.grown(counters, 0, admit=True)


def encoded(stage, **columns):
    return stage.apply(stage.read(batch(columns)))


def rows_of(stage, cells):
    """The embedding row of each cell of the column `c`, in its first field."""
    return stage.contents.singles[0].rows[encoded(stage, c=cells).codes[:, 0]].tolist()


def test_rare_and_unseen_values_share_a_row_that_is_not_the_missing_one():
    stage = fitted({"c": [*"aaabbc"]}, c={"min_count": 2})
    assert rows_of(stage, [*"abcz", None]) == [2, 3, UNKNOWN, UNKNOWN, MISSING]


def test_only_the_commonest_values_keep_rows_under_a_cap():
    stage = fitted({"c": [*"abbbcc"]}, c={"min_count": 1, "max_values": 2})
    assert rows_of(stage, [*"abc"]) == [UNKNOWN, 2, 3]


def test_hashed_column_uses_murmur3_and_no_vocabulary():
    stage = fitted({"c": ["a"]}, c={"buckets": 1000})
    assert rows_of(stage, ["hello", None]) == [RESERVED + 0x248BFA47 % 1000, MISSING]
    assert not stage.vocabularies


def test_number_on_a_given_edge_is_in_the_bin_above():
    stage = fitted({"c": [20, 30]}, c={"edges": [18, 25]})
    assert rows_of(stage, [17.9, 18, 25, math.inf, None]) == [2, 3, 4, 4, MISSING]


def test_rounding_moves_no_training_value_into_another_bin():
    values = np.random.default_rng(0).lognormal(size=200)
    stage = fitted({"c": values.tolist()}, c={"bins": 8})
    bins = rows_of(stage, values.tolist())
    assert np.ptp(np.bincount(bins)[RESERVED:]) <= 2
    for factor in (1 - 1e-7, 1 + 1e-7):
        assert rows_of(stage, (values * factor).tolist()) == bins


def test_commonest_low_value_has_a_bin_to_itself():
    stage = fitted({"c": [0.0] * 90 + [0.5, 1.5] * 5}, c={"bins": 4})
    assert rows_of(stage, [0.0, 0.5, 1.5]) == [2, 3, 3]


def test_number_is_a_standardised_and_clipped_logarithm():
    # The logarithms are 0 and 2, whose mean and deviation are both 1.
    stage = fitted({"c": [0.0, math.e**2 - 1]})
    numbers = encoded(stage, c=[0.0, 1 - math.e, 1e300, -math.inf, None]).numbers
    assert numbers[:, 0] == pytest.approx([-1, -2, 5, -5, 0])


def test_whole_number_is_also_an_id():
    stage = fitted({"c": [7, 8] * 5})
    assert rows_of(stage, [7, 8, 7.5, 9, None]) == [2, 3, UNKNOWN, UNKNOWN, MISSING]


def test_time_gives_the_hour_and_weekday_of_its_zone():
    # Tuesday 23:30 in UTC is Wednesday 08:30 in Tokyo.
    stage = fitted({"c": ["2024-03-05"]}, "Asia/Tokyo")
    codes = encoded(stage, c=["2024-03-05T23:30Z", "2024-03-06 08:30", None]).codes
    assert codes.tolist() == [[RESERVED + 8, RESERVED + 2]] * 2 + [[MISSING] * 2]


def test_text_is_the_tri_letter_grams_of_its_words():
    column = fitted({"c": ["x"]}, c={"kind": "text"}).by_name["c"]
    grams = column.tokens(column.form.read(batch({"c": ["Cat, a", None, "東京"]})))
    assert [column.spelt(cell.values).to_pylist() for cell in grams] == [
        ["#ca", "cat", "at#", "#a#"],
        [],
        ["#東京", "東京#"],
    ]


def test_history_keeps_its_newest_ids_in_the_shared_vocabulary():
    stage = fitted(
        {"ad": [1, 2, 3], "h": ["1|2", "", "3"]},
        ad={"min_count": 1},
        h={"shares": "ad", "max_length": 2},
    )
    rows = encoded(stage, ad=[1, 2, 3], h=[[1, 2, 3], None, [9]])
    _, two, three = rows.codes[:, 0].tolist()
    assert rows.bags[0].to_pylist() == [[two, three], [], [UNKNOWN]]


def test_vector_is_centred_and_says_when_it_is_missing():
    stage = fitted({"v": [[0.5, 10.5], [4.5, 14.5]]})
    assert encoded(stage, v=[[4.5, 10.5], None]).numbers.tolist() == [[1, -1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("kind", "sound", "faulty", "message"),
    [
        ("vector", [0.5, 1.5], [0.5], "has vectors of 2 numbers"),
        ("text", "a b", "ab " * 30_000, "may have 50,000 letters"),
        ("categorical", "a", "a" * 1_000_001, "may have 1,000,000 bytes"),
    ],
    ids=["vector", "text", "categorical"],
)
def test_faulty_cell_in_the_sample_is_reported_with_its_row(kind, sound, faulty, message):
    with pytest.raises(RowError, match=f"row 1: column 'c' {message}") as caught:
        fitted({"c": [faulty, sound, sound]}, c={"kind": kind})
    assert caught.value.rows.tolist() == [0]


def test_vectors_of_very_many_lengths_get_a_message_with_the_commonest():
    cells = [np.full(length, 0.5) for length in [2, 2, 2, *range(1, 1100)]]
    with pytest.raises(RowError, match="row 4: column 'c' has vectors of 2 numbers"):
        fitted({"c": cells}, c={"kind": "vector"})


def test_anomalies_are_the_missing_and_the_unknown_of_every_column():
    stage = fitted({"v": [[0.5, 1.5]] * 5, "c": ["a"] * 5, "t": ["a|b"] * 5})
    rows = encoded(stage, v=[None, None, [1, 2]], c=["a", "z", None], t=["a|z", "b|y", None])
    assert count_anomalies(stage, rows).tolist() == [[2, 0, 1], [1, 1, 0], [1, 1, 0]]


@pytest.mark.parametrize(("bins_only", "expected"), [(None, [-1, 1, 5, 0]), (True, [0, 0, 0, 0])])
def test_bins_only_gives_the_bin_and_not_the_value(bins_only, expected):
    settings = Numeric.Settings(kind="numeric", edges=[1], bins_only=bins_only)
    state = {"by_value": False, "edges": [1], "mean": 1.0, "scale": 1.0}
    column, values = Numeric("x", settings, state), [0.0, np.e**2 - 1, np.inf, np.nan]
    for codes, numbers in (column.encode(np.array(values)), column.encode_few(values)[1]):
        assert list(codes[0]) == [2, 3, 3, 0]
        assert list(numbers[0]) == pytest.approx(expected)
