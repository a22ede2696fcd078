"""Looking up a batch's embedding rows, and stacking them with its numbers: in torch and in ONNX."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepcross.features.encoded import Encoded, InGraph
from deepcross.features.graph import Value
from deepcross.features.layout import Group, InputLayout
from deepcross.features.vocabulary import UNKNOWN


class Lookup(NamedTuple):
    """Which rows of one table to pool. Each example has `bags` bags, which `offsets` delimit."""

    table: int
    ids: Tensor
    offsets: Tensor
    bags: int
    mean: bool


def lookups_of(layout: InputLayout, rows: Encoded) -> tuple[list[Lookup], Tensor]:
    """What `stacked` needs of a batch: the lookups, and the numbers."""
    return [_lookup(group, rows) for group in layout.groups], _numbers(layout, rows)


def blocks_of(layout: InputLayout, tables: Sequence[Tensor], rows: Encoded) -> list[Tensor]:
    """The stacked input in pieces, for scoring: one for each group, and then the numbers."""
    blocks = []
    for group in layout.groups:
        if group.fields[0].pooling:
            blocks.append(_pooled(tables, _lookup(group, rows), len(rows)))
        else:
            own = group.rows.take(rows.codes.T[group.places] + group.starts[:, None])
            vectors = tables[group.table].numpy().take(own.T, axis=0)
            blocks.append(torch.from_numpy(vectors.reshape(len(rows), -1)))
    return [*blocks, _numbers(layout, rows)]


def _numbers(layout: InputLayout, rows: Encoded) -> Tensor:
    blocks = []
    for place, field in layout.plain:
        size, own = layout.one_hot[field.name], field.rows.take(rows.codes[:, place])
        # An update may add values beyond the one-hot vector's size.
        blocks.append(np.where(own < size, own, UNKNOWN)[:, None] == np.arange(size))
    numbers = np.hstack([*blocks, rows.numbers]) if blocks else rows.numbers
    # Rows read from a shard are read-only, which torch warns of.
    return torch.from_numpy(numbers if numbers.flags.writeable else numbers.copy())


def _lookup(group: Group, rows: Encoded) -> Lookup:
    field, count = group.fields[0], len(group.fields)
    if field.pooling:
        bags = rows.bags[group.places[0]]
        codes, offsets = bags.flatten().to_numpy(), bags.offsets.to_numpy()
        offsets = offsets - offsets[0]
    else:
        codes = (rows.codes.take(group.places, axis=1) + group.starts).ravel()
        offsets = np.arange(len(codes) + 1, dtype=np.int32)
    if field.pooling == "attention":
        # Attention needs unpooled ids: `max_length` bags of one id, padded with empty bags.
        apart = np.minimum(offsets[:-1, None] + np.arange(field.max_length), offsets[1:, None])
        offsets, count = np.append(apart, offsets[-1]).astype(np.int32), field.max_length
    ids = torch.from_numpy(group.rows.take(codes))
    return Lookup(group.table, ids, torch.from_numpy(offsets), count, field.pooling == "mean")


def stacked(tables: Sequence[Tensor], lookups: Sequence[Lookup], numbers: Tensor) -> Tensor:
    pooled = [_pooled(tables, lookup, len(numbers)) for lookup in lookups]
    return torch.cat([*pooled, numbers.float()], dim=1)


def _pooled(tables: Sequence[Tensor], lookup: Lookup, rows: int) -> Tensor:
    table, ids, offsets, count, mean = lookup
    return torch.nn.functional.embedding_bag(
        ids, tables[table], offsets, mode="mean" if mean else "sum", include_last_offset=True
    ).view(rows, count * tables[table].shape[1])


def rows_in_onnx(layout: InputLayout, rows: InGraph) -> InGraph:
    """With each code replaced by its embedding row, counted from the start of its field."""
    graph, singles = rows.codes.graph, layout.contents.singles
    if singles:
        starts = np.cumsum([0, *(len(field.rows) for field in singles[:-1])])
        every = np.concatenate([field.rows for field in singles])
        rows = rows._replace(codes=graph.Gather(every, rows.codes + starts))
    bags = zip(layout.contents.bags, rows.bags, strict=True)
    return rows._replace(bags=[_looked_up(field.rows, codes) for field, codes in bags])


def _looked_up(table: np.ndarray, places: Value) -> Value:
    """For single numbers, ONNX Runtime's GatherElements is several times as fast as Gather."""
    graph = places.graph
    found = graph.GatherElements(table, graph.Reshape(places, [-1]))
    return graph.Reshape(found, graph.Shape(places), allowzero=1)


def stacked_in_onnx(layout: InputLayout, tables: Sequence[Tensor], rows: InGraph) -> Value:
    """`lookups_of` and `stacked` in ONNX, from what `rows_in_onnx` gave."""
    graph, blocks = rows.codes.graph, []
    constants = [graph.constant(table.numpy()) for table in tables]
    for group in layout.groups:
        firsts = [layout.homes[field.shares or field.name][1] for field in group.fields]
        pooling = group.fields[0].pooling
        own = rows.bags[group.places[0]] if pooling else rows.codes.take(group.places)
        vectors = graph.Gather(constants[group.table], own + firsts)
        if pooling:
            present = graph.Unsqueeze(own >= UNKNOWN, [2]).astype(np.float32)
        if pooling == "attention":
            vectors = vectors * present
        elif pooling:
            # In float32, the rounding of a long sum would depend on its padding.
            weights = graph.Unsqueeze(own >= UNKNOWN, [1]).astype(np.float64)
            vectors = graph.Flatten(graph.MatMul(weights, vectors.astype(np.float64)))
            vectors = vectors.astype(np.float32)
        if pooling == "mean":
            vectors = vectors / graph.Max(present.sum(1), np.float32(1))
        blocks.append(graph.Flatten(vectors))
    for place, field in layout.plain:
        size, own = layout.one_hot[field.name], rows.codes.take([place])
        blocks.append((own.unless(own >= size, UNKNOWN) == np.arange(size)).astype(np.float32))
    return graph.joined([*blocks, *rows.numbers])
