"""Stretches of a log in which an outcome is evidently incomplete: not in yet, or lost."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings.cells import groups_of
from deepcross.prepare.findings.rate_drops import Bins, drops
from deepcross.prepare.log import Log
from deepcross.prepare.scan import POSITION, Survey
from deepcross.prepare.split import Gap
from deepcross.prepare.targets import metadata_of
from deepcross.scoring.outcomes import Outcome, observed

MOST_BINS, ENOUGH_HITS = 400, 3000
"""A sample with so many hits of each outcome stands for its log. Otherwise the log is read."""
MOST_COLUMNS, MOST_GROUPS = 100, 200


def places_of(log: Log, sample: Batch, time: str | None) -> np.ndarray:
    """What a `Gap` is measured in: the rows' times, with 0 for none, or else their numbers."""
    if not time:
        return sample.columns[POSITION].to_numpy() + 1.0
    places, (_, valid, times) = np.zeros(len(sample)), sample.valid(lambda r: log.times(r, time))
    places[valid] = times
    return places


class Labelled:
    """The valid rows of a batch: their times or else their numbers, their trials and hits."""

    def __init__(
        self,
        log: Log,
        batch: Batch,
        outcomes: Sequence[Outcome],
        time: str | None,
        most_trials: np.ndarray | None = None,
    ) -> None:
        self.batch, _, (seen, weights) = batch.valid(
            lambda r: (observed(outcomes, r, log.settings), log.weights(r))
        )
        self.labels, self.positions = seen.labels, self.batch.columns[POSITION].to_numpy()
        self.places = places_of(log, self.batch, time)
        self.times = self.places * bool(time)
        metadata = metadata_of(outcomes, seen, weights / (weights.mean() if weights.any() else 1))
        amounts = np.array([outcome.kind == "amount" for outcome in outcomes])
        rates = np.where(amounts, metadata["targets"] > 0, metadata["targets"])
        # A counted row weighs about one hit at most, so that no large row decides.
        means = rates.sum(axis=0) / np.count_nonzero(metadata["sample_weight"], axis=0).clip(1)
        most = np.where(amounts, 1, 1 / means.clip(1e-9))
        self.most_trials = most if most_trials is None else most_trials
        shown = metadata["impressions"].clip(1)[:, None]
        self.trials = metadata["sample_weight"] * np.minimum(1, self.most_trials / shown)
        self.hits = self.trials * rates

    def binned(self, edges: np.ndarray) -> np.ndarray:
        """[3, outcomes, bins]: the rows, the trials and the hits. Undated rows are left out."""
        bins = np.searchsorted(edges[1:], self.places, side="right")
        parts = np.stack([self.trials > 0, self.trials, self.hits]) * (self.places > 0)[:, None]
        return np.array([[np.bincount(bins, own, len(edges)) for own in p.T] for p in parts])


def find_gaps(
    logs: Sequence[tuple[Survey, Labelled]],
    outcomes: Sequence[Outcome],
    columns: Sequence[Column[Any]],
    time: str | None,
) -> Iterator[tuple[list[Gap], str]]:
    """Each stretch's gaps, with a warning. `logs` are the training log and any validation log."""
    own = logs[0][1]
    if np.count_nonzero(own.places) < 100:
        return
    edges, sums = _binned(
        [e for e in logs if time in e[0].log.source.columns] or logs[:1], outcomes, time
    )
    gaps: list[Gap] = []
    for at, outcome in enumerate(outcomes):
        known = sums[1, at] > 0
        for gap in (gap for gap in gaps if gap.outcome == at):
            known &= (edges < gap.start) | (edges >= gap.end)
        ends = np.append(edges[known], np.inf)
        for drop in drops(Bins(*sums[:, at, known])):
            start, worst, end = ends[list(drop)]
            chosen = (edges >= start) & (edges < end)
            inside, outside = sums @ chosen, sums @ ~chosen
            rate, usual = (hits / trials.clip(1e-9) for _, trials, hits in (inside, outside))
            worst_rows = (own.places >= worst) & (own.places < end)
            other_rows = (own.places < start) | (own.places >= end)
            # With no time, the rows may be in any order, such as that of their labels.
            if not (time or _is_steady(*sums[1:, at, known & ~chosen])) or any(
                _explains(groups_of(own.batch, c, 20), own, at, worst_rows, other_rows, bool(time))
                for c in columns[:MOST_COLUMNS]
            ):
                continue
            # An outcome that is too rare to show the loss by itself is lost along with this one.
            lost = {at, *np.flatnonzero(rate < usual / 4).tolist()}
            for _ in outcomes:
                lost |= {place for place, other in enumerate(outcomes) if other.after in lost}
            found = [Gap(place, float(start), float(end)) for place in sorted(lost)]
            gaps += found
            names = " or ".join(repr(outcomes[gap.outcome].name) for gap in found)
            warning = (
                f"{outcome.name!r} looks incomplete in about {inside[0, at]:,.0f} rows, "
                f"{_when(start, end, time)}: its rate there is {rate[at] / usual[at]:.0%} of the "
                f"usual. Those rows neither train nor calibrate {names}. If the fall is real, "
                "pass --set data.complete=true."
            )
            yield found, warning


def _binned(
    logs: Sequence[tuple[Survey, Labelled]], outcomes: Sequence[Outcome], time: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Where bins of about equal rows begin, and the sums of `Labelled.binned` over the logs."""
    places = np.concatenate([rows.places for *_, rows in logs])
    scales = [survey.rows / len(survey.sample()) for survey, _ in logs]
    weights = np.repeat(scales, [len(rows.places) for *_, rows in logs]) * (places > 0)
    shares = np.arange(0.5, count := min(MOST_BINS, len(places) // 10)) / count
    edges = np.quantile(places, shares, weights=weights, method="inverted_cdf")
    edges = np.unique([places[places > 0].min(), *edges[1:]])
    sums = np.zeros((3, len(outcomes), len(edges)))
    for (survey, rows), scale in zip(logs, scales, strict=True):
        if scale == 1 or rows.hits.sum(axis=0).min() >= ENOUGH_HITS:
            sums += rows.binned(edges) * np.array([scale, 1, 1])[:, None, None]
            continue
        log, whole = survey.log, np.zeros_like(sums)
        with log.process_group.together():
            for batch, positions, _ in log.rows("checking outcomes", [time] if time else [], len):
                placed = batch.with_columns({POSITION: pa.array(positions)})
                whole += Labelled(log, placed, outcomes, time, rows.most_trials).binned(edges)
        log.process_group.add_up(whole)
        sums += whole
    return edges, sums


def _is_steady(trials: np.ndarray, hits: np.ndarray) -> bool:
    """Whether these bins share one rate, with both classes, as those of a shuffled file would."""
    rate = hits.sum() / trials.sum()
    return bool(
        rate < 0.8 and np.mean((hits - rate * trials) ** 2 / trials) < 2 * rate * (1 - rate)
    )


def _explains(
    groups: np.ndarray, rows: Labelled, at: int, inside: np.ndarray, rest: np.ndarray, timed: bool
) -> bool:
    """Whether a column accounts for an outcome's low rate `inside`, as a new placement would."""
    trials, hits = rows.trials[:, at], rows.hits[:, at]
    if groups.max() > MOST_GROUPS or not trials @ inside:
        return False
    seen, had = (np.bincount(groups, each * rest)[groups] for each in (trials, hits))
    compared = inside & (seen >= 20)
    due, got = trials * had / seen.clip(1) @ compared, hits @ compared
    if got >= max(10, due / 2):
        return True
    if trials @ compared < trials @ inside / 2:
        # With no time, values that are new there show that the file is sorted by this column.
        return not timed and np.mean(seen[rest] >= 20) > 0.9
    return bool(due / (trials @ compared) < (hits @ rest) / (trials @ rest) / 4)


def _when(start: float, end: float, time: str | None) -> str:
    def spelt(at: float) -> str:
        moment = np.datetime64(int(at), "s")
        return f"{moment}Z" if time else f"row {at:,.0f}"

    return f"from {spelt(start)} {'on' if end == np.inf else f'until {spelt(end)}'}"
