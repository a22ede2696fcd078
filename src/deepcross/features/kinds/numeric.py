"""Numeric columns: a standardised signed log, an embedded quantile bin, and integers as ids."""

from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise, zip_longest
from math import copysign, log1p
from typing import Annotated, Any, Self, cast

import numpy as np
import pyarrow as pa
import pydantic

from deepcross.data.ids import EXACT
from deepcross.data.values import missing_option, try_numbers
from deepcross.features.encoded import Field, Number
from deepcross.features.forms import DECIMAL, Numbers
from deepcross.features.graph import Graph, Value, bin_of
from deepcross.features.kinds.base import Column, Exported, Parts, VocabularySettings
from deepcross.features.notation import (
    currencies,
    has_number_commas,
    may_have_thousands_points,
    stand_ins,
    thousands,
)
from deepcross.features.profile import Guess, Profile
from deepcross.features.scaling import CLIP, signed_log, standardised
from deepcross.features.training_range import TrainingRange
from deepcross.features.vocabulary import MISSING, RESERVED, Numbered, Vocabulary
from deepcross.settings.assignments import set_kind, set_option

MANY_ROWS = 2048


class NumericSettings(VocabularySettings):
    bins: Annotated[int, pydantic.Field(ge=0, le=1024)] = 32
    """How many quantile bins are embedded. With 0, none."""
    edges: list[float] | None = None
    """Cut at these values and not at quantiles. A value on an edge belongs to the bin above it."""
    bins_only: bool | None = None
    """Whether to leave its size out, so that all values past the last edge score alike."""
    unit: pydantic.PositiveFloat | None = None
    """Sizes go in as `log(1 + size / unit)`. Without it, 1. A smaller one suits probabilities."""
    by_value: bool | None = None
    """Whether each whole value is also embedded as an id. Without it, where all are whole."""
    missing: list[str] | None = None
    """Words that stand for a missing number, beside `NA`, `-` and their like."""
    thousands: str | None = None
    """The mark between groups of digits: `,` or `.`. Without it, `1,234` is refused."""

    @pydantic.field_validator("missing", mode="before")
    @classmethod
    def _words(cls, words: Any) -> Any:
        if isinstance(words, str) and not words.startswith("[") and words != "null":
            words = words.split(",")
        if isinstance(words, list):
            words = [str(word).strip() for word in words]
            # The ONNX file takes numbers, and cannot treat one of them as missing.
            if any(DECIMAL.fullmatch(word) for word in words):
                raise ValueError("list words, not numbers")
        return words

    @pydantic.field_validator("thousands")
    @classmethod
    def _mark(cls, mark: str | None) -> str | None:
        if mark not in (None, ",", "."):
            raise ValueError("use ',' or '.'")
        return mark

    @pydantic.field_validator("edges")
    @classmethod
    def _rising(cls, edges: list[float] | None) -> list[float] | None:
        if edges is not None and (not edges or any(a >= b for a, b in pairwise(edges))):
            raise ValueError("list one edge or more, each larger than the one before")
        return edges


def _bins(values: Any, edges: Any) -> Any:
    """The codes of the bins. Like `_scaled`, it serves `encode` and `export`."""
    return np.where(np.isnan(values), MISSING, RESERVED + bin_of(values, edges))


def _scaled(values: Any, unit: Any, mean: Any, scale: Any, bins_only: Any) -> Any:
    return np.where(bins_only, 0, standardised(signed_log(values / unit), mean, scale))


def is_whole(values: Any) -> Any:
    return (values == np.floor(values)) & (np.abs(values) < EXACT)


class Numeric(Column[NumericSettings]):
    Settings = NumericSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        found, text_cells = profile.numbers, profile.text_cells
        if marks := cls.implied(profile):
            return Guess(f"numbers, with {marks['thousands']!r} between thousands", marks)
        if profile.textual and not profile.whole and (words := stand_ins(profile)):
            return Guess(
                "numbers",
                {"missing": words},
                f"Column {profile.name!r} is read as numbers, and as missing where it holds "
                f"{' or '.join(map(repr, words))}. If that is right, pass "
                f"{missing_option(profile.name, words)}; if not, correct "
                f"those cells, or pass {set_kind(profile.name, 'categorical')}.",
            )
        if profile.textual or not len(found):
            # `1,234` is ambiguous: read as a number it raises an error, where a category is silent.
            return Guess("numbers") if has_number_commas(profile) else None
        if profile.leading_zeros or (
            profile.share_matching(r"^-?\d{16,}$")
            and np.abs(found).max() >= EXACT
            and profile.whole
        ):
            return None
        if may_have_thousands_points(profile):
            return Guess(
                "numbers",
                warning=f"Column {profile.name!r} has points that may mark thousands, but 1.200 is "
                f"read as a little over one. If they do, pass "
                f"{set_option(f'features.{profile.name}.thousands', '.')} and if not, "
                f"{set_kind(profile.name, 'numeric')}.",
            )
        if not profile.whole or np.abs(found).max() >= EXACT:
            return Guess("numbers")
        if len(text_cells) > 1 and len(profile.distinct) <= min(256, len(profile.cells) / 20):
            return None  # A few codes, some of them letters, lose little as categories.
        if profile.unique and (len(found) >= 1000 or np.ptp(found) < 2 * len(found)):
            return None  # Row numbers.
        return Guess("whole numbers: used as quantities and as ids")

    @classmethod
    def implied(cls, profile: Profile) -> dict[str, Any]:
        return thousands(profile)

    @classmethod
    def fit(cls, profile: Profile, settings: NumericSettings, timezone: str) -> dict[str, Any]:
        found, _ = try_numbers(profile.sample, profile.name, thousands=settings.thousands)
        found = found[np.isfinite(found)] if np.isfinite(found).any() else np.zeros(1)
        by_value = settings.by_value
        if by_value is None:
            by_value = bool((found % 1 == 0).all()) and settings.edges is None
        edges = settings.edges
        # Bins add nothing to a few values that each have their own embedding.
        if (
            edges is None
            and settings.bins
            and not (by_value and len(np.unique(found)) <= settings.bins)
        ):
            cuts = np.quantile(found, np.arange(1, settings.bins) / settings.bins, method="lower")
            # The lowest value is often a common one, such as 0, and gets a bin to itself.
            known = np.unique(found)
            above = np.unique(np.maximum(np.searchsorted(known, cuts), 1))[: len(known) - 1]
            # Halfway between two values, so that a file format's rounding changes neither's bin.
            edges = np.unique(known[above - 1] / 2 + known[above] / 2).tolist()
        logs = signed_log(found / (settings.unit or 1))
        scale = float(logs.std()) if np.ptp(logs) else 1.0
        state = {"by_value": by_value, "edges": edges, "mean": float(logs.mean()), "scale": scale}
        return state | {"range": list(TrainingRange.of(found))}

    def doubt(self, profile: Profile) -> str | None:
        if len(signs := currencies(profile)) < 2:
            return None
        return (
            f"Column {self.name!r} has prices in {' and '.join(signs[:3])}, which are read as "
            "one currency. Convert them, or put the currency in a column of its own."
        )

    @property
    def training_range(self) -> TrainingRange:
        return TrainingRange(*self.state["range"])

    @property
    def token_type(self) -> pa.DataType | None:
        return pa.int64() if self.state["by_value"] else None

    def numbers(self) -> list[Number]:
        return [Number((self.name,), continuous=not self.state["by_value"])]

    def fields(self) -> list[Field]:
        fields, width = [], self.settings.embedding_dim
        if self.state["by_value"]:
            fields.append(Field(self.name, self.coder, width, counted=True))
        if (edges := self.state["edges"]) is not None:
            name = f"{self.name} (bin)" if fields else self.name
            fields.append(Field(name, Numbered(len(edges) + 1), width, counted=not fields))
        return fields

    @cached_property
    def form(self) -> Numbers:
        missing, mark = tuple(self.settings.missing or ()), self.settings.thousands
        return Numbers(self.name, normaliser=self.normaliser, missing=missing, thousands=mark)

    def tokens(self, values: np.ndarray) -> pa.Array:
        whole = is_whole(values)
        return pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole)

    @cached_property
    def _scaling(self) -> tuple[float, float, float, bool]:
        unit, bins_only = self.settings.unit or 1.0, bool(self.settings.bins_only)
        return unit, self.state["mean"], self.state["scale"], bins_only

    def parse(self, cells: Sequence[Any]) -> np.ndarray:
        if not isinstance(cells, pa.Array) and set(map(type, cells)) <= {int, float, type(None)}:
            with suppress(OverflowError):
                return np.array(cells, np.float64)
        return super().parse(cells)

    def encode(self, values: np.ndarray) -> Parts:
        if not self.state["by_value"] or len(values) < MANY_ROWS:
            return self._encoded(values)
        found = pa.array(values).dictionary_encode()  # Whole numbers repeat.
        rows, parts = found.indices.to_numpy(), self._encoded(found.dictionary.to_numpy())
        return [codes.take(rows) for codes in parts[0]], [parts[1][0].take(rows)]

    def _encoded(self, values: np.ndarray) -> Parts:
        codes = []
        if self.state["by_value"]:
            ids = np.where(is_whole(values), values, EXACT).astype(np.int64)
            found = cast(Vocabulary, self.coder).of_integers(ids)
            codes.append(np.where(np.isnan(values), MISSING, found))
        if (edges := self.state["edges"]) is not None:
            codes.append(_bins(values, edges))
        return codes, [_scaled(values, *self._scaling)]

    def encode_few(self, cells: Sequence[Any]) -> tuple[list[float], Parts] | None:
        if (values := self.form.shortcuts(cells)) is None:
            return None
        codes = []
        if self.state["by_value"]:
            ids = [
                None if v != v else int(v) if v % 1 == 0 and abs(v) < EXACT else EXACT
                for v in values
            ]
            codes.append(self.coder.looked_up(ids))
        if (edges := self.state["edges"]) is not None:
            codes.append([MISSING if v != v else RESERVED + bisect(edges, v) for v in values])
        unit, mean, scale, bins_only = self._scaling
        logs = [(copysign(log1p(abs(v) / unit), v) - mean) / scale for v in values]
        scaled = [0.0 if v != v or bins_only else max(-CLIP, min(CLIP, v)) for v in logs]
        return values, (codes, [scaled])

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        values, codes = graph.matrix(inputs), []

        def of(places: list[int]) -> Value:
            return values if len(places) == len(columns) else values.take(places)

        if places := [i for i, column in enumerate(columns) if column.state["by_value"]]:
            vocabularies = [cast(Vocabulary, columns[i].coder) for i in places]
            found = Vocabulary.export(vocabularies, of(places), missing=np.nan)
            codes.append((found, [columns[i].name for i in places]))
        if places := [i for i, column in enumerate(columns) if column.state["edges"] is not None]:
            # No number reaches the padding of NaN, and there must be some edge to compare with.
            cuts = [[*columns[i].state["edges"], np.nan] for i in places]
            edges = np.array(list(zip_longest(*cuts, fillvalue=np.nan))).T
            codes.append((_bins(of(places), edges), [columns[i].name for i in places]))
        scaled = _scaled(values, *zip(*(column._scaling for column in columns), strict=True))
        return Exported(codes, numbers=[(scaled.astype(np.float32), [c.name for c in columns])])

    def examples(self) -> list[float]:
        edges = self.state["edges"] or []
        known = self.coder.examples() if self.state["by_value"] else []
        return [*known, *edges, *np.nextafter(edges, -np.inf), -0.5]
