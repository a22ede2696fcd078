"""A trained model in torch: the pipeline, the embedding tables and the network together."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from deepcross.data.batch import Batch
from deepcross.data.groups import ONE_LIST
from deepcross.data.readers.records import Objects
from deepcross.errors import DeepcrossError, suggest
from deepcross.features.encoded import Encoded
from deepcross.features.layout import InputLayout
from deepcross.features.pipeline import Pipeline
from deepcross.features.vocabulary import RESERVED
from deepcross.scoring.manifest import Manifest
from deepcross.scoring.outcomes import predicted
from deepcross.scoring.scorer import Scorer, Scores, Shared
from deepcross.settings.models import WideSettings, model_settings
from deepcross.trained.assembly import Assembly
from deepcross.trained.custom import CustomNetwork
from deepcross.trained.network import Network
from deepcross.trained.parts import Prepared

CHUNK, CHUNK_NUMBERS = 1024, 2**19
"""The most rows, and input floats, in one forward pass: few enough to fit the CPU's cache."""


@dataclass(eq=False, repr=False)
class TorchScorer(Scorer):
    """What training gives, and what a model's folder holds."""

    manifest: Manifest
    pipeline: Pipeline
    layout: InputLayout
    tables: list[Tensor]
    accumulators: list[Tensor]
    """Each table row's sum of squared gradients, from which a warm start continues."""
    network: Network
    items: pa.Table | None = None
    """What a recommender, whose ranker this is, keeps of each item."""

    def prepare(self, cells: Batch | Objects, count: int) -> Prepared:
        return self._assembly.prepare(cells, count)

    def combine(
        self, cells: Batch | Objects, shared: Sequence[Shared], count: int, starts: np.ndarray
    ) -> Scores:
        logits, anomalies = self._assembly.combine(cells, shared, count, starts)
        return Scores(predicted(self.manifest.outcomes, logits), anomalies)

    @cached_property
    def _assembly(self) -> Assembly:
        return Assembly(self.pipeline, self.layout, self.tables, self.network, self.chunk)

    def logits(self, rows: Encoded, starts: np.ndarray = ONE_LIST) -> np.ndarray:
        """The network's logits, [rows, outcomes], from the encoder's output."""
        return self._assembly.logits(rows, starts)

    def network_inputs(self, rows: Encoded, starts: np.ndarray = ONE_LIST) -> Iterator[Tensor]:
        """The network's input in chunks of [rows, width], from the encoder's output."""
        return self._assembly.inputs(rows, starts)

    @property
    def chunk(self) -> int:
        return max(64, min(CHUNK, CHUNK_NUMBERS // self.layout.width))

    @property
    def custom(self) -> type[nn.Module] | None:
        """The class of the network, if it is the user's own."""
        model = self.network.model
        return type(model.inner) if isinstance(model, CustomNetwork) else None

    @property
    def parameters(self) -> int:
        return sum(tensor.numel() for tensor in [*self.tables, *self.network.parameters()])

    def embeddings(self, column: str) -> pa.Table:
        stage, homes = self.pipeline.columns, self.layout.homes
        names = [
            n for n, c in stage.by_name.items() if c.owner in stage.vocabularies.keys() & homes
        ]
        if column not in names:
            raise DeepcrossError(
                f"The model has no embedded values for a column {column!r}. "
                + (suggest(column, names) if names else "It has them for no column.")
            )
        owner = stage.by_name[column].owner
        vocabulary, (table, first) = stage.vocabularies[owner], homes[owner]
        values = stage.by_name[owner].spelt(vocabulary.values.filter(vocabulary.admitted))
        rows = self.tables[table][first + RESERVED :][: len(values)]
        # A model with a linear part keeps each value's weights after its vector.
        wide = isinstance(model_settings(self.manifest.settings["model"]), WideSettings)
        rows = rows[:, : -len(self.manifest.outcomes) if wide else None].clone()
        vectors = pa.FixedSizeListArray.from_arrays(rows.numpy().ravel(), rows.shape[1])
        return pa.table({"value": values, "vector": vectors})

    def tensors(self) -> dict[str, Tensor]:
        saved = self.pipeline.saved()
        return {
            **{name: torch.from_numpy(a) for name, a in saved.items() if isinstance(a, np.ndarray)},
            **{f"table.{i}": table for i, table in enumerate(self.tables)},
            **{f"accumulator.{i}": sums for i, sums in enumerate(self.accumulators)},
            **{f"network.{name}": tensor for name, tensor in self.network.state_dict().items()},
        }

    def digest(self) -> str:
        """A hash of all that the scores depend on, so equal digests mean equal models."""
        digest = hashlib.sha256(
            self.manifest.model_dump_json(include={"outcomes", "stages", "recipe"}).encode()
        )
        for tensor in self.tensors().values():
            digest.update(tensor.numpy().data)
        for stage in self.pipeline.stages:
            for vocabulary in stage.vocabularies.values():
                digest.update(pa.record_batch([vocabulary.values], ["value"]).serialize())
        return digest.hexdigest()[:16]
