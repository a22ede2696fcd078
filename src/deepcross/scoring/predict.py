"""The one way from raw rows to predictions: read batches, add the constants, and score each."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from deepcross.data.batch import Batch, RowError
from deepcross.data.names import respell
from deepcross.data.source import Data, Source
from deepcross.errors import DeepcrossError
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.threads import mapped

CONTEXT = "the context"


def predict(scorer: Scorer, data: Data, context: Mapping[str, Any]) -> Scores:
    """The scores of all the rows. `context`, from `used_context`, holds what they share."""
    if quick := scorer.shortcut(data, context):
        return quick
    parts, unfamiliar = [np.empty((0, 1), np.float32)], np.zeros((len(scorer.columns), 2))
    for _, scores in Stream(scorer, data, {**context, **scorer.constants}):
        parts.append(scores.predictions)
        unfamiliar += scores.unfamiliar
    return Scores(np.concatenate(parts), unfamiliar)


class Stream:
    """Data for a model. Iterating gives each batch, as it was read, with its scores.

    `constants` stand for columns that the data then need not have. `also` names further columns
    that it must have, such as the label.
    """

    def __init__(
        self, scorer: Scorer, data: Data, constants: Mapping[str, Any], also: Sequence[str] = ()
    ) -> None:
        self.scorer, self.constants = scorer, constants
        self.settings = settings = scorer.reading or scorer.manifest.data
        needed = [name for name in scorer.columns if name not in constants]
        self.columns = list(dict.fromkeys([*needed, *also]))
        form = ("delimiter", "encoding", "columns")
        self.source = Source(
            data,
            settings,
            expect=self.columns,
            beside=[name for name in also if name not in scorer.columns],
            optional=[settings.weight] if settings.weight else [],
            saved=all(getattr(settings, k) == getattr(scorer.manifest.data, k) for k in form),
        )

    def __iter__(self) -> Iterator[tuple[Batch, Scores]]:
        # The constants are read once, as any row is, and then copied to each row.
        if names := list(self.constants):
            shared = next(Source([self.constants], self.settings, expect=names).batches(names))

        def scored(batch: Batch) -> tuple[Batch, Scores]:
            copies = shared.take(np.zeros(len(batch), np.int32)).columns if names else {}
            with as_trained(batch, names):
                return batch, self.scorer.score(batch.with_columns(copies))

        return mapped(scored, self.source.batches(self.columns))


def used_context(scorer: Scorer, context: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a context that the model uses, under its own spelling of their names."""
    if not isinstance(context, Mapping):
        raise DeepcrossError(
            f"The context is of type {type(context).__name__}.\n"
            "Give it as a dict from column name to value."
        )
    if context.keys() <= (known := set(scorer.columns)):
        return dict(context)
    named = zip(respell(list(map(str, context)), known), context.values(), strict=True)
    return {name: value for name, value in named if name in known}


@contextmanager
def as_trained(batch: Batch, shared: Container[str] = ()) -> Iterator[None]:
    """Word a fault in the batch for a model whose columns are settled. `shared` is the context."""
    try:
        yield
    except RowError as error:
        where = CONTEXT if error.column in shared else batch.place(int(error.rows[0]))
        raise DeepcrossError(f"{where}: {error.fault}") from None
