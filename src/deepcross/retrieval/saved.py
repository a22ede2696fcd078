"""What a recommender keeps of each item, and the similar items that follow from that."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

CONTENT = 0.3
"""What equal attributes add to a pair's similarity. Its strongest co-occurrence adds under 1."""
EVIDENCE = 0.02
"""The item weight that adds a half."""


@dataclass(frozen=True)
class SavedItems:
    """Sums over all users. It holds no user and no event."""

    ids: list[str]
    counts: np.ndarray
    listed: np.ndarray
    """Whether each item is in the catalogue."""
    weights: sparse.csr_matrix
    alike: sparse.csr_matrix

    def table(self) -> pa.Table:
        """A row for each item. A matrix is two list columns: its row's indices and values."""
        columns = {"id": pa.array(self.ids), "count": self.counts, "listed": self.listed}
        for name in ("weights", "alike"):
            matrix = getattr(self, name).copy()
            matrix.resize(len(self.ids), len(self.ids))
            for key, part in (("indices", matrix.indices), ("values", matrix.data)):
                columns[f"{name}_{key}"] = pa.LargeListArray.from_arrays(matrix.indptr, part)
        return pa.table(columns)

    @classmethod
    def read(cls, table: pa.Table) -> Self:
        def matrix(name: str) -> sparse.csr_matrix:
            data, indices = (table[f"{name}_{k}"].combine_chunks() for k in ("values", "indices"))
            parts = (part.to_numpy() for part in (data.flatten(), indices.flatten(), data.offsets))
            return sparse.csr_matrix(tuple(parts), (len(table), len(table)), copy=True)

        counts, listed = table["count"].to_numpy(), table["listed"].to_numpy()
        return cls(table["id"].to_pylist(), counts, listed, matrix("weights"), matrix("alike"))

    def similarity(self) -> sparse.csr_matrix:
        """[items, items]: how much two items go together in histories, and are alike."""
        together = ((self.weights + self.weights.T) / 2).maximum(0).tocsr()
        together.data /= together.data + EVIDENCE
        together.resize(self.alike.shape)
        return together + CONTENT * self.alike
