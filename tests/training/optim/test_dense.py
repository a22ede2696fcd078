import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from deepcross.nn import MLP
from deepcross.settings import TrainingSettings
from deepcross.training.hyperparameters import MUON_PERIOD, Hyperparameters
from deepcross.training.optim.dense import (
    MUON_DECAY,
    MUON_RATE,
    Optimizer,
    _orthogonal_directly,
    orthogonal,
)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8), (1, 5)])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_orthogonal_keeps_the_singular_vectors_and_brings_their_values_near_one(shape, scale):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values *= torch.logspace(0, -1.5, len(values)) * scale
    core = left.T @ orthogonal(left * values @ right) @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert (core.diag() - 1).abs().max() < 0.35


def test_the_rounds_that_a_gpu_runs_give_the_same_matrix_without_float64():
    torch.manual_seed(0)
    matrix = torch.randn(8, 30) * torch.logspace(0, -2, 8)[:, None]
    torch.testing.assert_close(_orthogonal_directly(matrix), orthogonal(matrix), atol=2e-3, rtol=0)
    assert not _orthogonal_directly(torch.zeros(3, 4)).any()
    made = []

    class Types(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, arguments, keywords=None):
            made.append(operation(*arguments, **keywords or {}))
            return made[-1]

    elsewhere = matrix.to("meta")
    with Types():
        orthogonal(elsewhere)
    assert {tensor.dtype for tensor in made} == {torch.float32}


def test_a_gradient_of_zeros_stays_zero():
    assert not orthogonal(torch.zeros(3, 4)).any()


@pytest.mark.parametrize("muon", [False, True])
def test_steps_equal_those_of_torchs_optimizers(muon):
    torch.manual_seed(0)
    ours, x = MLP(20, [6]), torch.randn(50, 20)
    theirs, start = copy.deepcopy(ours), ours[0].weight.detach().clone()
    optimizer = Optimizer(ours, Hyperparameters(TrainingSettings(), 1, 0.01, 0, 0, muon, 1), 1)
    weight, bias = theirs.parameters()
    # This adjustment gives a step the root mean square of 0.2.
    rate = 0.01 * MUON_RATE / 0.2
    others = [
        torch.optim.Adam([bias], 0.01),
        torch.optim.Muon([weight], rate, MUON_DECAY * 0.01 / rate, adjust_lr_fn="match_rms_adamw")
        if muon
        else torch.optim.Adam([weight], 0.01),
    ]
    for steps in range(4):
        gradients = torch.autograd.grad(ours(x).square().sum(), optimizer.weights)
        with torch.no_grad():
            optimizer.step(list(gradients), steps)
        theirs.zero_grad()
        theirs(x).square().sum().backward()
        for other in others:
            other.step()
    # torch's Muon works in bfloat16.
    assert (ours[0].weight - weight).norm() < (0.05 if muon else 1e-4) * (weight - start).norm()
    torch.testing.assert_close(ours[0].bias, bias, atol=1e-3, rtol=0)


def test_a_period_of_muons_steps_goes_as_far_as_single_ones_on_a_steady_gradient():
    def path(period):
        torch.manual_seed(0)
        hparams = Hyperparameters(TrainingSettings(), 1, 0.01, 0, 0, True, 1, muon_period=period)
        network = MLP(20, [6])
        optimizer, weights = Optimizer(network, hparams, 1), [network[0].weight.detach().clone()]
        gradients = [torch.randn_like(weight) for weight in optimizer.weights]
        for steps in range(MUON_PERIOD):
            with torch.no_grad():
                optimizer.step(gradients, steps)
            weights.append(network[0].weight.detach().clone())
        return torch.stack(weights) - weights[0]

    single, whole = path(1), path(MUON_PERIOD)
    assert not whole[:-1].any()
    assert (whole[-1] - single[-1]).norm() < 0.02 * single[-1].norm()
