"""Word unigrams and bigrams of a text, embedded beside its letter trigrams."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from deepcross.features.encoded import Contents, Encoded, InGraph
from deepcross.features.forms import Form
from deepcross.features.kinds.base import Column
from deepcross.features.pretokenized import NO_KEY, with_pretokenized
from deepcross.features.stages.base import Limits, Stage
from deepcross.features.tokens import tokens_of
from deepcross.features.vocabulary import Vocabulary

UNITS = ("words", "pairs")


class Words(Stage):
    """Its spec has each text's `column`, and the `limits` of its two vocabularies."""

    key = "words"

    def _limits(self) -> dict[str, Limits]:
        return {
            name: Limits(pa.int64(), **text["limits"])
            for text in self.spec
            for name in vocabularies_of(text["column"])
        }

    def _contents(self) -> Contents:
        grams = {field.name: field for field in self.before.bags}
        return self.before.plus(
            [
                replace(grams[text["column"]], name=name, coder=self.vocabularies[name])
                for text in self.spec
                for name in vocabularies_of(text["column"])
            ]
        )

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        return ((name, items.lists(keys)) for name, items, keys in self._units(rows.values))

    def apply(self, rows: Encoded) -> Encoded:
        bags = [
            items.bag(items.codes(self.vocabularies[name], keys))
            for name, items, keys in self._units(rows.values)
        ]
        return replace(rows, bags=rows.bags + bags)

    def export(self, rows: InGraph) -> InGraph:
        bags = []
        for name, items, keys in self._units(rows.values):
            keys = with_pretokenized(name, keys.unless(~items.present, NO_KEY))
            bags.append(Vocabulary.export([self.vocabularies[name]], keys, missing=NO_KEY))
        return rows._replace(bags=rows.bags + bags)

    def made_from(self, entry: Any) -> tuple[str, ...]:
        return (entry["column"],)

    def _units(self, values: Any) -> Iterator[tuple[Any, ...]]:
        for text in self.spec:
            yield from units_of(self.before.forms[text["column"]], values)


def vocabularies_of(column: str) -> list[str]:
    return [f"{column} ({unit})" for unit in UNITS]


def units_of(form: Form, values: Any) -> Iterator[tuple[Any, ...]]:
    """The name of each of a text's vocabularies, with its tokens and their keys."""
    for name, unit in zip(vocabularies_of(form.name), UNITS, strict=True):
        yield name, *getattr(tokens_of(form, values), unit)


def words_of(columns: Sequence[Column[Any]]) -> list[dict[str, Any]]:
    """The spec for those of the columns that are text, and want their words embedded."""
    return [
        {"column": c.name, "limits": {key: getattr(c.settings, key) for key in Limits._fields[1:]}}
        for c in columns
        if getattr(c.settings, "words", False)
    ]
