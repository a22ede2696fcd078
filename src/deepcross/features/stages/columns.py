"""The first stage: each column's values as codes and numbers, by the rules of its kind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.features.encoded import Contents, Encoded, InGraph, side_by_side
from deepcross.features.inference import column_settings
from deepcross.features.kinds import KINDS
from deepcross.features.kinds.base import Block, Column
from deepcross.features.ranges import Ranges
from deepcross.features.stages.base import Limits, Stage
from deepcross.graph import Value


class Columns(Stage):
    """Its spec has each column's `name`, `settings` and `state`."""

    key = "columns"

    @cached_property
    def by_name(self) -> dict[str, Column[Any]]:
        return columns_of(self.spec)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.by_name)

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
        """What this stage is applied to. Every fault in a cell is raised here."""
        values = {name: form.read(batch) for name, form in self.contents.forms.items()}
        return Encoded(np.empty((len(batch), 0)), [], np.empty((len(batch), 0)), values)

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        for name, column in self.by_name.items():
            if column.owner in self.vocabularies:
                yield column.owner, column.tokens(rows.values[name])

    def apply(self, rows: Encoded) -> Encoded:
        codes, bags, numbers = [], [], []
        for name, column in self.by_name.items():
            fields, floats = column.encode(rows.values[name])
            codes += [field for field in fields if isinstance(field, np.ndarray)]
            bags += [field for field in fields if isinstance(field, pa.ListArray)]
            numbers += floats
        size = len(rows)
        return Encoded(
            side_by_side(codes, size, np.int32),
            bags,
            side_by_side(numbers, size, np.float32),
            rows.values,
        )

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
    """The blocks as one matrix, with its columns in the order of their owners."""
    ranks = {name: rank for rank, name in enumerate(order)}
    places = np.argsort([ranks[name] for _, names in blocks for name in names], kind="stable")
    matrix = blocks[0][0].graph.joined([value for value, _ in blocks])
    return matrix if (np.diff(places) == 1).all() else matrix.take(places)
