"""Whether an update's rows are like its parent's, and whether its result is any worse.

The limits lie well beyond ordinary drift, and a difference must also be beyond sampling noise.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.errors import RefusedUpdateError
from deepcross.features.anomalies import STATES, count_anomalies
from deepcross.features.encoded import Encoded, Field, bag, side_by_side
from deepcross.features.vocabulary import UNKNOWN
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.provenance import digests
from deepcross.prepare.scan import POSITION, Survey
from deepcross.prepare.shards import Rows, Shards
from deepcross.scoring.drift import GENERAL, Watch
from deepcross.scoring.outcomes import Outcome, calibrated
from deepcross.scoring.scorer import Scores
from deepcross.trained.scorer import TorchScorer
from deepcross.training.calibration import shifted, sigmoid
from deepcross.training.frozen import thaw_frozen
from deepcross.training.objective import excess_losses
from deepcross.training.setup import Job
from deepcross.training.validation import metrics_of, standard_errors

SIGMAS = 3
BROKEN_RATE, DRIFTED_RATE = {"new": 1.7, "validation": 2.0}, 1.3
"""A rate is broken if it is off by the first factor, and by more than the second beyond noise.

The validation rows are furthest in time from the parent, so they may drift more.
"""
BROKEN_SLOPE, DRIFTED_SLOPE = 0.25, 0.6
"""The same for the slope of the labels on the parent's predictions, which should be 1."""
LOST_HITS, LOST_SHARE = 30, 0.1
"""A segment is checked by itself if so many positives are expected of it, and this share of all."""
EMPTIED, CHANGED = 0.5, 0.2
"""The further share of rows in which a column is missing, or has drifted for a known cause."""
MATTERS = 1.1
"""The factor by which a frozen column must move the predicted rate."""
GAP_DAYS = 45
WORSE = 0.005
"""The share by which an update's validation loss must exceed its parent's to count as worse."""
REMEDY = "pass --accept-changes (accept_changes=True in Python)"


class UpdateChecks:
    """Every process makes the same calls. If `accepted`, a refusal becomes a warning."""

    def __init__(self, job: Job, parent: TorchScorer, log: EncodedLog, accepted: bool) -> None:
        self._job, self._parent, self._log, self._accepted = job, parent, log, accepted
        self._unrelated = False
        """Whether the label no longer follows the parent's predictions."""
        outcomes = parent.manifest.outcomes
        self._outcomes = shifted(
            outcomes, [-math.log(job.config.data.negatives_kept)] * len(outcomes)
        )

    def check_rows(self, survey: Survey, given: Survey | None) -> None:
        """`given` is the survey of any validation log."""
        job, plan, sample = self._job, self._log.plan, survey.sample()
        parts = [s.shared_sample(job.process_group) for s in (self._log.train, self._log.valid)]
        sample, _, times = sample.valid(lambda rows: job.log.times(rows, plan.time))
        held = np.flatnonzero(plan.split.held(times, sample.columns[POSITION].to_numpy()))
        # The validation rows are checked by themselves, since they set the calibration.
        found = [*self._columns(sample)] or [
            *self._columns(given.sample() if given else sample.take(held))
        ]
        found = found or [*self._frozen(parts[0], "new")] or [*self._frozen(parts[1], "validation")]
        found += self._dates(
            np.concatenate([p.metadata["time"] for p in parts[: 1 if given else 2]])
        )
        found += [*self._labels(parts[0], "new")] or self._labels(parts[1], "validation")
        job.log.warn(*self._unless_refused(found))

    def _unless_refused(self, found: list[str]) -> list[str]:
        if found and not self._accepted:
            raise RefusedUpdateError(
                "The new rows are unlike those that the model has learned from, so nothing was "
                f"saved. {' '.join(found)}\nCorrect the rows. If the change is real, {REMEDY}."
            )
        return found

    def check_result(
        self, valid: Shards, outcomes: Sequence[Outcome], logits: np.ndarray, metadata: np.ndarray
    ) -> list[str]:
        """Given the update's `logits` for the `valid` rows. Returns any warning."""
        job, learned = self._job, self._parent.manifest.digests
        # After real drift the update finds a new pattern. Mismatched labels have none.
        if self._unrelated and _skill(metrics_of(outcomes, logits, metadata)) < 2:
            cause = "as when labels are joined to the wrong rows"
            return self._unless_refused(
                [f"{outcomes[0].name!r} has become unpredictable, {cause}."]
            )
        given = None if self._log.plan.split.rows else job.valid
        if given and any(value in learned for _, value in digests(given)):
            return []  # The parent has learned from these rows, so they would favour it.
        own = [self._parent.logits(self._for_parent(rows), rows.starts) for rows in valid]
        theirs = np.concatenate([x for part in job.process_group.gather(own) for x in part])
        before = excess_losses(self._outcomes, theirs, metadata).sum(axis=1)
        rises = excess_losses(outcomes, logits, metadata).sum(axis=1) - before
        share = rises.sum() / (before.sum() or 1)
        # With few positives the rows agree by chance, so the summed loss must also have risen.
        evidence = min(standard_errors(rises), rises.sum() / 2)
        if share < WORSE or evidence < 1:
            return []
        worse = (
            f"The update is worse than its parent: on the {len(metadata):,} validation rows, its "
            f"loss is {share:.1%} higher"
        )
        if evidence < 2:
            return [f"{worse}, which may be noise."]
        if self._accepted:
            return [f"{worse}."]
        raise RefusedUpdateError(
            f"{worse}, so nothing was saved.\nKeep the parent, and update it with more rows or "
            f"with the default training settings. To save this update all the same, {REMEDY}."
        )

    def _for_parent(self, rows: Rows) -> Encoded:
        """The vocabularies have grown since the parent, so their new ids become unknown."""
        new, old = self._log.encoder.contents, self._parent.pipeline.encoder.contents
        encoded = rows.encoded.first(new)
        codes = map(_as_known, new.singles, old.singles, encoded.codes.T)
        bags = [
            bag(b.offsets, _as_known(now, then, b.values.to_numpy()))
            for now, then, b in zip(new.bags, old.bags, encoded.bags, strict=True)
        ]
        return Encoded(side_by_side(list(codes), len(rows), np.int32), bags, encoded.numbers.copy())

    def _columns(self, sample: Batch) -> Iterator[str]:
        parent = self._parent
        stage = parent.pipeline.columns.only(lambda names: names[0] in sample.columns)
        rows, _, read = sample.valid(stage.read)
        if not (len(rows) and stage.by_name):
            return
        counts = np.zeros((len(parent.columns), len(STATES)))
        places = [parent.columns.index(name) for name in stage.by_name]
        counts[places] = count_anomalies(stage, stage.apply(read))
        watch = Watch(parent, set(parent.columns) - stage.by_name.keys())
        watch.add(rows, Scores(np.empty(len(rows)), counts))
        for drift in watch.drifted():
            rise = drift["share"] - drift["share_in_training"]
            emptied = drift["change"] == "missing" and rise >= EMPTIED
            if emptied or (drift["cause"] and (rise >= CHANGED or drift["change"] == "spelling")):
                yield drift["message"].replace(f" {GENERAL}.", "")
        for name, column in stage.by_name.items():
            if column.settings.kind == "numeric" and (own := column.training_range) and own.low > 0:
                zeros = values.try_numbers(rows, name)[0] == 0
                if zeros.mean() >= EMPTIED and zeros.sum() >= 20:
                    yield f"Column {name!r} is 0 in {zeros.mean():.0%} of the new rows."

    def _frozen(self, rows: Rows, which: str) -> Iterator[str]:
        """Columns that hold one value, while the labels go on as if they still varied.

        The weekday is constant too, but the labels are then as the parent predicts for its value.
        """
        encoded, weights = self._for_parent(rows), rows.metadata["sample_weight"].astype(float)
        seen = (weights * rows.metadata["targets"]).sum(axis=0)
        rates = cache(lambda: self._rates(encoded, rows.starts))
        for name, thawed in thaw_frozen(self._parent.pipeline.encoder, encoded):
            given, usual = (
                (weights * each).sum(axis=0) + 1e-9
                for each in (rates(), self._rates(thawed, rows.starts))
            )
            noise = rows.metadata["weight"] @ (weights * rates() * (1 - rates()))
            noise = np.sqrt(noise * [outcome.dispersion for outcome in self._outcomes])
            matters = np.abs(np.log(usual / given)) > math.log(MATTERS)
            if (
                matters & (abs(seen - given) > np.maximum(abs(seen - usual), SIGMAS * noise))
            ).any():
                yield (
                    f"Column {name!r} is frozen at one value in the {which} rows, and their labels "
                    "do not fit that value."
                )

    def _rates(self, encoded: Encoded, starts: np.ndarray) -> np.ndarray:
        logits = self._parent.logits(encoded, starts).astype(np.float64)
        return sigmoid(calibrated(self._outcomes, logits))

    def _dates(self, times: np.ndarray) -> Iterator[str]:
        if not ((until := self._parent.manifest.until) and times.any()):
            return
        days, name = np.sort(times[times != 0] - until) / 86_400, self._log.plan.time
        # A tenth of the dates may lie anywhere: `span_ends` passes over so few.
        bulk = days[len(days) // 10 : len(days) - len(days) // 10]
        jump = np.diff(days[: len(days) - len(days) // 10].clip(min=0), prepend=0).max()
        if jump > max(GAP_DAYS, bulk[-1] - jump):
            yield f"The times in {name!r} jump ahead by {jump:,.0f} days."
        elif -days[-1] > max(GAP_DAYS, np.ptp(bulk)):
            yield f"The times in {name!r} end {-days[-1]:,.0f} days before the model's newest rows."

    def _labels(self, rows: Rows, which: str) -> Iterator[str]:
        # New ids may well have other rates, so only the rows with the fewest of them are judged.
        encoded = self._for_parent(rows)
        unknown = (encoded.codes == UNKNOWN).sum(axis=1)
        familiar = np.flatnonzero(unknown <= np.median(unknown))
        rows, rates = rows[familiar], self._rates(encoded, rows.starts)[familiar]
        ranks = which == "new" and _skill(self._parent.manifest.valid) > SIGMAS
        for at, outcome in enumerate(self._outcomes):
            weights, expected = rows.metadata["sample_weight"][:, at].astype(float), rates[:, at]
            if not weights.any():
                continue
            seen = rows.metadata["targets"][:, at].astype(float)
            now, then = (np.average(x, weights=weights) for x in (seen, expected))
            noise = (weights * rows.metadata["weight"]) @ (expected * (1 - expected))
            sides = [(seen, expected), (1 - seen, 1 - expected)][: 1 + (outcome.kind == "binary")]
            if any(
                _is_off(*side, weights, noise * outcome.dispersion, BROKEN_RATE[which])
                for side in sides
            ):
                yield (
                    f"{outcome.name!r} averages {now * outcome.unit:.3g} in the {which} rows, "
                    f"where the model expects {then * outcome.unit:.3g}."
                )
            elif lost := self._lost_segment(rows, weights * seen, weights * expected, outcome):
                yield f"{outcome.name!r} has all but stopped for one value of {lost!r}."
            elif at == 0 and ranks and _is_unrelated(seen, expected, weights):
                self._unrelated = _is_unrelated(1 - seen, expected, weights)
                # Effects that have really reversed leave the rate where it was.
                if not self._unrelated and abs(1 - now - then) < abs(now - then):
                    yield f"{outcome.name!r} seems to be inverted."

    def _lost_segment(
        self, rows: Rows, seen: np.ndarray, expected: np.ndarray, outcome: Outcome
    ) -> str | None:
        """A column with a common value that lost the outcome, as when one app's tracking breaks."""
        least = max(LOST_HITS * outcome.dispersion, LOST_SHARE * expected.sum())
        fields = self._log.encoder.contents.singles if expected.sum() - seen.sum() > least else []
        for field, codes in zip(fields, rows.encoded.codes.T, strict=False):
            got, due = (np.bincount(codes, each) for each in (seen, expected))
            if ((due >= least) & (got < due / 20)).any():
                return field.columns[0]
        return None


def _as_known(new: Field, old: Field, codes: np.ndarray) -> np.ndarray:
    known, kept = np.full(len(new.rows), UNKNOWN, np.int32), new.coder.surviving(old.coder)
    known[kept] = kept
    return known[codes]


def _is_off(
    seen: np.ndarray, expected: np.ndarray, weights: np.ndarray, variance: float, factor: float
) -> bool:
    """`variance` is that of the weighted sum of `seen`, if the rates are as `expected`."""
    ratio = (weights @ seen) / (weights @ expected)
    limit = DRIFTED_RATE if ratio > 1 else 1 / DRIFTED_RATE
    misses = weights * (seen - limit * expected)
    error = math.sqrt(max(misses.var() * len(misses), limit * variance))
    return not 1 / factor < ratio < factor and abs(misses.sum()) > SIGMAS * error


def _is_unrelated(seen: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> bool:
    """Whether `seen` fails to rise with `expected`."""
    x, y = (each - np.average(each, weights=weights) for each in (expected, seen))
    spread = weights @ x**2 + 1e-30
    slope, error = weights @ (x * y) / spread, np.linalg.norm(weights * x * y) / spread
    return bool(
        y.any() and x.std() > 1e-6 and slope < min(BROKEN_SLOPE, DRIFTED_SLOPE - SIGMAS * error)
    )


def _skill(metrics: Mapping[str, Any]) -> float:
    """By about how many standard errors an AUC lies above chance."""
    if not metrics.get("auc"):
        return 0.0
    fewer = min(metrics["positives"], metrics["rows"] - metrics["positives"])
    return (metrics["auc"] - 0.5) * math.sqrt(8 * fewer)
