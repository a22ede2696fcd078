"""The scoring plan: whether each column comes from the context, the rows or a joined table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.groups import ONE_LIST, check_lists, one_list, whole_lists
from deepcross.data.joined import Joined, JoinPlanner, Step
from deepcross.data.names import name_key, respell
from deepcross.data.readers.records import Objects, with_leaves
from deepcross.data.source import NO_CONTEXT, ContextColumns, Data, Passes
from deepcross.derive.events import Keys
from deepcross.errors import DeepcrossError, also_listed
from deepcross.scoring.objects import Cells, Gathered, Origins, python_columns
from deepcross.scoring.scorer import Scorer, Scores, Shared, as_trained

CONTEXT = "the context"
MOST_CACHED, MOST_CHARACTERS = 64, 1 << 16
"""How many sets of input columns a scorer caches, and how long one set's names may be."""


class Used(dict[str, Any]):
    """The values of a context that the model reads."""

    spare: Sequence[str] = ()
    """The names of the others, of which one may be misspelt."""


class Plan:
    """How one call's rows are scored. The context is encoded here, once.

    A column comes from the first of these that has it: the model's `serve_as` constants, the
    context, a table that the context's keys join, the rows, and a table that their keys join.

    Args:
        context: What `used_context` gave.
        also: Further columns that the rows must have, such as the label.
        anywhere: Further columns that the context or else the rows must have, such as a bid.
        ranking: The rows are candidates. They are one list, have no position, and may share no
            column with the context.
        as_logged: Read the `serve_as` columns from the rows too.
    """

    def __init__(
        self,
        scorer: Scorer,
        context: Mapping[str, Any] = MappingProxyType({}),
        *,
        also: Sequence[str] = (),
        anywhere: Sequence[str] = (),
        ranking: bool = False,
        as_logged: bool = False,
    ) -> None:
        self.scorer = scorer
        self._elsewhere = ContextColumns(list(context), getattr(context, "spare", ()))
        wanted = (*scorer.inputs, *scorer.constants, *anywhere)
        constants = scorer.ranking_constants if ranking else scorer.constants
        self.group = None if ranking or scorer.group in context else scorer.group
        """The column that names the rows' lists. Without it, they are one list."""
        also = [*also, *filter(None, [self.group])]
        self.context: Gathered | None = None
        self.shared: list[Shared] = []
        """The context's columns, prepared."""
        if given := {**context, **({} if as_logged else constants)}:
            origins = self._context_origins(tuple(given), wanted)
            cells = {name: [given[name]] for name in origins.own}
            self.context = Gathered(origins, cells, 1, CONTEXT, scorer.joins.tell)
        self.from_context = self.context.names if self.context else frozenset[str]()
        own = [name for name in wanted if name not in self.from_context] + also
        self.columns = [name for name in dict.fromkeys(own) if name not in scorer.derived]
        """What the rows must supply, by themselves or through their tables."""
        self._exclusive = self.from_context.difference(constants) if ranking else None
        self._derived = [name for name in scorer.derived if name not in self.from_context]
        self._keys: Keys = {}
        """The event features that differ from row to row, and the context's keys to them."""
        if scorer.events:
            scorer.events.check_given()
        if self.context:
            names = [name for name in scorer.columns if name in self.from_context]
            split, self.shared = scorer.split(self.context, names)
            with as_trained(origin=CONTEXT):
                if unjoined := {**cast(Objects, split), **self._context_features(self.context)}:
                    self.shared.insert(
                        0, Shared(scorer.prepare(unjoined, 1), np.zeros(1, np.int32))
                    )

    def score(self, rows: Cells) -> Scores:
        """Score rows that have `columns`, whether `gather` or `batches` gave them."""
        scorer, shared, skip = self.scorer, self.shared, self.from_context
        with as_trained():
            if scorer.events and self._derived and isinstance(rows, Gathered):
                derived = self.event_features(scorer.events.keys(rows, self.columns), len(rows))
                every = np.arange(len(rows), dtype=np.int32)
                shared = [*shared, Shared(scorer.prepare(derived, len(rows)), every)]
                skip = skip.union(self._derived)
            return scorer.score(rows, shared, skip, None if self.group else ONE_LIST)

    def event_features(self, keys: Keys, count: int) -> Batch | Objects:
        """Those that differ from row to row. `keys` are the rows', beside the context's."""
        if not (self.scorer.events and self._derived):
            return {}
        return Batch(self.scorer.events.features({**keys, **self._keys}, count, self._derived))

    def in_lists(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same rows, in batches that cut no list."""
        if self.group:
            return whole_lists(batches, self.group)
        return one_list(batches) if self.scorer.group else batches

    def with_events(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The rows of `open`, with their event features."""
        if self.scorer.events and self._derived:
            batches = self.scorer.events.added(batches, self._derived, self._keys)
        with as_trained() if self._derived else nullcontext():
            yield from batches

    def _context_features(self, context: Gathered) -> Objects:
        """The event features that need only the context. They then count as its columns."""
        if not (events := self.scorer.events):
            return {}
        self._keys = events.keys(context, self.from_context)
        needs = {n: {events.spec.time.name, *events.spec.features[n].by} for n in self._derived}
        own = [name for name in self._derived if needs[name] <= self._keys.keys()]
        self._derived = [name for name in self._derived if name not in own]
        self.from_context = self.from_context.union(own)
        found = events.features(self._keys, 1, own) if own else {}
        return {name: cells.to_pylist() for name, cells in found.items()}

    def gather(self, data: Data) -> Gathered | None:
        """The fast path, for a few rows of Python values. None leaves the data to `open`."""
        if not (given := python_columns(data)):
            return None
        origins = self._row_origins(given.names)
        if not origins and type(data) is list:  # Some columns may lie in nested objects.
            given = python_columns(with_leaves(data, [*self.columns, *self.scorer.keys])) or given
            origins = self._row_origins(given.names)
        if not origins:
            return None
        cells = {name: given.column(name) for name in origins.own}
        if None in cells.values():
            return None
        rows = Gathered(origins, cells, given.size, IN_MEMORY, self.scorer.joins.tell)
        if self.group:
            check_lists(rows.only(self.group), self.group)
        return rows

    def open(self, data: Data, passes: Passes, optional: Sequence[str] = ()) -> Joined:
        """Any data, as a stream of batches."""
        source = opened(self.scorer, data, self.columns, optional, passes, self._elsewhere)
        # An empty list has every column that is asked of it.
        if not isinstance(data, list | tuple) or data:
            self._check_exclusive(source.own.columns)
        return source

    def _context_origins(self, names: tuple[str, ...], wanted: tuple[str, ...]) -> Origins:
        key = CONTEXT, names, wanted, *self.scorer.joins.tables
        if origins := self.scorer.origins.get(key):
            return origins
        steps = self._optional_joins(names, wanted)
        present = {*names, *(name for step in steps for name in step.names)}
        return self._cached(key, names, Origins.of(steps, [n for n in wanted if n in present]))

    def _row_origins(self, names: tuple[Any, ...]) -> Origins | None:
        """None if a column is absent or spelt otherwise, which the general reader deals with."""
        key = self._exclusive, names, tuple(self.columns), *self.scorer.joins.tables
        if origins := self.scorer.origins.get(key):
            return origins
        exact = {*self.columns, *self.scorer.keys}
        folded = set(map(name_key, exact))
        if any(type(n) is not str or (n not in exact and name_key(n) in folded) for n in names):
            return None
        self._check_exclusive(names)
        steps = JoinPlanner(self.scorer.joins, self.columns).steps(names, IN_MEMORY)
        origins = Origins.of(steps, self.columns)
        return self._cached(key, names, origins) if set(origins.own) <= set(names) else None

    def _cached(self, key: tuple[Any, ...], names: Sequence[str], origins: Origins) -> Origins:
        if len(self.scorer.origins) >= MOST_CACHED:
            self.scorer.origins.clear()
        if sum(map(len, names)) < MOST_CHARACTERS:
            self.scorer.origins[key] = origins
        return origins

    def _optional_joins(self, names: Sequence[str], wanted: Sequence[str]) -> list[Step]:
        """The joins that add any `wanted` column to these. A given value wins over a table's."""
        joins = replace(self.scorer.joins, offered=True)
        return JoinPlanner(joins, [], wanted).steps(names, IN_MEMORY)

    def _check_exclusive(self, names: Sequence[str]) -> None:
        if not self._exclusive or not self.context:
            return
        names = respell(names, {*self._exclusive, *self.scorer.columns, *self.scorer.keys})
        # A key on both sides explains everything, so its table's columns are not listed.
        refuse_shared([name for name in names if name in self._exclusive & {*self._elsewhere.used}])
        steps = self._optional_joins(names, sorted(self._exclusive))
        theirs = {*names, *(name for step in steps for name in step.names)}
        refuse_shared(sorted(self._exclusive & theirs), [*steps, *self.context.steps])


def refuse_shared(
    both: Sequence[str],
    steps: Sequence[Step] = (),
    context: str = CONTEXT,
    candidates: str = "the candidates",
) -> None:
    """Refuse columns that `both` sides have: the candidates would not differ in them."""
    if both:
        joins = (step for step in steps if both[0] in step.names)
        how = next(
            (f" The key {key!r} brings it from {table.name}." for table, key, _ in joins), ""
        )
        raise DeepcrossError(
            f"The column {both[0]!r} is both in {context} and in {candidates}.{how}\n"
            "Remove it from the context if it describes a candidate, or else from the "
            f"candidates.{also_listed('Also in both', both[1:])}"
        )


def used_context(scorer: Scorer, context: Mapping[str, Any], also: Sequence[str] = ()) -> Used:
    """The values of a context that the model reads, under the model's spelling of their names."""
    if not isinstance(context, Mapping):
        raise DeepcrossError(
            f"The context is of type {type(context).__name__}.\n"
            "Give it as a dict from column name to value."
        )
    also = [*also, *filter(None, [scorer.group])]
    if context.keys() <= (known := {*scorer.inputs, *scorer.constants, *scorer.keys, *also}):
        return Used(context)
    context = with_leaves(context, known)
    names = respell(list(map(str, context)), known)
    used = Used({n: value for n, value in zip(names, context.values(), strict=True) if n in known})
    used.spare = [name for name in names if name not in known]
    return used


def opened(
    scorer: Scorer,
    data: Data,
    expect: Sequence[str],
    optional: Sequence[str],
    passes: Passes,
    elsewhere: ContextColumns = NO_CONTEXT,
) -> Joined:
    """Data with the scorer's tables joined, read as the training files were."""
    settings, form = scorer.reading or scorer.manifest.data, ("delimiter", "encoding", "columns")
    also_read = scorer.events.paths if scorer.events else ()
    return Joined(
        data,
        settings,
        replace(scorer.joins, trained=scorer.manifest.joins, also_read=also_read),
        expect=expect,
        optional=optional,
        beside=[name for name in expect if name not in scorer.by_name],
        saved=all(getattr(settings, k) == getattr(scorer.manifest.data, k) for k in form),
        passes=passes,
        elsewhere=elsewhere,
    )
