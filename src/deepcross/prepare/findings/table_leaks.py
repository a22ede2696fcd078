"""Leaks in columns that were computed for a key, such as a user's total clicks or last item.

Such a column may hardly predict better than an honest one does. What gives it away is that it
knows the labels' noise. It may come from a joined table, or have been merged in beforehand.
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
from deepcross.prepare.findings.cells import (
    codes_of,
    holds_one_id,
    only_among,
    pearson,
    repeats,
    spearman,
    times_of,
)
from deepcross.prepare.findings.sample import Sample
from deepcross.runtime.threads import mapped
from deepcross.scoring.outcomes import observed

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
    sample: Sample, columns: Mapping[str, Column[Any]], judged: Sequence[str]
) -> dict[str, str]:
    """The evidence against those of `judged` that leak."""
    keys = _Keys(sample, columns, judged)
    found = {name: said for name in judged if (said := next(keys.evidence(columns[name]), None))}
    for name in [name for name, said in found.items() if said.startswith("is dated")]:
        for other in filter(column_names.is_latest, judged):
            if keys.of[other] == keys.of[name] and columns[other].settings.kind != "time":
                found.setdefault(other, f"goes with {name!r}, which is dated after the event")
    return found


class _Keys:
    """The id columns of a sample whose values recur, and what the labels add up to for them."""

    def __init__(
        self, sample: Sample, columns: Mapping[str, Column[Any]], judged: Sequence[str]
    ) -> None:
        ids = [n for n, c in columns.items() if holds_one_id(c) or c.settings.kind == "ignore"]
        joined_by = {table.key for table in sample.log.source.tables}
        ids.sort(key=lambda name: (name not in joined_by, not ID_NAME.search(name)))
        self._sample, self._ids, self._totals = sample, ids[:MOST_IDS], cache(self._counted)
        self._ids_of = cache(lambda name: values.ids(Profile.of(sample.rows, name).sample, name))
        self._numeric = {name for name in self._ids if columns[name].settings.kind == "numeric"}
        named = zip(sample.outcomes, sample.seen.labels.T, strict=True)
        self._hits = {o.name: (~np.isnan(own), own > 0) for o, own in named if (own > 0).any()}
        pairs: dict[str, np.ndarray] = {}
        each = mapped(lambda key: repeats(sample.codes(key)), self._ids)
        for key, own in zip(self._ids, each, strict=True):
            if min(sample.codes(key).max(), len(own.T)) >= FEWEST and len(pairs) < MOST_KEYS:
                pairs[key] = own[:, np.linspace(0, len(own.T) - 1, PAIRS).astype(int)].ravel()
        self._keys, self.of = list(pairs), {name: list[str]() for name in judged}
        """For each judged column, the keys for which it is constant."""
        rows = sample.rows.take(np.concatenate([np.empty(0, int), *pairs.values()]))
        for name in judged if pairs else ():
            cells = codes_of(rows, name).reshape(len(pairs), 2, PAIRS)
            same = (cells[:, 0] == cells[:, 1]).mean(axis=1) >= 0.995
            self.of[name] = [k for k, fits in zip(pairs, same, strict=True) if fits and k != name]

    def evidence(self, column: Column[Any]) -> Iterator[str]:
        keys, kind = self.of[column.name], column.settings.kind
        if kind == "time" and keys and self._sample.time:
            yield from self._dated_later(column)
        for key in keys:
            yield from self._computed(column, key)
        if kind == "numeric":
            yield from self._counts_own_row(column.name)
        if kind in ("tags", "sequence") or (keys and column.name in self._ids):
            yield from self._names_hits(column, keys)

    def _dated_later(self, column: Column[Any]) -> Iterator[str]:
        ahead = times_of(self._sample.rows, column) - self._sample.times
        if np.mean(ahead > 0) >= 0.05 and (
            column_names.is_latest(column.name)
            or any(_set_by_events(ahead[known], hit[known]) for known, hit in self._hits.values())
        ):
            yield f"is dated after the event in {np.mean(ahead > 0):.0%} of the rows"

    def _computed(self, column: Column[Any], key: str) -> Iterator[str]:
        totals, outcomes = self._totals(key, False), self._sample.outcomes
        if (cells := _ordered(self._sample.rows, column, totals.rows)) is None:
            return
        at = totals.source_of(column, cells)
        # A sample has only some of a key's rows, which hides a smoothed rate.
        if at is None and self._sample.share < 1 and totals.is_strong(cells):
            at = self._totals(key, True).source_of(column, cells)
        if at is not None:
            yield f"was computed for each {key!r} from these rows' {outcomes[at].name!r}"

    def _counts_own_row(self, name: str) -> Iterator[str]:
        """A running total or a day's rate: no row with 0 is a hit, and more takes a hit."""
        counted = values.try_numbers(self._sample.rows, name)[0] > 0
        for at, outcome in enumerate(self._sample.outcomes):
            own = self._sample.seen.labels[:, at]
            if only_among(~counted[own == 0], ~counted[own > 0]) and (
                column_names.is_statistic_of(name, outcome.name)
                or any(self._totals(key, True).hit_wherever(counted, at) for key in self._keys)
            ):
                yield f"counts the row's own {outcome.name!r}"

    def _names_hits(self, column: Column[Any], keys: Sequence[str]) -> Iterator[str]:
        sample = self._sample
        units = sample.codes(keys[0]) + 1 if keys else np.arange(len(sample.rows))
        others = [n for n in self._ids if not {n, *self.of.get(n, ())} & {column.name, *keys}]
        # Small counts are often equal, but they are no ids.
        others = [n for n in others if n not in self._numeric or sample.codes(n).max() >= FEWEST]
        for other, same in _holding(sample.rows, column, others, self._ids_of):
            for label, (known, hit) in self._hits.items():
                rows, had = (np.bincount(units, same & each) for each in (known, hit))
                if _each_has_a_hit(rows, had, hit[known].mean()):
                    yield f"names the {other!r} of the rows that have {label!r}"

    def _counted(self, key: str, whole_log: bool) -> "_Totals":
        sample, ids = self._sample, self._ids_of(key)
        places, count = ids.indices.fill_null(-1).to_numpy(), len(ids.dictionary)
        if not whole_log or sample.share == 1:
            return _Totals(places, _sums(places, sample.seen.labels, count))

        def read(batch: Batch) -> np.ndarray:
            own = values.ids(batch, key)
            known = pc.index_in(own.dictionary, ids.dictionary).take(own.indices).fill_null(-1)
            labels = observed(sample.outcomes, batch, sample.log.settings).labels
            return _sums(known.to_numpy(), labels, count)

        sums = sample.log.summed("looking for leaks", [key], lambda b, _: b.valid(read)[2])
        return _Totals(places, sums)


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
        self._keys, self._present = keys, present[present >= 0]
        self._sizes = np.round(np.log(self._sums[0, 0].clip(1)) * 5)
        self._ties = np.random.default_rng(0).permutation(len(self.rows))

    def is_strong(self, cells: np.ndarray) -> bool:
        rates = (own[1] / own[0].clip(1) for own in self._sums)
        filled = np.nan_to_num(cells, posinf=0, neginf=0)
        return any(abs(pearson(filled, own)) > STRONG for own in rates)

    def hit_wherever(self, chosen: np.ndarray, at: int) -> bool:
        """Whether the keys of the `chosen` rows each have a hit, though keys at large do not."""
        rows, *_, hits = self._sums[at]
        own, usual = np.isin(self._present, self._keys[chosen]), hits.sum() / max(rows.sum(), 1)
        return _each_has_a_hit(rows[own], hits[own], usual) and not _each_has_a_hit(
            rows, hits, usual
        )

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
    chosen = rows[above], hits[above]
    if _each_has_a_hit(*chosen, hits.sum() / rows.sum()) or _too_few_lack_a_hit(*chosen):
        return True
    return column_names.mentions_outcome(column.name) or (
        column.settings.kind == "numeric"
        and spearman(cells[above], total[above]) * above.sum() ** 0.5 > EVIDENCE
    )


def _equal_but_for_scale(cells: np.ndarray, totals: np.ndarray) -> bool:
    """With many rows for a key, only such exactness tells a computed rate from the true one."""
    known = np.isfinite(cells)
    return bool(known.sum() >= FEWEST and abs(pearson(cells[known], totals[known])) > 0.9999)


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


def _too_few_lack_a_hit(rows: np.ndarray, hits: np.ndarray) -> bool:
    """Whether fewer keys have no hit than if the same hits fell on their rows at random.

    Keys that differ in their rates only leave more. This tells in a small log too, and where the
    keys were chosen by the labels of a longer log, of which this one is a part.
    """
    rate = hits.sum() / rows.sum()
    misses = (1 - rate) ** rows
    # The variance of the count, less the part that the total of the hits explains.
    explained = (rows @ misses) ** 2 * rate / max(rows.sum() - hits.sum(), 1)
    error = np.sqrt(max(misses @ (1 - misses) - explained, 1))
    # The floor of a tenth allows for labels that exclude each other, as within a list.
    return bool(misses.sum() - np.sum(hits == 0) > max(3 * error, misses.sum() / 10))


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
