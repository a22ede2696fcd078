"""Tokenising long texts and tags in Arrow, for the inputs of `features/pretokenized.py`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.readers.records import Objects, from_objects
from deepcross.features.encoded import Contents, Encoded, Field
from deepcross.features.kinds.base import Column
from deepcross.features.pretokenized import input_name
from deepcross.features.stages.words import Words
from deepcross.scoring.manifest import Manifest

LONG = 4000
"""Above this many characters in a column, Arrow tokenises faster than the graph."""


class Pretokenizer:
    def __init__(self, manifest: Manifest, columns: Mapping[str, Column[Any]]) -> None:
        # A match tokenises the raw strings inside the graph, so its columns must be given whole.
        matched = {name for pair in manifest.matches for name in pair}
        self.columns = {
            name: column
            for name, column in columns.items()
            if column.settings.kind in ("text", "tags") and name not in matched
        }
        self._words = {}
        self.inputs: dict[str, np.dtype] = {}
        """The further inputs to declare in the graph."""
        for name, column in self.columns.items():
            spec = [text for text in manifest.stages["words"] if text["column"] == name]
            before = Contents(bags=(Field(name, column.coder),), forms={name: column.form})
            self._words[name] = Words(spec, before)
            dtype = np.dtype(object if column.token_type == pa.string() else np.int64)
            self.inputs |= {input_name(own): dtype for own in (name, *self._words[name].limits)}

    def pretokenized(self, cells: Batch, name: str) -> dict[str, Any]:
        """The inputs for one column: empty strings for its cells, and each row's tokens."""
        column = self.columns[name]
        values = column.form.read(cells)
        rows = Encoded(np.empty(0), [], np.empty(0), {name: values})
        tokens = [(name, column.tokens(values)), *self._words[name].tokens(rows)]
        return {name: np.full(len(values), "", object)} | {input_name(n): t for n, t in tokens}


def is_long(cells: Batch | Objects, name: str) -> bool:
    if isinstance(cells, Batch):
        return cells.columns[name].nbytes > LONG
    return sum(len(cell) for cell in cells[name] if type(cell) in (str, list)) > LONG


def as_batch(cells: Batch | Objects, name: str) -> Batch:
    return cells if isinstance(cells, Batch) else Batch({name: from_objects(cells[name])})
