"""Attention over a history, after Deep Interest Network (Zhou et al., 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SHORTEST = 1e-3  # A vector near zero has no direction, and would get a huge gradient.


class TargetAttention(nn.Module):
    """``mean(history) + sum_i a[i] * (history[i] + found)``: ``a[i]`` is its attention weight.

    Items score by a weighted cosine with the target, which works however small the embeddings
    are. They compete in a softmax with a threshold that stands for "none of them", so the learned
    vector `found` tells the model whether anything matched. The mean says what the history holds
    even when nothing did, and an empty history gives zeros.

    Maps a history [B, L, dim], a target [B, dim] and a mask [B, L] of real items to [B, dim].
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.full((dim,), 4.0))
        self.threshold = nn.Parameter(torch.full((1,), 4.0))
        self.found = nn.Parameter(torch.ones(dim))

    def forward(self, history: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        query = functional.normalize(target, dim=1, eps=SHORTEST) * self.sharpness
        scores = (history * query[:, None]).sum(2) / history.norm(dim=2).clamp(min=SHORTEST)
        scores = (scores - self.threshold).masked_fill(~mask, -torch.inf)
        shares = functional.pad(scores, (0, 1)).softmax(1)[:, :-1]
        weights = shares + mask / mask.sum(1, keepdim=True).clamp(min=1)
        return (weights[:, :, None] * history).sum(1) + shares.sum(1, keepdim=True) * self.found
