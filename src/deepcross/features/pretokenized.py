"""Optional pre-tokenised inputs of the ONNX graph, whose own tokenising is slower than Arrow's.

The graph concatenates a text's or a list's tokens with an empty initializer. For long cells,
`OnnxScorer` overrides that initializer with its own tokens, and passes empty strings as the cells.
"""

import numpy as np
import pyarrow as pa

from deepcross.features.graph import PREFIX, Value

NO_KEY = -1
"""The padding of integer tokens. That of strings is ""."""


def input_name(vocabulary: str) -> str:
    """Exported files store the name, so it cannot change."""
    return f"{PREFIX}fed/{vocabulary}"


def with_pretokenized(vocabulary: str, tokens: Value) -> Value:
    """The graph's own `tokens` of [N, any length], concatenated with any pre-tokenised ones."""
    graph, name = tokens.graph, input_name(vocabulary)
    graph.constants[name] = np.empty((1, 0), tokens.dtype)
    shape = graph.Concat(graph.Shape(tokens, end=1), [1], axis=0)
    return graph.joined([tokens, graph.Expand(graph.value(tokens.dtype, name), shape)])


def padded(lists: pa.ListArray) -> np.ndarray:
    """Each row's tokens as the padded matrix that the graph takes."""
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
