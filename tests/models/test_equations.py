"""Each model's logit on one row, worked out by hand."""

import pytest
import torch

from deepcross.errors import DeepcrossError
from deepcross.models import MODELS, Layout
from deepcross.settings.models import model_settings


def logit(layout, row, **values):
    """The logit when every parameter is 1."""
    settings = model_settings(values)
    model = MODELS[settings.name][0](layout, settings).eval()
    for parameter in model.parameters():
        torch.nn.init.ones_(parameter)
    return model(torch.tensor([row], dtype=torch.float32)).item()


def test_logistic_adds_weights_numbers_and_a_bias():
    assert logit(Layout((1, 1), numbers=1), [1, 2, 4], name="logistic") == 8


def test_fm_keeps_each_fields_last_column_out_of_the_pairs():
    layout, row = Layout((3, 3), numbers=1), [1, 2, 100, 3, 4, 200, 1000]
    linear, pairs, deep = 100 + 200 + 1000 + 1, 1 * 3 + 2 * 4, (1 + 2 + 3 + 4 + 1000 + 1) + 1
    assert logit(layout, row, name="fm") == linear + pairs
    assert logit(layout, row, name="deepfm", hidden=[1]) == linear + pairs + deep


def test_wide_deep_keeps_the_wide_weights_out_of_the_deep_network():
    layout, row = Layout((3, 2), crossed=1, numbers=1), [1, 2, 100, 3, 200, 400, 4]
    wide, deep = 100 + 200 + 400 + 4 + 1, (1 + 2 + 3 + 4 + 1) + 1
    assert logit(layout, row, name="wide-deep", hidden=[1]) == wide + deep


def test_dcn_adds_its_cross_and_deep_networks():
    # The cross output is (1, 2) * 3 + 1 + (1, 2) = (5, 9), and the hidden unit is 4.
    assert logit(Layout((2,)), [1, 2], name="dcn", cross_layers=1, hidden=[1]) == 5 + 9 + 4 + 1


@pytest.mark.parametrize(("structure", "expected"), [("stacked", 17), ("parallel", 16 + 5)])
def test_dcn_v2_in_both_structures(structure, expected):
    # The cross output is (1, 2) * 4 + (1, 2) = (5, 10).
    values = {"name": "dcn-v2", "cross_layers": 1, "hidden": [1], "structure": structure}
    assert logit(Layout((2,)), [1, 2], **values) == expected


def test_deep_crossing_rectifies_embeddings_but_not_numbers():
    # The stack is (0, 3, -2), the inner unit 2, and the residual unit's output (3, 6, 1).
    assert logit(Layout((2,), numbers=1), [-5, 2, -2], name="deep-crossing", hidden=[1]) == 11


@pytest.mark.parametrize("name", ["fm", "deepfm"])
def test_pairs_of_unequal_widths_are_refused(name):
    with pytest.raises(DeepcrossError, match=f"'{name}' needs .* one width, .* from 4 to 8"):
        logit(Layout((5, 9)), [0] * 14, name=name)
