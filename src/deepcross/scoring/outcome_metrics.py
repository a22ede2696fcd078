"""The metrics of some scored rows for each outcome, beside those of any baseline."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepcross.metrics.groups import TOP
from deepcross.metrics.scoreboard import BASELINE, OF_RANKING
from deepcross.scoring.outcomes import Outcome

OF_PROBABILITIES = ("log_loss", "normalized_entropy", "calibration_ratio")


class Scored(NamedTuple):
    """`labels`, `predictions` and `baseline` are [rows, outcomes]. An unknown label is NaN."""

    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray | None = None
    impressions: np.ndarray | None = None
    groups: np.ndarray | None = None
    baseline: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Scored":
        parts: list[Any] = [part if part is None else part[rows] for part in self]
        return Scored(*parts)

    def of(self, outcome: int) -> "Scored":
        """The rows where one outcome is known, with its column alone."""
        parts: list[Any] = [part[:, outcome] if np.ndim(part) == 2 else part for part in self]  # type: ignore[index,arg-type]
        known = ~np.isnan(parts[0])
        return Scored(*parts) if known.all() else Scored(*parts).take(known)


class OutcomeMetrics:
    """`compared` names the outcomes that have a baseline. `grouped` rows come with groups.

    `top` is NDCG's cut-off.
    """

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        compared: Container[str] = (),
        grouped: bool = False,
        top: int = TOP,
    ) -> None:
        self._compared, self._boards = compared, {o.name: o.scoreboard(top) for o in outcomes}
        if grouped:
            # A log without rows still reports its groups' metrics, as undefined.
            none = np.empty((0, len(outcomes)))
            self.add(Scored(none, none, groups=np.empty(0), baseline=none))

    def add(self, scored: Scored) -> None:
        for at, (name, board) in enumerate(self._boards.items()):
            labels, scores, weights, shown, groups, other = scored.of(at)
            other = other if name in self._compared else None
            board.add(labels, scores, weights, groups, impressions=shown, baseline=other)

    def result(self, ranking_only: bool = False) -> dict[str, Any]:
        """The first outcome's metrics, and each one's under `outcomes`.

        `ranking_only` says that the baseline's scores tell only the order of the rows.
        """
        each, left_out = {}, OF_PROBABILITIES if ranking_only else ()
        for name, board in self._boards.items():
            each[name] = board.metrics(intervals=True)
            if name in self._compared:
                sides = {"baseline": board.metrics(side=BASELINE), "comparison": board.comparison()}
                for key, found in sides.items():
                    each[name][key] = {k: value for k, value in found.items() if k not in left_out}
        return with_first(each)


def with_first(each: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return next(iter(each.values())) | {"outcomes": each}


def is_worse(metric: str, gap: Mapping[str, Any]) -> bool:
    """Whether one entry of a comparison shows the model behind the baseline, beyond noise."""
    return bool(gap["significant"]) and (gap["difference"] < 0) == (metric in OF_RANKING)
