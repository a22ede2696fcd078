"""What the checks look at: the rows of a scan's sample, with their labels and times."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from deepcross.data.batch import Batch
from deepcross.prepare.findings.cells import codes_of
from deepcross.prepare.log import Log
from deepcross.prepare.scan import POSITION, Survey
from deepcross.prepare.targets import metadata_of
from deepcross.scoring.outcomes import Observed, Outcome, observed


@dataclass(frozen=True)
class Sample:
    """It lacks the rows whose labels are invalid. A later pass reports them by their places."""

    log: Log
    rows: Batch
    outcomes: Sequence[Outcome]
    seen: Observed
    total: int
    """The log's number of rows."""
    share: float
    """The share of them that was drawn."""
    time: str | None
    """The column of the event's time."""
    _codes: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, survey: Survey, outcomes: Sequence[Outcome], time: str | None = None) -> Self:
        log, drawn = survey.log, survey.sample()
        rows, _, seen = drawn.valid(lambda rows: observed(outcomes, rows, log.settings))
        return cls(log, rows, outcomes, seen, survey.rows, len(drawn) / survey.rows, time)

    @property
    def positions(self) -> np.ndarray:
        return self.rows.columns[POSITION].to_numpy()

    @cached_property
    def times(self) -> np.ndarray:
        """Epoch seconds, with 0 for none."""
        _, valid, found = self.rows.valid(lambda rows: self.log.times(rows, self.time))
        return np.bincount(valid, found, len(self.rows))

    @property
    def places(self) -> np.ndarray:
        """What a `Gap` is measured in: the rows' times, or else their numbers from 1."""
        return self.times if self.time else self.positions + 1.0

    def metadata(self) -> np.ndarray:
        """The rows' targets and times, with equal weights."""
        metadata = metadata_of(self.outcomes, self.seen, np.ones(len(self.rows)))
        metadata["time"] = self.times
        return metadata

    def codes(self, name: str) -> np.ndarray:
        if name not in self._codes:
            self._codes[name] = codes_of(self.rows, name)
        return self._codes[name]
