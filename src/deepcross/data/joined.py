"""Rows with the columns of side tables added, as a left join. The rows still stream."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch, InputError
from deepcross.data.names import name_key, respell
from deepcross.data.readers.reader import Skipped
from deepcross.data.source import (
    NO_CONTEXT,
    ONCE,
    AbsentError,
    ContextColumns,
    Data,
    Passes,
    Source,
)
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError, warn
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_kind


@dataclass(frozen=True)
class Join:
    """What a model remembers of a table that it was trained with. It holds none of the rows."""

    key: str
    table: str
    """The name of its file, without the folder, or "" for a frame."""
    columns: list[str]
    table_key: str | None = None
    """The key's name in the table, if it has another there."""

    @property
    def option(self) -> str:
        keys = f"{self.key}:{self.table_key}" if self.table_key else self.key
        return "--join " + shlex.quote(f"{keys}={self.table or 'DATA'}")

    def lacking(self, name: str, table: SideTable) -> DeepcrossError:
        """The error for a `table` that is given in this one's place, without one of its columns."""
        return DeepcrossError(
            f"There is no column {name!r} in {table.name}, which the model needs.\n"
            f"Training had it from {self.option}."
        )


class Step(NamedTuple):
    """One join of a plan."""

    table: SideTable
    key: str
    names: dict[str, str]
    """The columns that it adds: their names in the rows, and in the table."""


class MissingKeys(NamedTuple):
    """A report that `absent` of `rows` rows have a key that is not in a joined table."""

    table: SideTable
    absent: int
    rows: int
    origin: str

    def __str__(self) -> str:
        problem = f"{self.table.name} has no row for the {self.table.key!r} of"
        if self.rows == 1:
            return f"{problem} {self.origin}, so its columns are missing."
        share = self.absent / self.rows
        return (
            f"{problem} {self.absent:,} of the {self.rows:,} rows of {self.origin} "
            f"({'under 0.1%' if share < 0.001 else f'{share:.1%}'}). Its columns are missing there."
        )

    def warn(self) -> None:
        warn(str(self))


@dataclass(frozen=True)
class Joins:
    tables: Sequence[SideTable] = ()
    trained: Sequence[Join] = ()
    """The joins of training, so that a message can name one that is left out."""
    offered: bool = False
    """Whether a join is skipped for rows that already have its columns."""
    tell: Callable[[MissingKeys], object] = MissingKeys.warn
    also_read: Sequence[Path | str] = ()
    """The files of any event tables."""


NONE = Joins()


class JoinPlanner:
    """Works out, from column names alone, which tables supply which of the wanted columns.

    An `optional` column is left out if its table's key is not there, and if both sides have it,
    it is the rows' own. A name in `beside` may be another spelling of a wanted one. With `every`,
    all the tables' columns are wanted, and with `lenient` those too are only optional.
    """

    def __init__(
        self,
        joins: Joins,
        expect: Sequence[str],
        optional: Sequence[str] = (),
        beside: Sequence[str] = (),
        every: bool = False,
        lenient: bool = False,
    ) -> None:
        self._joins, self._expect, self._optional, self._every = joins, expect, optional, every
        self._lenient = lenient
        keys = respell([table.key for table in joins.tables], [*expect, *optional])
        self.wanted = [*expect, *optional, *keys]
        self._offers = []
        for table, key in zip(joins.tables, keys, strict=True):
            names = dict(zip(respell(table.names, self.wanted), table.names, strict=True))
            theirs = {name_key(name): name for name in table.names}
            names |= {n: theirs[name_key(n)] for n in beside if name_key(n) in theirs}
            names = {
                n: own for n, own in names.items() if own not in table.nested or n in self.wanted
            }
            self._offers.append(Step(table, key, names))
        self.joinable = {name for offer in self._offers for name in offer.names}

    def steps(
        self, columns: Sequence[str], origin: str, paths: Sequence[object] = ()
    ) -> list[Step]:
        """The joins, in order, for rows that have these `columns` and were read from `paths`."""
        present, usable = set(columns), []
        for offer in self._offers:
            # Rows that are the table itself, such as a catalogue, have its columns already.
            if paths and paths == offer.table.paths:
                continue
            if self._every or offer.key in present or offer.names.keys() & self._expect:
                names = {n: own for n, own in offer.names.items() if not self._rows_win(n, present)}
                usable.append(offer._replace(names=names))
                present |= offer.names.keys()
        given = set(columns if self._joins.offered else ())
        needed, steps = {*self._expect, *self._optional} - given, list[Step]()
        for table, key, names in reversed(usable):
            if used := {n: there for n, there in names.items() if self._every or n in needed}:
                steps.insert(0, Step(table, key, used))
                needed |= {key} - given

        origins = dict.fromkeys(map(name_key, columns), origin)
        for table, key, names in steps:
            for name in (name for name in names if name_key(name) in origins):
                raise InputError(
                    f"The column {name!r} is both in ",
                    origins[name_key(name)],
                    f" and in {table.name}.\nRename or remove one of the two, or train with "
                    f"{set_kind(name, 'ignore')}. For rows that are joined already, leave out "
                    f"--join {shlex.quote(key)}=...",
                )
            origins |= dict.fromkeys(map(name_key, names), table.name)
        return steps

    def _rows_win(self, name: str, present: set[str]) -> bool:
        optional = name not in self._expect and (self._lenient or name in self._optional)
        return optional and name_key(name) in map(name_key, present)


def narrowed(steps: Sequence[Step], columns: Sequence[str]) -> tuple[list[str], list[Step]]:
    """The rows' own columns to read, and the joins to make, to get just these `columns`."""
    own, kept = dict.fromkeys(columns), list[Step]()
    for table, key, names in reversed(steps):
        if used := {name: names[name] for name in names if name in own}:
            kept.insert(0, Step(table, key, used))
            own = {name: None for name in [*own, key] if name not in used}
    return list(own), kept


def joined_to(batch: Batch, steps: Sequence[Step]) -> tuple[Batch, list[int]]:
    """The rows with the tables' columns, and how many of the rows each table lacks."""
    lacking = []
    for table, key, names in steps:
        found = table.find(values.ids(batch, key))
        lacking.append(int(np.count_nonzero(found == table.size)))
        batch = batch.with_batch(table.joined(names, found))
    return batch, lacking


class Joined:
    """A `Source` and its tables. The arguments are those of `JoinPlanner` and `Source`."""

    def __init__(
        self,
        data: Data,
        settings: DataSettings,
        joins: Joins,
        *,
        expect: Sequence[str],
        optional: Sequence[str] = (),
        beside: Sequence[str] = (),
        saved: bool = False,
        every: bool = False,
        passes: Passes = ONCE,
        elsewhere: ContextColumns = NO_CONTEXT,
    ) -> None:
        self._joins, self._warned = joins, False
        planner = JoinPlanner(joins, expect, optional, beside, every, settings.unlisted == "ignore")
        no_rows = isinstance(data, list | tuple) and not data
        try:
            self.own = Source(
                data,
                settings,
                expect=[name for name in expect if name not in planner.joinable],
                # An empty list has every column that is asked of it.
                optional=[n for n in planner.wanted if not (no_rows and n in planner.joinable)],
                beside=beside,
                saved=saved,
                passes=passes,
                elsewhere=elsewhere,
            )
            """The rows as they are given."""
        except AbsentError as error:
            raise self.forgotten(error.names, error.origin) or error from None
        self.name, self.paths = self.own.name, self.own.paths
        self.steps = planner.steps(self.own.columns, self.name, self.paths)
        self.columns = list(self.own.columns)
        for table, key, names in self.steps:
            if name_key(key) not in map(name_key, self.columns):
                try:
                    self.own.require([key])
                except AbsentError as error:
                    after = f"{error.after}\nIt is the key of {table.name}."
                    raise InputError(error.before, error.origin, after) from None
            self.columns += names

    @property
    def tables(self) -> list[SideTable]:
        """The tables that are joined."""
        return [table for table, _, _ in self.steps]

    @property
    def inputs(self) -> list[Path | str]:
        """Every file that is read, which no output may replace."""
        tables = (path for table in self._joins.tables for path in table.paths)
        return [*self.paths, *tables, *self._joins.also_read]

    def remembered(self) -> list[Join]:
        return [
            Join(
                key,
                table.name if len(table.paths) == 1 else "",
                list(names),
                table.own_key if table.own_key != table.key else None,
            )
            for table, key, names in self.steps
        ]

    def batches(
        self, columns: Sequence[str], *, skipped: Skipped = None, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """As `Source.batches`. After the last of them comes any warning of absent keys."""
        own, steps = narrowed(self.steps, columns)
        rows, lacking = 0, np.zeros(len(steps), np.int64)
        # Narrow rows come in large batches, which a table of texts or vectors would make too large.
        added = sum(table.row_bytes for table, _, _ in steps)
        batches = self.own.batches(own, skipped=skipped, share=share)
        for batch in (piece for whole in batches for piece in whole.pieces(added)):
            batch, absent = joined_to(batch, steps)
            rows, lacking = rows + len(batch), lacking + absent
            yield batch.select(columns)
        if lacking.any() and not self._warned:
            self._warned = True
            for step, count in zip(steps, lacking.tolist(), strict=True):
                if count:
                    self._joins.tell(MissingKeys(step.table, count, rows, self.name))

    def forgotten(self, absent: Sequence[str], origin: str) -> DeepcrossError | None:
        """Why some columns are absent, if training had them from a table."""
        given = {name_key(table.key): table for table in self._joins.tables}
        lost = [join for join in self._joins.trained if set(join.columns) & set(absent)]
        forgotten = [join for join in lost if name_key(join.key) not in given]
        for join in forgotten or lost:
            name = next(name for name in absent if name in join.columns)
            if forgotten:
                return InputError(
                    f"There is no column {name!r} in ",
                    origin,
                    ", which the model needs.\n"
                    f"Training had {' '.join(join.option for join in forgotten)}. Give that again, "
                    "or data.join in Python; the model does not keep its tables.",
                )
            table = given[name_key(join.key)]
            if name_key(name) in map(name_key, table.names):
                return InputError(
                    f"There is no column {join.key!r} in ",
                    origin,
                    f".\nIt is the key of {table.name}.",
                )
            return join.lacking(name, table)
        return None
