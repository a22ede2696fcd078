"""The one way from raw rows to predictions: read batches, add the constants, and score each."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np

from deepcross.data.batch import Batch, RowError
from deepcross.data.joined import Joined, Joins
from deepcross.data.names import name_key, respell
from deepcross.data.source import Data, Passes
from deepcross.errors import DeepcrossError
from deepcross.progress import tracked
from deepcross.scoring.drift import Cells, Watch
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.threads import mapped_between_waits

CONTEXT = "the context"
EAGER = Passes(eager=True)


def predict(
    scorer: Scorer, data: Data, context: Mapping[str, Any], watch: Watch | None = None
) -> Scores:
    """The scores of all the rows. `context`, from `used_context`, holds what they share."""
    if not scorer.joins.tables and (quick := scorer.shortcut(data, context)):
        if watch:
            watch.add(cast(Cells, data), quick)
        return quick
    parts = [np.empty((0, len(scorer.manifest.outcomes)), np.float32)]
    unfamiliar = np.zeros_like(scorer.unfamiliar)
    for batch, scores in Stream(scorer, data, {**context, **scorer.constants}):
        parts.append(scores.predictions)
        unfamiliar += scores.unfamiliar
        if watch:
            watch.add(batch, scores)
    return Scores(np.concatenate(parts), unfamiliar)


class Stream:
    """Data for a model. Iterating gives each batch, as it was read, with its scores.

    `constants` stand for columns that the data then need not have. `also` names further columns
    that it must have, such as the label, and `optional` those that it may have.
    """

    def __init__(
        self,
        scorer: Scorer,
        data: Data,
        constants: Mapping[str, Any],
        also: Sequence[str] = (),
        passes: Passes = EAGER,
        optional: Sequence[str] = (),
    ) -> None:
        self.scorer = scorer
        self.settings = settings = scorer.reading or scorer.manifest.data
        self._shared = shared_row(scorer, constants)
        self.constants = list(self._shared.columns)
        needed = [name for name in scorer.columns if name not in self.constants]
        self.columns = list(dict.fromkeys([*needed, *also]))
        form = ("delimiter", "encoding", "columns")
        self.source = Joined(
            data,
            settings,
            joins_of(scorer),
            expect=self.columns,
            beside=[name for name in also if name not in scorer.columns],
            optional=optional,
            saved=all(getattr(settings, k) == getattr(scorer.manifest.data, k) for k in form),
            passes=passes,
        )

    def __iter__(self) -> Iterator[tuple[Batch, Scores]]:
        def scored(batch: Batch) -> tuple[Batch, Scores]:
            whole = batch
            if self.constants:
                whole = batch.with_batch(self._shared.take(np.zeros(len(batch), np.int32)))
            with as_trained(whole, self.constants):
                return batch, self.scorer.score(whole)

        parts = mapped_between_waits(
            scored, self.source.batches(self.columns), self.source.own.waiting
        )
        return tracked(parts, "scoring", unit="rows", size=lambda part: len(part[0]))


def joins_of(scorer: Scorer) -> Joins:
    return replace(scorer.joins, trained=scorer.manifest.joins)


def shared_row(scorer: Scorer, values: Mapping[str, Any]) -> Batch:
    """One row of the model's columns: those among `values`, and those that its keys bring."""
    if not values:
        return Batch({})
    known, tables = set(map(name_key, values)), []
    for table in scorer.joins.tables:
        if name_key(table.key) in known:
            tables.append(table)
            known |= set(map(name_key, table.names))
    # A value that is given wins over its table's, as it does over a row's.
    joins = replace(scorer.joins, tables=tables, offered=True)
    names = [name for name in scorer.columns if name_key(name) in known]
    source = Joined([values], scorer.manifest.data, joins, expect=names, name=CONTEXT)
    return Batch.concat(source.batches(names)) if names else Batch({})


def used_context(scorer: Scorer, context: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a context that the model uses, under its own spelling of their names."""
    if not isinstance(context, Mapping):
        raise DeepcrossError(
            f"The context is of type {type(context).__name__}.\n"
            "Give it as a dict from column name to value."
        )
    if context.keys() <= (known := {*scorer.columns, *(t.key for t in scorer.joins.tables)}):
        return dict(context)
    named = zip(respell(list(map(str, context)), known), context.values(), strict=True)
    return {name: value for name, value in named if name in known}


def watched(stream: Stream, watch: Watch | None = None) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each batch with its predictions, and after the last, any warning."""
    watch = watch or Watch(stream.scorer, stream.constants)
    for batch, scores in stream:
        watch.add(batch, scores)
        yield batch, scores.predictions
    watch.warn()


@contextmanager
def as_trained(batch: Batch, shared: Container[str] = ()) -> Iterator[None]:
    """Word a fault in the batch for a model whose columns are settled. `shared` is the context."""
    try:
        yield
    except RowError as error:
        own = error.column in batch.links or error.column not in shared
        where = batch.place(int(error.rows[0]), error.column) if own else CONTEXT
        raise DeepcrossError(f"{where}: {error.fault}") from None
