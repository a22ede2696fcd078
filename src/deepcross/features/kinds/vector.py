"""Floats of one length, such as a pretrained embedding of a text or an image."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.spelling import is_list
from deepcross.data.values import vectors
from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Number
from deepcross.features.forms import Vectors
from deepcross.features.graph import Graph, Value
from deepcross.features.kinds.base import Column, ColumnSettings, Exported, Parts
from deepcross.features.profile import Guess, Profile
from deepcross.features.scaling import standardised
from deepcross.features.training_range import SLACK, TAIL, TrainingRange
from deepcross.settings.assignments import set_kind

FLOAT = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
TWO_POINTS = r"\.\d+\D+\d*\."
FLOATS = rf"^[\[(]?\s*{FLOAT}([\s,|]+{FLOAT})+\s*[\])]?$"


class Vector(Column[ColumnSettings]):
    Settings = ColumnSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        head = profile.head
        if not head.is_list and (
            head.share_matching(FLOATS) < 0.9 or head.share_matching(TWO_POINTS) < 0.5
        ):
            return None
        found = cls._valid_vectors(head.sample, head.name)
        if head.share_matching("""['"]""") and len(found) < 0.9 * len(head.sample):
            return None  # Tags, some of which look like numbers.
        if (found != np.floor(found))[~np.isnan(found)].any():
            return Guess("lists of floats")
        # Whole floats are a one-hot vector or, in lists of any length, ids that pandas has cast.
        floats = (
            pa.types.is_floating(head.type.value_type)
            if is_list(head.type)
            else head.share_matching(r"\d\.") > 0.5
        )
        even = len(found) == len(head.sample) and found.shape[1] > 1 and not np.isnan(found).any()
        return Guess("lists of floats") if floats and even else None

    @classmethod
    def fit(cls, profile: Profile, settings: ColumnSettings, timezone: str) -> dict[str, Any]:
        found = cls._valid_vectors(profile.sample, profile.name)
        found = found[np.isfinite(found).all(axis=1)].astype(np.float64)
        if not found.size:
            raise DeepcrossError(
                f"Column {profile.name!r} holds no vector.\n"
                f"Pass {set_kind(profile.name, 'ignore')}."
            )
        # One scale for all components keeps the distances that the vectors were trained for.
        scale = float(np.sqrt(found.var(axis=0).mean())) or 1.0
        state = {"mean": found.mean(axis=0).tolist(), "scale": scale}
        near, far = np.quantile(
            cls(profile.name, settings, state).measured(found), [TAIL, 1 - TAIL]
        )
        return state | {"distances": [float(near), float(far)]}

    @property
    def training_range(self) -> TrainingRange:
        near, far = self.state["distances"]
        return TrainingRange(near * (1 - SLACK), far * (1 + SLACK) + 1e-3, 0.0, 1.0, False)

    def measured(self, values: np.ndarray) -> np.ndarray:
        """Each vector's distance from the training mean. A new embedding model changes that."""
        centred = values - self._centre
        squares = np.einsum("ij,ij->i", centred, centred)
        return np.sqrt(squares / len(self._centre)) / float(self.state["scale"])

    @cached_property
    def _centre(self) -> np.ndarray:
        return np.array(self.state["mean"])

    @classmethod
    def _valid_vectors(cls, sample: Batch, name: str) -> np.ndarray:
        """The vectors of the commonest length. The others are reported later, with their rows."""
        return sample.valid(lambda rows: vectors(rows, name, None))[2]

    @cached_property
    def form(self) -> Vectors:
        return Vectors(self.name, len(self.state["mean"]))

    def numbers(self) -> list[Number]:
        return [Number((self.name,))] * self.form.length + [Number((self.name,), flag=True)]

    def encode(self, values: np.ndarray) -> Parts:
        """The centred vector, zero where it is missing, and a flag that says so."""
        return [], [self._scaled(values), np.isnan(values).all(axis=1)]

    def _scaled(self, values: Any) -> Any:
        return standardised(values, np.float32(self.state["mean"]), np.float32(self.state["scale"]))

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        blocks = []
        for column, given in zip(columns, inputs, strict=True):
            flag = graph.ReduceMin(np.isnan(given).astype(np.float32), [1])
            numbers = graph.joined([column._scaled(given.astype(np.float32)), flag])
            blocks.append((numbers, [column.name] * len(column.numbers())))
        return Exported(numbers=blocks)

    def examples(self) -> list[np.ndarray]:
        shape = 8, len(self.state["mean"])
        return list(np.random.default_rng(0).normal(self.state["mean"], self.state["scale"], shape))
