import json

import numpy as np
import pytest

from deepcross.errors import DeepcrossError
from deepcross.metrics import AmountScoreboard, PairedAmountScoreboard


def figures(*columns, **named):
    board = AmountScoreboard()
    board.add(*map(np.array, columns), **named)
    return board.figures(intervals=True)


def test_two_counted_rows_give_the_figures_worked_by_hand():
    result = figures([0, 4], [1, 2], [2, 1], impressions=np.array([1, 3]))
    del result["intervals"]
    expected = {"rows": 4, "rmse": (14 / 5) ** 0.5, "mae": 8 / 5, "calibration_ratio": 8 / 12}
    assert result == pytest.approx(expected)


@pytest.mark.parametrize(
    ("amounts", "defined"), [([], set()), ([0, 0], {"rmse", "mae"})], ids=["no rows", "all zero"]
)
def test_undefined_metrics_are_none(amounts, defined):
    result = figures(amounts, amounts)
    assert {name for name in result["intervals"] if result[name] is not None} == defined
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_a_prediction_that_is_not_finite_is_refused():
    with pytest.raises(DeepcrossError, match="gave inf"):
        figures([1], [np.inf])


def test_intervals_are_as_wide_as_the_spread_between_samples():
    values, margins = [], []
    for seed in range(300):
        random = np.random.default_rng(seed)
        means, shown = random.uniform(1, 3, 1000), random.integers(1, 9, 1000)
        amounts = random.poisson(means * shown) / shown
        alone, paired = figures(amounts, means, impressions=shown), PairedAmountScoreboard()
        paired.add(amounts, means, np.full(1000, 2.0), impressions=shown)
        estimates = [(alone[name], span) for name, span in alone["intervals"].items()]
        estimates += [(gap["difference"], gap["interval"]) for gap in paired.figures().values()]
        values.append([value for value, _ in estimates])
        margins.append([(high - low) / 2 for _, (low, high) in estimates])
    assert np.mean(margins, axis=0) == pytest.approx(1.96 * np.std(values, axis=0), rel=0.12)
    assert np.max(values, axis=0)[-1] < 0
