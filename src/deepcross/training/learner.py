"""The weights while they train, and one step of training."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.threads import DRAWING
from deepcross.trained.custom import CustomNetwork
from deepcross.trained.network import Network
from deepcross.trained.stacking import stacked
from deepcross.training.hyperparameters import Hyperparameters
from deepcross.training.objective import Objective
from deepcross.training.optim.dense import Optimizer
from deepcross.training.optim.pooling import stacked_by_kernel
from deepcross.training.optim.spread import SpreadTable
from deepcross.training.optim.table import Table
from deepcross.training.runtime.hardware import uses_bfloat16
from deepcross.training.runtime.processes import group_of
from deepcross.training.staging import Staged

AVERAGED_STEPS = 100


class Learner:
    """A network and its tables, with all that their optimizers keep.

    The loss is a sum over rows, so an id's steps do not depend on the size of the batch.
    """

    def __init__(
        self,
        network: Network,
        tables: Sequence[Table | SpreadTable],
        objective: Objective,
        hparams: Hyperparameters,
        device: torch.device,
        process_group: ProcessGroup,
    ) -> None:
        self.network, self.tables = network.to(device).train(), tables
        self.hparams, self.device, self.process_group = hparams, device, process_group
        self.averaged = copy.deepcopy(self.network).eval().requires_grad_(False)
        """The running average of the dense weights: what is validated, and what is kept."""
        self.steps = torch.zeros((), dtype=torch.int64)
        self.now = torch.zeros((), dtype=torch.float64)
        """The clock of the tables' weight decay. See `optim/table.py`."""
        self.loss = torch.zeros(2, dtype=torch.float64, device=device)
        """The sums of the loss and of the weights since the loop last cleared them."""

        self._objective = objective
        self._parameters: Any = [list(n.parameters()) for n in (self.averaged, self.network)]
        buffers = self.network.state_dict().keys() & dict(self.network.named_buffers())
        self._buffers = [(self.averaged.get_buffer(n), self.network.get_buffer(n)) for n in buffers]
        self._dense = Optimizer(self.network, hparams, process_group.size)
        self._stack = stacked_by_kernel if hparams.compiled and device.type == "cpu" else stacked
        self._bfloat16 = uses_bfloat16(hparams.settings.precision, device)
        self._forward: Callable[[Tensor], Tensor] = self.network
        if process_group.size > 1:
            self._forward = nn.parallel.DistributedDataParallel(
                self.network,
                process_group=group_of(process_group),
                gradient_as_bucket_view=True,
                find_unused_parameters=isinstance(network.model, CustomNetwork),
            )
        self._generator = (
            torch.default_generator
            if device.type == "cpu"
            else torch.cuda.default_generators[device.index]
        )

    def running(self) -> AbstractContextManager[object]:
        """To be held around all steps."""
        return nullcontext()

    def state(self) -> dict[str, Tensor]:
        """Every tensor that the next step depends on. Writing into them restores a state."""
        groups: dict[str, Mapping[Any, Tensor]] = {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimizer": self._dense.state(),
            "progress": {"steps": self.steps, "now": self.now, "loss": self.loss},
            **{f"table.{i}": table.state() for i, table in enumerate(self.tables)},
        }
        return {
            f"{group}.{name}": tensor
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }

    def step(self, batch: Staged, decay: float = 1.0) -> None:
        """`decay` is the share of the tables' weight decay that applies."""
        settings = self.hparams.settings
        rows = [part.requires_grad_() for part in self._rows(batch)]
        x = self._stack(rows, batch.lookups, batch.numbers)
        with DRAWING, torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
            self._generator.manual_seed(self._seed())
            logits = self._forward(x)
        loss = self._objective(logits.float(), batch.supervision).sum()
        for weight in self._dense.weights:
            weight.grad = None
        self._objective.minimised(loss, logits.float(), batch.supervision).backward()

        with torch.no_grad():
            dense = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._dense.weights]
            sparse = [
                table.gradients(torch.zeros_like(part) if part.grad is None else part.grad)
                for table, part in zip(self.tables, rows, strict=True)
            ]
            if settings.clip_norm:
                self._clip(dense, sparse, settings.clip_norm)
            self._step_dense(dense, int(self.steps))
            self._step_tables(sparse, decay)
            self.loss += torch.stack([loss, self._objective.weights(batch.supervision).sum()])

    @torch.no_grad()
    def logits(self, batch: Staged) -> Tensor:
        x = self._stack(self._rows(batch), batch.lookups, batch.numbers)
        return (self.averaged.first_linear() or self.averaged)(x)

    def _seed(self, thread: int = 0) -> int:
        """Seeded by the step, dropout needs no state in a checkpoint."""
        place = self.process_group.rank + thread
        return hash((self.hparams.settings.seed, place, int(self.steps))) % 2**63

    def _step_tables(self, gradients: Sequence[Tensor], decay: float) -> None:
        for table, own in zip(self.tables, gradients, strict=True):
            table.write(own, self.hparams.embedding_rate)
        self.now += decay * self.hparams.decay * self.hparams.embedding_rate
        self.steps += 1

    def _rows(self, batch: Staged) -> list[Tensor]:
        return [
            table.read(ids, float(self.now))
            for table, ids in zip(self.tables, batch.needed, strict=True)
        ]

    def _clip(self, dense: list[Tensor], sparse: list[Tensor], limit: float) -> None:
        """The limit is on the gradient of the mean loss, as in the papers."""
        squares = sum((g.square().sum() for g in sparse), torch.zeros((), device=self.device))
        if self.process_group.size > 1:
            torch.distributed.all_reduce(squares, group=group_of(self.process_group))
        # DistributedDataParallel has divided the dense gradients by the number of processes.
        squares += (nn.utils.get_total_norm(dense) * self.process_group.size) ** 2
        torch._foreach_mul_(
            [*dense, *sparse], (limit * self.hparams.batch_size / squares.sqrt()).clamp(max=1)
        )

    @torch.no_grad()
    def _step_dense(self, gradients: list[Tensor], steps: int) -> None:
        self._dense.step(gradients, steps)
        (averages, weights), share = self._parameters, 1 / min(1 + steps / 10, AVERAGED_STEPS)
        torch._foreach_lerp_(averages, weights, share)
        for average, buffer in self._buffers:
            average.copy_(average.lerp(buffer, share) if buffer.is_floating_point() else buffer)
