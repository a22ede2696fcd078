"""Counting features for training rows, which must not hold the row's own label.

Each row belongs to one of `FOLDS` random folds, and reads the tally of all the others.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross.features.stages.counts import Counts
from deepcross.prepare.chance import FOLDS
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.team import Team
from deepcross.threads import mapped


class Folds:
    """Fits the `Counts` stage, and applies it to training rows without leaking their labels."""

    def __init__(self, counts: Counts, inherited: Counts | None, team: Team) -> None:
        """An update starts from the tally that it has `inherited`."""
        self._team = team
        shape = counts.starts[-1], FOLDS + 1, 2 * len(counts.spec["priors"])
        self._tallies = np.zeros(shape, np.float32)
        """For each fold, the tally of all the others. The last is that of all the rows."""
        self._counts = counts.with_tally(self._tallies)
        if inherited:
            for at, place in enumerate(counts.places):
                new, old = (each.before.singles[place].coder for each in (counts, inherited))
                codes = new.surviving(old)
                earlier = inherited.tally[inherited.starts[at] + codes, None]
                self._tallies[counts.starts[at] + codes] = earlier

    def add(self, shards: Shards) -> None:
        """Count these rows, in place: the tallies of a large vocabulary are large too."""
        if not self._team.leads:
            self._tallies[:] = 0  # The team's sum must hold the earlier rows just once.

        def count(at: int) -> None:
            codes = pa.array(rows.encoded.codes[:, self._counts.places[at]]).dictionary_encode()
            slots = self._counts.starts[at] + codes.dictionary.to_numpy()
            cells = codes.indices.to_numpy() * np.int64(FOLDS + 1) + rows.facts["fold"]
            sums = [np.bincount(cells, part, len(slots) * (FOLDS + 1)) for part in summed]
            within = np.stack(sums, axis=1).reshape(len(slots), FOLDS + 1, -1)
            self._tallies[slots] += within.sum(axis=1, keepdims=True) - within

        for rows in shards:
            each = zip(
                rows.facts["worth"].T.astype(np.float64), rows.facts["targets"].T, strict=True
            )
            summed = [part for worth, targets in each for part in (worth, worth * targets)]
            list(mapped(count, range(len(self._counts.places))))
        self._team.add_up(self._tallies)

    def to_train(self, rows: Rows) -> Rows:
        """The numbers are kept in half precision, which halves the shards and costs no accuracy."""
        import torch

        encoded = self._counts.apply(rows.encoded, rows.facts["fold"])
        halved = torch.from_numpy(encoded.numbers).half().numpy()  # numpy's own is far slower.
        return replace(rows, encoded=replace(encoded, numbers=halved))

    def to_validate(self, rows: Rows) -> Rows:
        return replace(rows, encoded=self._counts.apply(rows.encoded, np.full(len(rows), FOLDS)))

    def fitted(self) -> Counts:
        return self._counts.with_tally(self._tallies[:, FOLDS].copy())
