"""The optimizer of the dense weights: Adam, and Muon for the hidden layers if the recipe says so.

Both are written as functions, since torch.optim's classes spend seconds importing dynamo. Its
Muon also works in bfloat16, which is slow on a CPU that lacks it.
"""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from deepcross.nn.mlp import Hidden
from deepcross.nn.scale import Scale
from deepcross.training.hyperparameters import Hyperparameters

MOMENTUM = 0.95
MUON_RATE = 0.4
"""The root mean square of a step of Muon, as a share of the learning rate."""
MUON_DECAY = 0.4
ROUNDS = 5
QUINTIC = 3.4445, -4.7750, 2.0315
"""The coefficients of Jordan et al. (2024), which lift small singular values the fastest."""


class Optimizer:
    """Steps the dense `weights`. The tables step their own rows."""

    def __init__(self, network: nn.Module, hparams: Hyperparameters, processes: int) -> None:
        self.rate, self.epsilon = hparams.dense_rate, 1e-8 * hparams.batch_size / processes
        hidden = (layer.weight for layer in network.modules() if isinstance(layer, Hidden))
        self._matrices: list[Tensor] = list(hidden) if hparams.muon else []
        self._scales = [m for m in network.modules() if isinstance(m, Scale) and hparams.shrink]
        self._shrink, self._period = hparams.shrink, hparams.muon_period
        taken = set(self._matrices)
        self._rest = [p for p in network.parameters() if p.requires_grad and p not in taken]
        self.weights = [*self._rest, *self._matrices]
        self._means = [torch.zeros_like(p) for p in self.weights]
        self._squares = [torch.zeros_like(p) for p in self._rest]
        self._counts = [p.new_zeros((), dtype=torch.float32) for p in self._rest]

    def state(self) -> dict[int, Tensor]:
        return dict(enumerate([*self._means, *self._squares, *self._counts]))

    def step(self, gradients: list[Tensor], steps: int) -> None:
        """`gradients` are those of `weights`, after so many `steps`."""
        rest = len(self._rest)
        adam(
            self.weights[:rest], gradients[:rest], self._means[:rest], self._squares, [],
            self._counts, fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999,
            weight_decay=0, lr=self.rate, eps=self.epsilon,
        )  # fmt: skip
        for weight, gradient, mean in zip(
            self._matrices, gradients[rest:], self._means[rest:], strict=True
        ):
            mean.lerp_(gradient, 1 - MOMENTUM)
            if (steps + 1) % self._period == 0:
                direction = orthogonal(gradient.lerp(mean, MOMENTUM))
                rate = self.rate * self._period
                weight.mul_((1 - self.rate * MUON_DECAY) ** self._period)
                weight.sub_(direction, alpha=rate * MUON_RATE * max(weight.shape) ** 0.5)
        # Adam takes longer steps on a steady gradient, so only noisy inputs lose their scale.
        for scale in self._scales:
            scale.shrink(self.rate * self._shrink)


def orthogonal(matrix: Tensor) -> Tensor:
    """`matrix` with each singular value brought near 1, by Newton-Schulz iteration.

    Each round multiplies it by a polynomial in its Gram matrix. That is the smaller of the two, so
    the rounds run on it, and `matrix` is multiplied once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    # Those rounds magnify rounding errors, and torch may be set to cut float32 products short.
    if not (matrix.is_cpu and torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")):  # type: ignore[attr-defined]
        return _orthogonal_directly(matrix)
    gram = matrix @ matrix.T
    size = gram.trace() + 1e-20
    gram /= size
    polynomial = _polynomial(gram)
    factor = polynomial / size.sqrt()
    for _ in range(ROUNDS - 1):
        gram = polynomial @ gram @ polynomial
        polynomial = _polynomial(gram)
        factor = polynomial @ factor
    return factor @ matrix


def _orthogonal_directly(matrix: Tensor) -> Tensor:
    """The same rounds on `matrix` itself: more arithmetic, in fewer operations of any precision."""
    matrix = matrix / (matrix.norm() + 1e-10)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        terms = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        matrix = torch.addmm(matrix, terms, matrix, beta=QUINTIC[0])
    return matrix


def _polynomial(gram: Tensor) -> Tensor:
    polynomial = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
    polynomial.diagonal().add_(QUINTIC[0])
    return polynomial
