"""A table sharded by row over the processes: row `r` lives in process `r % size`.

TorchRec's fused optimizers cannot decay an untouched row by its own accumulator, as our rule does,
so the rows travel by all-to-all and each process applies the rule to its own.
"""

import torch
import torch.distributed as dist
from torch import Tensor

from deepcross.prepare.process_group import ProcessGroup
from deepcross.training.optim import kernels
from deepcross.training.optim.table import CHUNK, Table, to_device
from deepcross.training.runtime.processes import group_of


class SpreadTable:
    """Every process must make the same calls. They mean what `Table`'s do."""

    def __init__(self, mine: Table, rows: int, process_group: ProcessGroup) -> None:
        self.mine, self.rows, self.process_group = mine, rows, process_group
        self._group = group_of(process_group)

    def state(self) -> dict[str, Tensor]:
        return self.mine.state()

    def read(self, ids: Tensor, now: float) -> Tensor:
        """`ids` are on the CPU, where they are routed without waiting for the device."""
        device, size = self.mine.weights.device, self.process_group.size
        owners = (ids % size).to(torch.int16).numpy()
        order = torch.from_numpy(owners.argsort(kind="stable"))
        sent = torch.bincount(ids % size, minlength=size)
        self._sent = sent.tolist()
        self._asked = self._exchange(sent, [1] * size, [1] * size).tolist()
        asked = self._exchange(ids[order] // size, self._sent, self._asked)
        distinct, places = map(torch.from_numpy, kernels.distinct(asked.numpy()))
        self._places, self._order = to_device(places, device), to_device(order, device)
        self._rows = self.mine.read(to_device(distinct, device), now)
        rows = self._exchange(self._rows.index_select(0, self._places), self._asked, self._sent)
        return torch.empty_like(rows).index_copy_(0, self._order, rows)

    def gradients(self, gradients: Tensor) -> Tensor:
        """All processes' gradients for this process's rows of the last `read`."""
        received = self._exchange(gradients.index_select(0, self._order), self._sent, self._asked)
        return torch.zeros_like(self._rows).index_add_(0, self._places.long(), received)

    def write(self, gradients: Tensor, rate: float) -> None:
        self.mine.write(gradients, rate)

    def finished(self, now: float) -> tuple[Tensor, Tensor]:
        """The whole table in the leading process, and nothing in the others."""
        weights, sums = map(self._collected, self.mine.finished(now))
        return weights, sums

    def _collected(self, mine: Tensor) -> Tensor:
        whole = mine.new_empty(self.rows if self.process_group.leads else 0, *mine.shape[1:])
        if not self.process_group.leads:
            for chunk in mine.split(CHUNK):
                dist.send(chunk, 0, self._group)
            return whole
        whole[:: self.process_group.size] = mine
        for rank in range(1, self.process_group.size):
            for target in whole[rank :: self.process_group.size].split(CHUNK):
                chunk = torch.empty(target.shape)
                dist.recv(chunk, rank, self._group)
                target.copy_(chunk)
        return whole

    def _exchange(self, outgoing: Tensor, sent: list[int], received: list[int]) -> Tensor:
        incoming = outgoing.new_empty(sum(received), *outgoing.shape[1:])
        dist.all_to_all_single(incoming, outgoing, received, sent, self._group)
        return incoming
