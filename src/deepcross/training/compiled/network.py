"""A `ScaledDCN`'s gradients. Only histories and periodic embeddings go through autograd.

As in `FirstLinear`, the inputs' scales, the first hidden layer and the cross network are folded
into one matrix. The threads share it, and its gradient is unfolded once a step.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from deepcross.models.dcn import ScaledDCN
from deepcross.nn.mlp import Hidden
from deepcross.nn.periodic import Periodic
from deepcross.trained.network import Network
from deepcross.training.compiled import kernels


class CompiledNetwork:
    """It reads the network's own weights. Call `fold` after each change to them."""

    def __init__(self, network: Network, bfloat16: bool) -> None:
        self._network, self._precision = network, torch.bfloat16 if bfloat16 else torch.float32
        self._model = model = cast(ScaledDCN, network.model)
        self._layers = layers = cast(list[Hidden], [*model.deep.layers])
        self._biases = [*(layer.bias for layer in layers), model.deep.logit.bias]
        self._early = [*network.attention.parameters(), *model.periodic.parameters()]
        self._depth = depth = len(model.cross.weight)
        self._earlier = np.tri(depth + len(network.centres), depth, -1, np.float32)
        """For each cross layer and each outcome, which cross layers' biases come before it."""

    def fold(self) -> None:
        model, first = self._model, _array(self._layers[0].weight)
        with torch.no_grad():
            self._scales = model.scale(torch.ones(())).numpy()
        self._raw = np.concatenate([first, _array(model.cross.weight), _rows(model.combination)])
        self._first = torch.from_numpy(self._raw * self._scales).to(self._precision)
        self._summed = self._earlier @ _array(model.cross.bias)
        shifts = np.einsum("ij,ij->i", self._summed, self._raw[len(first) :])
        self._shifts, (*biases, last) = shifts[: self._depth], map(_array, self._biases)
        self._offsets = *biases, last + shifts[self._depth :] + _array(self._network.centres)
        later = [_array(layer.weight) for layer in self._layers[1:]]
        self._weights = *later, _rows(model.deep.logit.weight)

    def gradients(
        self, x: Tensor, generator: torch.Generator, of_logits: Callable[[np.ndarray], np.ndarray]
    ) -> list[Tensor]:
        """That of the embeddings in the stack `x`, and then those that `unfolded` takes.

        `of_logits` gives the gradient of the logits.
        """
        model, first, dropout = self._model, self._first, self._layers[0].dropout
        inputs = self._network.model_input(x.requires_grad_(), generator)
        (rows, dim), whole, added = inputs.shape, inputs.detach(), None
        if isinstance(model.periodic, Periodic):
            added = model.periodic.embedded(whole)
            whole = torch.cat([whole, added.detach()], 1)
        whole = whole.to(first.dtype)
        sums = (whole @ first.T).float().numpy()

        widths, weights = [layer.out_features for layer in self._layers], self._weights
        draws = tuple(torch.rand(rows + n - 1, generator=generator).numpy() for n in widths)
        hidden = tuple(np.empty((rows, n), np.float32) for n in widths)
        kept = dropout, hidden, np.empty((rows, self._depth + 1), np.float32)
        logits = kernels.forward(sums, weights, self._offsets, self._shifts, draws, *kept)
        of_weights, of_offsets = _zeros(weights), _zeros(self._offsets)
        of_shifts = np.zeros_like(self._shifts)
        kernels.backward(of_logits(logits), sums, weights, *kept, of_weights, of_offsets, of_shifts)

        of_sums = torch.from_numpy(sums).to(first.dtype)
        of_x, of_early = (of_sums @ first[:, : model.learned]).float(), []
        if inputs is not x:
            wanted = [x, *self._network.attention.parameters()]
            of_x, *of_early = _back(inputs[:, : model.learned], of_x, wanted)
        if added is not None:
            of_added = (of_sums @ first[:, dim:]).float()
            of_early += _back(added, of_added, self._early[len(of_early) :])
        later = map(torch.from_numpy, (of_shifts, *of_weights, *of_offsets))
        return [of_x, (of_sums.T @ whole).float(), *later, *of_early]

    def unfolded(self, gradients: Sequence[Tensor]) -> dict[Tensor, Tensor]:
        """The gradient of each of the network's weights. It overwrites `gradients`."""
        model, layers, scale = self._model, self._layers, self._model.scale
        logit, width = model.deep.logit, layers[0].out_features
        weights = [*(layer.weight for layer in layers[1:]), logit.weight, *self._biases]
        found = dict(zip([*weights, *self._early], gradients[2:], strict=True))
        of_raw, shifts = gradients[0].numpy(), (gradients[1].numpy(), found[logit.bias].numpy())
        of_shifts = np.concatenate(shifts)[:, None]
        slopes = scale.pace * self._scales * (1 - self._scales / scale.largest)
        of_scales = np.einsum("ij,ij->j", of_raw, self._raw) * slopes
        of_raw *= self._scales
        of_raw[width:] += of_shifts * self._summed
        arrays = {
            scale.weight: of_scales,
            layers[0].weight: of_raw[:width],
            model.cross.weight: of_raw[width : width + self._depth],
            model.cross.bias: self._earlier.T @ (of_shifts * self._raw[width:]),
            model.combination: of_raw[width + self._depth :].T,
            logit.weight: found[logit.weight].numpy().T,
        }
        return found | {
            weight: torch.from_numpy(np.ascontiguousarray(array).reshape(weight.shape))
            for weight, array in arrays.items()
        }


def _back(output: Tensor, gradient: Tensor, wanted: Sequence[Tensor]) -> Sequence[Tensor]:
    """The gradients of `wanted`, from that of `output`. Fused Adam needs them contiguous."""
    # Given the `gradient` as an argument, torch would first import sympy.
    return [each.contiguous() for each in torch.autograd.grad((output * gradient).sum(), wanted)]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


def _rows(head: Tensor) -> np.ndarray:
    """A `head_weight` as [outcomes, dim]."""
    return np.ascontiguousarray(_array(head).reshape(len(head), -1).T)


def _zeros(arrays: kernels.Arrays) -> kernels.Arrays:
    return tuple(np.zeros(array.shape, np.float32) for array in arrays)
