"""The keys of an event table, and the features that are tried for each."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, permutations, product
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.derive.hashes import combined
from deepcross.derive.spec import TableSpec
from deepcross.features.kinds.base import Column
from deepcross.features.profile import Profile
from deepcross.settings.durations import spelt
from deepcross.settings.events import EventFeature

Key = tuple[str, ...]
MOST_IDS, MOST_SINGLES, MOST_PAIRS, MOST_COLUMNS = 5, 8, 6, 3
"""Bounds on the ids, the keys of one column, each sort of pair, and each sort of other column."""
FEW = 16
"""A column with up to so many values tells kinds of event apart, and is no id."""
MOST_KINDS, RAREST_KIND = 12, 10
MOST_HALF_LIVES, STEP = 6, 8
ENTITY = re.compile(r"id$|^(user|customer|session|item|product|sku|ad|keyword|query|shop)$", re.I)
USER_NAME = re.compile(r"user|session|customer|visitor|member|account|client|^uid$", re.I)
"""Such an id has a history, and is in none. Without one, both ways are tried."""


def half_lives(span: float, resolution: float) -> list[str]:
    """From about a minute, or the times' resolution, to a third of the time that is covered."""
    shortest = max(resolution, min(60, span / 100), 1)
    longest = max(span / 3, shortest)
    count = min(MOST_HALF_LIVES, 1 + int(np.ceil(np.log(longest / shortest) / np.log(STEP))))
    count += count < 4 and longest > 8 * shortest
    lengths = np.geomspace(shortest, longest, count)
    return list(dict.fromkeys(spelt(length, least=1) for length in lengths))


def could_be_key(column: Column[Any], spare: bool) -> bool:
    """`spare` columns differ in every row of the log, but may well recur among the events."""
    kind = column.settings.kind
    return spare or kind in ("categorical", "text") or bool(column.state.get("by_value"))


@dataclass(frozen=True)
class Columns:
    """What the columns of a table can serve as."""

    ids: list[str]
    keys: list[Key]
    kinds: list[tuple[str, str]]
    """Each kind of event, as a column and its value."""
    numbers: list[str]
    categories: list[str]
    """Those whose last value is tried."""

    @classmethod
    def of(
        cls,
        events: Batch,
        kinds: Mapping[str, Column[Any]],
        hashes: Mapping[str, np.ndarray],
        transient: Collection[str],
    ) -> Self:
        """`kinds` has the columns that may be used, and `hashes` the log's possible keys.

        A `transient` id, such as a request's, occurs at one time only, so it has no past.
        """
        profiles = {name: Profile.of(events, name) for name in kinds}
        sizes = {name: distinct(hashes[name]) for name in kinds if name in hashes}
        sizes = {name: size for name, size in sizes.items() if size > 1 and name not in transient}
        named = {name for name, column in kinds.items() if cls.is_id(column)}
        # Whole numbers without the name of an id are more often quantities.
        ranked = sorted(sizes, key=lambda name: -sizes[name] * (10 if name in named else 1))
        many = [name for name in ranked if sizes[name] > FEW] or ranked
        ids = ([name for name in many if name not in events.links] or many)[:MOST_IDS]
        attributes = [n for n in ranked if n not in ids and (n in named or sizes[n] <= FEW)]
        attributes.sort(key=lambda name: name not in events.links)

        def independent(pairs: Iterable[Key]) -> list[Key]:
            found = (pair for pair in pairs if not is_dependent(*(hashes[n] for n in pair)))
            return list(islice(found, MOST_PAIRS))

        keys: list[Key] = [(name,) for name in [*ids, *attributes][:MOST_SINGLES]]
        keys += independent(sorted(combinations(ids, 2), key=lambda pair: ids.index(pair[1])))
        keys += independent((name, other) for other in attributes for name in ids[:2])
        small = [
            name
            for name, column in kinds.items()
            if name not in hashes and could_be_key(column, False)
            if 1 < len(profiles[name].distinct) <= FEW
        ]
        numbers = [
            name
            for name, column in kinds.items()
            if name not in named and name not in ids[:2]
            if not len(profiles[name].text_cells) and len(profiles[name].distinct) > 2
        ]
        numbers.sort(key=lambda name: (name in hashes, name in ids))
        categories = [*small, *(name for name in attributes if name in events.links)]
        return cls(ids, keys, _kinds(profiles, small), numbers, categories[:MOST_COLUMNS])

    @staticmethod
    def is_id(column: Column[Any]) -> bool:
        """Whether it is evidently no quantity."""
        return column.settings.kind != "numeric" or bool(ENTITY.search(column.name))

    def every_feature(self, spec: TableSpec, lengths: Sequence[str]) -> list[EventFeature]:
        """With these half-lives. A history holds the ids that were clicked, if the table says."""
        found = [each for key in [(), *self.keys] for each in self._features(spec, key, lengths)]
        where, users = next(iter(spec.labels), None), [*filter(USER_NAME.search, self.ids[:3])]
        return found + [
            EventFeature(stat="history", by=[owner], of=item, where=where)
            for owner, item in permutations(self.ids[:3], 2)
            if owner in (users or self.ids) and item not in users
            if {(owner, item), (item, owner)} & {*self.keys} and item not in self.numbers
        ]

    def _features(self, spec: TableSpec, key: Key, lengths: Sequence[str]) -> list[EventFeature]:
        def each(stat: Any, half_lives: Sequence[str | None] = (None,), **rest: Any) -> list[Any]:
            return [EventFeature(stat=stat, by=list(key), half_life=h, **rest) for h in half_lives]

        some, found = lengths[::-2], list[EventFeature]()
        for label in spec.labels:
            found += each("rate" if label in spec.priors else "mean", lengths, of=label)
        if not key:
            return found
        found += [*each("count", lengths), *each("since_last"), *each("since_first")]
        wheres = [{"where": label} for label in spec.labels]
        wheres += [{"where": name, "equals": value} for name, value in self.kinds]
        for where in wheres:
            found += each("count", some, **where)
            found += [*each("since_last", **where), *each("since_first", **where)]
        numbers = [name for name in self.numbers if name not in key][:MOST_COLUMNS]
        for name in numbers:
            found += each("mean", some[:2], of=name)
        if not {*key} <= {*self.ids[:3]}:
            return found
        for name in numbers:
            found += each("last", of=name)
        if len(key) == 1:
            others = [name for name in self.ids[:3] if name not in (*key, *numbers)]
            for name in [*self.categories, *others]:
                found += each("last", of=name)
            for name, where in product(numbers, wheres):
                found += each("mean", some[:1], of=name, **where)
                found += each("last", of=name, **where)
        return found


def distinct(hashes: np.ndarray) -> int:
    return len(np.unique(hashes[~np.isnan(hashes)]))


def is_dependent(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one of two columns follows from the other, as far as its repeats show."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    finer, pairs = max(distinct(first), distinct(second)), distinct(combined([first, second]))
    return pairs - finer < 0.1 * min(finer, len(first) - finer)


def _kinds(profiles: Mapping[str, Profile], names: Sequence[str]) -> list[tuple[str, str]]:
    found = []
    for name in sorted(names, key=lambda name: profiles[name].whole and not profiles[name].textual):
        counts = pc.value_counts(profiles[name].cells).to_pylist()
        counts.sort(key=lambda each: (-each["counts"], each["values"]))
        found += [(name, each["values"]) for each in counts if each["counts"] >= RAREST_KIND]
    return found[:MOST_KINDS]
