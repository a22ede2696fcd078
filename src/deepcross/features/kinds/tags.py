"""Several unordered values in a cell, such as `Crime|Drama`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self, cast

import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from deepcross.data.ids import is_canonical
from deepcross.features.encoded import Field, bag
from deepcross.features.forms import Lists
from deepcross.features.graph import Graph, Value
from deepcross.features.kinds.base import Column, Exported, Parts, VocabularySettings
from deepcross.features.notation import ONE_COMMA, has_number_commas, has_units
from deepcross.features.onnx_ids import canonical_in_onnx, items
from deepcross.features.pretokenized import with_pretokenized
from deepcross.features.profile import Guess, Profile
from deepcross.features.vocabulary import Vocabulary
from deepcross.settings.assignments import set_kind


class TagsSettings(VocabularySettings):
    separators = "|,;"

    separator: Annotated[str, pydantic.Field(min_length=1)] = "|"
    """What stands between two tags. Without it, the cells show which of `|`, `,` and `;`."""


def _decimal_comma_warning(profile: Profile) -> str | None:
    if not profile.all_bare(ONE_COMMA):
        return None
    return (
        f"Column {profile.name!r} holds {profile.text_cells[0].as_py()!r}, which is read as "
        "two tags. If it is a number, write it with a decimal point; if not, pass "
        f"{set_kind(profile.name, 'tags')}."
    )


class Listed(Column[Any]):
    """What tags and sequences share: a cell holds several ids, with a separator between them."""

    @cached_property
    def form(self) -> Lists:
        longest = getattr(self.settings, "max_length", None)
        return Lists(self.name, self.settings.separator, longest, normaliser=self.normaliser)

    def encode(self, values: pa.ListArray) -> Parts:
        return [bag(values.offsets, self.coder.codes(values.flatten()))], []

    def encode_few(self, cells: Sequence[Any]) -> tuple[None, Parts] | None:
        form, bags = self.form, []
        for text in map(form.shortcut, cells):
            items = text.split(form.separator) if text else []
            if text is None or not all(map(is_canonical, items)):
                return None
            bags.append(self.coder.few_codes(items[-(form.longest or 0) :]))
        return None if None in bags else (None, ([pa.array(bags, pa.list_(pa.int32()))], []))

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        return Exported(bags={c.name: c._codes(x) for c, x in zip(columns, inputs, strict=True)})

    def _codes(self, cells: Value) -> Value:
        """[N, any length]: the code of each id, with MISSING wherever there is none."""
        return self.coder.export_ids(
            [self.coder], items(cells, self.settings.separator), self.normaliser
        )

    def examples(self) -> list[str]:
        ids = super().examples()[::-1]
        return [self.settings.separator.join(ids[:count]) for count in range(len(ids) + 1)]


class Tags(Listed):
    Settings = TagsSettings
    settings: TagsSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        if profile.is_list:
            return Guess("lists")
        if not len(profile.text_cells) or has_number_commas(profile) or has_units(profile):
            return None
        for separator in "|,;":
            if profile.share_matching(f"[{separator}]") < 0.1:
                continue
            # Titles and addresses have these marks too, but their parts have spaces and are rare.
            tags = pc.utf8_trim_whitespace(pc.split_pattern(profile.distinct, separator).flatten())
            reused = len(tags.unique()) < 0.8 * len(profile.distinct)
            if reused or not profile.share_matching(" "):
                reason = f"values joined by {separator!r}"
                return Guess(reason, {"separator": separator}, _decimal_comma_warning(profile))
        return None

    @property
    def token_type(self) -> pa.DataType:
        return pa.string()

    def fields(self) -> list[Field]:
        return [Field(self.name, self.coder, self.settings.embedding_dim, pooling="mean")]

    def _codes(self, cells: Value) -> Value:
        vocabulary, parts = cast(Vocabulary, self.coder), items(cells, self.settings.separator)
        ids = with_pretokenized(
            self.name, canonical_in_onnx(parts, self.normaliser, [vocabulary.values])
        )
        return Vocabulary.export([vocabulary], ids, "", self.normaliser)
