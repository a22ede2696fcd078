import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from deepcross.analysis.curves import Curves
from deepcross.scoring.outcome_metrics import Scored


@pytest.mark.parametrize("weighted", [False, True])
def test_curves_lie_on_those_of_scikit_learn(weighted):
    random = np.random.default_rng(0)
    scores = random.beta(1, 4, 20_000)
    labels = random.random(len(scores)) < scores
    weights = random.exponential(size=len(scores)) * (1 + 3 * labels) if weighted else None
    curves = Curves()
    for part in np.array_split(np.arange(len(scores)), 3):
        curves.add(Scored(labels, scores, weights).take(part))

    false, true, _ = roc_curve(labels, scores, sample_weight=weights)
    x, y = curves.roc()
    assert y == pytest.approx(np.interp(x, false, true), abs=0.003)
    precision, recall, _ = precision_recall_curve(labels, scores, sample_weight=weights)
    x, y = curves.precision_recall()
    assert y[5:-5] == pytest.approx(np.interp(x, recall[::-1], precision[::-1])[5:-5], abs=0.01)


def test_tenths_share_out_tied_scores():
    # Twenty rows scored 0.8 hold 15 clicks, and eighty scored 0.1 hold 10.
    labels = np.repeat([True, False, True, False], [15, 5, 10, 70])
    curves = Curves()
    curves.add(Scored(labels, np.repeat([0.8, 0.1], [20, 80]), None))
    predicted, observed = curves.calibration()
    assert predicted == pytest.approx([0.8] * 2 + [0.1] * 8)
    assert observed == pytest.approx([0.75] * 2 + [0.125] * 8)
    assert curves.lift() == pytest.approx([3] * 2 + [0.5] * 8)
