"""Free text as Deep Crossing reads it: `cat` is the tri-letter grams `#ca`, `cat` and `at#`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.features.encoded import Field, bag
from deepcross.features.forms import Texts
from deepcross.features.graph import Graph, Value
from deepcross.features.kinds.base import Column, Exported, Parts, VocabularySettings
from deepcross.features.letters import BOUNDARY, changed_letters, characters_in_onnx, letters
from deepcross.features.notation import has_units
from deepcross.features.pretokenized import NO_KEY, with_pretokenized
from deepcross.features.profile import Guess, Profile
from deepcross.features.vocabulary import Vocabulary

BITS = 21
"""The bits of a code point. Three of them make one gram, an int64."""
OTHER = (1 << BITS) - 1
"""Not a code point. In ONNX it stands for any letter that is in no known gram."""
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{4}"
PHRASE = rf"\pL\S* +\S|\S +\pL|{UNSPACED}"


def grams(cells: pa.DictionaryArray) -> tuple[pa.ListArray, pa.Array]:
    """The grams of each distinct cell, and each row's index among those lists.

    There is one gram for each letter: the letter with its two neighbours.
    """
    points, starts = letters([*cells.dictionary.to_pylist(), ""])
    at = np.flatnonzero(points != BOUNDARY)
    packed = points[at - 1] << 2 * BITS | points[at] << BITS | points[at + 1]
    distinct = pa.ListArray.from_arrays(np.searchsorted(at, starts).astype(np.int32), packed)
    return distinct, cells.indices.fill_null(len(cells.dictionary))


def _letters(packed: pa.Array) -> np.ndarray:
    """The code points of each gram, [grams, 3]."""
    return packed.to_numpy()[:, None] >> [2 * BITS, BITS, 0] & OTHER


class TextSettings(VocabularySettings):
    pooling: Literal["mean", "sum"] = "mean"
    """`sum` embeds the counts of the grams, as the paper does; `mean` divides by their number."""
    words: bool = True
    """Whether its words and pairs of words are embedded too, beside its letter grams."""


class Text(Column[TextSettings]):
    Settings = TextSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        # A few phrases that repeat, such as `New York`, are categories.
        varied = len(profile.distinct) >= min(100, max(10, len(profile.cells) / 2))
        if varied and not has_units(profile) and profile.share_matching(PHRASE) >= 0.4:
            return Guess("many different phrases")
        return None

    @property
    def token_type(self) -> pa.DataType:
        return pa.int64()

    def fields(self) -> list[Field]:
        width, pooling = self.settings.embedding_dim, self.settings.pooling
        return [Field(self.name, self.coder, width, pooling=pooling)]

    @cached_property
    def form(self) -> Texts:
        return Texts(self.name, normaliser=self.normaliser)

    def tokens(self, values: pa.DictionaryArray) -> pa.Array:
        return pc.take(*grams(values))

    def spelt(self, tokens: pa.Array) -> pa.Array:
        words = ["".join(chr(p or ord("#")) for p in gram) for gram in _letters(tokens).tolist()]
        return pa.array(words, pa.string())

    def encode(self, values: pa.DictionaryArray) -> Parts:
        distinct, rows = grams(values)
        codes = bag(distinct.offsets, self.coder.codes(distinct.flatten()))
        return [codes.take(rows)], []

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        return Exported(bags={c.name: c._codes(x) for c, x in zip(columns, inputs, strict=True)})

    def _codes(self, cells: Value) -> Value:
        graph, vocabulary = cells.graph, cast(Vocabulary, self.coder)
        known = np.unique(_letters(vocabulary.values))
        lowered = {point: point for point in known.tolist()} | changed_letters()
        spelt = np.array([chr(point) for point in lowered], object)
        characters = characters_in_onnx(cells, self.normaliser)
        points = characters.mapped(spelt, np.array([*lowered.values()]), OTHER)
        before, middle, after = (
            graph.Slice(points, [start], [end], [1])
            for start, end in ((0, -2), (1, -1), (2, 2**62))
        )
        packed = before * (1 << 2 * BITS) + middle * (1 << BITS) + after
        keys = with_pretokenized(self.name, packed.unless(middle == BOUNDARY, NO_KEY))
        return Vocabulary.export([vocabulary], keys, missing=NO_KEY)

    def examples(self) -> list[str]:
        spelt = self.spelt(pa.array(self.coder.examples(), pa.int64())).to_pylist()
        return [*spelt, " ".join(spelt).upper(), "Never seen: \N{SNOWMAN}"]
