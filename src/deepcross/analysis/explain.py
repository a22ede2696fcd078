"""Global explanations: the permutation importance and effects of columns, and their crosses."""

from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np

from deepcross.analysis.levels import Levels, levels
from deepcross.analysis.sample import Sample, draw
from deepcross.analysis.swaps import WIDE, Swaps
from deepcross.errors import warn
from deepcross.metrics.estimates import Z_95
from deepcross.runtime.progress import tracked
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.outcome_metrics import with_first
from deepcross.trained.scorer import TorchScorer

SINGLE_SWAPS = 800_000
"""How many rows are scored for importance, shared among the columns."""
ROUNDS = ((512, None), (2048, 64), (20_000, 12))
"""Successive halving: each round measures the strongest pairs so far again, on more rows."""
FULL_EFFORT, LEAST_EFFORT = 400_000, 0.25
"""A network with more weights than the first gets fewer rows, down to the second as a share."""
DETAILED = 10
"""How many columns, and how many pairs, get the effects of their values."""
EACH_WAY = 3
"""How many categories, or combinations, are listed at each end of the effects."""
LEAST_ROWS, LEAST_EFFECT, SIGMAS = 30, 0.01, 3.0
"""A combination needs this many rows, and this effect on the logit beyond 3 standard errors."""
ALIKE = 0.8
"""Two combinations are duplicates if their rows have this Jaccard similarity."""
FEW_POSITIVES = 100
FACTORS = {"binary": "odds", "amount": "times"}
"""The key of the factor by which a value moves each kind of outcome."""

Effect = tuple[float, str | list[str], np.ndarray]
"""A change of the logit, the condition or the two that it comes with, and their rows' mask."""


def explain(trained: TorchScorer, rows: Labelled, seed: int = 0) -> dict[str, Any]:
    """With several outcomes, `outcomes` has each one for which some row has a label."""
    return explain_sample(trained, draw(rows, trained.pipeline.columns, seed))


def explain_sample(trained: TorchScorer, sample: Sample) -> dict[str, Any]:
    size = sum(tensor.numel() for tensor in trained.network.parameters())
    effort = max(FULL_EFFORT / max(size, FULL_EFFORT), LEAST_EFFORT)
    used = max(int(effort * SINGLE_SWAPS / min(len(trained.columns), WIDE)), 2048)
    swaps = Swaps(trained, sample.batch.take(np.arange(min(used, len(sample.labels)))))
    each = {
        outcome.name: _explained(trained, sample, swaps, at, effort)
        for at, outcome in enumerate(trained.manifest.outcomes)
        if not np.isnan(sample.labels[:used, at]).all()
    }
    return with_first(each) if len(trained.manifest.outcomes) > 1 else each.popitem()[1]


def _explained(
    trained: TorchScorer, sample: Sample, swaps: Swaps, at: int, effort: float
) -> dict[str, Any]:
    """The columns, matches and crosses of the outcome with the index `at`."""
    outcome, weights = trained.manifest.outcomes[at], sample.weights[: len(swaps.logits)]
    known = np.flatnonzero(~np.isnan(sample.labels[: len(weights), at]))
    labels, shown = sample.labels[known, at], sample.impressions[known]
    if outcome.kind == "amount":
        rare, what = int(np.count_nonzero(labels)), "an amount"
    else:
        rare, what = round(min(labels @ shown, (1 - labels) @ shown)), "the rarer label"
    if rare < FEW_POSITIVES:
        of = f" for {outcome.name!r}" if len(trained.manifest.outcomes) > 1 else ""
        warn(f"Importance is rough{of}: only {rare} of its {shown.sum():,.0f} rows have {what}.")

    def importance(logits: np.ndarray) -> dict[str, Any]:
        both = np.stack([swaps.logits[known, at], logits[known, at]])
        low, middle, high = _rise(both, labels, weights[known], outcome.kind == "amount")
        return {"importance": middle, "interval": [low, high]}

    matches = [
        {"features": pair, **importance(swaps.without_match(pair))}
        for pair in trained.manifest.matches
    ]
    features: list[dict[str, Any]] = []
    for name in trained.columns:
        features.append({"name": name, **importance(swaps.without(name)), "values": []})
        if name not in swaps.measured:
            features[-1]["estimated"] = True
        if name in trained.constants:
            features[-1]["serve_as"] = trained.constants[name]
    features.sort(key=lambda feature: -feature["importance"])

    columns, keys = trained.pipeline.columns.by_name, {join.key for join in trained.manifest.joins}
    levels_of = cache(lambda name: levels(columns[name], sample.batch, name in keys))

    def listed(effects: list[Effect]) -> list[dict[str, Any]]:
        factor = FACTORS[outcome.kind]
        return [{"when": w, factor: float(np.exp(e)), "rows": int(r.sum())} for e, w, r in effects]

    for feature in features[:DETAILED]:
        shifts = swaps.logits[:, at] - swaps.without(feature["name"])[:, at]
        feature["values"] = listed(_directions(levels_of(feature["name"]), shifts, weights))
    crosses = []
    for place, (pair, gap) in enumerate(_interactions(swaps, at, weights, effort).items()):
        a, b = pair
        found = _combinations(levels_of(a), levels_of(b), gap, weights) if place < DETAILED else []
        strength = _strength(gap, weights)
        crosses.append({"features": list(pair), "strength": strength, "values": listed(found)})
    rows_used = len(sample.labels)
    return {"rows": rows_used, "features": features, "matches": matches, "crosses": crosses}


def _rise(both: np.ndarray, labels: np.ndarray, weights: np.ndarray, amount: bool) -> list[float]:
    """The rise in log loss or RMSE between `both` rows of logits, as [low, estimate, high]."""
    old, new = (np.exp(both) - labels) ** 2 if amount else np.logaddexp(0, both) - labels * both
    (rise, error), before = _mean(new - old, weights), _mean(old, weights)[0]
    span = rise + Z_95 * error * np.array([-1, 0, 1])
    return (np.sqrt((before + span).clip(0)) - np.sqrt(before) if amount else span).tolist()


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean, and its standard error."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(np.linalg.norm(shares * (values - mean)))


def _strength(gap: np.ndarray, weights: np.ndarray) -> float:
    """The typical effect of a cross on the logit.

    A *gap* is one row's `Swaps.interaction`. It adds and subtracts the cross's effect at four pairs
    of values. The four are independent, so a gap's root mean square is twice that of one effect.
    """
    return float(np.sqrt(np.average(gap**2, weights=weights[: len(gap)])) / 2)


def _interactions(
    swaps: Swaps, at: int, weights: np.ndarray, effort: float
) -> dict[tuple[str, str], np.ndarray]:
    """Each pair's `Swaps.interaction`, strongest first. Stronger pairs get more rows."""
    # A column that hardly moves the logit cannot be part of a strong cross.
    pairs = list(combinations(swaps.measured, 2))
    gaps: dict[tuple[str, str], np.ndarray] = {}
    for rows, contenders in ROUNDS:
        rows = min(int(effort * rows), len(weights))
        due = [pair for pair in pairs[:contenders] if len(gaps.get(pair, ())) < rows]
        for pair in tracked(due, "swapping pairs", len(due), "pairs"):
            gaps[pair] = swaps.interaction(pair, rows)[:, at]
        pairs.sort(key=lambda pair: -_strength(gaps[pair], weights))
    return {pair: gaps[pair] for pair in pairs}


def _directions(found: Levels, shifts: np.ndarray, weights: np.ndarray) -> list[Effect]:
    """The effect of each value against the average one: quantities in order, then the extremes."""
    # A swap also breaks the column's matches, which would make every value look good.
    shifts = shifts - np.average(shifts, weights=weights)
    ranged = np.any([rows for condition, rows in found.items() if condition.is_range], axis=0)
    quantities, others = {}, list[Effect]()
    for condition, rows in found.items():
        if len(at := np.flatnonzero(rows[: len(shifts)])) >= LEAST_ROWS:
            effect = _mean(shifts[at], weights[at])[0], str(condition), rows
            if condition.low is None:
                others.append(effect)
            elif condition.is_range or not (rows & ranged).any():
                quantities[condition.low] = effect
    others.sort(key=lambda effect: -effect[0])
    del others[EACH_WAY:-EACH_WAY]
    return [quantities[low] for low in sorted(quantities)] + others


def _combinations(
    firsts: Levels, seconds: Levels, gap: np.ndarray, weights: np.ndarray
) -> list[Effect]:
    """The pairs of values that raise or lower the odds, or the amount, the most.

    Three of the four terms in a row's gap involve its donor, which is a random row. They cancel in
    the mean over many rows, and leave the effect of the values that those rows share.
    """
    # If the two columns are correlated, a gap's mean is not zero: half of it is the rows' effect,
    # and half the donors', who are the same rows in another order. Take the donors' half away.
    gap = gap - np.average(gap, weights=weights[: len(gap)]) / 2
    sure, kept = [], list[Effect]()
    for first, second in product(firsts, seconds):
        rows = firsts[first] & seconds[second]
        if len(at := np.flatnonzero(rows[: len(gap)])) >= LEAST_ROWS:
            effect, error = _mean(gap[at], weights[at])
            if (least := abs(effect) - SIGMAS * error) > LEAST_EFFECT:
                sure.append((least, effect, [str(first), str(second)], rows))
    # Ranking by the lower confidence bound keeps small, lucky combinations out. Of two names for
    # the same rows the first is kept: a value rather than its range.
    for _, effect, when, rows in sorted(sure, key=lambda entry: -entry[0]):
        peers = [theirs for other, _, theirs in kept if other * effect > 0]
        if len(peers) < EACH_WAY and all(
            (rows & r).sum() < ALIKE * (rows | r).sum() for r in peers
        ):
            kept.append((effect, when, rows))
    return sorted(kept, key=lambda entry: -entry[0])
