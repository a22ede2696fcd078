"""How good a model's predictions are on labelled rows."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

from deepcross.data import values
from deepcross.data.source import Data, Passes
from deepcross.errors import DeepcrossError
from deepcross.metrics.groups import MOST_TOP, TOP
from deepcross.scoring.baselines import baseline_of
from deepcross.scoring.grouping import Breakdown, Numbering
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.outcome_metrics import OutcomeMetrics, is_worse
from deepcross.scoring.scorer import Scorer, as_trained


def evaluate(
    scorer: Scorer,
    data: Data,
    *,
    group: str | None,
    by: str | Sequence[str] | None,
    baseline: Scorer | None,
    column: str | None,
    top: int | None = None,
) -> dict[str, Any]:
    group = scorer.group if group is None else group
    for key, name in (("group", group), ("baseline_column", column)):
        if not isinstance(name, str | None):
            raise DeepcrossError(f"{key} is {name!r}, but must be the name of one column.")
    names: Sequence[Any] = by if isinstance(by, list | tuple) else [] if by is None else [by]
    if not all(isinstance(name, str) for name in names):
        raise DeepcrossError(f"by is {by!r}, but must be the name of a column, or a list of names.")
    top = _cut_off(top, group)
    other, groups = baseline_of(scorer, baseline, column), Numbering()
    metrics = partial(OutcomeMetrics, scorer.manifest.outcomes, other.outcomes, bool(group), top)
    whole = metrics()
    breakdowns = [Breakdown(scorer, name, metrics) for name in dict.fromkeys(names) if name]

    also = [*filter(None, [group, other.group, *names]), *other.columns]
    labelled = Labelled(scorer, data, also, Passes(hashed=True))
    labelled.plan.group = scorer.group or other.group
    for batch, rows in labelled.scored():
        with as_trained():
            numbers = groups(values.ids(batch, group)) if group else None
            rows = rows._replace(groups=numbers, baseline=other(batch))
            for breakdown in breakdowns:
                breakdown.add(batch, rows)
        whole.add(rows)

    labelled.warn_if_learned(baseline)
    result = whole.result(other.ranking_only)
    result |= {"group": group, "top": top} if group else {}
    result["moved"] = labelled.watch.moved()
    if other.outcomes:
        comparisons = [result["outcomes"][name]["comparison"] for name in other.outcomes]
        result["worse"] = any(is_worse(*gap) for each in comparisons for gap in each.items())
    if breakdowns:
        result["by"] = [
            found for breakdown in breakdowns for found in breakdown.results(other.ranking_only)
        ]
    return result


def _cut_off(top: Any, group: str | None) -> int:
    if top is None:
        return TOP
    if not isinstance(top, Integral) or isinstance(top, bool) or not 1 <= int(top) <= MOST_TOP:
        raise DeepcrossError(
            f"top is {top!r:.60}, but must be a whole number from 1 to {MOST_TOP:,}."
        )
    if not group:
        raise DeepcrossError(
            "--top is the cut-off of NDCG, which is measured within groups.\nGive --group COL too."
        )
    return int(top)
