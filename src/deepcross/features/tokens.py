"""A tokeniser: text as hashed words, word bigrams and letter trigrams.

So two tokens can be compared even if training saw neither. Case, accents and the width of a
character make no difference. A word ends at a space or a mark, and where letters meet digits. In a
script that is written without spaces, each character is a word.
"""

import unicodedata
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.features.forms import Form, Lists
from deepcross.features.graph import Value, looked_up
from deepcross.features.items import Flat, Items, Padded
from deepcross.features.letters import characters_in_onnx, translated
from deepcross.features.onnx_ids import items

LONGEST = 512
"""How many letters of a text are read, from its start. ONNX compares every pair of tokens."""
LETTER, DIGIT, ALONE = 1, 2, 3
"""The last two bits of a character's code. The code of a space or a mark is 0."""
BITS = 21
ID = (1 << BITS) - 4
"""The other bits of a code."""
HALF = (1 << 31) - 1
UNSPACED = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # Hiragana, Katakana
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7A3),  # Hangul, whose words take their particles without a space
]
FACTORS = np.array([mmh3.hash(str(place), signed=False) >> 2 | 1 for place in range(LONGEST + 1)])
"""A word's hash is the sum of its codes, each times the factor of its position."""


def code(point: int) -> int:
    character = chr(point)
    if len(plain := unicodedata.normalize("NFKC", character)) == 1:
        character = plain
    parts = unicodedata.normalize("NFD", character.casefold()[0])
    if all("\u0300" <= mark <= "\u036f" for mark in parts[1:]):  # Accents, and no other marks.
        character = parts[0]
    category = unicodedata.category(character)
    if category.startswith(("P", "Z", "Cc")):
        return 0
    if category == "Nd":
        return unicodedata.digit(character) << 2 | DIGIT
    if category[0] == "S" or any(low <= ord(character) <= high for low, high in UNSPACED):
        return ord(character) << 2 | ALONE
    return _hashed(mmh3.hash(character, signed=False))


def _hashed(murmur: Any) -> Any:
    return (murmur & ID) + LETTER


@cache
def _unhashed() -> dict[str, int]:
    """The characters whose code is not their own hash. Unicode has none past its second plane."""
    characters = [chr(point) for point in range(0x20000) if not 0xD800 <= point <= 0xDFFF]
    codes = ((c, code(ord(c))) for c in characters)
    return {c: found for c, found in codes if found != _hashed(mmh3.hash(c, signed=False))}


class Tokens:
    """One column's tokens. Each unit gives the ragged layout, and each token's hash."""

    def __init__(self, characters: Items, codes: Any) -> None:
        kind = codes & 3
        earlier = characters.before(kind)
        flags = (kind != earlier) | (kind == ALONE), earlier == 0
        self.letters, (self._codes, begins, self._spaced) = characters.kept(
            kind != 0, codes, *(flag.astype(np.int32) for flag in flags), most=LONGEST
        )
        self._runs, self._within, self._words = self._joined(begins)

    @property
    def words(self) -> tuple[Items, Any]:
        return self._runs, self._words

    @cached_property
    def pairs(self) -> tuple[Items, Any]:
        """Each word with the one before it. The first has none, and makes a pair by itself."""
        half = self._words & HALF
        return self._runs, self._runs.before(half) * (HALF + 1) + half

    @cached_property
    def grams(self) -> tuple[Items, Any]:
        """Each letter with the two before it, across spaces: `deck over` is like `DeckOver`."""
        second = self.letters.before(self._codes)
        return self.letters, (
            self.letters.before(second) * 2**BITS + second
        ) * 2**BITS + self._codes

    @cached_property
    def chunks(self) -> tuple[Items, Any]:
        """What stands between spaces and marks, such as a whole model number."""
        runs, _, numbers = self._joined(self._spaced)
        return runs, numbers

    @cached_property
    def numerals(self) -> Any:
        """Whether each word is made of digits."""
        return self._runs.total(((self._codes & 3) == DIGIT).astype(np.int64)) >= 1

    def inner_share(self, x: Any) -> Any:
        """For each word, the mean of a value of the grams that lie wholly inside it."""
        inside = (self._within >= 2).astype(np.float32)
        return self._runs.total(x * inside) / np.maximum(self._runs.total(inside), 1)

    def _joined(self, begins: Any) -> tuple[Items, Any, Any]:
        """The runs of letters, each letter's position in its run, and each run's hash."""
        runs, place = self.letters.runs(begins != 0), self.letters.place
        within = place - runs.spread(runs.total(place * begins.astype(np.int64)))
        return runs, within, runs.total(self._codes * looked_up(FACTORS, within))


def tokens_of(form: Form, values: Mapping[Any, Any]) -> Tokens:
    """The tokens of a column of text, ids or lists, cached in `values` for other stages."""
    if (key := (form.name, Tokens)) not in values:
        cells = values[form.name]
        found = _in_onnx(form, cells) if isinstance(cells, Value) else _in_arrow(cells)
        cast(dict[Any, Any], values)[key] = Tokens(*found)
    return values[key]


def _in_arrow(cells: pa.Array) -> tuple[Flat, np.ndarray]:
    cells = (
        pc.binary_join(cells, " ") if pa.types.is_list(cells.type) else cells.dictionary_decode()
    )
    cells = cells.fill_null("")
    codes = translated("".join(cells.to_pylist()), _remembered)
    return Flat(pc.utf8_length(cells).to_numpy()), codes


_remembered = lru_cache(1 << 16)(code)


def _in_onnx(form: Form, cells: Value) -> tuple[Padded, Value]:
    graph = cells.graph
    if isinstance(form, Lists):
        # Each item is split into characters, and a row's items are then concatenated.
        parts = items(cells, form.separator)
        characters = characters_in_onnx(graph.Reshape(parts, [-1]), form.normaliser)
        width = graph.Shape(parts, start=1) * graph.Shape(characters, start=1)
        characters = graph.Reshape(
            characters, graph.joined([graph.Shape(cells), width], 0), allowzero=1
        )
    else:
        characters = characters_in_onnx(cells, form.normaliser)
    listed = characters.mapped(
        np.array([*_unhashed()], object), np.array([*_unhashed().values()]), -1
    )
    codes = listed.unless(listed < 0, _hashed(characters.hashed()))
    return Padded(codes >= 0), codes
