"""The metrics of some scored rows for each outcome, beside those of any baseline."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepcross.metrics import AmountScoreboard, PairedAmountScoreboard, PairedScoreboard, Scoreboard
from deepcross.metrics.groups import TOP
from deepcross.metrics.scoreboard import OF_RANKING
from deepcross.scoring.outcomes import Outcome

SINGLE = {"binary": Scoreboard, "amount": AmountScoreboard}
PAIRED = {"binary": PairedScoreboard, "amount": PairedAmountScoreboard}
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
        self._compared = compared
        self._boards: dict[str, Any] = {
            o.name: (PAIRED if o.name in compared else SINGLE)[o.kind](top) for o in outcomes
        }
        if grouped:
            # A log without rows still reports its groups' metrics, as undefined.
            none = np.empty((0, len(outcomes)))
            self.add(Scored(none, none, groups=np.empty(0), baseline=none))

    def add(self, scored: Scored) -> None:
        for at, (name, board) in enumerate(self._boards.items()):
            rows = scored.of(at)
            scores = (
                [rows.predictions, rows.baseline] if name in self._compared else [rows.predictions]
            )
            board.add(rows.labels, *scores, rows.weights, rows.groups, impressions=rows.impressions)

    def result(self, ranking_only: bool = False) -> dict[str, Any]:
        """The first outcome's metrics, and each one's under `outcomes`.

        `ranking_only` says that the baseline's scores tell only the order of the rows.
        """
        return with_first(
            {
                name: _beside_baseline(board, ranking_only)
                if name in self._compared
                else board.figures(intervals=True)
                for name, board in self._boards.items()
            }
        )


def with_first(each: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return next(iter(each.values())) | {"outcomes": each}


def is_worse(metric: str, gap: Mapping[str, Any]) -> bool:
    """Whether one entry of a comparison shows the model behind the baseline, beyond noise."""
    return bool(gap["significant"]) and (gap["difference"] < 0) == (metric in OF_RANKING)


def _beside_baseline(board: Any, ranking_only: bool) -> dict[str, Any]:
    result = board.model.figures(intervals=True)
    for key, metrics in (("baseline", board.baseline.figures()), ("comparison", board.figures())):
        left_out = OF_PROBABILITIES if ranking_only else ()
        result[key] = {name: value for name, value in metrics.items() if name not in left_out}
    return result
