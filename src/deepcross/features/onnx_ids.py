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
from deepcross.data.spelling import matches, spell
from deepcross.features.accents import MOST_MARKS, composed, uncomposed
from deepcross.features.graph import Value, looked_up

MARK = "\uffff\ufdd0"
"""Two noncharacters, which Unicode sets aside for a program's own use."""
SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
"""What Arrow trims."""
EXPONENT = rf"{MANTISSA}([0-2]?\d?\d|30[0-7])"
"""A float with an exponent. Past these, ONNX Runtime's Cast would fail."""
FRACTION = r"^-?\d+(\.\d+|(\.\d+)?e[+-]\d{1,3})$"
TENS = 10 ** np.arange(18)


def canonical_in_onnx(
    cells: Value, normaliser: Normaliser, known: Sequence[pa.Array] = ()
) -> Value:
    """Ids of any shape in canonical form, and "" where missing. `known` are vocabularies.

    A vocabulary replaces `Normaliser.unified` by listing its values' `aliases`. Without one,
    accents are composed here, with an operator that only ONNX Runtime has.
    """
    graph, respelt = cells.graph, normaliser.words
    words = [re.escape(word) for word in respelt if word]
    compose = normaliser.composes and not known

    def tidy(text: Value) -> Value:
        text = _rewritten(text, _padded(SPACES), _trimmed)
        text = _rewritten(text, uncomposed(), composed, MOST_MARKS) if compose else text
        text = _rewritten(text, "|".join(words), lambda ids: _respelt(ids, respelt))
        text = _rewritten(text, POINT_ZERO, lambda ids: _split(ids, ".").take(0))
        return _rewritten(text, EXPONENT, lambda ids: _without_exponent(ids, known))

    untidy = "|".join([_padded(SPACES), *words, POINT_ZERO, EXPONENT, *[uncomposed()] * compose])
    tidied = _rewritten(graph.Reshape(cells, [-1]), untidy, tidy)
    return graph.Reshape(tidied, graph.Shape(cells), allowzero=1)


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
    """Rewrite the cells [n] that match `pattern`, while any does, at most `times` times."""

    def any_match(text: Value) -> Value:
        return _matches(text, pattern).astype(np.float32).sum(0).astype(bool)

    def step(before: Value) -> tuple[Value | bool, Value]:
        body = before.graph
        places = body.Reshape(body.NonZero(_matches(before, pattern), dtype=np.int64), [-1])
        after = body.ScatterElements(before, places, rewrite(body.Gather(before, places)))
        return times > 1 and any_match(after), after

    return cells.graph.loop(times, any_match(cells), cells, step)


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
    """Strip plain spaces, as a side effect of splitting on whitespace with `maxsplit=0`."""
    graph = cells.graph
    parts = graph.StringSplit(cells, maxsplit=0)
    return graph.Concat(
        parts, graph.Unsqueeze(cells.unless(_matches(cells, " *"), ""), [1]), axis=1
    ).take(0)


def _respelt(cells: Value, words: Mapping[str, str | None]) -> Value:
    spellings = [spelling or "" for spelling in words.values()]
    return cells.mapped(np.array([*words], object), np.array(spellings, object), "")


def _without_exponent(cells: Value, known: Sequence[pa.Array]) -> Value:
    """Floats as `spell` writes them. A vocabulary's own are listed, in standard operators."""
    numbers = cells.astype(np.float64)
    if known:
        ids = pa.chunked_array([*known, pa.array(["0.5"])]).combine_chunks()
        floats = ids.filter(matches(ids, FRACTION)).cast(pa.float64()).unique()
        listed = numbers.mapped(floats.to_numpy(), spell(floats).to_numpy(False), "")
        spelt = listed.unless(listed == "", cells)
    else:
        spelt = cells.like("").unless(numbers < 0, "-") + _written(*_shortest(cells))
    whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < 2.0**63)
    return spelt.unless(whole, numbers.astype(np.int64).astype(object))


def _shortest(cells: Value) -> tuple[Value, Value, Value]:
    """The fewest digits that give each float, how many follow the first, and the exponent.

    ONNX casts a float to only 8 digits, so the cell's own are rounded (half to even) and tried.
    """
    graph, parts, lengths = cells.graph, _split(cells, "e"), np.arange(17)
    mantissa, exponent = _split(parts.take(0) + ".0", "."), parts.take([1]).astype(np.int64)
    text = np.abs(mantissa.take(0).astype(np.int64)).astype(object) + mantissa.take(1) + "0" * 17
    digits = graph.MatMul(text.characters("").take(range(18)).astype(np.int64), TENS[::-1, None])
    units, cut = TENS[:0:-1], graph.Unsqueeze(~_matches(text, ".{18}0*"), [1]).astype(np.int64)
    rounded = (digits + (units // 2 - 1) + graph.Max(digits // units % 2, cut)) // units
    tried = (rounded.astype(object) + "e" + (exponent - lengths).astype(object)).astype(np.float64)
    same = (tried == np.abs(graph.Unsqueeze(cells.astype(np.float64), [1]))) | (lengths == 16)
    decimals = graph.ArgMax(same.astype(np.int32), axis=1, dtype=np.int64)
    digits = graph.GatherElements(rounded, decimals, axis=1).take(0)
    carried = (digits == 10) & (decimals.take(0) == 0)  # 9.999999999999999547e-08 is 1e-7.
    return digits.unless(carried, 1), decimals.take(0), exponent.take(0) + carried.astype(np.int64)


def _written(digits: Value, decimals: Value, exponent: Value) -> Value:
    """In positional notation for exponents from -6 to 15, and otherwise in scientific notation."""
    positional = (exponent >= -6) & (exponent < 16)
    decimals = (decimals - exponent.unless(~positional, 0)).clip(0, 17)
    unit = looked_up(TENS, decimals)
    # Adding the unit keeps the fraction's leading zeros, behind a 1 that is then cut off.
    fraction = _split((digits % unit + unit).astype(object), "1", maxsplit=1).take(1)
    text = (digits // unit).astype(object) + (fraction.like(".") + fraction).unless(
        decimals == 0, ""
    )
    zeros = looked_up(
        np.array(["0." + "0" * n for n in range(6)], object), (-exponent - 1).clip(0, 5)
    )
    suffix = text.like("e+").unless(exponent < 0, "e") + exponent.astype(object)
    text = text.unless(positional & (exponent < 0), zeros + digits.astype(object))
    return text.unless(~positional, text + suffix)
