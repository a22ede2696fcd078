"""Count and target-encoding features of each id."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

from deepcross.features.encoded import Contents, Encoded, InGraph, Number, Wanted
from deepcross.features.stages.base import Stage

EDGE = 1e-6
"""Rates stay this far from 0 and 1."""
SAVED_AS = "tally"
"""The name of the statistics in the weights file, which is public."""
CHUNK = 1024
"""Rows whose features are computed at once: few enough to stay in the CPU cache."""


def logit(rate: Any) -> Any:
    return np.log(rate / (1 - rate))


def smoothed(rows: Any, positives: Any, prior: Any, added: Any) -> Any:
    """The positive rate with additive smoothing: `added` pseudo-rows at the rate `prior`."""
    return ((positives + prior * added) / (rows + added)).clip(EDGE, 1 - EDGE)


@lru_cache(256)
def _for_each(places: tuple[int, ...], strengths: tuple[float, ...]) -> tuple[Any, Any]:
    """Every index paired with every smoothing strength, as [n] and as [n, 1]."""
    added = np.repeat(np.array(strengths, np.float32), len(places))[:, None]
    return np.tile(places, len(strengths)), added


class Counts(Stage):
    """Log counts and smoothed target encodings, from `statistics` [slots, 2 * outcomes].

    Each counted code has a slot, with its rows and positives for each outcome. The spec holds:

    - `priors`: each outcome's base rate.
    - `smoothing`: the strengths with which a field's rate shrinks to the first outcome's prior,
      one feature each. If it is empty, nothing is counted.
    - `cross_smoothing`: the same for a cross, whose prior is the rate of its first field.
    - `scale`: the factor of the log counts. `half_life`: their time decay in seconds, if any.
    - `further`: each other outcome gets one rate, of strength `added`, for the fields at `places`.
    """

    key = "counts"
    statistics: np.ndarray

    def _contents(self) -> Contents:
        fields = self.before.singles
        self.places = [at for at, f in enumerate(fields) if f.counted and self.spec["smoothing"]]
        """Which of the codes are counted: fields of the columns, then crosses."""
        self.starts = np.cumsum([0, *(len(fields[at].rows) for at in self.places)])
        """The offset of each one's slots in `statistics`."""
        self.singles = [fields[at] for at in self.places if not fields[at].crossed]
        self.crosses = [fields[at] for at in self.places if fields[at].crossed]
        self._parents = [self.places.index(cross.crossed[0]) for cross in self.crosses]
        self._further = [
            at for at, place in enumerate(self.places) if place in self.spec["further"]["places"]
        ]
        sources = [
            *self.singles,
            *self.crosses,
            *self.singles * len(self.spec["smoothing"]),
            *self.crosses * len(self.spec["cross_smoothing"]),
            *[fields[self.places[at]] for at in self._further] * (len(self.spec["priors"]) - 1),
        ]
        # A counted cross is never embedded, so its codes are dropped from the output.
        kept = replace(self.before, singles=fields[: len(fields) - len(self.crosses)])
        return kept.plus(numbers=[Number(f.columns) for f in sources])

    def with_statistics(self, statistics: np.ndarray) -> Self:
        stage = type(self)(self.spec, self.before)
        stage.statistics = statistics
        return stage

    def only(self, wanted: Wanted) -> Self:
        """Takes all codes but only the wanted numbers. A cross also needs its first field."""
        fields = self.before.singles
        chosen = {at for at in self.places if wanted(fields[at].columns)}
        chosen |= {first for at in chosen for first in fields[at].crossed[:1]}
        stage = copy(self)
        singles = tuple(replace(field, counted=at in chosen) for at, field in enumerate(fields))
        stage.before = replace(self.before.only(wanted), singles=singles)
        stage.contents = stage._contents()
        stage.starts = self.starts[[*map(self.places.index, stage.places), -1]]
        return stage

    def apply(
        self, rows: Encoded, folds: np.ndarray | None = None, order: Literal["C", "F"] = "C"
    ) -> Encoded:
        """In training, `folds` picks each row's out-of-fold statistics: [slots, folds, ...].

        The memory `order` F is faster to fill, and C is faster to take rows from.
        """
        own, entries = rows.numbers.shape[1], self.statistics.reshape(-1, self.statistics.shape[-1])
        numbers = np.empty((len(rows), len(self.contents.numbers)), np.float32, order)
        numbers[:, :own] = rows.numbers
        for start in range(0, len(rows), CHUNK) if self.places else ():
            chunk = slice(start, start + CHUNK)
            slots = rows.codes[chunk].T[self.places] + self.starts[:-1, None]
            if folds is not None:
                slots = slots * self.statistics.shape[1] + folds[chunk]
            found = entries.take(slots, axis=0).transpose(2, 0, 1).copy()
            numbers[chunk, own:] = np.concatenate(self._features(found)).T
        return Encoded(rows.codes[:, : len(self.contents.singles)], rows.bags, numbers)

    def export(self, rows: InGraph) -> InGraph:
        if not self.places:
            return rows
        graph, kept = rows.codes.graph, range(len(self.contents.singles))
        slots = graph.Transpose(rows.codes.take(self.places) + self.starts[:-1])
        blocks = self._features([graph.Gather(sums, slots) for sums in self.statistics.T])
        numbers = [*rows.numbers, graph.Transpose(graph.joined(blocks, 0))]
        return rows._replace(codes=rows.codes.take(kept), numbers=numbers)

    def _features(self, found: Any) -> list[Any]:
        """Blocks of [n, rows], from each column of `statistics` as [counted fields, rows].

        This runs on arrays and on a graph's values alike. A rate is given as its logit minus that
        of its prior.
        """

        def rates(which: Sequence[int], prior: Any, strengths: Sequence[float]) -> Any:
            # Each ONNX operator adds to a request's time, so one serves all the strengths.
            each, added = _for_each(tuple(which), tuple(strengths))
            return smoothed(rows.take(each, 0), positives.take(each, 0), prior, added)

        singles, crossed = len(self.singles), self.spec["cross_smoothing"]
        rows, positives, prior = found[0], found[1], self.spec["priors"][0]
        own = rates(range(singles), prior, self.spec["smoothing"])
        odds = logit(own)
        blocks = [np.log(rows + 1) * self.spec["scale"], odds - float(logit(prior))]
        if self.crosses:
            parents = _for_each(tuple(self._parents), tuple(crossed))[0]
            theirs = rates(range(singles, len(self.places)), own.take(parents, 0), crossed)
            blocks.append(logit(theirs) - odds.take(parents, 0))
        for at, added in enumerate(self.spec["further"]["added"] if self._further else (), 1):
            rows, positives, prior = found[2 * at], found[2 * at + 1], self.spec["priors"][at]
            blocks.append(logit(rates(self._further, prior, [added])) - float(logit(prior)))
        return blocks

    def saved(self) -> Mapping[str, np.ndarray]:
        return {SAVED_AS: self.statistics}

    @classmethod
    def loaded(cls, spec: Any, before: Contents, read: Callable[[str], Any]) -> Self:
        return cls(spec, before).with_statistics(read(SAVED_AS))
