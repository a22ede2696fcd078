"""A first-order estimate of permuting each column, for all columns in one backward pass."""

import copy

import numpy as np
import torch
from scipy import sparse

from deepcross.features.encoded import Encoded
from deepcross.runtime.progress import tracked
from deepcross.trained.scorer import TorchScorer


def estimated_shifts(
    trained: TorchScorer, own: Encoded, donors: Encoded, starts: np.ndarray
) -> np.ndarray:
    """[columns, rows, outcomes]: the logit's gradient, times the donor's input minus the row's.

    A feature that is made from several columns counts for each of them.
    """
    number = {name: at for at, name in enumerate(trained.columns)}
    sources = trained.layout.sources()
    owned = [(number[name], place) for place, names in enumerate(sources) for name in names]
    owners = sparse.csr_array(
        (np.ones(len(owned), np.float32), np.transpose(owned)), (len(number), len(sources))
    )
    chunks = zip(*(trained.network_inputs(rows, starts) for rows in (own, donors)), strict=True)
    shifts = []
    with torch.inference_mode(False), torch.enable_grad():
        network = copy.deepcopy(trained.network).requires_grad_(False)
        for pair in tracked(chunks, "screening the columns", len(own), "rows", lambda p: len(p[0])):
            x, theirs = pair
            totals, change = network(x.requires_grad_()).sum(0), theirs - x.detach()
            slopes = (torch.autograd.grad(total, x, retain_graph=True)[0] for total in totals)
            shifts.append(np.dstack([owners @ (slope * change).numpy().T for slope in slopes]))
    return np.hstack(shifts)
