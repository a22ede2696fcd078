"""One stream of events, sorted by key and time, with each key's running statistics.

A point-in-time read is then one binary search. Runs merge like those of an LSM tree, so events may
arrive in any order. Times are microseconds, which float64 holds exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np


class Decay(NamedTuple):
    """How a stream forgets."""

    half_lives: np.ndarray
    """[sums, 1]"""
    memory: float
    """A key that is silent for longer starts afresh, so that its state can be dropped."""

    def factors(self, elapsed: np.ndarray) -> np.ndarray:
        """[sums, n]"""
        return np.exp2(-elapsed / self.half_lives)


@dataclass(frozen=True)
class Entries:
    """Events, or folded runs of them. The last axis of each array is the entry."""

    points: np.ndarray
    """The key's hash plus `1j` times the time. numpy orders complex numbers lexicographically."""
    firsts: np.ndarray
    """The time of the key's first event since it was last forgotten."""
    amounts: np.ndarray
    """[sums, n]: what each adds to the decayed sums."""
    values: np.ndarray | None = None
    """What each leaves as the key's latest value, in a stream that keeps values."""
    ties: np.ndarray | None = None
    """Orders the values of one moment, so that the order of the files does not."""

    def __len__(self) -> int:
        return len(self.points)

    def arrays(self) -> dict[str, np.ndarray]:
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not None}

    def take(self, rows: np.ndarray) -> "Entries":
        return Entries(**{name: a.take(rows, axis=-1) for name, a in self.arrays().items()})

    @staticmethod
    def concat(parts: Sequence["Entries"]) -> "Entries":
        each = [part.arrays() for part in parts]
        return Entries(**{n: np.concatenate([a[n] for a in each], axis=-1) for n in each[0]})


@dataclass(frozen=True)
class Run:
    entries: Entries
    sums: np.ndarray
    """[sums, n]: the decayed sums of each entry's key, just after that entry."""

    def __len__(self) -> int:
        return len(self.entries)

    @classmethod
    def of(cls, entries: Entries, decay: Decay) -> Self:
        if entries.ties is None:
            entries = entries.take(entries.points.argsort(kind="stable"))
        else:
            entries = entries.take(np.lexsort((entries.ties, entries.points)))
        keys, times = entries.points.real, entries.points.imag
        continues = np.zeros(len(entries), bool)
        continues[1:] = (keys[1:] == keys[:-1]) & (entries.firsts[1:] - times[:-1] <= decay.memory)
        starts = np.flatnonzero(~continues)
        entries.firsts[:] = np.minimum.reduceat(entries.firsts, starts)[np.cumsum(~continues) - 1]
        elapsed = np.full(len(entries), np.inf)
        np.subtract(times[1:], times[:-1], out=elapsed[1:], where=continues[1:])
        return cls(entries, linear_recurrence(decay.factors(elapsed), entries.amounts))

    def find(self, points: np.ndarray) -> np.ndarray:
        """The last entry up to each point. For a key that it lacks, perhaps -1."""
        # Most candidates are new to a user, and a search misses the cache at nearly every step.
        slots = points.real.astype(np.int64) & len(self._filter) - 1
        at, likely = np.full(len(points), -1), self._filter[slots].nonzero()[0]
        at[likely] += self.entries.points.searchsorted(points[likely], "right")
        return at

    @cached_property
    def _filter(self) -> np.ndarray:
        """A Bloom filter of its keys, whose one hash is their low bits."""
        slots = np.zeros(4 << len(self).bit_length(), bool)
        slots[self.entries.points.real.astype(np.int64) & len(slots) - 1] = True
        return slots

    def folded(self, before: float, depth: int, decay: Decay) -> "Run":
        """With just what reads from the time `before` on can see: `depth` entries of a live key."""
        points, firsts = self.entries.points, self.entries.firsts
        old = points.imag <= before
        # An entry is superseded if the one `depth` later is old too, and of the same key.
        kept = np.ones(len(points), bool)
        kept[:-depth] = ~(old[depth:] & (points.real[depth:] == points.real[:-depth]))
        ends = np.append((firsts[1:] != firsts[:-1]) | (points.real[1:] != points.real[:-1]), True)
        last = points.imag[ends][np.cumsum(ends) - ends]
        rows = np.flatnonzero(kept & (last >= before - decay.memory))
        entries, sums = self.entries.take(rows), self.sums.take(rows, axis=1)
        np.copyto(entries.amounts, sums, where=old[rows])
        return Run(entries, sums)


class Reading(NamedTuple):
    """A stream's state for some keys, each at its own time."""

    sums: np.ndarray
    """[sums, rows]"""
    since_first: np.ndarray
    since_last: np.ndarray
    """NaN for a key with no event."""
    latest: np.ndarray | None
    """[rows, depth]: the latest values, oldest first, with None before them."""


def read(runs: Sequence[Run], points: np.ndarray, decay: Decay, depth: int = 0) -> Reading:
    """`runs` come oldest first. An entry counts from its own time on."""
    keys, times = points.real, points.imag
    sums = np.zeros((len(decay.half_lives), len(points)))
    first, last, latest = times, np.full(len(points), np.nan), []
    for run in reversed(runs):
        entries, at = run.entries, run.find(points)
        found = entries.points[at]
        live = (at >= 0) & (found.real == keys) & (found.imag >= first - decay.memory)
        if not live.any():
            continue
        sums += run.sums.take(at, axis=1) * decay.factors(
            np.where(live, times - found.imag, np.inf)
        )
        first = np.where(live, np.minimum(first, entries.firsts[at]), first)
        last = np.fmax(last, np.where(live, found.imag, np.nan))
        if depth:
            back = at[:, None] - np.arange(depth)
            earlier = entries.take(back.clip(0))
            own = live[:, None] & (back >= 0) & (earlier.points.real == keys[:, None])
            own &= earlier.firsts == earlier.firsts[:, :1]
            moments = np.where(own, earlier.points.imag, -np.inf)
            latest.append((moments, earlier.ties, np.where(own, cast(Any, earlier.values), None)))
    values = np.full((len(points), depth), None) if depth else None
    if latest:
        moments, ties, cells = (np.hstack(each) for each in zip(*latest, strict=True))
        values = np.take_along_axis(cells, np.lexsort((ties, moments))[:, -depth:], axis=1)
    return Reading(sums, np.where(np.isnan(last), np.nan, times - first), times - last, values)


def linear_recurrence(factors: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """`s[i] = factors[i] * s[i - 1] + terms[i]` along the last axis, by a parallel prefix scan."""
    sums = terms.copy()
    if factors[:, 1:].any():
        odd, even = factors[:, 1::2], np.s_[:, :-1:2]
        sums[:, 1::2] = linear_recurrence(odd * factors[even], odd * terms[even] + terms[:, 1::2])
        sums[:, 2::2] += factors[:, 2::2] * sums[:, 1:-1:2]
    return sums
