"""Ids and categories: one value in a cell."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import pyarrow as pa
import pydantic

from deepcross.features.encoded import Field
from deepcross.features.graph import Graph, Value
from deepcross.features.kinds.base import Column, Exported, Parts, VocabularySettings
from deepcross.features.notation import has_units, mostly_numbers
from deepcross.features.profile import ID_NAME, Guess, Profile
from deepcross.features.vocabulary import Hashing
from deepcross.settings.assignments import set_kind, set_option


class CategoricalSettings(VocabularySettings):
    buckets: Annotated[int, pydantic.Field(ge=1, le=2**30)] | None = None
    """Hash the values into this many rows, and keep no vocabulary."""


class Categorical(Column[CategoricalSettings]):
    Settings = CategoricalSettings

    def __init__(self, name: str, settings: CategoricalSettings, state: Mapping[str, Any]) -> None:
        super().__init__(name, settings, state)
        if settings.buckets:
            self.coder = Hashing(settings.buckets)

    @classmethod
    def recognise(cls, profile: Profile) -> Guess:
        if has_units(profile):
            return Guess(
                "numbers with a unit",
                warning=f"Column {profile.name!r} holds quantities such as "
                f"{profile.text_cells[0].as_py()!r}, which are read as categories. Write them as "
                f"plain numbers, or pass {set_kind(profile.name, 'categorical')}.",
            )
        among_numbers = mostly_numbers(profile) and not ID_NAME.search(profile.name)
        if not among_numbers and (profile.textual or not len(profile.numbers)):
            return Guess("values that are not numbers")
        if not len(profile.text_cells) or profile.leading_zeros:
            return Guess("digits with leading zeros, or too long for a number")
        return Guess(
            "codes, most of them digits",
            warning=f"Column {profile.name!r} is mostly digits but also holds "
            f"{profile.text_cells[0].as_py()!r}, so it is read as categories. If it holds numbers, "
            f"correct those cells, or list such words with "
            f"{set_option(f'features.{profile.name}.missing', 'WORDS')}; "
            f"if not, pass {set_kind(profile.name, 'categorical')}.",
        )

    @property
    def token_type(self) -> pa.DataType | None:
        return None if self.settings.buckets else pa.string()

    def fields(self) -> list[Field]:
        return [Field(self.name, self.coder, self.settings.embedding_dim, counted=True)]

    def encode(self, values: pa.Array) -> Parts:
        return [self.coder.codes(values)], []

    def encode_few(self, cells: Sequence[Any]) -> tuple[None, Parts] | None:
        codes = self.coder.few_codes(cells)
        return None if codes is None else (None, ([codes], []))

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        blocks = []
        rules = {column: (type(column.coder), column.normaliser) for column in columns}
        for coder, normaliser in dict.fromkeys(rules.values()):
            alike = {
                c: x
                for c, x in zip(columns, inputs, strict=True)
                if rules[c] == (coder, normaliser)
            }
            cells = graph.matrix([*alike.values()])
            codes = coder.export_ids([c.coder for c in alike], cells, normaliser)
            blocks.append((codes, [column.name for column in alike]))
        return Exported(codes=blocks)
