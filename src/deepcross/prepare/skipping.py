"""What `data.bad_rows: skip` leaves out of a log, and whether that would bias the model."""

from functools import partial

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import MOST_SKIPPED, SKIP, class_of, may_skip
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

MALFORMED = (
    "Some rows are malformed, such as by having too few or too many cells.\n"
    "Correct them. With data.bad_rows=error, the first of them is named."
)


class Skipped:
    """Totals of the rows, the impressions and each label, for what one pass kept and skipped."""

    def __init__(self, data: DataSettings) -> None:
        self._labels, self._counted = data.labels, bool(data.impressions)
        self._names = [*filter(None, [data.impressions]), *self._labels]
        self.kept = np.zeros((2, 1 + len(self._names)))
        self._causes: dict[str, tuple[str, np.ndarray]] = {}
        """For each column with errors: the first message, and the totals of those rows."""

    @property
    def rows(self) -> int:
        return int(sum(totals[0] for _, totals in self._causes.values()))

    def measure(self, batch: Batch) -> np.ndarray:
        """Each total, and below it the number of rows that add to it."""
        each = (batch.valid(partial(self._sizes, name=name))[2] for name in self._names)
        found = [(sizes.sum(), np.count_nonzero(sizes)) for sizes in each]
        return np.transpose([(len(batch), len(batch)), *found])

    def add(self, column: str, message: str, totals: np.ndarray) -> None:
        message, earlier = self._causes.get(column, (message, 0))
        self._causes[column] = message, earlier + totals

    def add_malformed(self, rows: int) -> None:
        self.add("", MALFORMED, np.eye(len(self.kept[0]))[0] * rows)

    def merge(self, other: "Skipped") -> None:
        self.kept += other.kept
        for column, cause in other._causes.items():
            self.add(column, *cause)

    def refuse_bias(self, origin: str, first_error: str = "") -> None:
        """Raise the main cause's error, without the advice to skip, if too much was skipped."""
        causes = list(self._causes.values())
        for at, (kept, rows) in enumerate(self.kept.T):
            lost = sum(totals[at] for _, totals in causes)
            if may_skip(lost, lost + kept, kept / max(rows, 1) if rows else 1):
                continue
            message = max(causes, key=lambda cause: cause[1][at])[0]
            if message == MALFORMED and first_error:
                message = first_error.rpartition(" To train without")[0] or first_error
            what = f"total {self._names[at - 1]!r}" if at else "rows"
            raise DeepcrossError(
                f"{message.replace(f', or {SKIP}', '')}\nThe {self.rows:,} invalid rows hold "
                f"{lost / (lost + kept):.1%} of the {what} of {origin}. Training without more "
                f"than {MOST_SKIPPED:.0%} would bias the model."
            ) from None

    def _sizes(self, batch: Batch, name: str) -> np.ndarray:
        if name not in batch.columns:
            return np.zeros(0)
        outcome = self._labels.get(name)
        if self._counted or not outcome or outcome.kind == "amount":
            found = values.quantities(batch, name, not outcome or outcome.kind == "binary")[0]
            return np.abs(np.nan_to_num(found, posinf=0, neginf=0))
        cells, positive = values.ids(batch, name), class_of(outcome.positive or "1")
        # Beside 0 and 1, a further whole number is most likely a count of positives.
        hits = [
            key == positive or (positive == "1" and key.isdigit() and key != "0")
            for key in map(class_of, cells.dictionary.to_pylist())
        ]
        return np.array([*hits, False])[cells.indices.fill_null(len(hits)).to_numpy()]
