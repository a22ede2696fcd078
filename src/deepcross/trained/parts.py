"""The network's input in parts, so that what many rows share is worked out once.

A *part* is all that is made from some columns, each by itself: a context's, a table's, or the
rows' own. The last part also holds what is made from several: the matches and the crosses. Where
the network opens with a linear map, each part goes through its own rows of that map, and a row's
parts are added up. Otherwise they are put side by side.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deepcross.data.batch import Batch
from deepcross.data.readers.records import Objects
from deepcross.features.encoded import Encoded, Wanted
from deepcross.features.layout import Group, InputLayout
from deepcross.features.pipeline import Pipeline
from deepcross.features.unfamiliar import Judge
from deepcross.nn.first_linear import FirstLinear
from deepcross.trained.stacking import blocks_of

RECENT = 128


class Part:
    def __init__(
        self,
        names: Sequence[str],
        last: bool,
        pipeline: Pipeline,
        layout: InputLayout,
        tables: Sequence[Tensor],
        opening: FirstLinear | None,
    ) -> None:
        own, self._tables = set(names), tables

        def wanted(columns: tuple[str, ...]) -> bool:
            return columns[0] in own if len(columns) == 1 else last

        self._columns = pipeline.columns.only(wanted)
        self.judge = Judge(self._columns)
        stages = (stage.only(wanted) for stage in pipeline.encoder.stages[1:])
        self._stages = [stage for stage in stages if stage.spec]
        self._crosses = pipeline.crosses if last and pipeline.crosses.spec else None
        self._counts, self._layout = pipeline.counts.only(wanted), _narrowed(layout, wanted)
        later = [stage.made_from(e) for stage in pipeline.encoder.stages[1:] for e in stage.spec]
        self._in_full = {name for columns in later for name in columns}
        self.matched = {name for columns in later if len(columns) > 1 for name in columns}
        singles = pipeline.encoder.contents.singles
        self._width = len(singles)
        self.codes = _places([wanted(field.columns) for field in singles])
        """Where its codes stand among the encoder's."""
        crossed = {place for cross in pipeline.crosses.spec for place in cross["places"]}
        self._crossed = _places([place in crossed for place in self.codes])
        self.crossed = self.codes[self._crossed]
        """Where those stand that a cross needs."""
        self.judged = _places([name in own for name in pipeline.columns.by_name])
        """Where its columns stand among the model's."""
        self.places = _places([wanted(columns) for columns in layout.sources()])
        """Where it stands in the stacked input."""
        # The counts also give those of each cross's first field, which may be another part's.
        kept = [wanted(number.columns) for number in self._counts.contents.numbers]
        kept[:0] = [True] * sum(layout.one_hot[field.name] for _, field in self._layout.plain)
        spans = [[layout.spans[field.name] for field in g.fields] for g in self._layout.groups]
        blocks, numbers = [np.r_[tuple(each)] for each in spans], np.full(len(kept), -1)
        numbers[_places(kept)] = self.places[sum(map(len, blocks)) :]
        self._kept = torch.from_numpy(_places(kept))
        self._map = opening and opening.narrowed([*blocks, numbers])
        self._recent: dict[bytes, Tensor] = {}

    def encoded(self, cells: Batch | Objects, count: int) -> Encoded:
        """Its columns, read and encoded. Every fault in a cell is raised here."""
        if isinstance(cells, Batch):
            return self._columns.apply(self._columns.read(cells), cells)
        return self._columns.of_objects(cells, count, self._in_full)

    def crossed_codes(self, rows: Encoded) -> np.ndarray:
        return rows.codes.T[self._crossed]

    def finished(self, rows: Encoded) -> Encoded:
        """Through the encoder's other stages."""
        for stage in self._stages:
            rows = stage.apply(rows)
        return rows

    def vectors(
        self, rows: Encoded, others: Sequence[tuple["Prepared", np.ndarray]] = ()
    ) -> Tensor:
        """From what `finished` gave: its places of the input, or their share of the opening.

        The crosses need the codes of the `others`, at their picks.
        """
        codes = np.zeros((self._width, len(rows)), np.int32)
        codes[self.codes] = rows.codes.T
        for prepared, picks in (other for other in others if len(other[0].codes)):
            codes[prepared.part.crossed] = prepared.codes.take(picks, axis=1)
        rows = Encoded(codes.T, rows.bags, rows.numbers)
        rows = self._crosses.apply_at_once(rows) if self._crosses else rows
        *blocks, numbers = blocks_of(
            self._layout, self._tables, self._counts.apply(rows, order="F")
        )
        if self._map:
            return self._map([*blocks, numbers])
        whole = len(self._kept) == numbers.shape[1]
        return torch.cat([*blocks, numbers if whole else numbers[:, self._kept]], 1)

    def vector(self, row: Encoded) -> Tensor:
        """`vectors` of one row. Contexts that encode alike, as in one hour and page, share it."""
        if row.bags:
            return self.vectors(row)
        key = row.codes.tobytes() + row.numbers.tobytes()
        if (found := self._recent.get(key)) is None:
            if len(self._recent) >= RECENT:
                self._recent.clear()
            found = self._recent[key] = self.vectors(row)
        return found


@dataclass(frozen=True)
class Prepared:
    """A part that many rows share, worked out for each of its own rows."""

    part: Part
    codes: np.ndarray
    """[part.crossed, rows]"""
    values: dict[str, object]
    """Those of its columns that a match compares."""
    unfamiliar: np.ndarray
    """[rows, states, columns]"""
    vectors: Tensor | Encoded
    """Where they would take too much memory, what they are made from."""

    def vectors_at(self, rows: np.ndarray) -> Tensor:
        if isinstance(self.vectors, Tensor):
            if len(self.vectors) == 1:
                return self.vectors
            return torch.from_numpy(self.vectors.numpy().take(rows, axis=0))
        distinct, places = np.unique(rows, return_inverse=True)
        return self.part.vectors(self.vectors[distinct])[torch.from_numpy(places)]


def _places(chosen: Sequence[bool]) -> np.ndarray:
    return np.flatnonzero(np.array(chosen, bool))


def _narrowed(layout: InputLayout, wanted: Wanted) -> InputLayout:
    """A layout whose lookups give only the wanted fields, from rows that have only those bags."""
    bags = [at for at, field in enumerate(layout.contents.bags) if wanted(field.columns)]
    narrowed = copy(layout)
    narrowed.plain = [(at, field) for at, field in layout.plain if wanted(field.columns)]
    narrowed.groups = []
    for group in layout.groups:
        if kept := [at for at, field in enumerate(group.fields) if wanted(field.columns)]:
            fields, places = [group.fields[at] for at in kept], [group.places[at] for at in kept]
            places = [bags.index(places[0])] if fields[0].pooling else places
            narrowed.groups.append(
                Group(group.table, fields, places, group.rows, group.starts[kept])
            )
    return narrowed
