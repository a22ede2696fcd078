"""From raw rows to predictions: read the rows in batches, and score each batch by the plan."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.source import Data, Passes
from deepcross.runtime.progress import tracked
from deepcross.runtime.threads import mapped_between_waits
from deepcross.scoring.drift import Watch
from deepcross.scoring.objects import Cells
from deepcross.scoring.plan import Plan
from deepcross.scoring.scorer import Scorer, Scores

EAGER = Passes(eager=True)


def predict(
    scorer: Scorer, data: Data, context: Mapping[str, Any], watch: Watch | None = None
) -> Scores:
    """The scores of all the rows. `context`, from `used_context`, holds what they share."""
    plan = Plan(scorer, context)
    runs = [np.empty((0, len(scorer.manifest.outcomes)), np.float32)]
    anomalies = np.zeros_like(scorer.anomaly_rates)
    for cells, scores in scored(plan, data):
        runs.append(scores.predictions)
        anomalies += scores.anomalies
        if watch:
            watch.add(cells, scores, plan.from_context)
    return Scores(np.concatenate(runs), anomalies)


def scored(plan: Plan, data: Data) -> Iterable[tuple[Cells, Scores]]:
    """Batches of the rows, each with its scores."""
    rows = plan.gather(data)
    return Stream(plan, data) if rows is None else [(rows, plan.score(rows))]


class Stream:
    """Data for a model. Iterating gives each batch, as it was read, with its scores.

    The `optional` columns are read too, if the data has them.
    """

    def __init__(
        self, plan: Plan, data: Data, passes: Passes = EAGER, optional: Sequence[str] = ()
    ) -> None:
        self.plan, self.scorer = plan, plan.scorer
        self.source = plan.open(data, passes, optional)
        present = [name for name in optional if name in self.source.columns]
        self.columns = list(dict.fromkeys([*plan.columns, *present]))
        self.watch = Watch(plan.scorer, plan.from_context)

    def batches(self) -> Iterator[Batch]:
        """The rows, not yet scored."""
        return self.plan.in_lists(self.plan.with_events(self.source.batches(self.columns)))

    def __iter__(self) -> Iterator[tuple[Batch, Scores]]:
        pairs = mapped_between_waits(
            lambda batch: (batch, self.plan.score(batch)), self.batches(), self.source.own.waiting
        )
        return tracked(pairs, "scoring", unit="rows", size=lambda pair: len(pair[0]))

    def watched(self) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch with its predictions, and after the last, any warning of drift."""
        for batch, scores in self:
            self.watch.add(batch, scores)
            yield batch, scores.predictions
        self.watch.warn()
