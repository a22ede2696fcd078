"""What scoring asks of a model, whatever runs its network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.joined import NONE, Joins
from deepcross.features.kinds.base import Column
from deepcross.features.stages.columns import columns_of
from deepcross.scoring.manifest import Manifest
from deepcross.settings import DataSettings


class Scores(NamedTuple):
    predictions: np.ndarray
    """float32 [rows, outcomes]"""
    unfamiliar: np.ndarray
    """[columns, states]: in how many rows each column is in each of `unfamiliar.STATES`."""


class Scorer(ABC):
    """A saved model, ready to score: a folder in torch, or an ONNX file in ONNX Runtime."""

    manifest: Manifest
    reading: DataSettings | None = None
    """How to read the files to be scored, if not as those of training were."""
    joins: Joins = NONE
    """The tables that are joined to the rows that it scores."""

    @abstractmethod
    def score(self, batch: Batch) -> Scores:
        """Score a batch that holds every one of `columns`."""

    def shortcut(self, rows: Any, context: Mapping[str, Any]) -> Scores | None:
        """The scores, if the rows are so few and so ordinary that they need no Arrow batch."""
        return None

    @cached_property
    def columns(self) -> list[str]:
        return [column["name"] for column in self.manifest.columns]

    @cached_property
    def by_name(self) -> dict[str, Column[Any]]:
        """The columns as the manifest has them, which is without their vocabularies."""
        return columns_of(self.manifest.columns)

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        """[columns, states]: the shares of the training rows."""
        return np.array([self.manifest.unfamiliar[name] for name in self.columns])

    @cached_property
    def constants(self) -> dict[str, str]:
        """The columns that are unknown at serving time, and what stands for each."""
        values = {c["name"]: c["settings"]["serve_as"] for c in self.manifest.columns}
        return {name: value for name, value in values.items() if value is not None}
