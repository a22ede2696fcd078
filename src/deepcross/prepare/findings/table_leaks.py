"""Leaks in columns that are constant for a key, such as a user's total clicks or last item.

Such a column may hardly predict better than an honest one does. What gives it away is that it
knows the labels' noise. A table that was merged into the log beforehand is found too.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.features.kinds.base import Column
from deepcross.features.profile import ID_NAME, Profile
from deepcross.prepare.findings import column_names
from deepcross.prepare.findings.cells import codes_of
from deepcross.prepare.findings.clock import Clock, correlation, times_of
from deepcross.prepare.scan import Survey
from deepcross.scoring.outcomes import Outcome, observed

MOST_KEYS, MOST_IDS = 6, 30
"""How many columns are tried as keys, and how many id columns are compared with each other."""
FEWEST, PAIRS = 30, 500
"""The fewest values and repeats that make a key, and the most repeats that are looked at."""
FEW_VALUES = 20
EVIDENCE = 4.0
"""In standard errors."""
STRONG = 0.2
"""A column whose correlation with its keys' rates is this high is checked on the whole log."""


def table_leaks(
    survey: Survey,
    sample: Batch,
    outcomes: Sequence[Outcome],
    labels: np.ndarray,
    columns: Mapping[str, Column[Any]],
    judged: Sequence[str],
    clock: Clock,
) -> dict[str, str]:
    """The evidence against those of `judged` that leak. Unknown `labels` are NaN."""
    ids = [n for n, c in columns.items() if c.token_type and not c.fields()[0].pooling]
    ids += [name for name, column in columns.items() if column.settings.kind == "ignore"]
    joined_by = {table.key for table in survey.log.source.tables}
    ids = sorted(ids, key=lambda n: (n not in joined_by, not ID_NAME.search(n)))[:MOST_IDS]
    codes = {name: codes_of(sample, name) for name in ids}
    keys = _keys_of(sample, codes, judged)
    named = zip((outcome.name for outcome in outcomes), labels.T, strict=True)
    hits = {label: (~np.isnan(own), own > 0) for label, own in named if (own > 0).any()}

    @cache
    def ids_of(name: str) -> pa.DictionaryArray:
        return values.ids(Profile.of(sample, name).sample, name)

    @cache
    def totals_of(key: str, whole_log: bool) -> _Totals:
        ids, log = ids_of(key), survey.log
        places = ids.indices.fill_null(-1).to_numpy()
        if not whole_log:
            return _Totals(places, _sums(places, labels, len(ids.dictionary)))

        def read(batch: Batch) -> np.ndarray:
            own = values.ids(batch, key)
            known = pc.index_in(own.dictionary, ids.dictionary).take(own.indices).fill_null(-1)
            seen = observed(outcomes, batch, log.settings).labels
            return _sums(known.to_numpy(), seen, len(ids.dictionary))

        sums = np.zeros((len(outcomes), 4, len(ids.dictionary)))
        with log.process_group.together():
            for batch, _, _ in log.rows("looking for leaks", [key], len):
                sums += batch.valid(read)[2]
        log.process_group.add_up(sums)
        return _Totals(places, sums)

    def evidence(name: str) -> Iterator[str]:
        column, kind = columns[name], columns[name].settings.kind
        if kind == "time" and clock.times is not None and keys[name]:
            ahead = times_of(sample, column) - clock.times
            if np.mean(ahead > 0) >= 0.05 and (
                column_names.is_latest(name)
                or any(_set_by_events(ahead[known], hit[known]) for known, hit in hits.values())
            ):
                yield f"is dated after the event in {np.mean(ahead > 0):.0%} of the rows"
        for key in keys[name]:
            totals = totals_of(key, False)
            if (cells := _ordered(sample, column, totals.rows)) is None:
                continue
            at = totals.source_of(column, cells)
            # A sample has only some of a key's rows, which hides a smoothed rate.
            if at is None and survey.rows > survey.size and totals.is_strong(cells):
                totals = totals_of(key, True)
                at = totals.source_of(column, cells)
            if at is not None:
                yield f"was computed for each {key!r} from these rows' {outcomes[at].name!r}"
        if kind in ("tags", "sequence") or (keys[name] and name in ids):
            units = codes[keys[name][0]] + 1 if keys[name] else np.arange(len(sample))
            others = [n for n in ids if n != name and not {n, *keys.get(n, ())} & {*keys[name]}]
            for other, same in _holding(sample, column, others, ids_of):
                for label, (known, hit) in hits.items():
                    rows, had = (np.bincount(units, same & each) for each in (known, hit))
                    if _each_has_a_hit(rows, had, hit[known].mean()):
                        yield f"names the {other!r} of the rows that have {label!r}"

    found = {name: said for name in judged if (said := next(evidence(name), None))}
    for name in [name for name, said in found.items() if said.startswith("is dated")]:
        for other in filter(column_names.is_latest, judged):
            if keys[other] == keys[name] and columns[other].settings.kind != "time":
                found.setdefault(other, f"goes with {name!r}, which is dated after the event")
    return found


def _keys_of(
    sample: Batch, codes: Mapping[str, np.ndarray], names: Sequence[str]
) -> dict[str, list[str]]:
    """For each column, the keys for which it is constant."""
    pairs: dict[str, np.ndarray] = {}
    for key, own in codes.items():
        if own.max() >= FEWEST and len(pairs) < MOST_KEYS:
            order = np.argsort(own, kind="stable")
            again = np.flatnonzero((np.diff(own[order]) == 0) & (own[order][1:] >= 0))
            if len(again) >= FEWEST:
                again = again[np.linspace(0, len(again) - 1, PAIRS).astype(int)]
                pairs[key] = order[[again, again + 1]].ravel()
    found: dict[str, list[str]] = {name: [] for name in names}
    rows = sample.take(np.concatenate([np.empty(0, int), *pairs.values()]))
    for name in names if pairs else ():
        cells = codes_of(rows, name).reshape(len(pairs), 2, PAIRS)
        same = (cells[:, 0] == cells[:, 1]).mean(axis=1) >= 0.995
        found[name] = [key for key, fits in zip(pairs, same, strict=True) if fits and key != name]
    return found


def _ordered(sample: Batch, column: Column[Any], rows: np.ndarray) -> np.ndarray | None:
    """The column's cells in these rows, as numbers. A few categories are numbered."""
    few = sample.only(column.name).take(rows)
    if column.settings.kind == "numeric":
        return values.try_numbers(few, column.name)[0]
    if column.settings.kind == "time":
        return times_of(few, column)
    codes = codes_of(few, column.name) + 1
    return codes if codes.max() < FEW_VALUES else None


def _sums(keys: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """[outcomes, 4, keys]: the rows, the sums of the labels and of their squares, and the hits."""
    known, y = ~np.isnan(labels.T), np.nan_to_num(labels.T)
    terms = np.stack([known, y, y * y, y > 0], axis=1)
    return np.array([[np.bincount(keys + 1, t, count + 1)[1:] for t in own] for own in terms])


class _Totals:
    """One key's values in the sample, each with a row that has it and with its labels' sums."""

    def __init__(self, keys: np.ndarray, sums: np.ndarray) -> None:
        present, first = np.unique(keys, return_index=True)
        self.rows, self._sums = first[present >= 0], sums[:, :, present[present >= 0]]
        self._sizes = np.round(np.log(self._sums[0, 0].clip(1)) * 5)
        self._ties = np.random.default_rng(0).permutation(len(self.rows))

    def is_strong(self, cells: np.ndarray) -> bool:
        rates = (own[1] / own[0].clip(1) for own in self._sums)
        filled = np.nan_to_num(cells, posinf=0, neginf=0)
        return any(_pearson(filled, own) > STRONG for own in rates)

    def source_of(self, column: Column[Any], cells: np.ndarray) -> int | None:
        """The outcome of which the cells are a count, a rate, a sum or a flag, for their keys."""
        pairs = self._pairs(cells)
        for at, sums in enumerate(self._sums):
            if sums[3].sum() < 10:
                continue
            ranks = cells
            if cells.dtype.kind == "i":  # Categories are ordered by their rates.
                ranks = (np.bincount(cells, sums[3]) / np.bincount(cells, sums[0]).clip(1))[cells]
            if any(_has_hard_zero(column, signed, sums) for signed in (ranks, -ranks)):
                return at
            if any(_equal_but_for_scale(cells, sums[1] / n) for n in (1, sums[0].clip(1))):
                return at
            ratio, count = _dispersion(sums, pairs)
            # Lists with one click each are underdispersed whatever the column.
            if ratio < min(0.5, 1 - EVIDENCE * (2 / max(count, 1)) ** 0.5) and (
                _dispersion(sums, self._pairs(0 * self._ties))[0] > 0.8
            ):
                return at
        return None

    def _pairs(self, cells: np.ndarray) -> np.ndarray:
        """[2, pairs]: keys that have about as many rows, and neighbouring values."""
        order = self._ties[np.lexsort([cells[self._ties], self._sizes[self._ties]])]
        pairs = np.stack([order[:-1:2], order[1::2]])
        return pairs[:, self._sizes[pairs[0]] == self._sizes[pairs[1]]]


def _has_hard_zero(column: Column[Any], cells: np.ndarray, sums: np.ndarray) -> bool:
    """With a total of 0 there is not one hit, and just above it there are many at once.

    An honest column's rate fades instead, or its zero only rules a hit out, as no stock does.
    """
    rows, total, _, hits = sums
    cells = np.nan_to_num(cells, nan=-np.inf)
    lowest, tenth = np.partition(np.repeat(cells, hits.astype(int)), [0, 9])[[0, 9]]
    above = (cells >= lowest) & (rows > 0)
    edge = above & (cells <= tenth)
    if (rows @ ~above) * (hits @ edge) < 40 * (rows @ edge):
        return False
    if _each_has_a_hit(rows[above], hits[above], hits.sum() / rows.sum()):
        return True
    return column_names.mentions_outcome(column.name) or (
        column.settings.kind == "numeric"
        and correlation(cells[above], total[above]) * above.sum() ** 0.5 > EVIDENCE
    )


def _equal_but_for_scale(cells: np.ndarray, totals: np.ndarray) -> bool:
    """With many rows for a key, only such exactness tells a computed rate from the true one."""
    known = np.isfinite(cells)
    return bool(known.sum() >= FEWEST and _pearson(cells[known], totals[known]) > 0.9999)


def _pearson(one: np.ndarray, other: np.ndarray) -> float:
    """The size of their correlation, and 0 if either is constant."""
    one, other = one - one.mean(), other - other.mean()
    return float(abs(one @ other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def _dispersion(sums: np.ndarray, pairs: np.ndarray) -> tuple[float, int]:
    """How much paired keys differ in their labels, beside chance, and how many pairs tell.

    It is 1 if the rows of two such keys could be swapped, as when the column is their true rate.
    It is less only if the column knows their labels.
    """
    pairs = pairs[:, (sums[3][pairs].sum(axis=0) > 1) & (sums[0][pairs].sum(axis=0) > 2)]
    one, two = sums[:, pairs[0]], sums[:, pairs[1]]
    rows, total, squares, _ = one + two
    variance = one[0] * two[0] / (rows * (rows - 1)) * (squares - total**2 / rows)
    telling = variance > 1e-9 * squares
    misses = (one[1] - total * one[0] / rows)[telling] ** 2 / variance[telling]
    return (float(misses.mean()) if len(misses) else 1.0), len(misses)


def _each_has_a_hit(rows: np.ndarray, hits: np.ndarray, usual: float) -> bool:
    """Whether nearly every key with rows has a hit, where chance would leave many with none."""
    miss = max(1 - hits.sum() / max(rows.sum(), 1), (1 - usual) / 5)
    expected = np.sum(miss ** rows[rows > 0])
    return bool(expected >= 10 and np.sum((rows > 0) & (hits == 0)) <= expected / 5)


def _set_by_events(ahead: np.ndarray, hit: np.ndarray) -> bool:
    """Whether the rows just before a table's time are hits, as if they had set that time."""
    later = np.flatnonzero(ahead >= 0)
    nearest = hit[later[np.argsort(ahead[later], kind="stable")[:FEWEST]]]
    return len(nearest) == FEWEST and nearest.mean() >= 1 - (1 - hit.mean()) / 5


def _holding(
    sample: Batch,
    column: Column[Any],
    others: Sequence[str],
    ids_of: Callable[[str], pa.DictionaryArray],
) -> Iterator[tuple[str, np.ndarray]]:
    """For the `others` that share its ids: in which rows the column has their id, or lists it."""
    if column.settings.kind in ("tags", "sequence"):
        _, valid, lists = sample.only(column.name).valid(column.form.read)
        rows = valid[pc.list_parent_indices(lists).to_numpy()]
        items = lists.flatten().dictionary_encode()
    else:
        rows, items = np.arange(len(sample)), ids_of(column.name)
    own = items.indices.fill_null(-2).to_numpy()
    for name in others if len(items.dictionary) > 2 else ():
        places = pc.index_in(ids_of(name).dictionary, items.dictionary)
        if len(places) - places.null_count > 2:
            same = places.take(ids_of(name).indices).fill_null(-1).to_numpy()[rows] == own
            yield name, np.bincount(rows, same, len(sample)) > 0
