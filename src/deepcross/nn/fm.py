"""The pairwise term of a factorization machine (Rendle, 2010)."""

from torch import Tensor, nn

from deepcross.nn.logit import precise_product


class FMInteraction(nn.Module):
    """The sum of ``e[i] . e[j]`` over all pairs of fields. Maps [B, fields, dim] to [B]."""

    def forward(self, fields: Tensor, onto: Tensor | None = None) -> Tensor:
        """With `onto` of [dim, n], each dimension's share is weighted by it, giving [B, n]."""
        if onto is not None:
            return precise_product(fields.sum(1).square() - (fields * fields).sum(1), onto) / 2
        return (fields.sum(1).square().sum(1) - (fields * fields).sum((1, 2))) / 2
