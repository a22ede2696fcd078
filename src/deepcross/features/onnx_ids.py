"""`Normaliser.canonical` in ONNX operators, and lists of ids as the ONNX file takes them.

ONNX can match a pattern, split and join, but neither trim nor replace. So the rule takes many
operators, in loops that run only for the cells that need them.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.ids import MANTISSA, POINT_ZERO, Normaliser
from deepcross.data.spelling import spell
from deepcross.features.accents import MOST_MARKS, composed, uncomposed
from deepcross.features.graph import Graph, Value

MARK = "\uffff\ufdd0"
"""Two noncharacters, which Unicode sets aside for a program's own use."""
SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
"""What Arrow trims."""
EXPONENT = rf"{MANTISSA}([0-2]?\d?\d|30[0-7])"
"""A float with an exponent. Past these, ONNX Runtime's Cast would fail."""


def canonical_in_onnx(
    cells: Value, normaliser: Normaliser, known: Sequence[pa.Array] = ()
) -> Value:
    """Ids of any shape in their one spelling, and "" where missing. `known` are vocabularies.

    In place of `Normaliser.unified`, a vocabulary lists its values' `aliases`. Without one,
    accents are composed here, which takes an operator that only ONNX Runtime has.
    """
    graph, respelt = cells.graph, normaliser.words
    words, compose = (
        [re.escape(word) for word in respelt if word],
        normaliser.composes and not known,
    )

    def tidy(text: Value) -> Value:
        text = _rewritten(text, _padded(SPACES), _trimmed)
        text = _rewritten(text, uncomposed(), composed, MOST_MARKS) if compose else text
        text = _rewritten(text, "|".join(words), lambda ids: _respelt(ids, respelt))
        text = _rewritten(text, POINT_ZERO, lambda ids: _split(ids, ".").take(0))
        return _rewritten(text, EXPONENT, lambda ids: _without_exponent(ids, known))

    untidy = "|".join([_padded(SPACES), *words, POINT_ZERO, EXPONENT, *[uncomposed()] * compose])
    tidied = _rewritten(graph.Reshape(cells, [-1]), untidy, tidy)
    return graph.Reshape(tidied, graph.Shape(cells, dtype=np.int64), allowzero=1)


def items(cells: Value, separator: str) -> Value:
    """[N, any length]: the parts of each cell, padded with "". See also `marked`."""
    listed = _matches(cells, f"{MARK}.*")
    by_mark = _split(cells.unless(cells.graph.Not(listed), ""), MARK)
    # An empty cell splits into no parts, and there must be a column.
    by_separator = _split(cells.unless(_matches(cells, f"({MARK}.*)?"), separator), separator)
    return cells.graph.Concat(by_separator, by_mark, axis=1)


def marked(lists: pa.ListArray) -> np.ndarray:
    """Lists as cells that `items` takes apart again, even if an item holds the separator."""
    joined = pc.binary_join_element_wise("", pc.binary_join(lists, MARK), MARK)
    return joined.to_numpy(zero_copy_only=False)


def _matches(cells: Value, pattern: str) -> Value:
    return cells.graph.RegexFullMatch(cells, pattern=f"(?s){pattern}", dtype=bool)


def _split(cells: Value, delimiter: str, **limit: int) -> Value:
    return cells.graph.StringSplit(cells, delimiter=delimiter, **limit)


def _rewritten(
    cells: Value, pattern: str, rewrite: Callable[[Value], Value], times: int = 1
) -> Value:
    """The cells [n], with those that match rewritten while they do, at most that many `times`."""

    def any_match(text: Value) -> Value:
        return _matches(text, pattern).astype(np.float32).sum(0).astype(bool)

    # A loop's body takes a counter, a condition and the cells, and gives the last two again.
    body = Graph(serials=cells.graph.serials)
    body.inputs = [body.value(np.int64), body.value(bool), before := body.value(object)]
    places = body.Reshape(body.NonZero(_matches(before, pattern), dtype=np.int64), [-1])
    after = body.ScatterElements(before, places, rewrite(body.Gather(before, places)))
    body.outputs = [any_match(after) if times > 1 else body.Identity(False), after]
    scalars = {value.name: () for value in (*body.inputs[:2], body.outputs[0])}
    return cells.graph.Loop(times, any_match(cells), cells, body=body.proto(scalars), dtype=object)


def _escaped(characters: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)


def _padded(spaces: str) -> str:
    return f"[{_escaped(spaces)}].*|.*[{_escaped(spaces)}]"


def _trimmed(cells: Value) -> Value:
    def peeled(text: Value) -> Value:
        for space in SPACES.replace(" ", ""):
            # Each cell that lacks the space at an end is given it, so that all split in two.
            head = text.like(space).unless(_matches(text, f"{_escaped(space)}.*"), "")
            text = _split(head + text, space, maxsplit=1).take(1)
            tail = text.like(space + MARK).unless(_matches(text, f".*{_escaped(space)}"), MARK)
            text = _split(text + tail, space + MARK, maxsplit=1).take(0)
        return _stripped(text)

    return _rewritten(_stripped(cells), _padded(SPACES), peeled, times=2**31)


def _stripped(cells: Value) -> Value:
    """Without the plain spaces at their ends, which a split that makes no cut drops."""
    graph = cells.graph
    parts = graph.StringSplit(cells, maxsplit=0)
    return graph.Concat(
        parts, graph.Unsqueeze(cells.unless(_matches(cells, " *"), ""), [1]), axis=1
    ).take(0)


def _respelt(cells: Value, words: Mapping[str, str | None]) -> Value:
    spellings = [spelling or "" for spelling in words.values()]
    return cells.mapped(np.array([*words], object), np.array(spellings, object), "")


def _without_exponent(cells: Value, known: Sequence[pa.Array]) -> Value:
    """ONNX cannot write a fraction as Arrow does, so those that a vocabulary has are listed."""
    graph, numbers = cells.graph, cells.astype(np.float64)
    ids = pa.chunked_array([*known, pa.array(["0.5"])]).combine_chunks()
    fractions = ids.filter(pc.match_substring_regex(ids, r"^-?\d+(\.\d+|(\.\d+)?e[+-]\d{1,3})$"))
    floats = fractions.cast(pa.float64()).unique()
    listed = numbers.mapped(floats.to_numpy(), spell(floats).to_numpy(zero_copy_only=False), "")
    whole = graph.And(graph.Floor(numbers) == numbers, graph.Abs(numbers) < 2.0**63)
    return listed.unless(listed == "", cells).unless(whole, numbers.astype(np.int64).astype(object))
