"""Rows that are Python values, such as a request's, on their way to a scorer without Arrow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from deepcross.data import values
from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.ids import Unusual
from deepcross.data.joined import Joined, Lacking, Step
from deepcross.data.names import name_key, respell
from deepcross.data.readers.frames import Frame, is_frame
from deepcross.data.readers.records import Objects, from_objects
from deepcross.data.source import NOWHERE, Elsewhere
from deepcross.errors import DeepcrossError
from deepcross.scoring.scorer import Scorer, Shared, as_trained

CONTEXT = "the context"
MOST_ROWS = 2048
"""More rows than this stream, in batches."""
MOST_PLANS, PLAN_CHARACTERS = 64, 1 << 16


class Origins(NamedTuple):
    """Where the wanted columns come from, for rows that have certain keys."""

    own: list[str]
    steps: list[Step]


class Used(dict[str, Any]):
    """The values of a context that are of use."""

    spare: Sequence[str] = ()
    """The names of the others, of which one may be misspelt."""


class Gathered:
    """Columns of Python values, and the rows of the tables that their keys find."""

    def __init__(
        self, scorer: Scorer, plan: Origins, own: Objects, count: int, origin: str
    ) -> None:
        self._scorer, self._own, self.count = scorer, own, count
        self._found: dict[str, tuple[Step, np.ndarray]] = {}
        self._joined: list[tuple[Step, np.ndarray]] = []
        self._keys: set[str] = set()
        """The keys that their tables have just as they are, and so have encoded already."""
        for step in plan.steps:
            if step.key not in own:
                rows = self._chained(step)
            elif (exact := step.table.find_exactly(own[step.key])) is not None:
                rows = exact
                self._keys.add(step.key)
            else:
                rows = step.table.find(values.ids(self.only(step.key), step.key))
            if absent := np.count_nonzero(rows == step.table.size):
                scorer.joins.tell(Lacking(step.table, int(absent), count, origin))
            self._joined.append((step, rows))
            self._found |= dict.fromkeys(step.names, self._joined[-1])

    @classmethod
    def of(cls, scorer: Scorer, data: Any, wanted: Sequence[str], context: "Context") -> Self:
        """A list of dicts, a dict of lists, or a frame of plain columns. Else, `Unusual`."""
        if type(data) is list and 0 < len(data) <= MOST_ROWS and set(map(type, data)) == {dict}:
            plan = _planned(
                scorer, tuple(dict.fromkeys(chain.from_iterable(data))), wanted, context
            )
            own = {name: [row.get(name) for row in data] for name in plan.own}
            return cls(scorer, plan, own, len(data), IN_MEMORY)
        if type(data) is dict and set(map(type, data.values())) == {list}:
            count, *others = set(map(len, data.values()))
            if not others and 0 < count <= MOST_ROWS:
                plan = _planned(scorer, tuple(data), wanted, context)
                return cls(scorer, plan, {name: data[name] for name in plan.own}, count, IN_MEMORY)
        elif is_frame(data) and 0 < len(data) <= MOST_ROWS:
            frame = Frame(data)
            if len(set(frame.names)) == len(frame.names):
                plan = _planned(scorer, tuple(frame.names), wanted, context)
                own = {name: frame.objects(name) for name in plan.own}
                return cls(scorer, plan, own, len(data), IN_MEMORY)
        raise Unusual

    @property
    def names(self) -> list[str]:
        return [*self._own, *self._found]

    def only(self, name: str) -> Batch:
        """One column's cells, as a `Source` would give them."""
        if name in self._own:
            return Batch({name: from_objects(self._own[name])})
        step, rows = self._found[name]
        return step.table.joined({name: step.names[name]}, rows)

    def own(self, wanted: Sequence[str]) -> Objects:
        return {
            name: self._own[name] for name in wanted if name in self._own and name not in self._keys
        }

    def from_tables(self, wanted: Sequence[str]) -> list[Shared]:
        shared = []
        for step, rows in self._joined:
            known = (
                step.names | {step.key: step.table.key} if step.key in self._keys else step.names
            )
            if names := {name: known[name] for name in wanted if name in known}:
                shared.append(self._scorer.from_table(step.table, names, rows))
        return shared

    def _chained(self, step: Step) -> np.ndarray:
        """The rows of a table whose key is a column of an earlier one."""
        earlier, rows = self._found[step.key]
        keys = earlier.table.whole({step.key: earlier.names[step.key]})
        found = earlier.table.kept(
            (step.table, step.key), lambda: step.table.find(values.ids(keys, step.key))
        )
        return found[rows]


class Context:
    """The values that all rows share, with those that its keys bring. Each is encoded once.

    A value that is given wins over its table's, as it does over a row's. The model's own constants
    win over both. `also` names further columns that are wanted of it, if it has them.
    """

    def __init__(self, scorer: Scorer, given: Mapping[str, Any], also: Sequence[str] = ()) -> None:
        self.row, self.shared = None, list[Shared]()
        self.names: set[str] = set()
        self.elsewhere = NOWHERE
        self.alone: frozenset[str] = frozenset()
        """The columns that the rows may not have too."""
        if not given:
            return
        plan = _planned(scorer, tuple(given), [*scorer.columns, *also], None)
        self.row = Gathered(scorer, plan, {name: [given[name]] for name in plan.own}, 1, CONTEXT)
        self.names = set(self.row.names)
        if own := self.row.own(scorer.columns):
            with as_trained(origin=CONTEXT):
                self.shared.append(Shared(scorer.prepare(own, 1), np.zeros(1, np.int32)))
        self.shared += self.row.from_tables(scorer.columns)

    @classmethod
    def of(cls, scorer: Scorer, used: Mapping[str, Any], also: Sequence[str] = ()) -> Self:
        """What `used_context` gave, with the model's constants."""
        context = cls(scorer, {**used, **scorer.constants}, also)
        context.elsewhere = Elsewhere(list(used), used.spare if isinstance(used, Used) else ())
        return context

    def refuse_shared(self, scorer: Scorer, columns: Sequence[str]) -> None:
        """Rows with these `columns` may have none of `alone`, even from a table."""
        if not self.alone:
            return
        known = {*scorer.columns, *scorer.keys, *self.alone}
        own = respell(columns, known)
        theirs, tables = set(own), dict[str, str]()
        for table, key in zip(scorer.joins.tables, scorer.keys, strict=True):
            names = respell(table.names, known)
            if key in theirs:
                theirs.update(names)
            if key in theirs or key in self.names:
                tables |= dict.fromkeys(names, f" The key {key!r} brings it from {table.name}.")
        # A key on both sides is the whole fault, so its table's columns are not listed.
        given = [name for name in own if name in self.alone and name in self.elsewhere.used]
        if both := given or sorted(self.alone & theirs):
            how = "" if given else tables.get(both[0], "")
            more = f"\nAlso in both: {', '.join(map(repr, both[1:11]))}." if both[1:] else ""
            raise DeepcrossError(
                f"The column {both[0]!r} is both in the context and in the candidates.{how}\n"
                "Remove it from the context if it describes a candidate, or else from the "
                f"candidates.{more}"
            )


def used_context(scorer: Scorer, context: Mapping[str, Any], also: Sequence[str] = ()) -> Used:
    """The values of a context that are of use, under the model's spelling of their names."""
    if not isinstance(context, Mapping):
        raise DeepcrossError(
            f"The context is of type {type(context).__name__}.\n"
            "Give it as a dict from column name to value."
        )
    if context.keys() <= (known := {*scorer.columns, *scorer.keys, *also}):
        return Used(context)
    names = respell(list(map(str, context)), known)
    used = Used({n: value for n, value in zip(names, context.values(), strict=True) if n in known})
    used.spare = [name for name in names if name not in known]
    return used


def _planned(
    scorer: Scorer, keys: tuple[Any, ...], wanted: Sequence[str], context: Context | None
) -> Origins:
    """It is worked out as for a file, and kept.

    Rows come with their `context`. Without one, the keys are a context's, which may lack a column.
    """
    asked = keys, tuple(wanted), context and context.alone, tuple(scorer.joins.tables)
    if (plan := scorer.plans.get(asked)) is None:
        exact = {*wanted, *scorer.keys}
        folded = set(map(name_key, exact))
        if any(type(k) is not str or (k not in exact and name_key(k) in folded) for k in keys):
            raise Unusual
        if context:
            context.refuse_shared(scorer, keys)
        source = Joined(
            [dict.fromkeys(keys)],
            scorer.manifest.data,
            replace(scorer.known_joins, offered=scorer.joins.offered or not context),
            expect=wanted if context else [],
            optional=wanted,
            saved=True,
            elsewhere=context.elsewhere if context else NOWHERE,
        )
        used = {*wanted, *(step.key for step in source.steps)}
        plan = Origins([name for name in keys if name in used], source.steps)
        if len(scorer.plans) >= MOST_PLANS:
            scorer.plans.clear()
        if sum(map(len, keys)) < PLAN_CHARACTERS:
            scorer.plans[asked] = plan
    return plan
