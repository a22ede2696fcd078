"""Text as letters in lower case, with a boundary in place of each space and punctuation mark."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from deepcross.data.ids import Normaliser
from deepcross.features.graph import Value
from deepcross.features.onnx_ids import canonical_in_onnx

BOUNDARY = 0


def translated(text: str, function: Callable[[int], int]) -> np.ndarray:
    """`function` of each code point. It is called once for each distinct one."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    table = np.bincount(points)
    present = np.flatnonzero(table)
    table[present] = list(map(function, present.tolist()))
    return table[points]


def letter(point: int) -> int:
    character = chr(point)
    if unicodedata.category(character).startswith(("P", "Z", "Cc")):
        return BOUNDARY
    return ord(character.lower()[0])


def letters(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The code points of all the cells, a boundary around each, and where each cell begins."""
    points = translated(" ".join(["", *cells, ""]), letter)
    return points, np.cumsum([0, *(len(cell) + 1 for cell in cells)])


@cache
def changed_letters() -> dict[int, int]:
    """The code points that `letter` changes. Unicode has none past its second plane."""
    return {point: lower for point in range(0x20000) if (lower := letter(point)) != point}


def characters_in_onnx(cells: Value, normaliser: Normaliser) -> Value:
    """[N, any length]: each cell's characters as strings, with spaces before and after them."""
    graph = cells.graph
    if (key := ("characters", cells.name)) in graph.kept:
        return graph.kept[key]
    # The tokenizer fails on zero rows, so it gets an extra one, which is then sliced off.
    ids = canonical_in_onnx(cells, normaliser)
    spaced = cells.like(" ") + graph.joined([ids, cells.like([""])], 0) + "  "
    return graph.kept.setdefault(key, graph.Slice(spaced.characters(" "), [0], [-1]))
