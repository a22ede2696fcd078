"""A way into the ONNX graph past its work on strings, which is several times slower than Arrow's.

Where the graph looks up the tokens of a text or of tags, a constant of no columns joins them.
`OnnxScorer` feeds long cells there, already taken apart, and leaves the column's own input blank.
"""

import numpy as np
import pyarrow as pa

from deepcross.features.graph import PREFIX, Value

NO_KEY = -1
"""Pads numbers, as the empty string pads ids."""


def fed_name(vocabulary: str) -> str:
    return f"{PREFIX}fed/{vocabulary}"


def with_pretokenized(vocabulary: str, tokens: Value) -> Value:
    """The graph's own `tokens` of [N, any length], and beside them any that are fed."""
    graph, name = tokens.graph, fed_name(vocabulary)
    graph.constants[name] = np.empty((1, 0), tokens.dtype)
    shape = graph.Concat(graph.Shape(tokens, end=1), [1], axis=0)
    return graph.joined([tokens, graph.Expand(graph.value(tokens.dtype, name), shape)])


def padded(lists: pa.ListArray) -> np.ndarray:
    """Each row's tokens as `with_fed` takes them."""
    lengths, tokens = np.diff(lists.offsets.to_numpy()), lists.flatten()
    if tokens.type == pa.string():
        coded = tokens.dictionary_encode()
        words = np.append(coded.dictionary.to_numpy(zero_copy_only=False), "")
        return words[
            padded(pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), coded.indices))
        ]
    matrix = np.full((len(lists), lengths.max(initial=0)), NO_KEY, np.int64)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = tokens.to_numpy()
    return matrix
