import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from deepcross.prepare.regression import clear_effects


def test_a_tokens_effect_is_its_difference_in_rate():
    rows = np.arange(1000)
    telling, everywhere, idle = rows < 200, rows >= 0, rows // 10 % 2 == 0
    labels = np.where(telling, rows % 10 < 6, rows % 10 < 1) * 1.0
    present = sparse.csr_array(np.array([telling, everywhere, idle], float))
    assert clear_effects(present, labels, np.ones(1000)) == pytest.approx([0.6 - 0.1, 0, 0])


@given(st.integers(0, 999), st.sampled_from([0.005, 0.05, 0.5]))
def test_hardly_any_token_of_noise_has_an_effect(seed, rate):
    random = np.random.default_rng(seed)
    present = sparse.csr_array((random.random((200, 1000)) < 0.03) * 1.0)
    labels, weights = (random.random(1000) < rate) * 1.0, random.exponential(size=1000)
    assert np.count_nonzero(clear_effects(present, labels, weights)) <= 1
