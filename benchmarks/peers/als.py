"""Fit implicit's ALS to a sparse [users, items] matrix, and save its factors."""

import argparse

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("matrix", help="as scipy's save_npz writes it")
parser.add_argument("out", help="an .npz file for the factors of `users` and `items`")
parser.add_argument("factors", type=int)
parser.add_argument("regularization", type=float)
parser.add_argument("alpha", type=float)
parser.add_argument("seed", type=int)
given = parser.parse_args()

with threadpool_limits(1, "blas"):  # implicit has its own threads.
    model = AlternatingLeastSquares(
        given.factors, given.regularization, given.alpha, random_state=given.seed
    )
    model.fit(sparse.load_npz(given.matrix), show_progress=False)
np.savez(given.out, users=model.user_factors, items=model.item_factors)
