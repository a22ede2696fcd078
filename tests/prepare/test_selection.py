import numpy as np
import pytest

from deepcross.prepare.stages.selection import choose_counted


def log(rows, planted, seed):
    """Sixteen ids of eight values, and labels that follow a random table over `planted`."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, 8, (rows, 16), np.int32)
    logits = random.normal(0, 1.5, (8,) * len(planted))[tuple(codes[:, planted].T)]
    return codes, (random.random(rows) < 1 / (1 + np.exp(-logits))).astype(np.float32)


@pytest.mark.parametrize("rows", [4_000, 25_000])
def test_a_planted_pair_is_picked_first(rows):
    chosen = choose_counted(*log(rows, [3, 11], seed=0), range(16), most=2)
    assert set(chosen[0]) == {3, 11}
    assert len(chosen) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_small_log_without_crosses_gets_none(seed):
    assert choose_counted(*log(4_000, [3], seed), range(16), most=24) == []


def test_a_log_of_one_label_gets_none():
    codes, labels = log(500, [3, 11], seed=0)
    assert choose_counted(codes, labels * 0, range(16), most=24) == []
