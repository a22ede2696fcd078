"""Item-to-item matrices: what goes together in users' histories, and what is alike."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import linalg, sparse
from sparse_dot_topn import sp_matmul_topn

from deepcross.retrieval.history import Events, grown, paired
from deepcross.runtime.progress import begin

HEAD = 3000
"""How many of the most popular items have their Gram matrix inverted."""
HEAD_NEIGHBOURS, TAIL_NEIGHBOURS, ALIKE = 200, 40, 20
"""How many weights a row of each matrix keeps."""
PENALTY = 300.0
LONGEST_HISTORY = 400
"""A user's older items are left out, as the Gram matrix costs the square of their number."""
MOST_PRODUCTS = 2e8
"""The work that finding alike items may take. It bounds the items compared through one token."""


def item_weights(events: Events, users: int, items: int) -> sparse.csr_matrix:
    """Sparse EASE: [i, j] is item i's weight in a ridge regression of item j on all the others.

    Among the `HEAD` items this is EASE's closed form (Steck, 2019). For any other pair the Gram
    matrix counts as diagonal, which is close for rare items, and keeps the cost linear. The
    diagonal, which EASE leaves empty, holds the share of each item's events that are repeats.
    """
    matrix = _interactions(events, users, items)
    by_item = matrix.T.tocsr()
    squares = _squares(by_item)
    head = np.sort(np.argsort(-squares, kind="stable")[: min(HEAD, np.count_nonzero(squares))])
    scaled = _diagonal(1 / (squares + PENALTY)) @ by_item
    weights = sp_matmul_topn(scaled, matrix, TAIL_NEIGHBOURS + 1).tocoo()
    in_head = np.isin(np.arange(items), head)
    kept = (weights.row != weights.col) & ~(in_head[weights.row] & in_head[weights.col])
    counts, places = np.bincount(events.item, None, items), (weights.row[kept], weights.col[kept])
    repeats = _diagonal((counts - by_item.getnnz(axis=1)) / (counts + 10))
    tail = repeats + sparse.csr_matrix((weights.data[kept], places), weights.shape)
    if len(head) < 2:
        return tail
    gram = (by_item[head] @ by_item[head].T).toarray()
    gram[np.diag_indices_from(gram)] += PENALTY
    inverse = linalg.inv(gram, overwrite_a=True, check_finite=False)
    exact = -inverse / np.diag(inverse)
    np.fill_diagonal(exact, 0)
    count = min(HEAD_NEIGHBOURS, len(head))
    columns = np.argpartition(-np.abs(exact), count - 1, axis=1)[:, :count]
    places = np.repeat(head, count), head[columns.ravel()]
    return tail + sparse.csr_matrix(
        (np.take_along_axis(exact, columns, 1).ravel(), places), tail.shape
    )


def _interactions(events: Events, users: int, items: int) -> sparse.csr_matrix:
    """[users, items]: the weight of the user's latest event with the item."""
    _, latest = np.unique(paired(events.user, events.item)[::-1], True)
    latest = np.sort(len(events) - 1 - latest)
    latest = latest[steps_from_end(events.user[latest]) < LONGEST_HISTORY]
    places = events.user[latest], events.item[latest]
    return sparse.csr_matrix((events.weight[latest], places), (users, items), np.float32)


def steps_from_end(users: np.ndarray) -> np.ndarray:
    """For each event, how many later ones its user has."""
    order, steps = np.argsort(users, kind="stable"), np.empty(len(users), np.int64)
    steps[order] = np.bincount(users).cumsum()[users[order]] - 1 - np.arange(len(users))
    return steps


def content_vectors(
    columns: Sequence[pa.ListArray], codes: np.ndarray, items: int
) -> sparse.csr_matrix:
    """[items, tokens]: unit TF-IDF vectors, from the tokens of the items that have these codes."""
    blocks = [sparse.csr_matrix((items, 1), dtype=np.float32)]
    for column in columns:
        tokens = column.flatten().dictionary_encode()
        places = codes[column.value_parent_indices().to_numpy()], tokens.indices.to_numpy()
        shape = items, len(tokens.dictionary)
        blocks.append(sparse.csr_matrix((np.ones(len(tokens), bool), places), shape))
    counts = sparse.hstack(blocks, "csr", np.float32)
    # A token of one item links it to nothing, and would only shrink its other tokens' weights.
    counts = counts[:, counts.getnnz(axis=0) > 1]
    counts.data *= (1 + np.log((items + 1) / (counts.getnnz(axis=0) + 1)))[counts.indices]
    return _diagonal(1 / np.sqrt(_squares(counts) + 1e-9)) @ counts


def alike_items(vectors: sparse.csr_matrix, counts: np.ndarray) -> sparse.csr_matrix:
    """Each item's nearest ones by the cosine of their `vectors`.

    Ties, and a common token's limited places, go in turn to the items with the highest `counts`
    and to those with none, which no other source can find. Of these, the last listed come first.
    """
    if not vectors.nnz:
        return sparse.csr_matrix((vectors.shape[0],) * 2, dtype=np.float32)
    begin("finding alike items")
    counts = grown(counts, vectors.shape[0])[: vectors.shape[0]]
    by_count, new = np.argsort(-counts, kind="stable"), np.flatnonzero(counts == 0)[::-1]
    turn = np.empty(len(counts))
    turn[by_count] = np.arange(len(counts)) / max(len(counts) - len(new), 1)
    turn[new] = np.arange(len(new)) / max(len(counts) - len(new), 1)
    order = np.argsort(turn, kind="stable")
    postings = (_diagonal(1 - 1e-3 * turn[order] / (turn.max() + 1)) @ vectors[order]).T.tocsr()
    place = np.arange(postings.nnz) - np.repeat(postings.indptr[:-1], np.diff(postings.indptr))
    postings.data[place >= max(MOST_PRODUCTS / (vectors.nnz + 1), 2 * ALIKE)] = 0
    postings.eliminate_zeros()
    found = sp_matmul_topn(vectors, postings, ALIKE + 1).tocoo()
    kept = found.row != order[found.col]
    places = found.row[kept], order[found.col[kept]]
    return sparse.csr_matrix((found.data[kept], places), found.shape)


def _squares(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.multiply(matrix).sum(axis=1)).ravel()


def _diagonal(values: np.ndarray) -> sparse.csr_matrix:
    return sparse.diags(values.astype(np.float32), format="csr")
