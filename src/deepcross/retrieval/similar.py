"""Each item's neighbours, for a product page. It needs no events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import shown
from deepcross.errors import DeepcrossError
from deepcross.retrieval.catalogue import Catalogue, ids_of
from deepcross.retrieval.history import grown, paired
from deepcross.retrieval.log import Codes
from deepcross.retrieval.neighbours import alike_items
from deepcross.retrieval.recommender import MOST_TOP, result_schema, spec_in, top_of
from deepcross.retrieval.saved import SavedItems
from deepcross.scoring.rank import checked_top
from deepcross.trained.scorer import TorchScorer

CHUNK = 4096


class Similar:
    """Among the items of the scorer's item table, or else of the catalogue at training."""

    def __init__(self, scorer: TorchScorer) -> None:
        spec, saved = spec_in(scorer), SavedItems.read(scorer.items)
        self._items = Codes(saved.ids)
        self.schema = pa.schema([(spec.item, pa.string()), *result_schema("similar")])
        if (catalogue := Catalogue(spec, scorer.joins.tables, self._items)).table:
            alike = alike_items(catalogue.vectors, saved.counts)
            saved = replace(saved, listed=catalogue.allowed(), alike=alike)
        self._listed, self._similarity = saved.listed, saved.similarity()
        popular = np.argsort(-grown(saved.counts, len(saved.listed)), kind="stable")
        self._popular = popular[grown(saved.listed, len(popular))[popular]]

    def tables(self, items: Any, top: Any) -> Iterator[pa.Table]:
        """For these ids, or for the whole catalogue."""
        top, codes = checked_top(top, MOST_TOP), np.flatnonzero(self._listed)
        if items is not None:
            codes = self._items.find(ids := ids_of(items, "items"))
            for at in np.flatnonzero(codes < 0):
                raise DeepcrossError(
                    f"The item {shown(ids[at].as_py() or '')} was not in the training log, and is "
                    f"not in the item table.\nAdd it to the table of --join {self.schema[0].name}."
                )
        parts = np.array_split(codes, len(codes) // CHUNK + 1)
        return (self._neighbours(part, top) for part in parts)

    def _neighbours(self, codes: np.ndarray, top: int) -> pa.Table:
        """The most popular items fill a list that would be short, with a score of 0."""
        found, fillers = self._similarity[codes].tocoo(), self._popular[: top + 1]
        rows = np.append(found.row, np.arange(len(codes)).repeat(len(fillers)))
        others = np.append(found.col, np.tile(fillers, len(codes)))
        scores = np.append(found.data, np.zeros(len(rows) - found.nnz, np.float32))
        kept = np.sort(np.unique(paired(rows, others), return_index=True)[1])
        kept = kept[self._listed[others[kept]] & (others[kept] != codes[rows[kept]])]
        best, ranks = top_of(rows[kept], scores[kept], top)
        pairs = map(self._items.spelt, (codes[rows[kept[best]]], others[kept[best]]))
        return pa.table([*pairs, ranks + 1, scores[kept[best]]], schema=self.schema)
