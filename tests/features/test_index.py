import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from deepcross.features.index import ODD, Index, keys_of

WHOLE = st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 5)


@given(st.lists(WHOLE, unique=True), st.lists(WHOLE))
def test_an_index_finds_what_a_list_would(keys, others):
    found = Index(np.array(keys, np.int64)).find(np.array(keys + others, np.int64))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in keys + others]


def test_keys_whose_hashes_crowd_either_end_are_told_apart():
    hashes = np.arange(-50, 50).view(np.uint64)
    keys = (hashes * np.uint64(pow(int(ODD), -1, 2**64))).view(np.int64)
    for first in (0, 1):
        found = Index(keys[first::2].copy()).find(keys)
        assert found[first::2].tolist() == list(range(50))
        assert set(found[1 - first :: 2]) == {-1}


@given(st.lists(st.text("ab\0é", max_size=20), unique=True))
def test_a_strings_key_is_its_own_and_the_same_wherever_it_stands(texts):
    keys = keys_of(pa.array(["before", *texts], pa.string())[1:]).tolist()
    assert keys == [keys_of(pa.array([text]))[0] for text in texts]
    assert len(set(keys)) == len(texts)
