"""The network's input split by source, so that features shared by many rows are computed once.

A *part* holds the single-column features of the context, of one joined table, or of the rows. The
rows' part, the last, also holds the multi-column features: matches and crosses. If the network
starts with a linear layer, each part is multiplied by its own slice of that layer's weight, and the
products are summed. Otherwise the parts are concatenated.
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
from deepcross.nn.first_linear import FirstLinear
from deepcross.scoring.scorer import Shared
from deepcross.trained.stacking import blocks_of

CACHED_CONTEXTS, MANY_ROWS = 128, 4096


class Part:
    def __init__(
        self,
        names: Sequence[str],
        last: bool,
        pipeline: Pipeline,
        layout: InputLayout,
        tables: Sequence[Tensor],
        first_linear: FirstLinear | None,
    ) -> None:
        own, self._tables = set(names), tables

        def wanted(columns: tuple[str, ...]) -> bool:
            return columns[0] in own if len(columns) == 1 else last

        self._stage = pipeline.columns.only(wanted)
        self.drift = self._stage.anomalies
        stages = (stage.only(wanted) for stage in pipeline.encoder.stages[1:])
        self._later = [stage for stage in stages if stage.spec]
        self._crosses = pipeline.crosses if last and pipeline.crosses.spec else None
        self._counts, self._layout = pipeline.counts.only(wanted), _narrowed(layout, wanted)
        later = [stage.made_from(e) for stage in pipeline.encoder.stages[1:] for e in stage.spec]
        self._in_full = {name for columns in later for name in columns}
        self.matched = {name for columns in later if len(columns) > 1 for name in columns}
        singles = pipeline.encoder.contents.singles
        self._width = len(singles)
        self.codes = _indices([wanted(field.columns) for field in singles])
        """The indices of its codes among all the encoder's."""
        crossed = {place for cross in pipeline.crosses.spec for place in cross["places"]}
        self._crossed = _indices([place in crossed for place in self.codes])
        self.crossed = self.codes[self._crossed]
        """Those of `codes` that a cross uses."""
        self.columns = _indices([name in own for name in pipeline.columns.by_name])
        """The indices of its columns among the model's."""
        sources = layout.sources()[: layout.width - len(pipeline.lists.added)]
        self.places = _indices([wanted(columns) for columns in sources])
        """The indices of its features in the network's input. List features are in no part."""
        # A cross's statistics come with its first field's, which may belong to another part.
        # So `kept` marks this part's dense inputs, and the others get the index -1.
        kept = [wanted(number.columns) for number in self._counts.contents.numbers]
        kept[:0] = [True] * sum(layout.one_hot[field.name] for _, field in self._layout.plain)
        spans = [[layout.spans[field.name] for field in g.fields] for g in self._layout.groups]
        blocks, numbers = [np.r_[tuple(each)] for each in spans], np.full(len(kept), -1)
        numbers[_indices(kept)] = self.places[sum(map(len, blocks)) :]
        self._kept = torch.from_numpy(_indices(kept))
        self._linear = first_linear and first_linear.narrowed([*blocks, numbers])
        self._recent: dict[bytes, Tensor] = {}

    def encoded(self, cells: Batch | Objects, count: int) -> Encoded:
        """Its columns, parsed and encoded. Any bad cell raises here."""
        if isinstance(cells, Batch):
            return self._stage.apply(self._stage.read(cells), cells)
        return self._stage.of_objects(cells, count, self._in_full)

    def crossed_codes(self, rows: Encoded) -> np.ndarray:
        return rows.codes.T[self._crossed]

    def finished(self, rows: Encoded) -> Encoded:
        """Apply the encoder's remaining stages."""
        for stage in self._later:
            rows = stage.apply(rows)
        return rows

    def completed(self, rows: Encoded, others: Sequence[Shared] = ()) -> Encoded:
        """`finished` rows with a place for every code, and with crosses, which read `others`."""
        codes = np.zeros((self._width, len(rows)), np.int32)
        codes[self.codes] = rows.codes.T
        for prepared, picks in (other for other in others if len(other[0].codes)):
            codes[prepared.part.crossed] = prepared.codes.take(picks, axis=1)
        rows = Encoded(codes.T, rows.bags, rows.numbers)
        if not (crosses := self._crosses):
            return rows
        # With many rows, each cross's own index stays in the CPU cache.
        return crosses.apply_at_once(rows) if len(rows) < MANY_ROWS else crosses.apply(rows)

    def vectors(self, rows: Encoded) -> Tensor:
        """The `completed` rows' slice of the network's input, times any first linear layer."""
        *blocks, numbers = blocks_of(
            self._layout, self._tables, self._counts.apply(rows, order="F")
        )
        if self._linear:
            return self._linear([*blocks, numbers])
        whole = len(self._kept) == numbers.shape[1]
        return torch.cat([*blocks, numbers if whole else numbers[:, self._kept]], 1)

    def vector(self, row: Encoded) -> Tensor:
        """`vectors` of one row, cached: contexts often repeat, as for one page within an hour."""
        if row.bags:
            return self.vectors(self.completed(row))
        key = row.codes.tobytes() + row.numbers.tobytes()
        if (found := self._recent.get(key)) is None:
            if len(self._recent) >= CACHED_CONTEXTS:
                self._recent.clear()
            found = self._recent[key] = self.vectors(self.completed(row))
        return found


@dataclass(frozen=True)
class Prepared:
    """A part computed for each row of a context or table, for the scored rows to index."""

    part: Part
    codes: np.ndarray
    """[part.crossed, rows]"""
    values: dict[str, object]
    """The parsed values of the columns that a match compares."""
    anomalies: np.ndarray
    """[rows, states, columns]"""
    vectors: Tensor | Encoded
    """The cached vectors, or the encoded rows if the vectors are too large."""

    def vectors_at(self, rows: np.ndarray) -> Tensor:
        if isinstance(self.vectors, Tensor):
            if len(self.vectors) == 1:
                return self.vectors
            return torch.from_numpy(self.vectors.numpy().take(rows, axis=0))
        distinct, places = np.unique(rows, return_inverse=True)
        vectors = self.part.vectors(self.part.completed(self.vectors[distinct]))
        return vectors[torch.from_numpy(places)]


def _indices(chosen: Sequence[bool]) -> np.ndarray:
    return np.flatnonzero(np.array(chosen, bool))


def _narrowed(layout: InputLayout, wanted: Wanted) -> InputLayout:
    """The layout of just the wanted fields, for rows that hold no other bags."""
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
