"""The ways to compare two columns of one row. Each runs on arrays and on a graph's values alike."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.spelling import lengths
from deepcross.features.forms import DAY, YEAR_2100, Form, Lists, Numbers
from deepcross.features.graph import Value, looked_up
from deepcross.features.items import Flat, Items, Padded
from deepcross.features.kinds.numeric import is_whole
from deepcross.features.kinds.time import from_epoch_in_onnx
from deepcross.features.onnx_ids import canonical_in_onnx, items
from deepcross.features.scaling import signed_log
from deepcross.features.tokens import LONGEST, Tokens, tokens_of
from deepcross.features.vocabulary import RESERVED, Vocabulary

Values = Mapping[str, Any]


class Comparison:
    bags: ClassVar[dict[str, str]] = {}
    """The bags of tokens that it embeds, each with the name of its vocabulary."""
    counted: ClassVar[tuple[str, ...]] = ()
    """Its vocabularies."""
    flags: ClassVar[tuple[int, ...]] = ()
    """The places of numbers that are only 0 or 1, and so need no periodic embedding."""

    def __init__(self, forms: list[Form], vocabularies: Mapping[str, Vocabulary]) -> None:
        self.forms, self.vocabularies = forms, vocabularies

    def tokens(self, values: Values) -> Iterator[tuple[str, pa.Array]]:
        """What the rows add to each vocabulary."""
        return iter(())

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        """Blocks of numbers, each [N, n], and the bags."""
        raise NotImplementedError


class ByWords(Comparison):
    """Token overlap of two texts, plain and IDF-weighted. Ids and tags count as text."""

    bags: ClassVar = {
        "shared": "first",
        "only in the first": "first",
        "only in the second": "second",
    }
    counted = "first", "second", "pairs", "grams"

    def __init__(self, forms: list[Form], vocabularies: Mapping[str, Vocabulary]) -> None:
        super().__init__(forms, vocabularies)
        self._idf = {}
        for name, vocabulary in vocabularies.items():
            # Smoothing by 3 keeps the IDF of a token seen once close to that of an unseen one.
            counts = np.append(np.zeros(RESERVED), vocabulary.counts) + 3
            self._idf[name] = np.log(counts.max() / counts).astype(np.float32) + 0.1

    def tokens(self, values: Values) -> Iterator[tuple[str, pa.Array]]:
        for form, own in zip(self.forms, ("first", "second"), strict=True):
            text = tokens_of(form, values)
            units = {own: text.words, "pairs": text.pairs, "grams": text.grams}
            yield from ((name, found.lists(keys)) for name, (found, keys) in units.items())

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        texts = [tokens_of(form, values) for form in self.forms]
        hits = {}
        for unit in ("words", "pairs", "grams", "chunks"):
            (mine, keys), theirs = (getattr(text, unit) for text in texts)
            hits[unit] = mine.shared(keys, *theirs)
        numbers, bags = [], []
        for side, (text, own) in enumerate(zip(texts, ("first", "second"), strict=True)):
            found = {unit: both[side] for unit, both in hits.items()}
            words, keys = text.words
            codes = {
                name: words.codes(self.vocabularies[name], keys) for name in ("first", "second")
            }
            numbers += self._words(text, found, codes) + self._runs(text, found)
            if own == "first":
                bags.append(words.bag(codes[own], found["words"] >= 1))
            bags.append(words.bag(codes[own], found["words"] < 1))
        return numbers, bags

    def _words(self, text: Tokens, found: dict[str, Any], codes: dict[str, Any]) -> list[Any]:
        words = text.words[0]
        idfs = [looked_up(self._idf[name], codes[name]) for name in codes]
        # A word matches fuzzily if its grams do, which tolerates plurals and typos.
        fuzzy = np.maximum(found["words"], text.inner_share(found["grams"]))
        weights = [*_position_weights(words), *idfs, text.numerals]
        return [
            *_coverage(words, weights, found["words"], fuzzy),
            words.largest(idfs, 1 - fuzzy),
        ]

    def _runs(self, text: Tokens, found: dict[str, Any]) -> list[Any]:
        numbers = _coverage(text.chunks[0], [text.chunks[0].place >= 0], found["chunks"])
        for unit, short in (("pairs", 1), ("grams", 2)):
            runs, keys = getattr(text, unit)
            idf = looked_up(self._idf[unit], runs.codes(self.vocabularies[unit], keys))
            # The first n-grams of a text are incomplete, and do not count.
            whole = (runs.place >= short).astype(np.float32)
            numbers += _coverage(
                runs, [whole * w for w in (*_position_weights(runs), idf)], found[unit]
            )
        return numbers


class ByIds(Comparison):
    """Whether two ids or lists of ids share values, how many, and how near to a list's end."""

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        cells = [values[form.name] for form in self.forms]
        if all(isinstance(each, pa.DictionaryArray) for each in cells):  # One id on each side.
            same = pc.equal(*(each.dictionary_decode() for each in cells)).fill_null(False)
            return [same.to_numpy(False).astype(np.float32)[:, None]] * 2, []
        sides = (_ids_in_onnx if isinstance(cells[0], Value) else _ids_in_arrow)(self.forms, cells)
        (mine, keys), theirs = sides
        numbers = []
        for form, (ids, _), found in zip(
            self.forms, sides, mine.shared(keys, *theirs), strict=True
        ):
            every, _, late = _position_weights(ids)
            if isinstance(form, Lists):
                newest = ids.largest([late], found)
                numbers += [
                    *_coverage(ids, [every, late], found),
                    newest,
                    np.log(newest + 0.5 / LONGEST),
                ]
            numbers.append(ids.largest([every], found))
        return numbers, []


class ByVectors(Comparison):
    """The dot product, the cosine and the distance."""

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        # Vectors are read as float32, whose products might overflow.
        a, b = (values[form.name].astype(np.float32).astype(np.float64) for form in self.forms)
        dot, first, second, gap = (
            x.sum(1, keepdims=True) for x in (a * b, a * a, b * b, (a - b) * (a - b))
        )
        return [dot, dot / np.maximum(np.sqrt(first * second), 1e-30), np.sqrt(gap)], []


class ByTimes(Comparison):
    """The time from the first to the second: in days, on a logarithmic scale, and as its sign."""

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        a, b = (values[form.name] for form in self.forms)
        if isinstance(a, Value):
            a, b = (from_epoch_in_onnx(a.graph.Unsqueeze(x, [1])) for x in (a, b))
        else:
            a, b = a[:, None], b[:, None]
        gap = np.floor(b.clip(-YEAR_2100, YEAR_2100)) - np.floor(a.clip(-YEAR_2100, YEAR_2100))
        sign = (gap / 60).clip(-1, 1)
        return [gap / DAY, sign * np.log(np.abs(gap) / 60 + 1), sign, np.isnan(gap)], []


class ByNumbers(Comparison):
    """The difference of the signed logarithms, which is about the log of the ratio."""

    flags = (1,)

    def compare(self, values: Values) -> tuple[list[Any], list[Any]]:
        a, b = (signed_log(values[form.name]) for form in self.forms)
        gap = a.graph.Unsqueeze(a - b, [1]) if isinstance(a, Value) else (a - b)[:, None]
        return [gap, np.isnan(gap)], []


COMPARISONS: dict[str, type[Comparison]] = {
    "words": ByWords,
    "ids": ByIds,
    "vectors": ByVectors,
    "times": ByTimes,
    "numbers": ByNumbers,
}


def _coverage(items: Items, weights: list[Any], *founds: Any) -> list[Any]:
    """For each of the `weights`: the matched share, and the logs of the matched and the rest."""
    whole, *parts = items.sums(weights, 1, *founds)
    return [
        block
        for part in parts
        for block in (part / np.maximum(whole, 1e-6), np.log(part + 1), np.log(whole - part + 1))
    ]


def _position_weights(items: Items) -> list[Any]:
    """Three position weights: uniform, decaying from the start, and decaying from the end."""
    early, late = (1 / (x.astype(np.float32) + 1) for x in (items.place, items.left))
    return [early * 0 + 1, early, late]


def id_lists(cells: Any) -> tuple[np.ndarray, pa.Array]:
    """How many ids each row has, and all of them as text. Whole numbers are ids too."""
    if isinstance(cells, np.ndarray):
        whole = is_whole(cells)
        return whole.astype(int), pa.array(cells[whole].astype(np.int64)).cast(pa.string())
    if pa.types.is_list(cells.type):
        return lengths(cells), cells.flatten()
    return cells.is_valid().to_numpy(False).astype(int), cells.dictionary_decode().drop_null()


def _ids_in_arrow(forms: list[Form], cells: list[Any]) -> list[tuple[Items, Any]]:
    sizes, texts = zip(*map(id_lists, cells), strict=True)
    keys = pa.concat_arrays(texts).dictionary_encode().indices.to_numpy().astype(np.int64)
    return list(map(_newest, forms, map(Flat, sizes), np.split(keys, [len(texts[0])])))


def _ids_in_onnx(forms: list[Form], cells: list[Any]) -> list[tuple[Items, Any]]:
    sides = []
    for form, given in zip(forms, cells, strict=True):
        ids = (
            items(given, form.separator)
            if isinstance(form, Lists)
            else given.graph.Unsqueeze(given, [1])
        )
        if isinstance(form, Numbers):
            present = is_whole(ids)
            ids = ids.unless(~present, 0).astype(np.int64).astype(object)
        else:
            ids = canonical_in_onnx(ids, form.normaliser)
            present = ids != ""
        sides.append(_newest(form, Padded(present), ids.hashed()))
    return sides


def _newest(form: Form, ids: Items, keys: Any) -> tuple[Items, Any]:
    """Truncate a long list to its last ids."""
    kept, (keys,) = ids.kept(
        ids.left < min(getattr(form, "longest", None) or LONGEST, LONGEST), keys
    )
    return kept, keys
