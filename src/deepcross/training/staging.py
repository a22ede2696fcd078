"""The CPU's share of a step: finding which table rows a batch needs."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from deepcross.features.layout import InputLayout
from deepcross.prepare.shards import Rows
from deepcross.trained.stacking import Lookup, lookups_of
from deepcross.training.objective import Supervision
from deepcross.training.optim import kernels
from deepcross.training.optim.table import to_device

T = TypeVar("T")


@dataclass(frozen=True)
class Staged:
    """One batch as tensors, ready for a step."""

    needed: list[Tensor]
    """The distinct rows of each table that the batch uses."""
    lookups: list[Lookup]
    """Their ids point into `needed`, not into the tables."""
    numbers: Tensor
    supervision: Supervision
    metadata: np.ndarray

    @classmethod
    def of(cls, rows: Rows, layout: InputLayout, compiled: bool) -> Self:
        lookups, numbers = lookups_of(layout, rows.encoded)
        needed = []
        for table in range(len(layout.shapes)):
            users = [i for i, lookup in enumerate(lookups) if lookup.table == table]
            ids = [lookups[i].ids.numpy() for i in users]
            found = (kernels.distinct if compiled else _distinct)(np.concatenate(ids))
            distinct, places = map(torch.from_numpy, found)
            needed.append(distinct)
            for i, part in zip(users, places.split([len(part) for part in ids]), strict=True):
                lookups[i] = lookups[i]._replace(ids=part)
        return cls(needed, lookups, numbers, Supervision.of(rows.metadata), rows.metadata)

    def sent_to(self, device: torch.device) -> Self:
        """With its copies to a GPU under way."""
        send = partial(to_device, device=device)
        return replace(
            self,
            needed=[ids.pin_memory() for ids in self.needed],
            lookups=[
                each._replace(ids=send(each.ids), offsets=send(each.offsets))
                for each in self.lookups
            ],
            numbers=send(self.numbers),
            supervision=Supervision(*map(send, self.supervision)),
        )


def _distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    coded = pa.array(ids).dictionary_encode()
    return coded.dictionary.to_numpy().copy(), coded.indices.to_numpy().copy()


def staged(
    batches: Iterable[Rows], layout: InputLayout, device: torch.device, compiled: bool = False
) -> Iterator[Staged]:
    ready = (Staged.of(rows, layout, compiled) for rows in batches)
    # On a CPU, a further thread would only take a core from the matrix products.
    return ready if device.type == "cpu" else ahead(batch.sent_to(device) for batch in ready)


def ahead(items: Iterator[T], depth: int = 4) -> Iterator[T]:
    """The same items, made by another thread before they are asked for."""
    with ThreadPoolExecutor(1) as worker:
        waiting = deque(worker.submit(next, items, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(worker.submit(next, items, None))
            yield item
