"""How the validation rows differ from the training rows, as the rows to be scored will.

Three things are asked of a sample, with no network: whether ids are new, how soon counts should
fade, and where the rate is heading. The first outcome answers for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepcross.config import Config
from deepcross.durations import seconds_in, spelt
from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Contents
from deepcross.features.stages.counts import logit, smoothed
from deepcross.features.vocabulary import UNKNOWN, Vocabulary
from deepcross.prepare.chance import FOLDS, HIDE, chances
from deepcross.prepare.clock import is_later
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.selection import SMOOTHING, logistic, out_of_fold
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.tallies import period_ends, period_of
from deepcross.prepare.targets import as_tosses
from deepcross.prepare.team import Team

ROWS, FIELDS = 20_000, 64
"""The most of each that are looked at. Of the fields, those with the most values."""
GAP, MOST_HIDDEN = 0.25, 0.9
"""An id is hidden in training if this much more of it is new in validation, but never always."""
PERIODS = 32
HALVINGS = (2, 4, 8, 16, 32)
"""The half-lives that are tried, by how many of them the training rows span."""
EVIDENCE = 2.0
"""By how many standard errors fading must lower the validation loss."""
STEPS = 8
"""Into how many parts the log is cut to find a trend."""


def sampled(shards: Shards, team: Team, most: int = ROWS) -> Rows:
    """The same sample in every process."""
    mine = shards.sample(max(1, most // team.size)) if shards.rows else None
    return Rows.concat([rows for rows in team.gather(mine) if rows is not None])


@dataclass(frozen=True)
class Hiding:
    """Makes ids unknown in a share of the training rows, as they will be when rows are scored.

    Otherwise the network would lean on the id of a test or a session, which never comes again.
    """

    shares: dict[int, float]
    """By the field's place among the codes."""
    contents: Contents
    seed: int

    @classmethod
    def of(cls, log: EncodedLog, valid: Rows, contents: Contents, team: Team) -> "Hiding":
        fields, shares = log.encoder.contents.singles, {}
        places = [at for at, field in enumerate(fields) if isinstance(field.coder, Vocabulary)]
        counts = {at: np.zeros(len(fields[at].rows)) for at in places}
        for rows in log.train:
            for at, seen in counts.items():
                seen += np.bincount(rows.encoded.codes[:, at], minlength=len(seen))
        for at, seen in counts.items():
            team.add_up(seen)
            # A value that comes once is new to its own row.
            old, new = (
                np.sum(seen == 1) / seen.sum(),
                np.mean(seen[valid.encoded.codes[:, at]] == 0),
            )
            if new - old >= GAP:
                shares[at] = min(float((new - old) / (1 - old)), MOST_HIDDEN)
        return cls(shares, contents, log.split.seed)

    def __call__(self, rows: Rows) -> Rows:
        if not self.shares:
            return rows
        codes, fields = rows.encoded.codes.copy(), self.contents.singles
        chance = chances(np.arange(len(rows)) + int(codes.sum()), self.seed, HIDE)
        for place, share in self.shares.items():
            users = [at for at, field in enumerate(fields) if at == place or place in field.crossed]
            codes[np.flatnonzero(chance < share)[:, None], users] = UNKNOWN
        return replace(rows, encoded=replace(rows.encoded, codes=codes))


@dataclass(frozen=True)
class Outlook:
    hiding: Hiding
    half_life: int | None
    """In seconds. None is never."""
    trend: np.ndarray
    notes: list[str]
    blocks: np.ndarray | None = None
    """Where each fold ends, if the folds are to be spans of time."""

    @classmethod
    def of(
        cls,
        log: EncodedLog,
        contents: Contents,
        spec: Mapping[str, Any],
        config: Config,
        team: Team,
        settled: bool,
    ) -> "Outlook":
        """`spec` is that of `Counts`. In an update, its half-life is `settled`."""
        given, timed = config.model.half_life, log.time is not None
        if given not in (None, "never") and not timed:
            raise DeepcrossError(
                "model.half_life needs the time of each row.\n"
                "Name its column with --set data.time=COL."
            )
        fading = spec.get("half_life") if settled else seconds_in(given or "")
        hiding, shifts = Hiding({}, contents, log.split.seed), np.zeros(len(log.outcomes))
        # Rows that were held out at random are like the training rows.
        if config.recipe.rules == 1 or (log.split.rows and not timed):
            return cls(hiding, fading, shifts, [])
        valid, notes, blocks = sampled(log.valid, team), [], None
        if not settled:
            hiding = Hiding.of(log, valid, contents, team)
        for place, share in hiding.shares.items():
            name = contents.singles[place].name
            notes.append(f"{name!r} is mostly new in validation, so {share:.0%} of rows go without")
        train = sampled(log.train, team, 3 * ROWS) if timed else valid
        if timed and is_later(valid.facts["time"], train.facts["time"]):
            if not (settled or given) and spec["smoothing"]:
                fading = half_life(log, train, valid, spec["priors"][0], team)
                notes += [f"counts fade by half in {spelt(fading)}"] if fading else []
            blocks = period_ends(train.facts["time"], FOLDS)
            shifts = trend(log, train, valid, hiding)
        for outcome, shift in zip(log.outcomes, shifts, strict=True):
            if shift:
                notes.append(
                    f"{outcome.name!r} {'rises' if shift > 0 else 'falls'} steadily, so it is "
                    f"calibrated {np.expm1(shift):+.0%} from the validation rows, for as long again"
                )
        return cls(hiding, fading, shifts, notes, blocks)


def _telling(log: EncodedLog) -> list[int]:
    fields = log.encoder.contents.singles
    counted = [at for at, field in enumerate(fields) if field.counted]
    return sorted(counted, key=lambda at: -len(fields[at].rows))[:FIELDS]


def half_life(log: EncodedLog, train: Rows, valid: Rows, prior: float, team: Team) -> int | None:
    """The seconds under which the ids' rates best predict the validation rows. None is never."""
    ends, places = period_ends(train.facts["time"], PERIODS), _telling(log)
    if len(ends) < 3 or not places:
        return None
    # For each field: the worth and the clicks, in each period, of each value that `valid` has.
    values = [np.unique(valid.encoded.codes[:, at], return_inverse=True) for at in places]
    sums = [np.zeros((2, len(codes) + 1, len(ends))) for codes, _ in values]
    numbers = []
    for at, (codes, _) in zip(places, values, strict=True):
        numbers.append(np.full(len(log.encoder.contents.singles[at].rows), len(codes)))
        numbers[-1][codes] = np.arange(len(codes))
    for rows in log.train:
        periods, worth = (
            period_of(rows.facts["time"], ends),
            rows.facts["worth"][:, 0].astype(float),
        )
        summed = worth, worth * rows.facts["targets"][:, 0]
        for at, number, own in zip(places, numbers, sums, strict=True):
            cells = number[rows.encoded.codes[:, at]] * len(ends) + periods
            own += np.reshape([np.bincount(cells, part, own[0].size) for part in summed], own.shape)
    for own in sums:
        team.add_up(own)
    labels, weights = (each[:, 0].copy() for each in as_tosses(valid.facts))
    if not weights @ labels:
        return None

    def losses(seconds: float) -> np.ndarray:
        kept = 0.5 ** ((ends[-1] - ends) / seconds)
        rates = [
            logit(smoothed(own[0] @ kept, own[1] @ kept, prior, SMOOTHING))[rows] - logit(prior)
            for own, (_, rows) in zip(sums, values, strict=True)
        ]
        fitted = logistic(np.array([np.ones(len(labels)), *rates], np.float32), labels, weights)
        return -weights * (labels * np.log(fitted) + (1 - labels) * np.log1p(-fitted))

    never = losses(np.inf)
    tried = [seconds_in(spelt((ends[-1] - ends[0]) / count)) or 1 for count in HALVINGS]
    gains = {seconds: never - losses(seconds) for seconds in tried}
    best = max(gains, key=lambda seconds: gains[seconds].sum())
    noise = gains[best].std() * len(labels) ** 0.5
    return best if gains[best].sum() > EVIDENCE * noise else None


def trend(log: EncodedLog, train: Rows, valid: Rows, hiding: Hiding) -> np.ndarray:
    """How far each outcome's logit will move from the validation rows to as long a time after.

    It is the mean step between parts of the log, less what the columns explain, and is taken only
    as far as the steps agree.
    """
    sample, shifts = Rows.concat([train, valid]), np.zeros(len(log.outcomes))
    times, later = sample.facts["time"], valid.facts["time"]
    dated = times[times != 0]
    if not len(dated) or not later.any():
        return shifts
    first, last = np.quantile(dated, [0.002, 0.998])
    if first == last:
        return shifts
    steps = ((times - first) / (last - first) * STEPS).astype(int).clip(0, STEPS - 1)
    ahead = np.ptp(np.quantile(later[later != 0], [0.002, 0.998])) / (last - first) * STEPS
    for at, (labels, weights) in enumerate(
        zip(*(e.T.copy() for e in as_tosses(sample.facts)), strict=True)
    ):
        weights *= times != 0
        clicks = np.bincount(steps, weights * labels, STEPS)
        if clicks.min() < 10:
            continue
        prior = float(np.average(labels, weights=weights))
        # The columns are asked only about a trend that the plain rates show.
        if not _step(steps, labels, weights, np.full(len(labels), prior)):
            continue
        places = [place for place in _telling(log) if place not in hiding.shares]
        codes = (sample.encoded.codes[:, place].copy() for place in places)
        rates = [smoothed(*out_of_fold(c, labels, weights), prior, SMOOTHING) for c in codes]
        known = [np.ones(len(labels)), *(logit(rate) - logit(prior) for rate in rates)]
        fitted = logistic(np.array(known, np.float32), labels, weights)
        shifts[at] = ahead * _step(steps, labels, weights, fitted)
    return shifts


def _step(steps: np.ndarray, labels: np.ndarray, weights: np.ndarray, fitted: np.ndarray) -> float:
    """The mean move of the logit from one part to the next, or 0 if the moves disagree."""
    misses, spread = weights * (labels - fitted), weights * fitted * (1 - fitted)
    moves = np.diff(np.bincount(steps, misses) / np.bincount(steps, spread))
    doubt = moves.var(ddof=1) / len(moves)
    return float(moves.mean() * max(0, 1 - 2 * doubt / (moves.mean() ** 2 + 1e-30)))
