"""Rows with the columns of side tables added, as a left join. The rows still stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import Batch, Link
from deepcross.data.limits import batch_rows
from deepcross.data.names import name_key, respell
from deepcross.data.reader import Skipped
from deepcross.data.source import ONCE, AbsentError, Data, Passes, Source
from deepcross.data.tables import Table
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


@dataclass(frozen=True)
class Joins:
    tables: Sequence[Table] = ()
    trained: Sequence[Join] = ()
    """Those of the model's training, by which a message names one that is forgotten."""
    offered: bool = False
    """Whether a table is passed over for rows that come with its columns already."""
    tell: Callable[[str], object] = warn
    """Takes the warning of keys that a table lacks."""


NONE = Joins()


class Joined:
    """A `Source` and its tables. With `every`, all their columns are wanted, as in training."""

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
        name: str = "",
        passes: Passes = ONCE,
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
            )
            """The rows as they are given."""
        except AbsentError as error:
            raise self._forgotten(error) from None
        self.name, self.paths = name or self.own.name, self.own.paths

        needed = {*expect, *optional} - set(self.own.columns if joins.offered else ())
        self._steps: list[tuple[Table, str, dict[str, str]]] = []
        for table in reversed(joins.tables):
            if names := {n: there for n, there in gives[table].items() if every or n in needed}:
                self._steps.insert(0, (table, spelt[table], names))
                needed |= {spelt[table]} - set(self.own.columns if joins.offered else ())
        self._check()
        self.columns = [*self.own.columns, *(n for _, _, names in self._steps for n in names)]

    @property
    def tables(self) -> list[Table]:
        """Those that are in use."""
        return [table for table, _, _ in self._steps]

    @property
    def inputs(self) -> list[Path | str]:
        """Every file that is read, which no output may replace."""
        return [*self.paths, *(path for table in self._joins.tables for path in table.paths)]

    def remembered(self) -> list[Join]:
        return [
            Join(key, table.name if len(table.paths) == 1 else "", list(names))
            for table, key, names in self._steps
        ]

    def batches(
        self, columns: Sequence[str], *, skipped: Skipped = None, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """As `Source.batches`. After the last of them comes any warning of absent keys."""
        needed, steps = dict.fromkeys(columns), list[tuple[Table, str, dict[str, str]]]()
        for table, key, names in reversed(self._steps):
            if used := {name: names[name] for name in names if name in needed}:
                steps.insert(0, (table, key, used))
                needed = {name: None for name in [*needed, key] if name not in used}
        rows, lacking = 0, np.zeros(len(steps), np.int64)
        most = batch_rows(sum(table.row_bytes for table, _, _ in steps))
        for batch in _cut(self.own.batches(list(needed), skipped=skipped, share=share), most):
            for at, (table, key, names) in enumerate(steps):
                found = table.find(values.ids(batch, key))
                lacking[at] += np.count_nonzero(found == table.size)
                batch = _with_rows(batch, table, names, found)
            rows += len(batch)
            yield replace(batch, columns={name: batch.columns[name] for name in columns})
        if lacking.any() and not self._told:
            self._told = True
            for (table, key, _), count in zip(steps, lacking.tolist(), strict=True):
                if count:
                    self._joins.tell(
                        f"{table.name} has no row for the {key!r} of {count:,} of the {rows:,} "
                        f"rows of {self.name} ({_share(count / rows)}). Its columns are missing "
                        "in those rows."
                    )

    def _check(self) -> None:
        """Each key must be there before its join, and no column may come from two places."""
        homes = {name_key(name): self.name for name in self.own.columns}
        for table, key, names in self._steps:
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

    def _forgotten(self, error: AbsentError) -> DeepcrossError:
        given = {name_key(table.key): table for table in self._joins.tables}
        lost = [join for join in self._joins.trained if set(join.columns) & set(error.names)]
        if forgotten := [join for join in lost if name_key(join.key) not in given]:
            name = next(name for name in error.names if name in forgotten[0].columns)
            options = " ".join(join.option for join in forgotten)
            return DeepcrossError(
                f"There is no column {name!r} in {error.origin}, which the model needs.\n"
                f"Training had {options}. Give that again, or data.join in Python; the "
                "model does not keep its tables."
            )
        for join in lost:
            name = next(name for name in error.names if name in join.columns)
            return DeepcrossError(
                f"There is no column {name!r} in {given[name_key(join.key)].name}, which the "
                f"model needs.\nTraining had it from {join.option}."
            )
        return error


def _cut(batches: Iterator[Batch], most: int) -> Iterator[Batch]:
    """Narrow rows come in large batches, which a table of texts or vectors would make too large."""
    for batch in batches:
        count = -(-len(batch) // most)
        yield from (
            map(batch.take, np.array_split(np.arange(len(batch)), count)) if count > 1 else [batch]
        )


def _with_rows(batch: Batch, table: Table, names: dict[str, str], found: np.ndarray) -> Batch:
    """No cell is copied: each column is a dictionary whose indices are the table's rows."""
    indices = pa.array(found)
    columns = {
        name: pa.DictionaryArray.from_arrays(indices, table.rows.columns[there], safe=False)
        for name, there in names.items()
    }
    links = {name: Link(table, there) for name, there in names.items()}
    return batch.with_batch(Batch(columns, links=links))


def _share(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"
