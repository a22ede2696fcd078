"""Forward selection, on a sample, of the crosses whose target encodings add information."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from deepcross.features.stages.counts import logit, smoothed
from deepcross.features.stages.crosses import factors, keys
from deepcross.prepare.regression import SMOOTHING, logistic, out_of_fold
from deepcross.runtime.threads import mapped

CROSS_SMOOTHING = 2.0
PAIRED = 16
"""Pairs are tried among this many columns, the most predictive."""
TRIPLED = 9
"""Triples are tried among this many columns, those with the fewest values."""
KNOWN = 128
"""A cross must add to this many columns, the most predictive. The cost is quadratic."""
EVIDENCE = 3.0
"""A cross must improve the fit by this many standard errors."""
SMALL, SMALL_EVIDENCE = 20_000, 5.0
"""A smaller sample needs more evidence, as the network cannot learn to ignore a spurious cross."""


def choose_counted(
    codes: np.ndarray,
    labels: np.ndarray,
    places: Sequence[int],
    most: int,
    weights: np.ndarray | None = None,
) -> list[tuple[int, ...]]:
    """Up to `most` pairs and triples of `places`, the most predictive column of each first.

    This is forward selection in a logistic regression on out-of-fold label rates. It starts from
    the single columns, and a cross joins by its score test against those already in.
    """
    sample_weight = np.ones_like(labels) if weights is None else weights
    prior = float(np.average(labels, weights=weights)) if sample_weight.any() else 0.0
    if not most or len(places) < 2 or not 0 < prior < 1:
        return []
    codes, bounds = np.asfortranarray(codes), (codes.max(axis=0) + 1).tolist()
    rates = {
        p: smoothed(*out_of_fold(codes[:, p], labels, weights), prior, SMOOTHING) for p in places
    }
    fits = {
        p: sample_weight * (labels * np.log(r) + (1 - labels) * np.log(1 - r))
        for p, r in rates.items()
    }
    ranked = sorted(places, key=lambda p: -fits[p].sum())
    sizes = {p: np.count_nonzero(np.bincount(codes[:, p])) for p in places}
    small = sorted((p for p in ranked if sizes[p] > 1), key=sizes.__getitem__)[:TRIPLED]
    crosses: list[tuple[int, ...]] = [
        *combinations(ranked[:PAIRED], 2),
        *combinations(sorted(small, key=ranked.index), 3),
    ]

    def gain(cross: tuple[int, ...]) -> np.ndarray:
        combined = keys(codes, cross, factors([bounds[place] for place in cross]))
        rows, positives = out_of_fold(combined, labels, weights)
        return logit(smoothed(rows, positives, rates[cross[0]], CROSS_SMOOTHING)) - logit(
            rates[cross[0]]
        )

    places = [place for place in places if place in ranked[:KNOWN]]
    candidates = np.fromiter(mapped(gain, crosses), (np.float32, len(labels)), len(crosses))
    known = np.stack(
        [np.ones_like(labels), *(logit(rates[p]) - logit(np.float32(prior)) for p in places)]
    )
    found = forward_selection(known, candidates, labels, sample_weight, most, rising=True)
    return [crosses[at] for at in found]


def forward_selection(
    known: np.ndarray,
    candidates: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray,
    most: int,
    rising: bool = False,
) -> list[int]:
    """Up to `most` of the `candidates` that add to a logistic regression on the `known` features.

    Both are [features, rows], and the candidates are overwritten. With `rising`, a candidate
    counts only if the label rises with it.
    """
    chosen: list[int] = []
    fitted = logistic(known, labels, sample_weight)
    # In these coordinates the score test is a correlation, and joining is Gram-Schmidt.
    spread = np.sqrt(sample_weight * fitted * (1 - fitted))
    residual, basis = (
        sample_weight * (labels - fitted) / spread.clip(1e-20),
        np.linalg.qr((known * spread).T)[0],
    )
    candidates *= spread
    candidates -= (candidates @ basis) @ basis.T
    squares, agreements = np.einsum("ij,ij->i", candidates, candidates), candidates @ residual
    directions = np.empty((0, len(labels)), np.float32)
    evidence = SMALL_EVIDENCE if len(labels) < SMALL else EVIDENCE
    while len(chosen) < most:
        scores = (agreements if rising else np.abs(agreements)) / (np.sqrt(squares.clip(0)) + 1)
        best = int(scores.argmax())
        if scores[best] < evidence:
            break
        chosen.append(best)
        direction = candidates[best] - (directions @ candidates[best]) @ directions
        directions = np.vstack([directions, direction / np.linalg.norm(direction)])
        overlaps = candidates @ directions[-1]
        squares -= overlaps**2
        agreements -= overlaps * (directions[-1] @ residual)
    return chosen
