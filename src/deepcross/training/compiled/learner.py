"""A step that is shared out among threads, for a network whose operations are too small to split.

Each thread takes a micro-batch forward and backward, and the gradients are summed in order. Then
one thread steps the dense weights, while another steps the tables and stages the next batch. So the
number of threads changes only the rounding and the dropout masks.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from deepcross.models.dcn import ScaledDCN
from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.threads import capped, start_worker
from deepcross.trained.network import Network
from deepcross.trained.stacking import Lookup
from deepcross.training.compiled import kernels
from deepcross.training.compiled.network import CompiledNetwork
from deepcross.training.hyperparameters import Hyperparameters
from deepcross.training.learner import Learner
from deepcross.training.objective import Supervision
from deepcross.training.optim.pooling import pooled, unpooled
from deepcross.training.staging import Staged

R = TypeVar("R")

MOST_WEIGHTS = 2**19
"""torch's own threads share out the operations of a larger network well."""
LEAST_ROWS = 256
"""A smaller micro-batch would spend its time waiting for the GIL."""


def is_compiled(
    network: Network, hparams: Hyperparameters, device: torch.device, process_group: ProcessGroup
) -> bool:
    """Whether `CompiledLearner` can train this network, and is the faster."""
    model = network.model
    return (
        (hparams.compiled and device.type == "cpu" and process_group.size == 1)
        and not hparams.settings.clip_norm
        and isinstance(model, ScaledDCN)
        and len(model.deep.layers) > 0
        and all(layer.norm is None for layer in model.deep.layers)
        and sum(weight.numel() for weight in network.parameters()) <= MOST_WEIGHTS
    )


class CompiledLearner(Learner):
    """It has the state of any `Learner`, and takes the same steps."""

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = max(1, min(torch.get_num_threads(), self.hparams.batch_size // LEAST_ROWS))
        self._generators = [torch.Generator() for _ in range(threads)]
        self._compiled = CompiledNetwork(self.network, self._bfloat16)
        self._stepping: Future[None] | None = None
        self._is_folded = False
        import_module("scipy.linalg")  # The kernels' BLAS must be loaded to be limited.
        with (
            capped(1),
            threadpool_limits(1, user_api="blas"),
            ThreadPoolExecutor(max(1, threads - 1), initializer=_start) as self._pool,
        ):
            yield
            self._wait()

    def state(self) -> dict[str, Tensor]:
        self._wait()
        self._is_folded = False  # The caller may write into the state.
        return super().state()

    def step(self, batch: Staged, decay: float = 1.0) -> None:
        rows = self._rows(batch)
        self._wait()
        if not self._is_folded:
            self._compiled.fold()
            self._is_folded = True

        def gradients(thread: int, part: slice) -> list[Tensor]:
            lookups, loss = _between(batch.lookups, part), np.zeros(2)
            of_x, *dense = self._compiled.gradients(
                pooled(rows, lookups, batch.numbers[part]),
                self._generators[thread].manual_seed(self._seed(thread)),
                partial(self._of_logits, batch.metadata[part], loss),
            )
            sparse = unpooled([each.shape for each in rows], lookups, of_x)
            return [torch.from_numpy(loss), *sparse, *dense]

        total, *others = self._each(gradients, batch)
        for other in others:
            torch._foreach_add_(total, other)
        descend = partial(self._descend, total[1 + len(rows) :], int(self.steps))
        if others:
            self._stepping = self._pool.submit(descend)
        else:
            descend()
        self._step_tables(total[1 : 1 + len(rows)], decay)
        self.loss += total[0]

    def logits(self, batch: Staged) -> Tensor:
        self._wait()
        rows, network = self._rows(batch), self.averaged.first_linear() or self.averaged

        def forward(thread: int, part: slice) -> Tensor:
            return network(pooled(rows, _between(batch.lookups, part), batch.numbers[part]))

        return torch.cat(self._each(forward, batch))

    def _of_logits(self, metadata: np.ndarray, loss: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The gradient of the `logits`. The summed loss and sample weight go into `loss`."""
        rows = Supervision.of(metadata)
        weights = self._objective.weights(rows).numpy()
        if not len(rows.lengths):
            loss[:] = kernels.log_loss(logits, rows.targets.numpy(), weights), weights.sum()
            return logits
        tensor = torch.from_numpy(logits).requires_grad_()
        log_loss = self._objective(tensor, rows).sum()
        loss[:] = log_loss.item(), weights.sum()
        minimised = self._objective.minimised(log_loss, tensor, rows)
        return torch.autograd.grad(minimised, tensor)[0].numpy()

    def _descend(self, gradients: list[Tensor], steps: int) -> None:
        unfolded = self._compiled.unfolded(gradients)
        self._step_dense([unfolded[weight] for weight in self._dense.weights], steps)
        self._compiled.fold()

    def _each(self, work: Callable[[int, slice], R], batch: Staged) -> list[R]:
        """`work` for each thread, on its share of the rows. No list is cut."""
        threads, rows = len(self._generators), len(batch.metadata)
        ends = [rows * thread // threads for thread in range(threads + 1)]
        if len(lengths := batch.supervision.lengths):
            starts = [0, *accumulate(lengths.tolist())]
            ends = [starts[bisect_left(starts, end)] for end in ends]
        first, *parts = (slice(start, end) for start, end in pairwise(ends) if start < end)
        others = [self._pool.submit(work, *each) for each in enumerate(parts, 1)]
        return [work(0, first), *(other.result() for other in others)]

    def _wait(self) -> None:
        """Until the dense weights have taken the last step."""
        if self._stepping:
            self._stepping.result()


def _between(lookups: list[Lookup], rows: slice) -> list[Lookup]:
    """The lookups of some rows. The kernels read no more offsets than they need."""
    return [each._replace(offsets=each.offsets[rows.start * each.bags :]) for each in lookups]


def _start() -> None:
    start_worker()
    torch.set_flush_denormal(True)  # As in `hardware.claimed`: each thread has its own flag.
