"""Rows with the columns of side tables added, as a left join. The rows still stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.limits import batch_rows
from deepcross.data.names import name_key, respell
from deepcross.data.readers.reader import Skipped
from deepcross.data.source import NOWHERE, ONCE, AbsentError, Data, Elsewhere, Passes, Source
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError, warn
from deepcross.settings import DataSettings


@dataclass(frozen=True)
class Join:
    """What a model remembers of a table that it was trained with. It holds none of the rows."""

    key: str
    table: str
    """The name of its file, without the folder, or "" for a frame."""
    columns: list[str]

    @property
    def option(self) -> str:
        return f"--join {self.key}={self.table or 'DATA'}"


class Step(NamedTuple):
    """One table as some rows use it."""

    table: SideTable
    key: str
    names: dict[str, str]
    """The columns that it adds: their names in the rows, and in the table."""


class Lacking(NamedTuple):
    """That a table has no row for the keys of `absent` among some `rows`."""

    table: SideTable
    absent: int
    rows: int
    origin: str

    def __str__(self) -> str:
        fact = f"{self.table.name} has no row for the {self.table.key!r} of"
        if self.rows == 1:
            return f"{fact} {self.origin}, so its columns are missing."
        share = self.absent / self.rows
        return (
            f"{fact} {self.absent:,} of the {self.rows:,} rows of {self.origin} "
            f"({'under 0.1%' if share < 0.001 else f'{share:.1%}'}). Its columns are missing there."
        )

    def warn(self) -> None:
        warn(str(self))


@dataclass(frozen=True)
class Joins:
    tables: Sequence[SideTable] = ()
    trained: Sequence[Join] = ()
    """Those of the model's training, by which a message names one that is forgotten."""
    offered: bool = False
    """Whether a table is passed over for rows that come with its columns already."""
    tell: Callable[[Lacking], object] = Lacking.warn


NONE = Joins()


class Joined:
    """A `Source` and its tables. With `every`, all their columns are wanted, as in training.

    An `optional` column is left out if its table's key is not there.
    """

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
        elsewhere: Elsewhere = NOWHERE,
    ) -> None:
        self._joins, self._told = joins, False
        wanted = [*expect, *optional]
        spelt = dict(zip(joins.tables, respell([t.key for t in joins.tables], wanted), strict=True))
        wanted += spelt.values()
        # The columns that each table gives: their names here, and their names there.
        gives = {t: dict(zip(respell(t.names, wanted), t.names, strict=True)) for t in spelt}
        for table, names in gives.items():
            theirs = {name_key(name): name for name in table.names}
            names |= {n: theirs[name_key(n)] for n in beside if name_key(n) in theirs}
        joined = {name for names in gives.values() for name in names}
        no_rows = isinstance(data, list | tuple) and not data
        try:
            self.own = Source(
                data,
                settings,
                expect=[name for name in expect if name not in joined],
                # An empty list has every column that is asked of it.
                optional=[n for n in wanted if not (no_rows and n in joined)],
                beside=beside,
                saved=saved,
                passes=passes,
                elsewhere=elsewhere,
            )
            """The rows as they are given."""
        except AbsentError as error:
            raise self.forgotten(error.names, error.origin) or error from None
        self.name, self.paths = self.own.name, self.own.paths

        present, tables = set(self.own.columns), []
        for table in joins.tables:
            # Rows that are the table itself, such as a catalogue, have its columns already.
            if self.paths and self.paths == table.paths:
                continue
            if every or spelt[table] in present or not gives[table].keys().isdisjoint(expect):
                tables.append(table)
                present |= gives[table].keys()
        given = set(self.own.columns if joins.offered else ())
        needed = {*expect, *optional} - given
        self.steps: list[Step] = []
        for table in reversed(tables):
            if names := {n: there for n, there in gives[table].items() if every or n in needed}:
                self.steps.insert(0, Step(table, spelt[table], names))
                needed |= {spelt[table]} - given
        self._check()
        self.columns = [*self.own.columns, *(n for _, _, names in self.steps for n in names)]

    @property
    def tables(self) -> list[SideTable]:
        """Those that are in use."""
        return [table for table, _, _ in self.steps]

    @property
    def inputs(self) -> list[Path | str]:
        """Every file that is read, which no output may replace."""
        return [*self.paths, *(path for table in self._joins.tables for path in table.paths)]

    def remembered(self) -> list[Join]:
        return [
            Join(key, table.name if len(table.paths) == 1 else "", list(names))
            for table, key, names in self.steps
        ]

    def batches(
        self, columns: Sequence[str], *, skipped: Skipped = None, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """As `Source.batches`. After the last of them comes any warning of absent keys."""
        needed, steps = dict.fromkeys(columns), list[Step]()
        for table, key, names in reversed(self.steps):
            if used := {name: names[name] for name in names if name in needed}:
                steps.insert(0, Step(table, key, used))
                needed = {name: None for name in [*needed, key] if name not in used}
        rows, lacking = 0, np.zeros(len(steps), np.int64)
        most = batch_rows(sum(table.row_bytes for table, _, _ in steps))
        for batch in _cut(self.own.batches(list(needed), skipped=skipped, share=share), most):
            for at, (table, key, names) in enumerate(steps):
                found = table.find(values.ids(batch, key))
                lacking[at] += np.count_nonzero(found == table.size)
                batch = batch.with_batch(table.joined(names, found))
            rows += len(batch)
            yield replace(batch, columns={name: batch.columns[name] for name in columns})
        if lacking.any() and not self._told:
            self._told = True
            for step, count in zip(steps, lacking.tolist(), strict=True):
                if count:
                    self._joins.tell(Lacking(step.table, count, rows, self.name))

    def _check(self) -> None:
        """Each key must be there before its join, and no column may come from two places."""
        homes = {name_key(name): self.name for name in self.own.columns}
        for table, key, names in self.steps:
            if name_key(key) not in homes:
                try:
                    self.own.require([key])
                except AbsentError as error:
                    raise DeepcrossError(f"{error}\nIt is the key of {table.name}.") from None
            for name in names:
                if name_key(name) in homes:
                    raise DeepcrossError(
                        f"The column {name!r} is both in {homes[name_key(name)]} and in "
                        f"{table.name}.\nRename or remove one of the two. For rows that are "
                        f"joined already, leave out --join {key}=..."
                    )
            homes |= {name_key(name): table.name for name in names}

    def forgotten(self, absent: Sequence[str], origin: str) -> DeepcrossError | None:
        """Why some columns are absent, if training had them from a table."""
        given = {name_key(table.key): table for table in self._joins.tables}
        lost = [join for join in self._joins.trained if set(join.columns) & set(absent)]
        forgotten = [join for join in lost if name_key(join.key) not in given]
        for join in forgotten or lost:
            name = next(name for name in absent if name in join.columns)
            if forgotten:
                return DeepcrossError(
                    f"There is no column {name!r} in {origin}, which the model needs.\n"
                    f"Training had {' '.join(join.option for join in forgotten)}. Give that again, "
                    "or data.join in Python; the model does not keep its tables."
                )
            table = given[name_key(join.key)]
            if name_key(name) in map(name_key, table.names):
                return DeepcrossError(
                    f"There is no column {join.key!r} in {origin}.\nIt is the key of {table.name}."
                )
            return DeepcrossError(
                f"There is no column {name!r} in {table.name}, which the model needs.\n"
                f"Training had it from {join.option}."
            )
        return None


def _cut(batches: Iterator[Batch], most: int) -> Iterator[Batch]:
    """Narrow rows come in large batches, which a table of texts or vectors would make too large."""
    for batch in batches:
        count = -(-len(batch) // most)
        yield from (
            map(batch.take, np.array_split(np.arange(len(batch)), count)) if count > 1 else [batch]
        )
