"""The total and subtotal rows of a report, which would count its impressions again.

A name or a blank cell only marks a candidate, since a brand may be called Total. The sums decide.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.names import respell
from deepcross.data.readers.reader import Reader, Skipped
from deepcross.data.spelling import matches, spell
from deepcross.data.values import quantities
from deepcross.errors import warn
from deepcross.settings import DataSettings

_WORD = (
    "((grand |sub-?)?total[es]?|totaal|gesamt(ergebnis)?|summe|razem|toplam|итого|всего"
    "|[合总總総小][计計]|합계)"
)
_COLON = rf"(?i)^\s*{_WORD}[ \x{{a0}}\x{{202f}}]?[:\x{{ff1a}}]"
_NAMED = rf"{_COLON}|^\s*{_WORD}\s*$"
_MARKED = rf"(?i)^\s*(|-+|all|null|\\N|{_WORD}\W.*|(.* )?{_WORD})\s*$"
"""What a total row may have in place of an ad's name: a blank, a dash, `All` or such a word."""
_STATISTIC = (
    r"(?i)^\s*((daily |weekly |monthly )?(average|avg|mean)|median|min(imum)?|max(imum)?|count"
    r"|durchschnitt|mittelwert|moyenne|promedio|m[eé]dia|gemiddelde|среднее|平均[值値]?|평균)\W*$"
)
"""The names of the other summary rows that may stand beside a total."""
_MOST_LEVELS = 8
_MANY_ROWS = 50
"""Among so many rows, one that exceeds all the others together is no ordinary row."""


class WithoutTotals:
    """A `Reader`. It looks at all the columns, so that every pass leaves out the same rows."""

    def __init__(self, reader: Reader, settings: DataSettings) -> None:
        self.origin, self.names, self._reader = reader.origin, reader.names, reader
        self._counts, self._warned = bool(settings.impressions), False
        summed = [name for name in (settings.impressions, settings.label) if name]
        names = respell(self.names, summed)
        self._summed = [names.index(name) for name in summed if name in names]

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        keys = dict(enumerate(self.names)) | {at: name for name, at in columns.items()}
        finder = _Finder([keys[at] for at in self._summed], self._counts)
        left_out: list[int] = []
        every = {key: at for at, key in keys.items()} | {**columns}
        for batch in self._reader.read(every, skipped):
            rows = np.flatnonzero(finder.totals(batch))
            left_out += batch.numbers()[rows].tolist()
            yield batch.select(columns).without(rows) if len(rows) else batch.select(columns)
        if left_out and not self._warned:
            self._warned = True
            warn(
                f"{self.origin} has total rows, which are left out and get no score: "
                f"{len(left_out):,}, from row {left_out[0]:,}."
            )


class _Finder:
    """The state of one pass. The first of `summed` is the impressions, if there are any."""

    def __init__(self, summed: list[str], counts: bool) -> None:
        self._summed, self._counts = summed, counts
        self._earlier = np.zeros(len(summed))
        self._proven: list[tuple[str, str]] = []
        """Columns, each with a pattern that has been shown to mark totals in it."""

    def totals(self, batch: Batch) -> np.ndarray:
        found = [quantities(batch, name, self._counts)[0] for name in self._summed]
        sums = np.nan_to_num(found, posinf=0, neginf=0).reshape(len(found), len(batch))
        kept = np.ones(len(batch), bool)
        for name, pattern in self._proven:
            kept &= ~_marked(batch, name, pattern)
        while kept.any() and (totals := self._find(batch, sums, kept)) is not None:
            kept &= ~totals
        self._earlier += _sum(sums, kept)
        return ~kept

    def _find(self, batch: Batch, sums: np.ndarray, kept: np.ndarray) -> np.ndarray | None:
        rows = np.flatnonzero(kept)
        if len(sums) and sums[0, rows].max() <= 1:
            return None
        # Google Ads ends on rows such as `Total: Account`, which also count rows that it hides.
        for name in _columns(batch, rows[-1], _COLON):
            marked = _marked(batch, name, _COLON) & kept
            if marked[rows[-marked.sum() :]].all() and _columns(batch, rows[-1], r"^\s*-*$"):
                self._proven.append((name, _COLON))
                return marked
        if not len(sums):
            return None
        # If there are any totals, the largest row is one, so its cells say where to look.
        top = rows[sums[0, rows].argmax()]
        alone, above, blanks = np.arange(len(batch)) == top, np.arange(len(batch)) < top, 0
        for pattern in (_NAMED, _MARKED):
            for name in _columns(batch, top, pattern):
                marked = _marked(batch, name, pattern) & kept
                rest, named = kept & ~marked, pattern == _NAMED
                summary = rest & _marked(batch, name, _STATISTIC)
                # An ad may be called Max, so the sums say which of those are ordinary rows.
                for others in (np.zeros_like(summary), summary & ~above, summary):
                    if self._add_up(sums, marked, rest & ~others):
                        self._proven.append((name, pattern))
                        return marked | others
                summary &= ~above
                if named and self._covers(sums, top, rest & ~summary):
                    self._proven.append((name, pattern))
                    return marked | summary
                if self._add_up(sums, alone, kept & ~alone):
                    return alone
                if named and self._add_up(sums, alone, kept & above):
                    return alone | summary
                blanks += marked.sum() == 1
        # Meta's total has no names, and also counts deleted ads.
        unnamed = blanks >= (2 if len(rows) < _MANY_ROWS else 1) and top in (rows[0], rows[-1])
        return alone if unnamed and self._covers(sums, top, kept & ~alone) else None

    def _covers(self, sums: np.ndarray, top: int, rest: np.ndarray) -> bool:
        return rest.sum() > 1 and bool((sums[:, top] >= _sum(sums, rest) + self._earlier).all())

    def _add_up(self, sums: np.ndarray, marked: np.ndarray, rest: np.ndarray) -> bool:
        """Whether the `marked` rows are totals of the `rest`.

        Each level of totals adds up to the sum of the rest. In a batch that is only part of a file,
        most subtotals must instead equal the sum of the run of rows beside them.
        """
        if sums[0, marked].max() <= max(sums[0, rest].max(initial=0), 4):
            return False
        for whole in (_sum(sums, rest), _sum(sums, rest) + self._earlier):
            levels = np.arange(1, _MOST_LEVELS + 1)[:, None]
            if _equal(_sum(sums, marked), levels * whole).all(axis=1).any():
                return True
        runs, count = np.cumsum(marked)[rest], marked.sum()
        long = np.bincount(runs, minlength=count + 1) > 1
        run_sums = np.array([np.bincount(runs, each[rest], count + 1) for each in sums])
        return any(
            np.sum(_equal(run_sums[:, side], sums[:, marked]).all(axis=0) & long[side])
            > max(2, long.sum() / 2)
            for side in (slice(-1), slice(1, None))  # Subtotals stand below their rows, or above.
        )


def _sum(sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Not `@`, which wakes BLAS's threads: they would spin, and take a core from the encoding."""
    return sums[:, rows].sum(axis=1)


def _equal(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.isclose(one, other, rtol=1e-9, atol=0.006)


def _marked(batch: Batch, name: str, pattern: str) -> np.ndarray:
    return matches(spell(batch.columns[name]).fill_null(""), pattern)


def _columns(batch: Batch, row: int, pattern: str) -> list[str]:
    """The columns whose cell in one row matches."""
    cells = pa.concat_arrays([spell(column[row : row + 1]) for column in batch.columns.values()])
    return [*np.array(list(batch.columns), object)[matches(cells.fill_null(""), pattern)]]
