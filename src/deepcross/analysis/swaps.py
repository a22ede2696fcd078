"""What a model says of rows in which some columns were exchanged for another row's."""

from collections.abc import Collection, Sequence

import numpy as np

from deepcross.features.encoded import Encoded, Field, Number
from deepcross.scoring.outcomes import calibrated
from deepcross.trained.scorer import TorchScorer


class Swaps:
    """Each row has one donor: the row before it, which is a random one in a shuffled sample.

    Swapping the first stage's output moves all that a column stands for at once, and the model then
    works out its crosses and counting features afresh.
    """

    def __init__(self, trained: TorchScorer, rows: Encoded) -> None:
        self._trained, self._rows = trained, rows
        self._donors = rows[np.roll(np.arange(len(rows)), 1)]

        self.logits = self._swapped((), len(rows))
        self.without = {name: self._swapped([name], len(rows)) for name in trained.columns}
        """The logits with each single column swapped."""

    def interaction(self, pair: tuple[str, str], rows: int) -> np.ndarray:
        """``f(a, b) - f(a', b) - f(a, b') + f(a', b')``: zero wherever two columns only add up."""
        first, second = (self.without[name][:rows] for name in pair)
        return self.logits[:rows] - first - second + self._swapped(pair, rows)

    def _swapped(self, columns: Collection[str], rows: int) -> np.ndarray:
        own, donors = self._rows[:rows], self._donors[:rows]
        contents = self._trained.pipeline.columns.contents

        def moves(parts: Sequence[Field | Number]) -> list[bool]:
            return [part.columns[0] in columns for part in parts]

        bags = zip(moves(contents.bags), donors.bags, own.bags, strict=True)
        mixed = Encoded(
            np.where(moves(contents.singles), donors.codes, own.codes),
            [theirs if moved else mine for moved, theirs, mine in bags],
            np.where(moves(contents.numbers), donors.numbers, own.numbers),
        )
        logits = calibrated(self._trained.manifest.outcomes, self._trained.logits(mixed))
        return logits[:, 0].astype(np.float64)
