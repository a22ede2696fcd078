"""Per-row explanations: the logit as a base value plus a Shapley value for each column.

The network's input moves from the average row's to the row's own, one column at a time, and each
column is credited with the change in the logit. Averaging over a few permutations and their
reverses (antithetic sampling) estimates Shapley values, exactly if columns interact only in pairs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from deepcross.analysis.average import average_input
from deepcross.analysis.swaps import effects
from deepcross.data.batch import Batch
from deepcross.data.source import ONCE, Data
from deepcross.data.spelling import plain, spell
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import Stream
from deepcross.trained.scorer import TorchScorer

STEPS = 200
"""About how many times the network is run for a row, if that gives two orders or more."""
MOST_ORDERS = 16


def explained_rows(trained: TorchScorer, data: Data) -> Iterator[dict[str, Any]]:
    """Each row's `base`, `contributions` and `values`. With several outcomes, also `outcomes`."""
    stream = Stream(Plan(trained), data, ONCE)
    outcomes, paths = trained.manifest.outcomes, Paths(trained)
    for batch in stream.batches():
        # Scoring the rows first gives the same errors and drift warnings as `predict`.
        stream.watch.add(batch, stream.plan.score(batch))
        constants = {
            name: pa.repeat(value, len(batch)) for name, value in trained.constants.items()
        }
        batch = batch.with_columns(constants)
        inputs = trained.network_inputs(trained.pipeline.encoder(batch), trained.list_starts(batch))
        found = (row for x in inputs for part in x.split(paths.rows) for row in paths.shares(part))
        for (bases, shares), values in zip(found, _values(batch, trained.columns), strict=True):
            each = {
                outcome.name: {
                    "base": base,
                    "contributions": dict(zip(trained.columns, own, strict=True)),
                }
                for outcome, base, own in zip(outcomes, bases, shares.T.tolist(), strict=True)
            }
            yield (
                each[outcomes[0].name]
                | {"values": values}
                | ({"outcomes": each} if outcomes[1:] else {})
            )
    stream.watch.warn()


class Paths:
    """The permutations of the columns. Every row uses the same ones."""

    @torch.inference_mode()
    def __init__(self, trained: TorchScorer) -> None:
        self._trained, self._average = trained, average_input(trained)
        count, random = len(trained.columns), np.random.default_rng(0)
        pairs = np.clip(STEPS // count, 2, MOST_ORDERS) // 2
        turns = np.array([random.permutation(count) for _ in range(pairs)])
        self._turns = np.vstack([turns, count - 1 - turns])
        """[orders, columns]: the step at which each column is switched on."""
        number = {name: at for at, name in enumerate(trained.columns)}
        sources = [[number[name] for name in names] for names in trained.layout.sources()]
        # A cross or a match is switched on with the last of its columns.
        # A list's length is made from none, so it counts in the base.
        comes = [self._turns[:, at].max(1, initial=-1) for at in sources]
        self._comes = torch.from_numpy(np.array(comes).T)
        self.rows = max(1, trained.chunk // count)
        """How many rows to give `shares` at once."""
        self._base = self._effects(self._average[None])

    @torch.inference_mode()
    def shares(self, x: torch.Tensor) -> Iterator[tuple[list[float], np.ndarray]]:
        """Each row's base for each outcome, and its Shapley values as [columns, outcomes]."""
        count, ways, bases = self._turns.shape[1], [], self._base.repeat(len(x), axis=0)
        if self._trained.group:
            bases = self._effects(torch.where(self._comes[0] < 0, x, self._average))
        for turns, comes in zip(self._turns, self._comes, strict=True):
            levels = [bases[:, None]]
            for steps in torch.arange(count).split(self._trained.chunk):
                mixed = torch.where(comes <= steps[:, None], x[:, None], self._average)
                levels.append(self._effects(mixed.flatten(0, 1)).reshape(len(x), len(steps), -1))
            ways.append(np.diff(np.hstack(levels), axis=1)[:, turns])
        return zip(bases.tolist(), np.mean(ways, axis=0), strict=True)

    def _effects(self, x: torch.Tensor) -> np.ndarray:
        return effects(self._trained.manifest.outcomes, self._trained.network(x).numpy())


def _values(batch: Batch, names: list[str]) -> Iterator[dict[str, str | None]]:
    """Each row's cells as they were given, as text."""
    cells = pa.table({name: spell(plain(batch.columns[name])) for name in names})
    for part in cells.to_batches(256):
        yield from ({name: cell or None for name, cell in row.items()} for row in part.to_pylist())
