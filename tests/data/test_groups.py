from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepcross.data.batch import Batch
from deepcross.data.groups import chunks, list_starts, one_list, whole_lists
from deepcross.data.limits import MAX_LIST_ROWS
from deepcross.errors import DeepcrossError

SIZES = st.lists(st.integers(1, 9), min_size=1, max_size=12)


def batches_of(ids, size):
    whole = Batch({"page": pa.array(ids, pa.string())}, "log.csv")
    return (whole.take(np.arange(len(ids))[at : at + size]) for at in range(0, len(ids), size))


@given(SIZES, st.integers(1, 20))
def test_batches_keep_every_row_and_cut_no_list(sizes, size):
    ids = [f"p{at}" for at, rows in enumerate(sizes) for _ in range(rows)]
    found = [b.columns["page"].to_pylist() for b in whole_lists(batches_of(ids, size), "page")]
    assert [value for batch in found for value in batch] == ids
    assert all(before[-1] != after[0] for before, after in pairwise(found))


@given(SIZES, st.integers(1, 20))
def test_chunks_cover_the_rows_with_whole_lists(sizes, size):
    starts = np.cumsum([0, *sizes[:-1]])
    found = chunks(sum(sizes), size, starts)
    assert [row for part, _ in found for row in range(sum(sizes))[part]] == [*range(sum(sizes))]
    assert [part.start + own for part, each in found for own in each] == starts.tolist()
    assert max(part.stop - part.start for part, _ in found) < size + max(sizes)


@pytest.mark.parametrize("size", [1, 2, 10])
def test_a_list_that_comes_again_is_refused_by_its_row(size):
    with pytest.raises(DeepcrossError, match=r"log.csv, row 5: 'a' has come before .* adjacent"):
        list(whole_lists(batches_of(["a", "a", "b", "c", "a"], size), "page"))


@pytest.mark.parametrize("size", [1, 2, 10])
def test_a_blank_id_is_a_bad_row_and_cuts_no_list(size):
    first, *_ = whole_lists(batches_of(["a", None, "a", "b"], size), "page")
    assert first.columns["page"].to_pylist() == ["a", None, "a"]
    with pytest.raises(DeepcrossError, match=r"row 2: column 'page' names the row's list"):
        list_starts(first, "page")


@pytest.mark.parametrize("join", [one_list, lambda batches: whole_lists(batches, "page")])
def test_a_list_past_the_limit_is_refused_before_the_rest_is_read(join):
    assert len(*join(batches_of(["a"] * MAX_LIST_ROWS, 3000))) == MAX_LIST_ROWS
    batches = batches_of(["a"] * 5 * MAX_LIST_ROWS, 3000)
    with pytest.raises(DeepcrossError, match="at most 10,000 rows"):
        list(join(batches))
    assert len(list(batches)) == 13
