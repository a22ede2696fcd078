"""What a model says of rows in which some columns were exchanged for another row's."""

from collections.abc import Collection, Sequence

import numpy as np

from deepcross.analysis.slopes import estimated_shifts
from deepcross.data.batch import Batch
from deepcross.features.encoded import Encoded, Field, Number
from deepcross.progress import tracked
from deepcross.scoring.outcomes import calibrated
from deepcross.trained.scorer import TorchScorer

WIDE, MEASURED = 48, 20
"""Of more than `WIDE` columns only `MEASURED` are swapped. All would cost their number squared."""


class Swaps:
    """Each row has one donor: the row before it, which is a random one in a shuffled sample.

    Swapping the encoder's output moves all that a column stands for at once, and the model then
    works out its crosses and counting features afresh. Only a match needs the cells again.
    """

    def __init__(self, trained: TorchScorer, batch: Batch) -> None:
        self._trained, self._batch = trained, batch
        self._matched = {name for pair in trained.manifest.matches for name in pair}
        self._order = np.roll(np.arange(len(batch)), 1)
        self._encoded: dict[frozenset[str], Encoded] = {}
        self._donors = self._with_cells_swapped(frozenset(), len(batch))[self._order]

        self.logits = self._swapped((), len(batch))
        names, self._shifts = trained.columns, {}
        if len(names) > WIDE:
            shifts = estimated_shifts(trained, self._encoded[frozenset()], self._donors)
            self._shifts = dict(zip(names, shifts, strict=True))
            movers = np.argsort(-np.einsum("ij,ij->i", shifts, shifts), kind="stable")
            names = [names[at] for at in sorted(movers[:MEASURED])]
        self.measured = {
            name: self._swapped([name], len(batch))
            for name in tracked(names, "swapping columns", len(names))
        }
        """The logits with a single column swapped, for those that move them the most."""

    def without(self, name: str) -> np.ndarray:
        """The logits with one column swapped: as `measured`, or else as estimated."""
        return self.measured[name] if name in self.measured else self.logits + self._shifts[name]

    def interaction(self, pair: tuple[str, str], rows: int) -> np.ndarray:
        """``f(a, b) - f(a', b) - f(a, b') + f(a', b')``: zero wherever two columns only add up."""
        first, second = (self.measured[name][:rows] for name in pair)
        return self.logits[:rows] - first - second + self._swapped(pair, rows)

    def without_match(self, pair: Sequence[str]) -> np.ndarray:
        """The logits with one comparison swapped, and its two columns left as they are."""
        return self._mixed(self._encoded[frozenset()], {tuple(pair)})

    def _swapped(self, columns: Collection[str], rows: int) -> np.ndarray:
        matched = frozenset(self._matched.intersection(columns))
        rest = {(name,) for name in columns if name not in matched}
        return self._mixed(self._with_cells_swapped(matched, rows), rest)

    def _mixed(self, own: Encoded, swapped: Collection[tuple[str, ...]]) -> np.ndarray:
        """The logits with the donors' parts wherever one is made from `swapped` columns."""
        contents, donors = self._trained.pipeline.encoder.contents, self._donors[: len(own)]

        def moves(parts: Sequence[Field | Number]) -> list[bool]:
            return [part.columns in swapped for part in parts]

        bags = zip(moves(contents.bags), donors.bags, own.bags, strict=True)
        mixed = Encoded(
            np.where(moves(contents.singles), donors.codes, own.codes),
            [theirs if moved else mine for moved, theirs, mine in bags],
            np.where(moves(contents.numbers), donors.numbers, own.numbers),
        )
        logits = calibrated(self._trained.manifest.outcomes, self._trained.logits(mixed))
        return logits[:, 0].astype(np.float64)

    def _with_cells_swapped(self, columns: frozenset[str], rows: int) -> Encoded:
        """The encoder's output for the first rows. It is kept, unless two columns are swapped."""
        if columns in self._encoded:
            return self._encoded[columns][:rows]
        own, donors = (self._batch.take(at[:rows]) for at in (np.sort(self._order), self._order))
        mixed = own.with_columns({name: donors.columns[name] for name in columns})
        encoded = self._trained.pipeline.encoder(mixed)[:]
        if len(columns) < 2:
            self._encoded[columns] = encoded
        return encoded
