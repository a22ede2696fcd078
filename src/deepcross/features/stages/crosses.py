"""Feature crosses: combinations of ids, each treated as one more id."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from deepcross.features.encoded import Contents, Encoded, Field, InGraph, side_by_side
from deepcross.features.index import Index
from deepcross.features.stages.base import Limits, Stage
from deepcross.features.vocabulary import RESERVED, UNKNOWN, Vocabulary

CAPACITY = 2**18
"""How many combinations a cross keeps, whatever the size of the log."""
MIN_COUNT = 5


def factors(bounds: Sequence[int]) -> list[int]:
    """Mixed-radix multipliers, which map each combination of codes to a distinct int64.

    If the `bounds` multiply to more than 63 bits, the factors are random and act as a 64-bit hash.
    """
    if math.prod(bounds) < 2**63:
        return [math.prod(bounds[place + 1 :]) for place in range(len(bounds))]
    return (np.random.default_rng(0).integers(2**63, size=len(bounds)) | 1).tolist()


def keys(codes: np.ndarray, places: Sequence[int], factors: Sequence[int]) -> np.ndarray:
    """One int64 for each row's combination of the codes at `places`."""
    terms = (codes[:, at] * np.int64(factor) for at, factor in zip(places, factors, strict=True))
    return sum(terms, np.zeros(len(codes), np.int64))


class Crosses(Stage):
    """Its spec has each cross's `places` among the codes, its `factors`, and if it is `weighted`.

    A weighted cross learns a weight for each combination. The others, which come after those, get
    count features.
    """

    key = "crosses"

    def _limits(self) -> dict[str, Limits]:
        return {
            str(cross["places"]): Limits(
                pa.int64(), CAPACITY, MIN_COUNT, CAPACITY * cross["weighted"]
            )
            for cross in self.spec
        }

    def _contents(self) -> Contents:
        fields = []
        for cross, vocabulary in zip(self.spec, self.vocabularies.values(), strict=True):
            parts = [self.before.singles[place] for place in cross["places"]]
            name = " x ".join(part.name for part in parts)
            columns = tuple(column for part in parts for column in part.columns)
            counted, places = not cross["weighted"], tuple(cross["places"])
            fields.append(Field(name, vocabulary, counted=counted, crossed=places, columns=columns))
        return self.before.plus(fields)

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        codes = np.asfortranarray(rows.codes) if self.spec else rows.codes
        for name, cross in zip(self.vocabularies, self.spec, strict=True):
            yield name, pa.array(keys(codes, cross["places"], cross["factors"]))

    def apply(self, rows: Encoded) -> Encoded:
        found = [self.vocabularies[name].find(keyed) for name, keyed in self.tokens(rows)]
        return replace(
            rows, codes=np.hstack([rows.codes, side_by_side(found, len(rows), np.int32)])
        )

    def apply_at_once(self, rows: Encoded) -> Encoded:
        """`apply` with one lookup for all the crosses, which is quicker for a chunk of rows."""
        places, multiples, salts, index, codes = self._together
        found = index.find(((rows.codes.T[places] * multiples).sum(axis=0) + salts).ravel())
        added = codes.take(found).reshape(len(self.spec), -1)
        return replace(rows, codes=np.concatenate([rows.codes.T, added]).T)

    @cached_property
    def _together(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, Index, np.ndarray]:
        """One index for all the crosses. A random 64-bit salt separates each one's keys."""
        places, multiples = (
            np.array([*zip_longest(*(cross[key] for cross in self.spec), fillvalue=0)], np.int64)
            for key in ("places", "factors")
        )
        salts = np.random.default_rng(0).integers(2**63, size=(len(self.spec), 1))
        known = [vocabulary.values.to_numpy() for vocabulary in self.vocabularies.values()]
        index = Index(np.concatenate([own + salt for own, salt in zip(known, salts, strict=True)]))
        codes = np.concatenate([*(RESERVED + np.arange(len(own)) for own in known), [UNKNOWN]])
        return places, multiples[:, :, None], salts, index, codes.astype(np.int32)

    def export(self, rows: InGraph) -> InGraph:
        if not self.spec:
            return rows
        # A key is linear in the codes, so one product of integers gives them all.
        graph, units = rows.codes.graph, np.eye(len(self.before.singles), dtype=np.int64)
        matrix = np.stack([keys(units, c["places"], c["factors"]) for c in self.spec], axis=1)
        found = Vocabulary.export([*self.vocabularies.values()], graph.MatMul(rows.codes, matrix))
        return rows._replace(codes=graph.joined([rows.codes, found]))
