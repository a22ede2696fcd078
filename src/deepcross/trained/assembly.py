"""The forward pass of a trained model: combine each row's parts, and run the network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from deepcross.data.batch import Batch
from deepcross.data.groups import chunks
from deepcross.data.readers.records import Objects
from deepcross.features.anomalies import STATES
from deepcross.features.encoded import Encoded, picked
from deepcross.features.layout import InputLayout
from deepcross.features.pipeline import Pipeline
from deepcross.scoring.scorer import Shared, names_of
from deepcross.trained.network import Network
from deepcross.trained.parts import Part, Prepared

MOST_PARTS = 64
KEPT_NUMBERS = 2**26
"""A table's vectors are cached if they hold no more than this many floats."""


class Assembly:
    """`Scorer.prepare` and `Scorer.combine` for a model in torch. Threads may share it."""

    def __init__(
        self,
        pipeline: Pipeline,
        layout: InputLayout,
        tables: Sequence[Tensor],
        network: Network,
        chunk: int,
    ) -> None:
        self._lists = lists = pipeline.lists
        self._listed = np.array(lists.places, int) + layout.width - len(lists.contents.numbers)
        """The indices in the network's input of the numbers that list features are made from."""
        with torch.inference_mode():
            if (linear := network.first_linear()) and lists.spec:
                # Further outputs copy those numbers, so the sum of the parts also gathers them.
                copies = torch.arange(len(linear.weight))[:, None] == torch.tensor(self._listed)
                self._list_weight = linear.weight[: layout.width][-len(lists.added) :].contiguous()
                linear = replace(linear, weight=torch.cat([linear.weight, copies], 1))
        self._network, self._linear, self._chunk = network, linear, chunk
        self._columns = tuple(pipeline.columns.by_name)

        @lru_cache(MOST_PARTS)
        def part(names: tuple[str, ...], last: bool, projected: bool = True) -> Part:
            return Part(names, last, pipeline, layout, tables, linear if projected else None)

        self._part = part

    @torch.inference_mode()
    def prepare(self, cells: Batch | Objects, count: int) -> Prepared:
        part = self._part(names_of(cells), False)
        own = part.encoded(cells, count)
        width = self._linear.weight.shape[1] if self._linear else len(part.places)
        too_large = count * width > KEPT_NUMBERS
        kind = np.float16 if too_large else np.float32
        anomalies = part.drift.each(own).transpose(2, 0, 1).astype(kind, "C")
        values = {name: own.values[name] for name in part.matched & own.values.keys()}
        rows = part.finished(own)
        vectors: Tensor | Encoded
        if too_large:
            vectors = rows[:].row_major()
        elif count == 1:
            vectors = part.vector(rows)
        else:
            pieces = (part.completed(rows[at]) for at, _ in chunks(count, self._chunk))
            vectors = torch.cat([*map(part.vectors, pieces)])
        return Prepared(part, part.crossed_codes(own), values, anomalies, vectors)

    @torch.inference_mode()
    def combine(
        self, cells: Batch | Objects, shared: Sequence[Shared], count: int, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and each column's counts of missing, unseen and out-of-range values."""
        part = self._part(names_of(cells), True)
        rows, anomalies = part.encoded(cells, count), np.zeros((len(STATES), len(self._columns)))
        if len(part.columns):
            anomalies[:, part.columns] = part.drift.each(rows).sum(axis=2)
        values = dict(rows.values)
        for prepared, picks in shared:
            found = prepared.anomalies.take(picks, axis=0)
            sums = (
                np.einsum("rsc->sc", found, dtype=np.float32)
                if len(picks) > 1
                else found[0] * np.float32(count)
            )
            anomalies[:, prepared.part.columns] = sums
            for name, theirs in prepared.values.items():
                values[name] = picked(theirs, np.broadcast_to(picks, count).copy())
        rows = part.finished(Encoded(rows.codes, rows.bags, rows.numbers, values))
        return self._logits(part, rows, shared, starts), anomalies.T

    @torch.inference_mode()
    def logits(self, rows: Encoded, starts: np.ndarray) -> np.ndarray:
        """The logits of rows that are encoded already."""
        return self._logits(self._part(self._columns, True), rows, (), starts)

    def inputs(self, rows: Encoded, starts: np.ndarray) -> Iterator[Tensor]:
        """The network's input for rows that are encoded already, in chunks."""
        part = self._part(self._columns, True, False)
        for chunk, own in self._chunks(len(rows), starts):
            yield self._with_lists(part.vectors(part.completed(rows[chunk])), own)

    def _logits(
        self, part: Part, rows: Encoded, shared: Sequence[Shared], starts: np.ndarray
    ) -> np.ndarray:
        parts, logits = [part, *(prepared.part for prepared, _ in shared)], []
        rows = part.completed(rows, shared)
        for chunk, own in self._chunks(len(rows), starts):
            others = [(each, picks[chunk] if len(picks) > 1 else picks) for each, picks in shared]
            vectors = [part.vectors(rows[chunk])]
            vectors += [prepared.vectors_at(picks) for prepared, picks in others]
            logits.append(self._forward(parts, vectors, own).numpy())
        return np.concatenate(logits)

    def _forward(
        self, parts: Sequence[Part], vectors: Sequence[Tensor], starts: np.ndarray
    ) -> Tensor:
        """A vector of one row is broadcast to all rows."""
        first, *others = vectors
        if self._linear:
            common = [vector for vector in others if len(vector) == 1]
            for vector in (vector for vector in others if len(vector) > 1):
                first += vector
            if common:
                first += sum(common[1:], common[0])
            if self._lists.spec:
                width = self._list_weight.shape[1]
                added = torch.from_numpy(self._lists.of(first.numpy()[:, width:], starts))
                first = first[:, :width].addmm_(added, self._list_weight)
            return self._linear.rest(first)
        if not others:
            return self._network(self._with_lists(first, starts))
        order = torch.from_numpy(np.concatenate([part.places for part in parts]).argsort())
        x = torch.cat([vector.expand(len(first), -1) for vector in vectors], 1)
        return self._network(self._with_lists(x.index_select(1, order), starts))

    def _with_lists(self, x: Tensor, starts: np.ndarray) -> Tensor:
        if not self._lists.spec:
            return x
        added = self._lists.of(x.numpy()[:, self._listed], starts)
        return torch.cat([x, torch.from_numpy(added)], 1)

    def _chunks(self, count: int, starts: np.ndarray) -> list[tuple[slice, np.ndarray]]:
        if count <= self._chunk:
            return [(slice(0, count), starts)]
        return chunks(count, self._chunk, starts if self._lists.spec else None)
