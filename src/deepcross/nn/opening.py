"""A network that opens with a linear map, which is a sum over the places of its input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deepcross.nn.periodic import Periodic


@dataclass(frozen=True)
class Opening:
    """A trained network as ``rest(periodic(x) @ weight)``, for scoring."""

    weight: Tensor
    """[dim, n]"""
    rest: Callable[[Tensor], Tensor]
    """Maps [B, n] to the logits. It may overwrite its input."""
    periodic: Periodic | None = None

    def narrowed(self, places: np.ndarray) -> Callable[[Tensor], Tensor]:
        """Maps ``x[:, places]`` to its share of the product. The places must rise."""
        rows, periodic = torch.from_numpy(places), None
        if self.periodic:
            periodic, added = self.periodic.narrowed(rows)
            rows = torch.cat([rows, len(self.weight) - self.periodic.added + added])
        weight = self.weight[rows]
        return lambda x: (periodic(x) if periodic else x) @ weight
