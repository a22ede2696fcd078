import json
import tracemalloc
from itertools import permutations
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score

from deepcross.errors import DeepcrossError
from deepcross.metrics import Scoreboard, ranking
from deepcross.metrics.groups import NO_GROUP


def metrics(*columns, **named):
    board = Scoreboard()
    board.add(*map(np.array, columns), **named)
    return board.metrics(intervals=True)


def compared(labels, scores, baseline, *columns, **named):
    board = Scoreboard()
    board.add(labels, scores, *columns, baseline=baseline, **named)
    return board.comparison()


def draw(seed, rows, digits=7):
    random = np.random.default_rng(seed)
    scores = random.beta(2, 5, rows).round(digits).astype(np.float32).astype(np.float64)
    labels = (random.random(rows) < scores).astype(np.float32)
    return labels, scores, random.integers(1, 9, rows) / 4


def naive_delong(labels, scores, baseline=None):
    """The interval from the table of every pair of a click and a non-click."""

    def wins(values):
        return (1 + np.sign(values[labels == 1, None] - values[labels == 0])) / 2

    table = wins(scores) - (0 if baseline is None else wins(baseline))
    variance = sum(table.mean(axis).var(ddof=1) / table.shape[1 - axis] for axis in (0, 1))
    return table.mean() + 1.959964 * np.sqrt(variance) * np.array([-1, 1])


def test_four_rows_give_the_metrics_worked_by_hand():
    result = metrics([0, 0, 1, 1], [0.25, 0.5, 0.5, 0.5])
    loss = -np.log(0.75 * 0.5**3) / 4
    del result["intervals"]
    assert result == pytest.approx(
        {
            "rows": 4,
            "positives": 2,
            "auc": 0.75,
            "log_loss": loss,
            "normalized_entropy": loss / np.log(2),
            "calibration_ratio": 0.875,
        }
    )


@given(
    seed=st.integers(0, 999),
    digits=st.sampled_from([0, 1, 2, 7]),
    weighted=st.booleans(),
    slab=st.sampled_from([23, 70, 1000]),
    groups=st.sampled_from([1, 3, 12]),
)
def test_metrics_equal_scikit_learn(seed, digits, weighted, slab, groups):
    labels, scores, weights = draw(seed, 150, digits)
    weights = weights if weighted else np.ones(150)
    codes = np.random.default_rng(seed).integers(-1, groups - 1, 150).astype(np.int32) * 10**8
    board = Scoreboard()
    for rows in np.array_split(np.arange(150), 4):
        board.add(labels[rows], scores[rows], weights[rows] if weighted else None, codes[rows])
        with mock.patch.object(ranking, "SMALLEST_SLAB", slab):
            result = board.metrics()

    def oracle(metric, rows=slice(None), scores=scores):
        return metric(labels[rows], scores[rows], sample_weight=weights[rows])

    rate = np.average(labels, weights=weights)
    mixed = [codes == code for code in set(codes) if len(set(labels[codes == code])) == 2]
    group_aucs = [oracle(roc_auc_score, rows) for rows in mixed]
    del result["ndcg"], result["mrr"]
    assert result == pytest.approx(
        {
            "rows": 150,
            "positives": labels.sum(),
            "auc": oracle(roc_auc_score),
            "log_loss": oracle(log_loss),
            "normalized_entropy": oracle(log_loss) / oracle(log_loss, scores=np.full(150, rate)),
            "calibration_ratio": np.average(scores, weights=weights) / rate,
            "gauc": np.average(group_aucs, weights=[weights[rows].sum() for rows in mixed]),
            "gauc_groups": len(mixed),
            "gauc_rows": np.sum(mixed),
        },
        rel=1e-10,
    )


def test_neighbouring_float32_scores_are_not_tied():
    assert metrics([0, 1], [0.5, np.nextafter(np.float32(0.5), np.float32(1))])["auc"] == 1


@pytest.mark.parametrize(
    ("labels", "weights", "defined"),
    [
        ([], None, set()),
        ([0, 1], [0, 0], set()),
        ([0, 0], None, {"log_loss"}),
        ([0, 1], [1, 0], {"log_loss"}),
        ([1, 1], None, {"log_loss", "calibration_ratio", "ndcg", "mrr"}),
    ],
)
def test_undefined_metrics_are_none(labels, weights, defined):
    rows = len(labels)
    result = metrics(labels, [0.3] * rows, weights=weights, groups=np.zeros(rows, np.int32))
    assert {name for name in result["intervals"] if result[name] is not None} == defined
    assert result["intervals"]["auc"] is None
    assert (result["gauc_groups"], result["gauc_rows"]) == (0, 0)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_a_score_that_is_no_probability_is_refused():
    with pytest.raises(DeepcrossError, match="gave nan"):
        metrics([0, 1], [0.5, np.nan])


@pytest.mark.parametrize("extra", ["weights", "groups", "impressions"])
def test_weights_and_groups_cannot_come_with_only_some_batches(extra):
    board = Scoreboard()
    board.add(np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match="every row"):
        board.add(np.ones(2), np.ones(2), **{extra: np.ones(2)})


@given(seed=st.integers(0, 999), digits=st.sampled_from([1, 7]), slab=st.sampled_from([31, 1000]))
def test_auc_intervals_equal_delong_over_all_pairs(seed, digits, slab):
    labels, scores, _ = draw(seed, 200, digits)
    baseline = ((scores + draw(seed + 1, 200)[1]) / 2).round(digits).astype(np.float32)
    with mock.patch.object(ranking, "SMALLEST_SLAB", slab):
        alone, paired = metrics(labels, scores), compared(labels, scores, baseline)
    assert alone["intervals"]["auc"] == pytest.approx(naive_delong(labels, scores))
    expected = naive_delong(labels, scores, baseline)
    assert paired["auc"]["interval"] == pytest.approx(expected, abs=1e-6)
    loss_gap = log_loss(labels, scores) - log_loss(labels, baseline.astype(np.float64))
    assert paired["log_loss"]["difference"] == pytest.approx(loss_gap)


def test_weighted_intervals_are_as_wide_as_the_spread_between_samples():
    values, margins = [], []
    for seed in range(400):
        labels, scores, weights = draw(seed, 1000)
        weights = weights**3
        alone = metrics(labels, scores, weights, np.arange(1000) // 10)
        baseline = (scores + draw(seed + 1000, 1000)[1]) / 2
        paired = compared(labels, scores, baseline, weights, np.arange(1000) // 10)
        estimates = [(alone[name], span) for name, span in alone["intervals"].items()]
        estimates += [(gap["difference"], gap["interval"]) for gap in paired.values()]
        values.append([value for value, _ in estimates])
        margins.append([(high - low) / 2 for _, (low, high) in estimates])
    assert np.mean(margins, axis=0) == pytest.approx(1.96 * np.std(values, axis=0), rel=0.1)


def test_a_model_differs_from_a_worse_one_but_not_from_itself():
    labels, scores, weights = draw(0, 3000)
    better = compared(labels, scores, scores[::-1], weights)
    assert better["auc"]["difference"] > 0 > better["log_loss"]["difference"]
    assert better["auc"]["significant"] is better["log_loss"]["significant"] is True
    same = {"difference": 0, "interval": [0, 0], "significant": False}
    assert compared(labels, scores, scores, weights) == {"auc": same, "log_loss": same}


def test_a_comparison_of_no_rows_is_undefined():
    nothing = {"difference": None, "interval": None, "significant": False}
    assert Scoreboard().comparison() == {"auc": nothing, "log_loss": nothing}


@pytest.mark.parametrize("digits", [0, 7], ids=["tied", "distinct"])
def test_peak_memory_is_a_few_bytes_a_row(digits):
    batches = [draw(seed, 10_000, digits)[:2] for seed in range(50)]
    tracemalloc.start()
    board = Scoreboard()
    for batch in batches:
        board.add(*batch)
    with mock.patch.object(ranking, "SMALLEST_SLAB", 1):
        rows = board.metrics(intervals=True)["rows"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / rows < 10


def flat(metrics):
    """Nested metrics as one dictionary of numbers, which `pytest.approx` can compare."""
    if not isinstance(metrics, dict | list):
        return {(): metrics}
    items = metrics.items() if isinstance(metrics, dict) else enumerate(metrics)
    return {(key, *path): leaf for key, value in items for path, leaf in flat(value).items()}


@given(seed=st.integers(0, 999), digits=st.sampled_from([1, 7]), slab=st.sampled_from([31, 1000]))
def test_counted_rows_give_the_metrics_of_one_impression_a_row(seed, digits, slab):
    random = np.random.default_rng(seed)
    _, scores, weights = draw(seed, 60, digits)
    baseline, groups = draw(seed + 1, 60)[1], random.integers(0, 6, 60)
    shown = random.integers(0, 12, 60)
    clicks = random.binomial(shown, scores)
    rates = (clicks / np.maximum(shown, 1)).astype(np.float32)
    row = np.repeat(np.arange(60), shown)
    labels = np.concatenate([np.arange(n) < k for n, k in zip(shown, clicks, strict=True)])

    with mock.patch.object(ranking, "SMALLEST_SLAB", slab):
        counted = metrics(rates, scores, weights, groups, impressions=shown)
        written = metrics(labels, scores[row], weights[row], groups[row])
        gaps = compared(rates, scores, baseline, weights, groups, impressions=shown)
        written_gaps = compared(labels, scores[row], baseline[row], weights[row], groups[row])
    assert flat(counted) == pytest.approx(flat(written))
    assert flat(gaps) == pytest.approx(flat(written_gaps), abs=1e-7)


def test_a_share_of_a_conversion_is_not_rounded():
    result = metrics([0.25], [0.5], impressions=np.array([2]))
    assert result["calibration_ratio"] == pytest.approx(2)


@given(seed=st.integers(0, 999), digits=st.sampled_from([1, 7]), slab=st.sampled_from([7, 1000]))
def test_ndcg_equals_scikit_learn_over_the_groups_with_a_click(seed, digits, slab):
    labels, scores, weights = draw(seed, 120, digits)
    weights[::9] = 0
    codes = np.random.default_rng(seed).choice([0, 1, 2, 3, 4, NO_GROUP], 120)
    with mock.patch.object(ranking, "SMALLEST_SLAB", slab):
        result = metrics(labels, scores, weights, codes)
    groups = [(codes == code) & (weights > 0) for code in range(5)]
    groups = [rows for rows in groups if labels[rows].any()]
    ndcgs = [ndcg_score([labels[rows]], [scores[rows]], k=10) for rows in groups]
    expected = np.average(ndcgs, weights=[weights[rows].mean() for rows in groups])
    assert result["ndcg"] == pytest.approx(expected)


@given(rows=st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.5, 1])), max_size=5))
def test_mrr_is_the_mean_over_every_order_of_the_ties(rows):
    rows = [*rows, (True, 0.5)]
    orders = [sorted(order, key=lambda row: -row[1]) for order in permutations(rows)]
    expected = np.mean([1 / (1 + [label for label, _ in order].index(True)) for order in orders])
    with mock.patch.object(ranking, "SMALLEST_SLAB", 2):
        result = metrics(*zip(*rows, strict=True), groups=np.zeros(len(rows)))
    assert result["mrr"] == pytest.approx(expected)


def test_a_baseline_is_ranked_by_any_numbers_as_by_their_order():
    labels, scores, _ = draw(0, 300)
    baseline, groups = draw(1, 300, digits=1)[1], np.arange(300) // 10
    logits = (baseline.round(1) - 0.3) * 1e6
    logits[logits == 0] *= np.resize([1, -1], np.sum(logits == 0))
    plain, stretched = (compared(labels, scores, each, None, groups) for each in (baseline, logits))
    theirs, ours = (metrics(labels, each, groups=groups) for each in (baseline, scores))
    for name in ("auc", "gauc", "ndcg", "mrr"):
        assert stretched[name] == plain[name]
        assert plain[name]["difference"] == pytest.approx(ours[name] - theirs[name])
