"""Logistic regression, which is also the linear part of FM, DeepFM and Wide & Deep."""

import torch
from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.nn.logit import precise_product
from deepcross.settings.models import ModelSettings


class Logistic(nn.Module):
    """The sum of the fields' weights, the crossed ids' weights and the weighted numbers.

    A field's last columns are its weights, one for each outcome.
    """

    fixed: Tensor

    def __init__(self, layout: Layout, settings: ModelSettings) -> None:
        super().__init__()
        # The embedding tables hold these weights, so their coefficients are fixed at 1 or 0.
        count = layout.outcomes
        widths = [*layout.widths, *[count] * (layout.crossed // count)]
        lasts = [torch.eye(width)[:, width - count :] for width in widths]
        fixed = torch.cat([torch.empty(0, count), *lasts]).squeeze(1)
        self.register_buffer("fixed", fixed, False)
        self.weight = nn.Parameter(torch.zeros(layout.numbers, count).squeeze(1))
        self.bias = nn.Parameter(torch.zeros(count))

    def forward(self, x: Tensor) -> Tensor:
        return precise_product(x, torch.cat([self.fixed, self.weight])) + self.bias
