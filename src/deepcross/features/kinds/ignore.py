"""A column that is left out."""

from functools import cached_property
from typing import Any

import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.features.forms import Form
from deepcross.features.kinds.base import Column, ColumnSettings
from deepcross.features.kinds.time import Pattern
from deepcross.features.notation import has_units
from deepcross.features.profile import Guess, Profile
from deepcross.settings.assignments import set_kind


class IgnoreSettings(ColumnSettings):
    format: Pattern = None
    """The strptime pattern of the column that `data.time` names."""
    optional: bool | None = None
    """Whether the log may lack the column without a warning."""


class Ignore(Column[IgnoreSettings]):
    Settings = IgnoreSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        if not len(profile.cells):
            return Guess("empty")
        if profile.unique and not has_units(profile):
            return Guess(
                "different in every row",
                warning=f"Column {profile.name!r} is different in every row, so it is left out. "
                f"To use it, give its kind, such as {set_kind(profile.name, 'categorical')}.",
                spare=True,
            )
        return None

    @classmethod
    def fit(cls, profile: Profile, settings: IgnoreSettings, timezone: str) -> dict[str, Any]:
        return {}

    @cached_property
    def form(self) -> Form:
        return _Unread(self.name)


class _Unread(Form):
    """No cell of an ignored column raises an error."""

    def read(self, batch: Batch) -> pa.Array:
        return super().read(Profile.of(batch, self.name).sample)
