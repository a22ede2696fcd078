import collections

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from deepcross.features.counter import Counter
from deepcross.features.index import HASHED_BYTES
from deepcross.features.vocabulary import MISSING, RESERVED, SMALL, UNKNOWN, Vocabulary

VALUES = st.lists(st.text("abé", max_size=4) | st.none(), max_size=60)


def counted(*batches, capacity=1000):
    counter = Counter(capacity)
    for values in batches:
        counter.add(pa.array(values, pa.string()))
    return counter


@given(VALUES, VALUES, VALUES)
def test_counts_are_exact_across_batches_and_merges(first, second, third):
    counter = counted(first, second)
    counter.merge(counted(third))
    expected = collections.Counter(v for v in first + second + third if v is not None)
    assert {row["value"]: row["count"] for row in counter.totals().to_pylist()} == expected
    assert counter.exact


def test_full_counter_keeps_a_frequent_value_that_comes_late():
    counter = Counter(100)
    for start in range(0, 300_000, 30_000):
        late = [-1] * 20 * (start > 100_000)
        counter.add(pa.array(np.append(np.arange(start, start + 30_000), late).astype(int)))
    totals = counter.totals()
    assert (len(totals), counter.exact) == (100, False)
    assert totals.select(["value", "count"]).to_pylist()[0] == {"value": -1, "count": 120}


@given(VALUES, VALUES)
def test_lookup_agrees_with_a_dict_for_many_values_and_for_one(known, asked):
    vocabulary = Vocabulary.empty(pa.string()).grown(counted(known), 0)
    codes = {v: RESERVED + i for i, v in enumerate(vocabulary.values.to_pylist())} | {None: MISSING}
    for values in (asked + known, *([value] for value in asked[:3] + known[:3])):
        found = vocabulary.codes(pa.array(values, pa.string()))
        assert found.tolist() == [codes.get(value, UNKNOWN) for value in values]


def test_a_large_vocabulary_tells_apart_values_whose_hashes_are_equal():
    start = "/" * HASHED_BYTES
    known = [*(f"{'é' * (n % 9)}{n}" for n in range(SMALL)), f"{start}a", f"{start}b"]
    vocabulary = Vocabulary.empty(pa.string()).grown(counted(known, capacity=2 * SMALL), 0)
    codes = {v: RESERVED + i for i, v in enumerate(vocabulary.values.to_pylist())}
    for asked in ([*known, f"{start}c", "", "new"], [""], []):
        found = vocabulary.find(pa.array(asked, pa.string()))
        assert found.tolist() == [codes.get(value, UNKNOWN) for value in asked]
