"""The labels and weights of the rows that a scoreboard has seen, apart from any model's scores.

An aggregated row is kept as two, its positives and its negatives, each with their count.
"""

from array import array

import numpy as np

from deepcross.metrics.estimates import Estimate

Rows = slice | np.ndarray


class Buffer:
    """Numbers of one type in one buffer, which grows in place."""

    def __init__(self, code: str) -> None:
        self._buffer = array(code)

    def __len__(self) -> int:
        return len(self._buffer)

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return np.frombuffer(self._buffer, self._buffer.typecode)[rows]

    def extend(self, values: np.ndarray) -> None:
        self._buffer.frombytes(np.asarray(values).astype(self._buffer.typecode).tobytes())


class Draws:
    """The rows' labels, weights, counts and groups, and the totals of each class."""

    def __init__(self) -> None:
        self._weights, self._counts, self.groups = Buffer("f"), Buffer("d"), Buffer("I")
        self.labels, self._grades = Buffer("B"), Buffer("f")
        self._drawn = np.zeros(2)
        self.grouped = False
        self.impressions = np.zeros(2)
        self.totals = np.zeros(2)

    def add(
        self,
        labels: np.ndarray,
        weights: np.ndarray | None,
        groups: np.ndarray | None,
        impressions: np.ndarray | None,
        grades: np.ndarray | None = None,
    ) -> tuple[Rows, np.ndarray, np.ndarray, np.ndarray]:
        """Gives the rows as they are kept: their index in the batch, label, weight and count."""
        rows: Rows = slice(None)
        if impressions is None:
            labels = np.asarray(labels) > 0
            counts = np.ones(len(labels))
        else:
            rows, labels, counts = _by_label(labels, impressions)
            self._counts.extend(counts)
        kept = np.ones(len(labels))
        if weights is not None:
            kept = np.asarray(weights, np.float32)[rows].astype(np.float64)
            self._weights.extend(kept)
        if groups is not None:
            self.grouped = True
            self.groups.extend(np.asarray(groups)[rows])
        if grades is not None:
            self._grades.extend(grades[rows])
        self.labels.extend(labels)
        if {len(self._weights), len(self._counts), len(self.groups)} - {0, len(self.labels)}:
            raise ValueError("Give weights, groups or impressions for every row, or for none.")
        self.impressions += np.bincount(labels, counts, minlength=2)
        self._drawn += np.bincount(labels, counts * (kept > 0), minlength=2)
        self.totals += np.bincount(labels, counts * kept, minlength=2)
        return rows, labels, kept, counts

    def weights(self, rows: Rows) -> np.ndarray | float:
        return self._weights[rows].astype(np.float64) if self._weights else 1.0

    def counts(self, rows: Rows) -> np.ndarray | float:
        return self._counts[rows] if self._counts else 1.0

    def grades(self, rows: Rows) -> np.ndarray | float:
        return self._grades[rows] if self._grades else 1.0

    def delong(self, value: float, squares: np.ndarray) -> Estimate:
        """An AUC, from the summed squares of each class's weighted placements about it."""
        if self._drawn.min() < 2:
            return Estimate(value)
        return Estimate(value, float(squares / self.totals**2 @ (self._drawn / (self._drawn - 1))))


def _by_label(
    rates: np.ndarray, impressions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, label and count of each aggregated row's halves that hold any impression."""
    impressions = np.asarray(impressions, np.float64)
    positives = np.asarray(rates) * impressions
    # A rate was rounded, but a share of a conversion is a real fraction.
    positives = np.where(
        np.isclose(positives, positives.round(), 2e-7, 0), positives.round(), positives
    )
    counts = np.column_stack([impressions - positives, positives])
    rows, labels = np.nonzero(counts > 0)
    return rows, labels > 0, counts[rows, labels]
