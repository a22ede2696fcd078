"""The one way from raw rows to predictions: read them in runs, and score each with the context."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.ids import Unusual
from deepcross.data.joined import Joined
from deepcross.data.source import NOWHERE, Data, Elsewhere, Passes
from deepcross.runtime.progress import tracked
from deepcross.runtime.threads import mapped_between_waits
from deepcross.scoring.drift import Cells, Watch
from deepcross.scoring.objects import Context, Gathered
from deepcross.scoring.scorer import Scorer, Scores, as_trained

EAGER = Passes(eager=True)


def predict(
    scorer: Scorer, data: Data, context: Mapping[str, Any], watch: Watch | None = None
) -> Scores:
    """The scores of all the rows. `context`, from `used_context`, holds what they share."""
    shared = Context.of(scorer, context)
    runs = [np.empty((0, len(scorer.manifest.outcomes)), np.float32)]
    unfamiliar = np.zeros_like(scorer.unfamiliar)
    for cells, scores in scored(scorer, data, shared):
        runs.append(scores.predictions)
        unfamiliar += scores.unfamiliar
        if watch:
            watch.add(cells, scores, shared.names)
    return Scores(np.concatenate(runs), unfamiliar)


def scored(
    scorer: Scorer, data: Data, context: Context, also: Sequence[str] = ()
) -> Iterable[tuple[Cells, Scores]]:
    """Runs of the rows, each with its scores. `also` names further columns that they must have."""
    needed = [name for name in scorer.columns if name not in context.names]
    try:
        rows = Gathered.of(scorer, data, list(dict.fromkeys([*needed, *also])), context)
    except Unusual:
        return Stream(scorer, data, context, also)
    shared = [*context.shared, *rows.from_tables(needed)]
    with as_trained():
        return [(rows, scorer.combine(rows.own(needed), shared, rows.count))]


class Stream:
    """Data for a model. Iterating gives each batch, as it was read, with its scores.

    `constants` stand for columns that the data then need not have. `also` names further columns
    that it must have, such as the label, and `optional` those that it may have.
    """

    def __init__(
        self,
        scorer: Scorer,
        data: Data,
        constants: Mapping[str, Any] | Context,
        also: Sequence[str] = (),
        passes: Passes = EAGER,
        optional: Sequence[str] = (),
    ) -> None:
        self.scorer = scorer
        self.settings = scorer.reading or scorer.manifest.data
        self._context = constants if isinstance(constants, Context) else Context(scorer, constants)
        self.constants = self._context.names
        needed = [name for name in scorer.columns if name not in self.constants]
        self.columns = list(dict.fromkeys([*needed, *also]))
        self.source = opened(scorer, data, self.columns, optional, passes, self._context.elsewhere)
        # An empty list has every column that is asked of it.
        if not isinstance(data, list | tuple) or data:
            self._context.refuse_shared(scorer, self.source.own.columns)

    def __iter__(self) -> Iterator[tuple[Batch, Scores]]:
        def scored(batch: Batch) -> tuple[Batch, Scores]:
            with as_trained(batch):
                return batch, self.scorer.score(batch, self._context.shared, self.constants)

        pairs = mapped_between_waits(
            scored, self.source.batches(self.columns), self.source.own.waiting
        )
        return tracked(pairs, "scoring", unit="rows", size=lambda pair: len(pair[0]))


def opened(
    scorer: Scorer,
    data: Data,
    expect: Sequence[str],
    optional: Sequence[str],
    passes: Passes,
    elsewhere: Elsewhere = NOWHERE,
) -> Joined:
    settings, form = scorer.reading or scorer.manifest.data, ("delimiter", "encoding", "columns")
    return Joined(
        data,
        settings,
        scorer.known_joins,
        expect=expect,
        optional=optional,
        beside=[name for name in expect if name not in scorer.by_name],
        saved=all(getattr(settings, k) == getattr(scorer.manifest.data, k) for k in form),
        passes=passes,
        elsewhere=elsewhere,
    )


def watched(stream: Stream, watch: Watch | None = None) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each batch with its predictions, and after the last, any warning."""
    watch = watch or Watch(stream.scorer, stream.constants)
    for batch, scores in stream:
        watch.add(batch, scores)
        yield batch, scores.predictions
    watch.warn()
