"""The canonical spelling of an id, which makes `7`, `7.0` and ` 7` the same value.

Each column has a `Normaliser`. Property tests hold two other implementations to its rule:
`plain_id`, for a few Python objects, and `features/onnx_ids.py`.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import portable
from deepcross.data.spelling import holds, matches, plain, spell

EXACT = 2**53
"""Past this, float64 cannot tell whole numbers apart."""
LONGEST = 2000
"""Characters in a cell that `plain_id` takes. It is far within every limit on the input."""
POINT_ZERO = r"(0|-?[1-9]\d*)\.0+"
MANTISSA = r"-?[1-9](\.\d+)?e[+-]"
_SIMPLE = re.compile(r"\w{1,2000}|[A-Za-z][\w-]{0,2000}", re.A)
_HAS_EXPONENT = re.compile(r"\de[+-]\d{1,3}\b(?!-)")


class Normaliser:
    """The basic rule, for numbers and booleans. It leaves all other text as it is.

    A vocabulary holds what its column's normaliser gave, so a released one must never change.
    """

    # In a column of ids only NaN is missing: `NA` is Namibia.
    words: ClassVar[Mapping[str, str | None]] = {"": None, "nan": None, "NaN": None} | {
        "-0.0": "0",
        "True": "true",
        "TRUE": "true",
        "False": "false",
        "FALSE": "false",
    }
    """Whole cells that are respelt, or are missing."""
    composes = False
    """Whether `unified` composes accents (Unicode's NFC)."""

    def canonical(self, text: pa.StringArray) -> pa.StringArray:
        """Trimmed ids in the spelling that every file format shares; null where missing."""
        text, (words, spellings) = self.unified(text), self._lookup
        found = pc.index_in(text, options=words)
        if found.null_count < len(text):
            text = pc.if_else(found.is_valid(), spellings.take(found), text)
        if holds(text, b"."):
            text = pc.replace_substring_regex(text, f"^{POINT_ZERO}$", r"\1")
        if holds(text, b"+-") and (floats := matches(text, rf"^{MANTISSA}\d{{1,3}}$")).any():
            text = pc.replace_with_mask(text, floats, spell(text.filter(floats).cast(pa.float64())))
        return text

    @cached_property
    def _lookup(self) -> tuple[pc.SetLookupOptions, pa.StringArray]:
        return pc.SetLookupOptions(pa.array([*self.words])), pa.array([*self.words.values()])

    def __reduce__(self) -> str:
        """Pickle it by its name in this module, so that it stays a singleton."""
        return next(name.upper() for name, each in NORMALISERS.items() if each is self)

    def cells(self, cells: pa.Array) -> pa.Array:
        """A column as it was read, in types that `spell` and `parse_numbers` take."""
        return plain(cells)

    def timestamps(self, stamps: pa.Array) -> pa.StringArray:
        return spell(stamps)

    def unified(self, text: pa.StringArray) -> pa.StringArray:
        """The rule's first step, for values that libraries write in different ways."""
        return text

    def aliases(self, ids: pa.StringArray) -> tuple[pa.StringArray, np.ndarray]:
        """Common spellings that `unified` maps to some of `ids`, and the positions of those ids."""
        return ids[:0], np.zeros(0, np.int64)

    def lists(self, text: pa.StringArray) -> pa.StringArray:
        """Cells that may hold printed lists, in the form that `spell` gives a list."""
        return text

    def seconds(self, text: pa.StringArray) -> np.ndarray:
        """The length of each cell that is a duration, and NaN for the others."""
        return np.full(len(text), np.nan)


class _Portable(Normaliser):
    """Also unifies accents, times, intervals, printed lists and a database's null."""

    words = {**Normaliser.words, "\\N": None}  # noqa: RUF012
    composes = True
    cells = staticmethod(portable.portable)
    timestamps = staticmethod(portable.spell_stamps)
    unified = staticmethod(portable.unified)
    aliases = staticmethod(portable.aliases)
    lists = staticmethod(portable.printed_lists)
    seconds = staticmethod(portable.durations)


class _Standard(_Portable):
    """Also knows `0E-9`, as Arrow, Java and Python write a zero with seven decimals or more."""

    words = _Portable.words | {f"0E-{scale}": "0" for scale in range(7, 39)}


BASIC, PORTABLE, STANDARD = Normaliser(), _Portable(), _Standard()
NORMALISERS = {"basic": BASIC, "portable": PORTABLE, "standard": STANDARD}
"""By the name in a column's state. A new column's is the standard one."""
canonical = STANDARD.canonical


def plain_id(cell: Any) -> str | None:
    """An ordinary id as text that the ONNX file spells as `canonical` would, or None."""
    if type(cell) is str:
        if len(cell) <= LONGEST and (
            (cell.isascii() and cell.isalnum())
            or (
                cell.isprintable()
                and not _HAS_EXPONENT.search(cell)
                and not portable.may_unify(cell)
            )
        ):
            return cell
    elif type(cell) in (int, float) and -EXACT < cell < EXACT and cell % 1 == 0:
        return str(int(cell))
    elif type(cell) is bool:
        return "true" if cell else "false"
    elif cell is None or (type(cell) is float and cell != cell):
        return ""
    return None


def is_canonical(text: str) -> bool:
    """Whether `canonical` is sure to leave it as it is."""
    return bool(_SIMPLE.fullmatch(text)) and text not in STANDARD.words
