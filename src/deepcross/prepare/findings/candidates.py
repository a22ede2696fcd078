"""Which pairs of a sample's columns can be compared, and which of them look worth a trial."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError
from deepcross.features.comparisons import COMPARISONS, Comparison, id_lists
from deepcross.features.encoded import Contents, Encoded
from deepcross.features.forms import Lists, Times, Vectors
from deepcross.features.index import ODD
from deepcross.features.kinds.base import Column
from deepcross.features.kinds.text import PHRASE
from deepcross.features.scaling import standardised
from deepcross.features.stages.matches import Matches
from deepcross.features.tokens import tokens_of

SHORTLIST, LIKELY = 12, 3.0
"""The most pairs that get a trial, and the z-score that a pair needs to be among them."""
MANY = 30
"""Two ids are matched only if each has this many values. With fewer, a cross learns the same."""
LEAST_SHARED = 10
PARTNERS = 8
"""A time is tried with this many of the latest times, and a vector with as many of its length."""

Pair = tuple[str, str]


class Sampled:
    """The sample's columns, read once."""

    def __init__(self, rows: Batch, columns: Mapping[str, Column[Any]]) -> None:
        self.columns, self.forms = columns, {name: c.form for name, c in columns.items()}
        _, self.valid, read = rows.valid(lambda r: {n: f.read(r) for n, f in self.forms.items()})
        """The rows without an invalid cell. A later pass reports the others."""
        self.values: dict[Any, Any] = read
        kinds = {name: column.settings.kind for name, column in columns.items()}
        whole = [n for n in columns if kinds[n] == "numeric" and columns[n].state["by_value"]]
        self.ids = [
            n for n in columns if n in whole or kinds[n] in ("categorical", "tags", "sequence")
        ]
        times = [name for name in columns if kinds[name] == "time"]
        self.times = sorted(
            times, key=lambda name: np.ma.masked_invalid(self.values[name]).mean() or 0
        )
        """From the earliest to the latest."""
        self._comparisons: dict[tuple[str, ...], Comparison] = {}
        self.non_numeric = [n for n in columns if kinds[n] in ("text", "categorical", "tags")]
        self.phrases = [
            name
            for name in self.non_numeric
            if kinds[name] == "text"
            or (
                kinds[name] == "categorical" and _share(self.values[name].dictionary, PHRASE) >= 0.4
            )
        ]

    def groups(self) -> dict[str, np.ndarray]:
        """For each column with one value in a row, a number for that value or for its range."""
        groups = {}
        # The network gets no dates. The last time counts here only so that a trend in the
        # log is not taken for the effect of an age.
        for name in (name for name in self.forms if name not in self.times[:-1]):
            if isinstance(cells := self.values[name], pa.DictionaryArray):
                groups[name] = cells.indices.fill_null(-1).to_numpy()
            elif isinstance(cells, np.ndarray) and cells.ndim == 1:
                ranks = np.unique(cells, return_inverse=True)[1]
                groups[name] = (
                    ranks if name in self.ids else ranks * 20 // (ranks.max(initial=0) + 1)
                )
        return groups

    def comparison_of(self, first: str, second: str) -> str:
        """The key of the comparison that suits two columns."""
        forms, pair = [self.forms[first], self.forms[second]], {first, second}
        if all(isinstance(form, Times) for form in forms):
            return "times"
        if (
            all(isinstance(form, Vectors) for form in forms)
            and len({f.blank.shape for f in forms}) == 1
        ):
            return "vectors"
        if pair <= set(self.non_numeric) and pair & set(self.phrases):
            return "words"
        if pair <= set(self.ids):
            return "ids"
        if all(self.columns[name].settings.kind == "numeric" for name in pair):
            return "numbers"
        kinds = " and ".join(f"{n!r} ({self.columns[n].settings.kind})" for n in (first, second))
        raise DeepcrossError(
            f"model.matches pairs {kinds}, which cannot be compared.\nA match takes texts, ids or "
            "tags; ids, tags or sequences; two vectors of one length; two times; or two numbers."
        )

    def fitted(self, first: str, second: str) -> tuple[dict[str, Any], np.ndarray]:
        """A match's spec, and its standardised numbers on the sample."""
        spec = {"columns": [first, second], "by": self.comparison_of(first, second), "mean": []}
        stage = Matches([spec], Contents(forms=self.forms))
        counters = stage.counters()
        for name, tokens in stage.tokens(Encoded(np.empty(0), [], np.empty(0), self.values)):
            counters[name].add(tokens)
        comparison = self._comparisons[first, second] = stage.grown(counters, 0).comparisons[0]
        raw = np.ma.masked_invalid(np.hstack(comparison.compare(self.values)[0], dtype=np.float64))
        mean, scale = raw.mean(axis=0).filled(0), raw.std(axis=0).filled(0)
        scale = np.where(scale > 1e-4 * np.abs(mean), scale, 1)
        numbers = standardised(raw.filled(np.nan), mean, scale)
        return spec | {"mean": mean.tolist(), "scale": scale.tolist()}, numbers

    def shuffled(self, spec: Mapping[str, Any]) -> np.ndarray:
        """The match's numbers with either column taken from another row, summed."""
        total, comparison = 0, self._comparisons[tuple(spec["columns"])]
        for name in spec["columns"]:
            values = {other: self.values[other] for other in spec["columns"]}
            cells, donors = values[name], np.roll(np.arange(len(self.valid)), 1)
            values[name] = cells[donors] if isinstance(cells, np.ndarray) else cells.take(donors)
            raw = np.hstack(comparison.compare(values)[0])
            total += standardised(raw, spec["mean"], spec["scale"])
        return np.asarray(total) / 2


def shortlist(found: Sampled, labels: np.ndarray, weights: np.ndarray) -> list[Pair]:
    """The most promising pairs, by a screening that is cheap for any number of columns."""
    residuals = weights * (labels - np.average(labels, weights=weights))
    scores = (
        _id_pairs(found, residuals) | _word_pairs(found, residuals) | _other_pairs(found, residuals)
    )
    likely = [pair for pair in scores if scores[pair] >= LIKELY]
    return sorted(likely, key=lambda pair: -scores[pair])[:SHORTLIST]


def _id_pairs(found: Sampled, residuals: np.ndarray) -> dict[Pair, float]:
    lists = [name for name in found.ids if isinstance(found.forms[name], Lists)]
    many = [name for name in found.ids if name not in lists and _varied(found.values[name])]
    if not (names := found.ids if lists else many):
        return {}
    sizes, ids = zip(*(id_lists(found.values[name]) for name in names), strict=True)
    keys = pa.concat_arrays(ids).dictionary_encode().indices.to_numpy()
    split = np.split(keys, np.cumsum([len(part) for part in ids[:-1]]))
    scores = _sharing(
        dict(zip(names, zip(sizes, split, strict=True), strict=True)), lists + many, residuals
    )
    return {
        pair: score
        for pair, score in scores.items()
        if (set(pair) & set(lists) or set(pair) <= set(many))
        and found.comparison_of(*pair) == "ids"
    }


def _varied(cells: Any) -> bool:
    if isinstance(cells, pa.DictionaryArray):
        return len(cells.dictionary) >= MANY
    # Small counts are often equal, but they are no ids: a few of their values fill most rows.
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return len(counts) >= MANY and counts.max() < 0.1 * counts.sum()


def _word_pairs(found: Sampled, residuals: np.ndarray) -> dict[Pair, float]:
    if not found.phrases or len(found.non_numeric) < 2:
        return {}
    words = {name: tokens_of(found.forms[name], found.values).words for name in found.non_numeric}
    scores = _sharing(
        {n: (items.sizes, keys) for n, (items, keys) in words.items()}, found.phrases, residuals
    )
    # Two texts may be alike in their letters and not in whole words, so they always get a trial.
    for pair in combinations(found.phrases, 2):
        scores[pair] = max(scores.get(pair, 0), LIKELY)
    # The shorter goes first, as a query does before a title.
    return {
        _ordered(pair, lambda name: len(words[name][1])): score for pair, score in scores.items()
    }


def _other_pairs(found: Sampled, residuals: np.ndarray) -> dict[Pair, float]:
    scores, values = {}, found.values
    alike = defaultdict[Any, list[str]](list, times=found.times)
    for name in (name for name, form in found.forms.items() if isinstance(form, Vectors)):
        alike[values[name].shape].append(name)
    for names in alike.values():
        for first, second in (p for p in combinations(names, 2) if p[1] in names[-PARTNERS:]):
            comparison = COMPARISONS[found.comparison_of(first, second)](
                [found.forms[first], found.forms[second]], {}
            )
            raw = np.ma.masked_invalid(np.hstack(comparison.compare(values)[0][:3]))
            terms = (raw - raw.mean(axis=0)).filled(0) * residuals[:, None]
            score = np.abs(terms.sum(axis=0)) / (np.linalg.norm(terms, axis=0) + 1e-30)
            # The effect of a time between two others need not rise or fall with it.
            scores[first, second] = max(score.max(), LIKELY * (first in found.times))
    return scores


def _sharing(
    columns: Mapping[str, tuple[np.ndarray, np.ndarray]],
    central: Sequence[str],
    residuals: np.ndarray,
) -> dict[Pair, float]:
    """For promising pairs with a `central` column, the z-score of the label on a shared key.

    `columns` has each one's number of keys in each row, and the keys. A matrix says which columns
    hold which key in which row, and its product with itself covers all the pairs at once.
    """
    from scipy import sparse  # It is slow to import.

    names, counts = list(columns), [len(keys) for _, keys in columns.values()]
    rows = np.concatenate(
        [np.repeat(np.arange(len(sizes)), sizes) for sizes, _ in columns.values()]
    )
    keys = np.concatenate([keys for _, keys in columns.values()]).astype(np.uint64)
    cells = pa.array(keys * ODD + rows.astype(np.uint64)).dictionary_encode().indices.to_numpy()
    owners, shape = np.repeat(np.arange(len(names)), counts), (len(names), len(cells) + 1)
    held = sparse.csr_array((np.ones(len(cells), bool), (owners, cells)), shape).astype(np.float64)
    weight = np.zeros(shape[1])
    weight[cells] = residuals[rows]
    own, others = held[[names.index(name) for name in central]], held.T.tocsr()
    shared, sums, squares = (
        (own.multiply(weight**power).tocsr() @ others).toarray() for power in (0, 1, 2)
    )
    scores = np.abs(sums) / np.sqrt(
        np.maximum(squares, shared * np.mean(residuals**2)).clip(1e-300)
    )
    return {
        _ordered((central[at], names[other]), names.index): scores[at, other]
        for at, other in np.argwhere((shared >= LEAST_SHARED) & (scores >= LIKELY))
        if central[at] != names[other]
    }


def _ordered(pair: Pair, key: Callable[[str], Any]) -> Pair:
    return pair if key(pair[0]) <= key(pair[1]) else pair[::-1]


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0.0
