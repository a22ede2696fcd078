"""Stretches of a log in which an outcome is evidently incomplete: not in yet, or lost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.times import shown_time
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings import column_names
from deepcross.prepare.findings.cells import quantile_bins
from deepcross.prepare.findings.rate_drops import Bins, drops
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.scan import POSITION
from deepcross.prepare.split import Gap
from deepcross.prepare.targets import metadata_of
from deepcross.scoring.outcomes import observed

MOST_BINS, ENOUGH_HITS = 400, 3000
"""A sample with so many hits of each outcome stands for its log. Otherwise the log is read."""
MOST_COLUMNS, MOST_GROUPS, NUMBER_BINS = 100, 200, 20


def find_gaps(
    samples: Sequence[Sample], columns: Sequence[Column[Any]]
) -> tuple[list[Gap], list[str]]:
    """The gaps, and a warning for each stretch. `samples` are of training and any validation."""
    train, gaps, warnings = samples[0], list[Gap](), list[str]()
    outcomes, time, own = train.outcomes, train.time, _Counts(train)
    if np.count_nonzero(train.places) < 100:
        return [], []
    edges, sums = _binned([own, *(_Counts(s) for s in samples[1:] if time in s.rows.columns)])
    for at, outcome in enumerate(outcomes):
        known = sums[1, at] > 0
        for gap in (gap for gap in gaps if gap.outcome == at):
            known &= (edges < gap.start) | (edges >= gap.end)
        ends = np.append(edges[known], np.inf)
        lags = outcome.after is not None or column_names.is_conversion(outcome.name)
        for drop in drops(Bins(*sums[:, at, known]), lags):
            start, worst, end = ends[list(drop)]
            chosen = (edges >= start) & (edges < end)
            inside, outside = sums @ chosen, sums @ ~chosen
            rate, usual = (hits / trials.clip(1e-9) for _, trials, hits in (inside, outside))
            worst_rows = (train.places >= worst) & (train.places < end)
            other_rows = (train.places < start) | (train.places >= end)
            # With no time, the rows may be in any order, such as that of their labels.
            if not (time or _is_steady(*sums[1:, at, known & ~chosen])) or any(
                own.explains(groups, at, worst_rows, other_rows)
                for groups in _groupings(train, columns)
            ):
                continue
            # An outcome that is too rare to show the loss by itself is lost along with this one.
            lost = {at, *np.flatnonzero(rate < usual / 4).tolist()}
            for _ in outcomes:
                lost |= {place for place, other in enumerate(outcomes) if other.after in lost}
            gaps += [Gap(place, float(start), float(end)) for place in sorted(lost)]
            names = " or ".join(repr(outcomes[place].name) for place in sorted(lost))
            warnings.append(
                f"{outcome.name!r} looks incomplete in about {inside[0, at]:,.0f} rows, "
                f"{_when(start, end, time)}: its rate there is {rate[at] / usual[at]:.0%} of the "
                f"usual. Those rows neither train nor calibrate {names}. If the fall is real, "
                "pass --set data.complete=true."
            )
    return gaps, warnings


class _Counts:
    """Each row's trials and hits, as [rows, outcomes]."""

    def __init__(self, sample: Sample, most_trials: np.ndarray | None = None) -> None:
        self.sample, weights = sample, sample.log.weights(sample.rows)
        metadata = metadata_of(sample.outcomes, sample.seen, weights / (weights.mean() or 1))
        amounts = np.array([outcome.kind == "amount" for outcome in sample.outcomes])
        rates = np.where(amounts, metadata["targets"] > 0, metadata["targets"])
        # A counted row weighs about one hit at most, so that no large row decides.
        means = rates.sum(axis=0) / np.count_nonzero(metadata["sample_weight"], axis=0).clip(1)
        most = np.where(amounts, 1, 1 / means.clip(1e-9))
        self._most_trials = most if most_trials is None else most_trials
        shown = metadata["impressions"].clip(1)[:, None]
        self.trials = metadata["sample_weight"] * np.minimum(1, self._most_trials / shown)
        self.hits = self.trials * rates

    def in_log(self, edges: np.ndarray) -> np.ndarray:
        """`binned` for the whole log, in which the sample's rows stand for the others if it can."""
        sample, log = self.sample, self.sample.log
        if sample.share == 1 or self.hits.sum(axis=0).min() >= ENOUGH_HITS:
            return self.binned(edges) / np.array([sample.share, 1, 1])[:, None, None]

        def binned(batch: Batch, positions: np.ndarray) -> np.ndarray | int:
            placed = batch.with_columns({POSITION: pa.array(positions)})
            rows, _, seen = placed.valid(lambda rows: observed(sample.outcomes, rows, log.settings))
            part = replace(sample, rows=rows, seen=seen)
            return len(rows) and _Counts(part, self._most_trials).binned(edges)

        return log.summed("checking outcomes", [*filter(None, [sample.time])], binned)

    def binned(self, edges: np.ndarray) -> np.ndarray:
        """[3, outcomes, bins]: the rows, the trials and the hits. Undated rows are left out."""
        places = self.sample.places
        bins = np.searchsorted(edges[1:], places, side="right")
        parts = np.stack([self.trials > 0, self.trials, self.hits]) * (places > 0)[:, None]
        return np.array([[np.bincount(bins, own, len(edges)) for own in p.T] for p in parts])

    def explains(self, groups: np.ndarray, at: int, inside: np.ndarray, rest: np.ndarray) -> bool:
        """Whether the rows' groups account for a low rate `inside`, as a new placement would."""
        trials, hits = self.trials[:, at], self.hits[:, at]
        if groups.max() > MOST_GROUPS or not trials @ inside:
            return False
        seen, had = (np.bincount(groups, each * rest)[groups] for each in (trials, hits))
        compared = inside & (seen >= 20)
        due, got = trials * had / seen.clip(1) @ compared, hits @ compared
        if got >= max(10, due / 2):
            return True
        if trials @ compared < trials @ inside / 2:
            # With no time, values that are new there show that the file is sorted by this column.
            return not self.sample.time and np.mean(seen[rest] >= 20) > 0.9
        # Groups that are low elsewhere too explain it, unless they are so small as to be by chance.
        usual, alike = (hits @ rest) / (trials @ rest), rest & np.isin(groups, groups[compared])
        return bool(due / (trials @ compared) < usual / 4 and usual * (trials @ alike) >= 15)


def _groupings(sample: Sample, columns: Sequence[Column[Any]]) -> Iterator[np.ndarray]:
    """Each row's group, from 0: by the time of the day and of the week, and by each column."""
    if sample.time:
        hours = (sample.times // 3600).astype(int)
        yield from (hours % 24, hours // 6 % 28)
    for column in columns[:MOST_COLUMNS]:
        groups = sample.codes(column.name) + 1
        if groups.max() > NUMBER_BINS and column.settings.kind == "numeric":
            groups = quantile_bins(values.try_numbers(sample.rows, column.name)[0], NUMBER_BINS)
        yield groups


def _binned(logs: Sequence[_Counts]) -> tuple[np.ndarray, np.ndarray]:
    """Where bins of about equal rows begin, and the sums of `_Counts.binned` over the logs."""
    places = np.concatenate([each.sample.places for each in logs])
    weights = np.concatenate([(each.sample.places > 0) / each.sample.share for each in logs])
    shares = np.arange(0.5, count := min(MOST_BINS, len(places) // 10)) / count
    edges = np.quantile(places, shares, weights=weights, method="inverted_cdf")
    edges = np.unique([places[places > 0].min(), *edges[1:]])
    return edges, np.sum([each.in_log(edges) for each in logs], axis=0)


def _is_steady(trials: np.ndarray, hits: np.ndarray) -> bool:
    """Whether these bins share one rate, with both classes, as those of a shuffled file would."""
    rate = hits.sum() / trials.sum()
    return bool(
        rate < 0.8 and np.mean((hits - rate * trials) ** 2 / trials) < 2 * rate * (1 - rate)
    )


def _when(start: float, end: float, time: str | None) -> str:
    def spelt(at: float) -> str:
        return shown_time(at) if time else f"row {at:,.0f}"

    return f"from {spelt(start)} {'on' if end == np.inf else f'until {spelt(end)}'}"
