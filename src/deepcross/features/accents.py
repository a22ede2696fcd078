"""Unicode's composition (NFC) in ONNX, which has no operator for it.

A letter and the mark after it become one character, by a table. Hangul is left out, since its
11,000 syllables would be most of a small file.
"""

import unicodedata
from functools import cache
from itertools import groupby

import numpy as np

from deepcross.features.graph import Value

MOST_MARKS = 3
"""No character is composed of a letter and more marks than this."""
_HALVINGS = 24
"""Enough to join the characters of the longest cell."""


@cache
def _tables() -> tuple[dict[str, str], dict[str, str]]:
    """The characters that NFC replaces, and the pairs that it joins."""
    alone, pairs = {}, {}
    for character in map(chr, range(0x30000)):
        parts = unicodedata.decomposition(character)
        if not parts or parts.startswith("<"):
            continue
        if (normal := unicodedata.normalize("NFC", character)) != character:
            alone[character] = normal
        else:
            pairs["".join(chr(int(part, 16)) for part in parts.split())] = character
    return alone, pairs


@cache
def uncomposed() -> str:
    """A regular expression for the whole of any text that `composed` may change."""
    alone, pairs = _tables()
    points = sorted({*map(ord, alone), *(ord(pair[1]) for pair in pairs)})
    runs = [list(run) for _, run in groupby(enumerate(points), lambda each: each[1] - each[0])]
    ranges = "".join(rf"\x{{{run[0][1]:x}}}-\x{{{run[-1][1]:x}}}" for run in runs)
    return f".*[{ranges}].*"


def composed(cells: Value) -> Value:
    """The cells [n], of which there is at least one, with one more mark joined to each letter."""
    graph, (alone, pairs) = cells.graph, _tables()
    characters = cells.characters("")
    replaced = _mapped(characters, alone)
    characters = replaced.unless(replaced == "", characters)
    blank = _blank_column(characters)
    joined = _mapped(characters + _columns(graph.joined([characters, blank]), 1), pairs)
    absorbed = _columns(graph.joined([blank, joined]), 0, -1) != ""
    return _rejoined(joined.unless(joined == "", characters).unless(absorbed, ""))


def _mapped(cells: Value, table: dict[str, str]) -> Value:
    return cells.mapped(np.array([*table], object), np.array([*table.values()], object), "")


def _columns(matrix: Value, start: int, end: int = 2**62, step: int = 1) -> Value:
    return matrix.graph.Slice(matrix, [start], [end], [1], [step])


def _blank_column(matrix: Value) -> Value:
    graph = matrix.graph
    return graph.Expand(matrix.like(""), graph.Shape(_columns(matrix, 0, 1)))


def _rejoined(characters: Value) -> Value:
    """Each row as one string. A turn of the loop joins neighbours, which halves the columns."""

    def halved(before: Value) -> tuple[bool, Value]:
        padded = before.graph.joined([before, _blank_column(before)])
        return True, _columns(padded, 0, -1, 2) + _columns(padded, 1, step=2)

    return characters.graph.loop(_HALVINGS, True, characters, halved).take(0)
