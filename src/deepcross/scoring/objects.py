"""The fast path's rows: a few Python values, such as a request's, that are scored without Arrow."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch, Link
from deepcross.data.joined import MissingKeys, Step, narrowed
from deepcross.data.readers.frames import Frame, is_frame
from deepcross.data.readers.records import Objects, from_objects, listed
from deepcross.features.stages.columns import FEW

MOST_ROWS = 2048
"""More rows than this stream, in batches."""


class PythonColumns(NamedTuple):
    names: tuple[Any, ...]
    size: int
    column: Callable[[str], Any]
    """Gives a column of `Objects`, or None if Python values would not hold it exactly."""


def python_columns(data: Any) -> PythonColumns | None:
    """The columns of a short list of dicts, dict of lists or frame. None for any other data."""
    if type(data) is list and 0 < len(data) <= MOST_ROWS and set(map(type, data)) == {dict}:
        names = tuple(dict.fromkeys(chain.from_iterable(data)))
        return PythonColumns(names, len(data), lambda name: [row.get(name) for row in data])
    if type(data) is dict and set(map(type, data.values())) == {list}:
        size, *others = set(map(len, data.values()))
        if not others and 0 < size <= MOST_ROWS:
            return PythonColumns(tuple(data), size, data.get)
    elif is_frame(data) and 0 < len(data) <= MOST_ROWS:
        frame = Frame(data)
        column = partial(frame.objects, as_list=len(data) <= FEW)
        if len(set(frame.names)) == len(frame.names):
            return PythonColumns(tuple(frame.names), len(data), column)
    return None


class Origins(NamedTuple):
    """Where the wanted columns come from, for one set of input columns."""

    own: list[str]
    """The input columns that are read, join keys included."""
    steps: list[Step]
    links: dict[str, Link]

    @classmethod
    def of(cls, steps: Sequence[Step], wanted: Sequence[str]) -> "Origins":
        own, steps = narrowed(steps, wanted)
        links = {n: Link(table, there) for table, _, names in steps for n, there in names.items()}
        return cls(own, steps, links)


class Gathered:
    """Columns of Python values, and the table rows that their keys find. It reads as a `Batch`."""

    def __init__(
        self,
        origins: Origins,
        own: Objects,
        size: int,
        origin: str,
        tell: Callable[[MissingKeys], object],
    ) -> None:
        self._own, self._size = own, size
        self.steps, self.links = origins.steps, dict(origins.links)
        self._rows: dict[object, np.ndarray] = {}
        for step in origins.steps:
            table, key, _ = step
            if key not in own:
                rows = self._chained(step)
            elif (exact := table.find_exactly(listed(own[key]))) is not None:
                # The table holds these very keys, so it has encoded them already.
                rows, self.links[key] = exact, Link(table, table.key)
            else:
                rows = table.find(values.ids(self.only(key), key))
            if absent := np.count_nonzero(rows == table.size):
                tell(MissingKeys(table, int(absent), size, origin))
            self._rows[table] = rows

    def __len__(self) -> int:
        return self._size

    @property
    def names(self) -> frozenset[str]:
        return frozenset([*self._own, *self.links])

    def only(self, name: str) -> Batch:
        """One column's cells, as a `Source` would give them."""
        if name in self._own:
            return Batch({name: from_objects(self._own[name])})
        table, there = self.links[name]
        return table.joined({name: there}, self._rows[table])

    def select(self, names: Sequence[str]) -> Objects:
        """Some of its own columns."""
        return {name: self._own[name] for name in names}

    def table_rows(self, name: str) -> np.ndarray:
        return self._rows[self.links[name].table]

    def _chained(self, step: Step) -> np.ndarray:
        """The rows of a table whose key is a column of an earlier one."""
        earlier, there = self.links[step.key]
        keys = earlier.whole({step.key: there})
        # Weak, since a server may replace the later table many times and keep the earlier one.
        found = earlier.kept(("chained", step.key), WeakKeyDictionary[object, np.ndarray])
        if step.table not in found:
            found[step.table] = step.table.find(values.ids(keys, step.key))
        return found[step.table][self._rows[earlier]]


Cells: TypeAlias = Batch | Gathered
