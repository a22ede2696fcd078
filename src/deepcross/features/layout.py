"""The offset of each field in the network's input, and in the embedding tables.

From left to right, the input holds the embedded fields, the crossed ids' weights, the histories
that await attention, the one-hot fields and the numbers. All fields of one width share a table.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Contents, Field

Placed = tuple[int, Field]
"""A field, and its index among the codes or among the bags."""


@dataclass(frozen=True)
class Group:
    """Fields that one lookup serves: several single fields, or one field of bags."""

    table: int
    fields: Sequence[Field]
    places: Sequence[int]
    rows: np.ndarray
    """The table row of every code, field after field."""
    starts: np.ndarray
    """Where each field begins in `rows`."""


class InputLayout:
    """The layout of the concatenated input, shared by training, scoring and export.

    A model sees only the public `deepcross.models.Layout`, which `Network` works out from this.
    """

    def __init__(
        self, contents: Contents, widths: Mapping[str, int], one_hot: Mapping[str, int]
    ) -> None:
        """`widths` are those of the embedded fields, and `one_hot` has the sizes of the others."""
        self.contents, self.widths, self.one_hot = contents, dict(widths), dict(one_hot)
        self.fields = [*contents.singles, *contents.bags]
        for name, count in Counter(field.name for field in self.fields).items():
            if count > 1:
                raise DeepcrossError(
                    f"{name!r} is both the name of a column and that of a cross of columns.\n"
                    "Rename the column."
                )
        self.plain = [(at, f) for at, f in enumerate(contents.singles) if f.name in one_hot]
        singles = [(at, f) for at, f in enumerate(contents.singles) if f.name in widths]
        bags = list(enumerate(contents.bags))

        table_widths = sorted(set(widths.values()), reverse=True)
        sizes = [0] * len(table_widths)
        self.homes: dict[str, tuple[int, int]] = {}
        """The table and the row offset of each field that has its own embeddings."""
        for _, field in singles + bags:
            if not field.shares:
                table = table_widths.index(widths[field.name])
                self.homes[field.name] = table, sizes[table]
                sizes[table] += field.size
        self.shapes = list(zip(sizes, table_widths, strict=True))
        """The shape of each table."""

        parts = [
            [(at, f) for at, f in singles if not f.crossed and widths[f.name] == width]
            for width in table_widths
        ]
        parts += [[(at, f)] for at, f in bags if f.pooling != "attention"]
        crossed = [(at, f) for at, f in singles if f.crossed]
        histories = [[(at, f)] for at, f in bags if f.pooling == "attention"]
        self.embedded = [field for part in parts for _, field in part]
        self.crossed = [field for _, field in crossed]
        self.histories = [field for ((_, field),) in histories]
        self.groups = [self._group(part) for part in [*parts, crossed, *histories] if part]

        self.spans: dict[str, slice] = {}
        """Each field's slice of the input."""
        end = 0
        for field in [*self.embedded, *self.crossed, *self.histories, *(f for _, f in self.plain)]:
            copies = field.max_length if field.pooling == "attention" else 1
            start, end = end, end + copies * (widths.get(field.name) or one_hot[field.name])
            self.spans[field.name] = slice(start, end)
        self.width = end + len(contents.numbers)

    @classmethod
    def planned(
        cls,
        contents: Contents,
        width_of: Callable[[int, int | None, int], int | None],
        outcomes: int = 1,
    ) -> Self:
        """With the widths that a model asks for, as `ModelSettings.width` gives them."""
        widths, one_hot = {}, {}
        shared = {field.shares for field in contents.bags}
        for field in [*contents.singles, *contents.bags]:
            if field.crossed:
                widths[field.name] = outcomes
            elif field.shares:
                widths[field.name] = widths[field.shares]
            elif width := width_of(field.size, field.embedding_dim, outcomes):
                widths[field.name] = width
            elif field.pooling or field.name in shared:
                widths[field.name] = field.size  # Bags are always embedded, however narrow.
            else:
                one_hot[field.name] = field.size
        return cls(contents, widths, one_hot)

    def column_widths(self) -> Counter[str]:
        """For each column, the summed widths of the fields that are made from it alone."""
        sizes, summed = self.widths | self.one_hot, Counter[str]()
        for field in self.fields:
            if len(field.columns) == 1:
                summed[field.columns[0]] += sizes[field.name]
        return summed

    def sources(self) -> list[tuple[str, ...]]:
        """The source columns of each position of the input."""
        by_name = {field.name: field.columns for field in self.fields}
        spans = self.spans.items()
        fields = [by_name[name] for name, span in spans for _ in range(span.start, span.stop)]
        return fields + [number.columns for number in self.contents.numbers]

    def _group(self, part: Sequence[Placed]) -> Group:
        places, fields = zip(*part, strict=True)
        homes = [self.homes[field.shares or field.name] for field in fields]
        rows = [field.rows + first for field, (_, first) in zip(fields, homes, strict=True)]
        starts = np.cumsum([0, *map(len, rows[:-1])])
        return Group(homes[0][0], fields, places, np.concatenate(rows), starts)
