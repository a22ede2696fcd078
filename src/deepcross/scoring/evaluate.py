"""How good a model's predictions are on labelled rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from deepcross.data import values
from deepcross.data.source import Data, Passes
from deepcross.errors import DeepcrossError
from deepcross.metrics.groups import MOST_TOP
from deepcross.scoring.baselines import baseline_of
from deepcross.scoring.grouping import Breakdown, Numbering
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.outcome_metrics import OutcomeMetrics, Scored, is_worse
from deepcross.scoring.rank import checked_top
from deepcross.scoring.scorer import Scorer, as_trained


class Evaluation:
    """The arguments are `Model.evaluate`'s. With `again`, the `rows` can be read once more."""

    def __init__(
        self,
        scorer: Scorer,
        data: Data,
        *,
        group: str | None,
        baseline: Scorer | None,
        column: str | None,
        by: str | Sequence[str] | None = None,
        top: int | None = None,
        again: bool = False,
    ) -> None:
        group = scorer.group if group is None else group
        for key, name in (("group", group), ("baseline_column", column)):
            if not isinstance(name, str | None):
                raise DeepcrossError(f"{key} is {name!r}, but must be the name of one column.")
        names: Sequence[Any] = by if isinstance(by, list | tuple) else [] if by is None else [by]
        if not all(isinstance(name, str) for name in names):
            raise DeepcrossError(
                f"by is {by!r}, but must be the name of a column, or a list of names."
            )
        self._group, self._top = group, _cut_off(top, group)
        self._baseline, self._other = baseline, baseline_of(scorer, baseline, column)
        also = [*filter(None, [group, self._other.group, *names]), *self._other.columns]
        self._by = [name for name in dict.fromkeys(names) if name]
        self.rows = Labelled(scorer, data, also, Passes(again=again, hashed=True))
        self.rows.plan.group = scorer.group or self._other.group

    def result(self, observe: Callable[[Scored], None] = lambda _: None) -> dict[str, Any]:
        """The metrics. `observe` sees each batch of scored rows."""
        scorer, other, group, groups = self.rows.scorer, self._other, self._group, Numbering()
        outcomes = scorer.manifest.outcomes
        metrics = partial(OutcomeMetrics, outcomes, other.outcomes, bool(group), self._top)
        whole, breakdowns = metrics(), [Breakdown(scorer, name, metrics) for name in self._by]
        for batch, rows in self.rows.scored():
            with as_trained():
                numbers = groups(values.ids(batch, group)) if group else None
                rows = rows._replace(groups=numbers, baseline=other(batch))
                for breakdown in breakdowns:
                    breakdown.add(batch, rows)
            whole.add(rows)
            observe(rows)

        self.rows.warn_if_learned(self._baseline)
        result = whole.result(other.ranking_only)
        result |= {"group": group, "top": self._top} if group else {}
        result["moved"] = self.rows.watch.drifted()
        if other.outcomes:
            comparisons = [result["outcomes"][name]["comparison"] for name in other.outcomes]
            result["worse"] = any(is_worse(*gap) for each in comparisons for gap in each.items())
        if breakdowns:
            result["by"] = [part for by in breakdowns for part in by.results(other.ranking_only)]
        return result


def _cut_off(top: Any, group: str | None) -> int:
    checked = checked_top(top, MOST_TOP)
    if top is not None and not group:
        raise DeepcrossError(
            "--top is the cut-off of NDCG, which is measured within groups.\nGive --group COL too."
        )
    return checked
