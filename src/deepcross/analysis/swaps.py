"""Permutation: a model's logits when some columns of each row are swapped for another row's."""

import copy
from collections.abc import Collection, Sequence

import numpy as np
import torch
from scipy import sparse

from deepcross.data.batch import Batch
from deepcross.features.encoded import Encoded, Field, Number
from deepcross.runtime.progress import tracked
from deepcross.scoring.outcomes import Outcome, calibrated, predicted
from deepcross.trained.scorer import TorchScorer

WIDE, MEASURED = 48, 20
"""Of more than `WIDE` columns only `MEASURED` are swapped. Swapping all has quadratic cost."""


def effects(outcomes: Sequence[Outcome], logits: np.ndarray) -> np.ndarray:
    """The predictions on the scale where effects add up: log odds, or an amount's logarithm."""
    scaled = calibrated(outcomes, logits).astype(np.float64)
    for at, outcome in enumerate(outcomes):
        if outcome.kind == "amount" or outcome.after is not None:
            own = predicted(outcomes, logits.astype(np.float64))[:, at]
            scaled[:, at] = np.log(own if outcome.kind == "amount" else own / (1 - own))
    return scaled


class Swaps:
    """Each row has one donor: the row before it, which is a random one in a shuffled sample. In a
    sample of whole lists it is drawn at random, since any fixed step may keep a row's position.

    Swapping the encoder's output swaps all of a column's features at once, and crosses and count
    statistics are then recomputed. Only a match needs the raw cells to be encoded again.
    The logits are [rows, outcomes], as `effects` gives them.
    """

    def __init__(self, trained: TorchScorer, batch: Batch) -> None:
        self._trained, self._batch = trained, batch
        self._matched = {name for pair in trained.manifest.matches for name in pair}
        rows = np.arange(len(batch))
        self._order = (
            np.random.default_rng(0).permutation(rows) if trained.group else np.roll(rows, 1)
        )
        self._starts = trained.list_starts(batch) if trained.group else rows
        self._encoded: dict[frozenset[str], Encoded] = {}
        self._gaps: dict[tuple[tuple[str, str], int], np.ndarray] = {}
        self._donors = self._with_cells_swapped(frozenset(), len(batch))[self._order]

        self._raw = trained.logits(self._encoded[frozenset()], self._starts)
        self.logits = effects(trained.manifest.outcomes, self._raw)
        names, self._shifts = trained.columns, {}
        if len(names) > WIDE:
            shifts = _estimates(trained, self._encoded[frozenset()], self._donors, self._starts)
            self._shifts = dict(zip(names, shifts, strict=True))
            # Rank each column by its largest share of any outcome's squared shift.
            reach = np.einsum("ijk,ijk->ik", shifts, shifts)
            movers = np.argsort(-(reach / (reach.sum(0) + 1e-30)).max(1), kind="stable")
            names = [names[at] for at in sorted(movers[:MEASURED])]
        self.measured = {
            name: self._swapped([name], len(batch))
            for name in tracked(names, "swapping columns", len(names))
        }
        """The logits with a single column swapped, for those that move them the most."""

    def without(self, name: str) -> np.ndarray:
        """The logits with one column swapped: as `measured`, or else as estimated."""
        if name in self.measured:
            return self.measured[name]
        return effects(self._trained.manifest.outcomes, self._raw + self._shifts[name])

    def interaction(self, pair: tuple[str, str], rows: int) -> np.ndarray:
        """``f(a, b) - f(a', b) - f(a, b') + f(a', b')``: zero wherever two columns only add up."""
        if (pair, rows) not in self._gaps:  # Several outcomes ask for the same pairs.
            first, second = (self.measured[name][:rows] for name in pair)
            self._gaps[pair, rows] = self.logits[:rows] - first - second + self._swapped(pair, rows)
        return self._gaps[pair, rows]

    def without_match(self, pair: Sequence[str]) -> np.ndarray:
        """The logits with one comparison swapped, and its two columns left as they are."""
        return self._mixed(self._encoded[frozenset()], {tuple(pair)})

    def _swapped(self, columns: Collection[str], rows: int) -> np.ndarray:
        matched = frozenset(self._matched.intersection(columns))
        rest = {(name,) for name in columns if name not in matched}
        whole = self._starts[self._starts >= rows].min(initial=len(self._batch))  # No list is cut.
        return self._mixed(self._with_cells_swapped(matched, whole), rest)[:rows]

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
        logits = self._trained.logits(mixed, self._starts[self._starts < len(own)])
        return effects(self._trained.manifest.outcomes, logits)

    def _with_cells_swapped(self, columns: frozenset[str], rows: int) -> Encoded:
        """The encoder's output for the first rows. It is cached, unless two columns are swapped."""
        if columns in self._encoded:
            return self._encoded[columns][:rows]
        own, donors = (self._batch.take(at[:rows]) for at in (np.sort(self._order), self._order))
        mixed = own.with_columns({name: donors.columns[name] for name in columns})
        encoded = self._trained.pipeline.encoder(mixed)[:]
        if len(columns) < 2:
            self._encoded[columns] = encoded
        return encoded


def _estimates(
    trained: TorchScorer, own: Encoded, donors: Encoded, starts: np.ndarray
) -> np.ndarray:
    """[columns, rows, outcomes]: the logit's gradient, times the donor's input minus the row's.

    That estimates all swaps in one backward pass. A feature that is made from several columns
    counts for each of them.
    """
    number = {name: at for at, name in enumerate(trained.columns)}
    sources = trained.layout.sources()
    owned = [(number[name], place) for place, names in enumerate(sources) for name in names]
    owners = sparse.csr_array(
        (np.ones(len(owned), np.float32), np.transpose(owned)), (len(number), len(sources))
    )
    chunks = zip(*(trained.network_inputs(rows, starts) for rows in (own, donors)), strict=True)
    shifts = []
    with torch.inference_mode(False), torch.enable_grad():
        network = copy.deepcopy(trained.network).requires_grad_(False)
        for pair in tracked(chunks, "screening the columns", len(own), "rows", lambda p: len(p[0])):
            x, theirs = pair
            totals, change = network(x.requires_grad_()).sum(0), theirs - x.detach()
            slopes = (torch.autograd.grad(total, x, retain_graph=True)[0] for total in totals)
            shifts.append(np.dstack([owners @ (slope * change).numpy().T for slope in slopes]))
    return np.hstack(shifts)
