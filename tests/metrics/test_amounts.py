import json

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from deepcross.errors import DeepcrossError
from deepcross.metrics import AmountScoreboard


def metrics(*columns, **named):
    board = AmountScoreboard()
    board.add(*map(np.array, columns), **named)
    return board.metrics(intervals=True)


def test_two_counted_rows_give_the_metrics_worked_by_hand():
    result = metrics([0, 4], [1, 2], [2, 1], impressions=np.array([1, 3]))
    del result["intervals"]
    expected = {"rows": 4, "rmse": (14 / 5) ** 0.5, "mae": 8 / 5, "calibration_ratio": 8 / 12}
    assert result == pytest.approx(expected)


@pytest.mark.parametrize(
    ("amounts", "defined"), [([], set()), ([0, 0], {"rmse", "mae"})], ids=["no rows", "all zero"]
)
def test_undefined_metrics_are_none(amounts, defined):
    result = metrics(amounts, amounts)
    assert {name for name in result["intervals"] if result[name] is not None} == defined
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_a_prediction_that_is_not_finite_is_refused():
    with pytest.raises(DeepcrossError, match="gave inf"):
        metrics([1], [np.inf])


def test_intervals_are_as_wide_as_the_spread_between_samples():
    values, margins = [], []
    for seed in range(300):
        random = np.random.default_rng(seed)
        means, shown = random.uniform(1, 3, 1000), random.integers(1, 9, 1000)
        amounts = random.poisson(means * shown) / shown
        alone, paired = metrics(amounts, means, impressions=shown), AmountScoreboard()
        paired.add(amounts, means, baseline=np.full(1000, 2.0), impressions=shown)
        estimates = [(alone[name], span) for name, span in alone["intervals"].items()]
        estimates += [(gap["difference"], gap["interval"]) for gap in paired.comparison().values()]
        values.append([value for value, _ in estimates])
        margins.append([(high - low) / 2 for _, (low, high) in estimates])
    assert np.mean(margins, axis=0) == pytest.approx(1.96 * np.std(values, axis=0), rel=0.12)
    assert np.max(values, axis=0)[-1] < 0


def test_grades_are_the_gains_of_ndcg_and_any_above_zero_ends_the_reciprocal_rank():
    # The first list is ranked 0, 1, 2. The second is ideal, and the third has no relevant row.
    result = metrics([2, 1, 0, 3, 0, 0], [1, 2, 3, 2, 1, 1], [1] * 6, [0, 0, 0, 1, 1, 2])
    first = (1 / np.log2(3) + 2 / 2) / (2 + 1 / np.log2(3))
    assert (result["ndcg"], result["mrr"]) == pytest.approx(((first + 1) / 2, (1 / 2 + 1) / 2))


@pytest.mark.parametrize("top", [1, 3, 50])
def test_graded_ndcg_agrees_with_scikit_learn_despite_ties_and_batches(top):
    random = np.random.default_rng(top)
    grades, scores = random.integers(4, size=(2, 40, 12))
    groups, board = np.repeat(np.arange(40), 12), AmountScoreboard(top)
    for rows in np.array_split(random.permutation(480), 3):
        board.add(grades.ravel()[rows], scores.ravel()[rows], None, groups[rows])
    assert board.metrics()["ndcg"] == pytest.approx(ndcg_score(grades, scores, k=top))
