"""The first stage: each column's values as codes and numbers, according to its kind."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch, RowError
from deepcross.data.readers.records import Objects, from_objects
from deepcross.features.anomalies import AnomalyCounter
from deepcross.features.encoded import Contents, Encoded, InGraph, Wanted, picked, side_by_side
from deepcross.features.graph import Value
from deepcross.features.inference import column_settings
from deepcross.features.kinds import KINDS
from deepcross.features.kinds.base import Block, Column, Parts
from deepcross.features.stages.base import Limits, Stage

FEW = 48
"""Up to this many distinct cells of a column are encoded faster in Python than through Arrow."""


class Columns(Stage):
    """Its spec has each column's `name`, `settings` and `state`."""

    key = "columns"

    @cached_property
    def by_name(self) -> dict[str, Column[Any]]:
        return columns_of(self.spec)

    @cached_property
    def anomalies(self) -> AnomalyCounter:
        return AnomalyCounter(self.contents, self.by_name)

    def _limits(self) -> dict[str, Limits]:
        return {
            name: Limits(
                c.token_type, c.settings.capacity, c.settings.min_count, c.settings.max_values
            )
            for name, c in self.by_name.items()
            if c.token_type
        }

    def _contents(self) -> Contents:
        fields, numbers = [], []
        for name, column in self.by_name.items():
            column.coder = self.vocabularies.get(column.owner) or self.by_name[column.owner].coder
            numbers += column.numbers()
            for field in column.fields():
                # A field such as `ts (hour)` must not take the name of another column.
                while field.name != name and field.name in self.by_name:
                    field = replace(field, name=f"{field.name}'")
                fields.append(replace(field, columns=(name,)))
        return Contents(forms={n: c.form for n, c in self.by_name.items()}).plus(fields, numbers)

    def read(self, batch: Batch) -> Encoded:
        """Parse the cells into the input of `apply`. Every cell error is raised here."""
        values = {
            name: picked(*found) if (found := _in_table(column, batch)) else column.form.read(batch)
            for name, column in self.by_name.items()
        }
        return Encoded(np.empty((len(batch), 0)), [], np.empty((len(batch), 0)), values)

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        for name, column in self.by_name.items():
            if column.owner in self.vocabularies:
                yield column.owner, column.tokens(rows.values[name])

    def apply(self, rows: Encoded, batch: Batch | None = None) -> Encoded:
        """Given the `batch` that was read, it encodes each row of a joined table only once."""
        parts = [
            _encoded(column, rows.values[name], batch) for name, column in self.by_name.items()
        ]
        return _stacked(parts, len(rows), rows.values)

    def of_objects(self, cells: Objects, count: int, in_full: Container[str]) -> Encoded:
        """`read` and `apply` for Python values. Columns `in_full` skip the fast path."""
        parts, values = [], {}
        for name, column in self.by_name.items():
            own = cells[name]
            own = from_objects(own) if count > FEW and type(own[0]) is str else own
            if name not in in_full and (few := _of_few(column, own)):
                values[name], encoded = few
            else:
                values[name] = column.parse(own)
                encoded = column.encode(values[name])
            parts.append(encoded)
        return _stacked(parts, count, values)

    def only(self, wanted: Wanted) -> Self:
        stage = super().only(wanted)
        stage.by_name = {name: self.by_name[name] for name in stage.contents.forms}
        stage.anomalies = AnomalyCounter(stage.contents, stage.by_name)
        return stage

    def made_from(self, entry: Any) -> tuple[str, ...]:
        return (entry["name"],)

    def export(self, rows: InGraph) -> InGraph:
        codes: list[Block] = []
        numbers: list[Block] = []
        bags: dict[str, Value] = {}
        for kind in dict.fromkeys(type(column) for column in self.by_name.values()):
            alike = [column for column in self.by_name.values() if type(column) is kind]
            exported = kind.export(rows.codes.graph, alike, [rows.values[c.name] for c in alike])
            codes += exported.codes
            numbers += exported.numbers
            bags |= exported.bags
        return InGraph(
            _ordered(codes, [*self.by_name]) if codes else rows.codes,
            [bags[field.name] for field in self.contents.bags],
            [_ordered(numbers, [*self.by_name])] if numbers else [],
            rows.values,
        )

    @classmethod
    def _file(cls, place: int) -> str:
        return f"vocabularies/{place}.parquet"


def _in_table(column: Column[Any], batch: Batch) -> tuple[Any, np.ndarray] | None:
    """For a joined column: the values of its whole table, and the batch's rows among them."""
    if (rows := batch.table_rows(column.name)) is None:
        return None
    table, there = batch.links[column.name]

    def read() -> Any:
        with suppress(RowError):  # A bad cell is an error only for the rows that join to it.
            return column.form.read(table.whole({column.name: there}))

    values = table.kept((column.form, there), read)
    return None if values is None else (values, rows)


def _encoded(column: Column[Any], values: Any, batch: Batch | None) -> Parts:
    if batch is None or not (found := _in_table(column, batch)):
        return column.encode(values)
    (whole, rows), (table, there) = found, batch.links[column.name]
    fields, numbers = table.kept((column, there), lambda: column.encode(whole))
    return [picked(field, rows) for field in fields], [picked(part, rows) for part in numbers]


def _of_few(column: Column[Any], cells: Sequence[Any]) -> tuple[Any, Parts] | None:
    """`encode_few` for a few cells, or for many strings of which only a few are distinct."""
    if len(cells) <= FEW:
        return column.encode_few(cells)
    if not isinstance(cells, pa.StringArray):
        return None
    found = cells.dictionary_encode("encode")
    if len(found.dictionary) > FEW or not (few := column.encode_few(found.dictionary.to_pylist())):
        return None
    (values, parts), rows = few, found.indices.to_numpy()
    fields, numbers = ([picked(part, rows) for part in each] for each in parts)
    return None if values is None else picked(values, rows), (fields, numbers)


def _stacked(parts: Sequence[Parts], rows: int, values: Mapping[str, Any]) -> Encoded:
    fields = [field for own, _ in parts for field in own]
    return Encoded(
        side_by_side([f for f in fields if not isinstance(f, pa.ListArray)], rows, np.int32),
        [field for field in fields if isinstance(field, pa.ListArray)],
        side_by_side([part for _, own in parts for part in own], rows, np.float32),
        values,
    )


def spec_of(columns: Sequence[Column[Any]]) -> list[dict[str, Any]]:
    """The columns as JSON, without those that are ignored."""
    return [
        {"name": column.name, "settings": column.settings.model_dump(), "state": column.state}
        for column in columns
        if column.settings.kind != "ignore"
    ]


def columns_of(spec: Sequence[Mapping[str, Any]]) -> dict[str, Column[Any]]:
    """The columns, with empty vocabularies."""
    columns = {}
    for entry in spec:
        settings = column_settings(entry["name"], entry["settings"])
        columns[entry["name"]] = KINDS[settings.kind](entry["name"], settings, entry["state"])
    return columns


def _ordered(blocks: Sequence[Block], order: Sequence[str]) -> Value:
    """The blocks as one matrix, with its columns in the order of their source columns."""
    ranks = {name: rank for rank, name in enumerate(order)}
    places = np.argsort([ranks[name] for _, names in blocks for name in names], kind="stable")
    matrix = blocks[0][0].graph.joined([value for value, _ in blocks])
    return matrix if (np.diff(places) == 1).all() else matrix.take(places)
