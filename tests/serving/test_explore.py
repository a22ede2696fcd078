from collections import Counter
from itertools import permutations, product
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross.serving import explore


def enumerated(best, candidates, share):
    """The probability of each (slot, candidate), by listing every outcome of the policy."""
    chances = Counter()
    for opened in product([False, True], repeat=len(best)):
        weight = prod(share if each else 1 - share for each in opened)
        kept = [item for item, each in zip(best, opened, strict=True) if not each]
        draws = list(permutations(set(range(candidates)) - set(kept), sum(opened)))
        for draw in map(iter, draws):
            for slot, item in enumerate(best):
                chances[slot, next(draw) if opened[slot] else item] += weight / len(draws)
    return chances


@settings(max_examples=30)
@given(st.permutations(range(5)), st.integers(1, 5), st.sampled_from([0, 0.01, 0.3, 0.9, 1]))
def test_propensities_are_those_of_an_enumeration(ranked, top, share):
    expected = enumerated(ranked[:top], 5, share)
    for _ in range(5):
        order, propensities = explore.explored(np.array(ranked[:top]), 5, share)
        assert len(set(order)) == top
        assert propensities == pytest.approx([expected[pair] for pair in enumerate(order)])


def test_the_draws_follow_the_propensities(monkeypatch):
    monkeypatch.setattr(explore, "_random", np.random.default_rng(0))
    draws = (explore.explored(np.array([3, 0]), 4, 0.4)[0] for _ in range(2000))
    seen = Counter(pair for order in draws for pair in enumerate(order.tolist()))
    shares = {pair: count / 2000 for pair, count in seen.items()}
    assert shares == pytest.approx(dict(enumerated([3, 0], 4, 0.4)), abs=0.025)
