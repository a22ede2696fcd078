"""What each row teaches of each outcome, and how much each outcome counts in the loss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deepcross.errors import DeepcrossError, suggest
from deepcross.scoring.outcomes import Observed, Outcome
from deepcross.settings import DataSettings

HEADROOM, RAREST = 4.0, 1e-4
"""An amount's unit is so many times its largest value, if its mean stays this share of that."""
BALANCE = 0.5
"""At 0, an outcome counts by what it has to tell. At 1, all would count alike."""


def new_facts(rows: int, outcomes: int) -> np.ndarray:
    """What training knows of each row beside its columns.

    `time` is in epoch seconds, and `labels` are as they were observed. The network learns
    `targets`, each of which counts for its `worth` in impressions.
    """
    each = [(name, "f4", (outcomes,)) for name in ("labels", "targets", "worth")]
    own = [("weight", "f4"), ("impressions", "f4"), ("fold", "i4")]
    return np.zeros(rows, [("time", "f8"), *each, *own])


def facts_of(outcomes: Sequence[Outcome], seen: Observed, weights: np.ndarray) -> np.ndarray:
    facts = new_facts(len(weights), len(outcomes))
    facts["labels"], facts["weight"] = seen.labels, weights
    facts["impressions"] = 1 if seen.impressions is None else seen.impressions
    for at, outcome in enumerate(outcomes):
        label = seen.labels[:, at]
        chances = 1.0 if outcome.after is None else seen.labels[:, outcome.after]
        known = ~np.isnan(label) & (chances > 0)
        facts["worth"][:, at] = np.where(known, weights * facts["impressions"] * chances, 0)
        np.divide(label, chances * outcome.unit, out=facts["targets"][:, at], where=known)
    return facts


def check_outcomes(data: DataSettings, keep_negatives: float = 1.0) -> None:
    """Refuse settings of outcomes that do not fit together."""
    labels = data.labels
    for name, outcome in labels.items():
        key, chain = f"data.outcomes.{name}", [name]
        if outcome.positive and (outcome.kind == "amount" or data.impressions):
            raise DeepcrossError(
                f"The label {name!r} holds numbers to add up, so no value of it is the positive "
                "one.\nLeave the setting `positive` out."
            )
        while (before := labels[chain[-1]].after) is not None:
            if before not in labels:
                raise DeepcrossError(
                    f"data.outcomes.{chain[-1]}.after is {before!r}, which is no label. "
                    + suggest(before, labels)
                )
            if before in chain or labels[before].kind != "binary":
                raise DeepcrossError(
                    f"{key} cannot come after {before!r}.\nName a binary outcome that comes first."
                )
            chain.append(before)
    plain = [outcome.kind for outcome in labels.values()] == ["binary"]
    for key, refused in (
        ("training.keep_negatives", keep_negatives < 1 and (not plain or data.impressions)),
        ("data.negatives_kept", data.negatives_kept < 1 and not plain),
    ):
        if refused:
            raise DeepcrossError(
                f"{key} suits one yes-or-no label, and would bias these outcomes.\nLeave it out. "
                "For a log that was down-sampled, give the kept rows their data.weight."
            )


class Moments:
    """The mean, the spread and the largest of each outcome's targets."""

    def __init__(self, outcomes: int) -> None:
        self._sums, self._top = np.zeros((5, outcomes)), np.zeros(outcomes)

    def add(self, facts: np.ndarray) -> None:
        targets, worth = (facts[name].astype(np.float64) for name in ("targets", "worth"))
        # A row of n impressions varies n times less than one does.
        squared = worth * worth / np.where(facts["weight"], facts["weight"], 1)[:, None]
        terms = worth, worth * targets, squared, squared * targets, squared * targets**2
        self._sums += np.sum(terms, axis=1)
        self._top = np.maximum(self._top, np.where(worth, targets, 0).max(axis=0))

    def merge(self, other: "Moments") -> None:
        self._sums += other._sums
        self._top = np.maximum(self._top, other._top)

    def scaled(self, outcomes: Sequence[Outcome], counted: bool) -> list[Outcome]:
        """The outcomes with their units, dispersions and emphases."""
        worth, total, *squares = self._sums
        for outcome, some in zip(outcomes, total, strict=True):
            if not some and (counted or outcome.kind == "amount" or outcome.after is not None):
                raise DeepcrossError(
                    f"The label {outcome.name!r} is 0 or blank in every sound row.\n"
                    "Training needs rows in which it is more."
                )
        amounts = np.array([outcome.kind == "amount" for outcome in outcomes])
        means = total / worth.clip(1e-30)
        units = np.where(amounts, np.minimum(HEADROOM * self._top, means / RAREST), 1)
        rates = (means / units).clip(1e-9, 1 - 1e-9)
        variances = (squares[2] - 2 * means * squares[1] + means**2 * squares[0]) / units**2
        dispersions = variances / (worth * rates * (1 - rates)).clip(1e-30)
        # A constant amount has no spread, and no count is steadier than coin tosses.
        dispersions = np.where(
            amounts | counted, dispersions.clip(np.where(amounts, rates / 1e3, 1)), 1
        )
        told = (worth * rates * (1 - rates) / dispersions).clip(1e-30)
        emphases = (told.max() / told) ** BALANCE / dispersions
        return [
            replace(outcome, unit=unit, dispersion=dispersion, emphasis=emphasis)
            for outcome, (unit, dispersion, emphasis) in zip(
                outcomes, np.transpose([units, dispersions, emphases]).tolist(), strict=True
            )
        ]


def as_tosses(facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates and weights, [rows, outcomes], that vary as coin tosses do. For tests on a sample.

    Amounts are capped, so that no one row decides, and scaled to lie between 0 and 1.
    """
    rates, weights = facts["targets"].copy(), facts["worth"].copy()
    for rate, weight in zip(rates.T, weights.T, strict=True):
        if (np.isin(rate, (0, 1)).all() and (facts["impressions"] == 1).all()) or not weight @ rate:
            continue
        if (facts["impressions"] == 1).all() or rate.max() > 1:
            rate[:] = (rate / np.quantile(rate[rate > 0], 0.95)).clip(max=1)
        mean = np.average(rate, weights=weight)
        spread = np.square(weight * (rate - mean), dtype=np.float64).sum()
        weight *= weight.sum() * mean * (1 - mean) / spread if spread else 0
    return rates, weights
