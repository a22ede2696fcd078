from math import exp, log, pi, tanh

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deepcross.errors import DeepcrossError
from deepcross.nn import (
    MLP,
    CrossNetV2,
    FMInteraction,
    GatedCrossNet,
    Logit,
    MaskedCrossNet,
    ResidualUnit,
)
from deepcross.nn.dropout import Dropout
from deepcross.nn.mlp import Hidden
from deepcross.nn.periodic import Periodic
from deepcross.nn.scale import Scale

SWAP = [[0, 1], [1, 0]]


def output(layer, weights, row):
    """What `layer` makes of one row, given its parameters in their order."""
    for parameter, values in zip(layer.parameters(), weights, strict=True):
        parameter.data = torch.tensor(values, dtype=torch.float32).view_as(parameter)
    return layer(torch.tensor([row], dtype=torch.float32))[0].tolist()


def test_full_cross_by_hand():
    # x1 = (1, 2) * (3, 1) + (1, 2) = (4, 4), and x2 = (1, 2) * (4, 5) + (4, 4).
    assert output(CrossNetV2(2, 2), [SWAP, [1, 0], SWAP, [0, 1]], [1, 2]) == [8, 14]


def test_scales_lie_between_nothing_and_four():
    assert output(
        Scale(3, largest=4, first=-2, pace=10), [[-100, 0.2, 100]], [5, 5, 5]
    ) == pytest.approx([0, 10, 20])


def test_periodic_embeddings_by_hand():
    # Only the first wave of each number has weights: cos(2 * pi / 2) = -1, and cos(1 * 0 + pi / 3).
    frequency, phase, weight = torch.zeros(2, 16), torch.zeros(2, 16), torch.zeros(2, 16, 4)
    frequency[0, 0], phase[1, 0] = pi / 2 / 3, pi / 3
    weight[:, 0] = torch.tensor([1, 2, 3, 4]) / 3
    weights = [part.tolist() for part in (frequency, phase, weight)]
    expected = [1, 7, 2, -1, -2, -3, -4, 0.5, 1, 1.5, 2]
    assert output(Periodic([2, 0], waves=16, width=4, pace=3), weights, [1, 7, 2]) == pytest.approx(
        expected
    )


def test_periodic_gradients_have_the_strides_that_several_processes_expect():
    layer = Periodic([2, 0], waves=16, width=4, pace=3)
    layer(torch.ones(5, 3)).sum().backward()
    assert all(each.grad.stride() == each.stride() for each in layer.parameters())


def test_low_rank_cross_by_hand():
    # V^T x = 3, so U V^T x + b = (7, -3).
    assert output(CrossNetV2(2, 1, rank=1), [[1, 1], [2, -1], [1, 0]], [1, 2]) == [8, -4]


def test_mixture_of_experts_by_hand():
    core, gate, down, up = [2, 3], [[log(3), 0], [0, 0]], [[1, 0], [0, 1]], [[4, 0], [4, 8]]
    first, second = 3 / 4 * tanh(2 * tanh(1)), 1 / 4 * tanh(3 * tanh(2))
    expected = [1 * (4 * first + 1) + 1, 2 * (4 * first + 8 * second) + 2]
    layer = CrossNetV2(2, 1, rank=1, experts=2)
    assert output(layer, [core, gate, down, up, [1, 0]], [1, 2]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rank", "experts", "message"), [(None, 2, "needs a rank"), (0, 1, "must be positive")]
)
def test_impossible_experts_are_refused(rank, experts, message):
    with pytest.raises(DeepcrossError, match=message):
        CrossNetV2(4, 1, rank, experts)


def test_gated_cross_by_hand():
    # W x + b = (4, 1), and the gate is (3/4, 1/2).
    weights = [SWAP, [2, 0], [[log(3), 0], [0, 0]]]
    assert output(GatedCrossNet(2, 1), weights, [1, 2]) == pytest.approx([4, 3])


def test_masked_cross_by_hand():
    # c = (5, 1) has the layer norm (1, -1), so the mask passes its first value only.
    weights = [[[0, 0, 0, 1], [1, 0, 0, 0]], [1, 0], [1, 1], [0, 0]]
    assert output(MaskedCrossNet(4, 1), weights, [1, 2, 3, 4]) == pytest.approx([6, 4, 18, 4], 1e-5)


def test_residual_unit_by_hand():
    # The inner layer gives relu(3, -1) = (3, 0), and the outer one (7, -3).
    weights = [[[1, 1], [1, -1]], [0, 0], [[2, 5], [-1, 5]], [1, 0]]
    assert output(ResidualUnit(2, 2), weights, [1, 2]) == [8, 0]


def test_mlp_has_a_relu_after_every_layer():
    # The first layer gives relu(3, -1) = (3, 0), and the second relu(7, -3).
    weights = [[[1, 1], [1, -1]], [0, 0], [[2, 5], [-1, 5]], [1, 0]]
    assert output(MLP(2, [2, 2]), weights, [1, 2]) == [7, 0]


def test_logit_keeps_digits_that_bfloat16_would_lose():
    with torch.autocast("cpu", torch.bfloat16):
        assert output(Logit(2), [[1000, 1], [0.5]], [1, 1]) == 1001.5


@given(st.integers(1, 5), st.integers(1, 4))
def test_fm_sums_the_dot_product_of_every_pair(count, dim):
    fields = torch.randn(3, count, dim, generator=torch.Generator().manual_seed(0)).double()
    expected = (fields @ fields.mT).triu(1).sum((1, 2))
    torch.testing.assert_close(FMInteraction()(fields), expected)


def test_batch_norm_trains_on_a_lone_row_as_it_would_score_it():
    mlp, x = MLP(3, [4], batch_norm=True), torch.randn(8, 3)
    mlp(x)
    torch.testing.assert_close(mlp(x[:1]), mlp.eval()(x[:1]))


@pytest.mark.parametrize("leading", [(0,), (), (3, 4)])
def test_an_mlp_trains_on_any_leading_axes(leading):
    assert MLP(5, [6], dropout=0.5)(torch.ones(*leading, 5)).shape == (*leading, 6)


@pytest.mark.parametrize("rate", [-0.1, 1.0])
def test_an_impossible_dropout_is_refused(rate):
    with pytest.raises(DeepcrossError, match="below 1"):
        MLP(5, [6], dropout=rate)


def test_dropout_drops_each_unit_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    x = torch.ones(4000, 50, requires_grad=True)
    y = Dropout(0.2)(x)
    y.sum().backward()
    assert y.unique().tolist() == [0, 1.25]
    assert (y.mean(0) - 1).abs().max() < 0.04
    assert torch.equal(x.grad, y)


def test_dropout_masks_differ_between_rows_and_units_are_independent():
    torch.manual_seed(0)
    y = Dropout(0.5)(torch.ones(4000, 50))
    assert len(y.unique(dim=0)) > 3400
    assert y.T.corrcoef().triu(1).abs().max() < 0.08


def test_dropout_follows_the_seed_and_rests_while_scoring():
    dropout, x = Dropout(0.5), torch.ones(8, 8)
    torch.manual_seed(1)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(x), x)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_hidden_layer_drops_units_as_if_dropout_followed_its_relu(batch_norm):
    layer, x = Hidden(5, 30, 0.25, batch_norm), torch.randn(40, 5)
    torch.manual_seed(0)
    fused = layer(x)
    layer.dropout = 0
    torch.manual_seed(0)
    plain = Dropout(0.25)(layer(x))
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), layer.weight) for y in (fused, plain))
    )


def test_a_scale_shrinks_no_further_than_a_gradient_can_undo():
    scale, ones = Scale(2, largest=4, first=-2, pace=10), torch.ones(1, 2)
    scale.weight.data[0] = 0.5
    scale.shrink(0.5)
    assert scale(ones)[0].tolist() == pytest.approx([4 / (1 + exp(2)), 4 / (1 + exp(6))])
