"""Scoring with an exported file, in ONNX Runtime and without torch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.groups import sizes_of
from deepcross.data.readers.records import Objects, listed
from deepcross.errors import DeepcrossError, require
from deepcross.features.anomalies import Ranges
from deepcross.features.graph import PREFIX
from deepcross.features.pretokenized import input_name, padded
from deepcross.features.stages.words import units_of, vocabularies_of
from deepcross.runtime.threads import mapped
from deepcross.scoring.manifest import Manifest, damaged
from deepcross.scoring.onnx_session import described, session
from deepcross.scoring.outcomes import output_names
from deepcross.scoring.scorer import Scorer, Scores, Shared, names_of

ANOMALIES = f"{PREFIX}unfamiliar"
"""The output with the anomaly counts. Exported files store the name, so it cannot change."""
MANIFEST = "deepcross"
"""The key of the manifest in the file's metadata."""
CHUNK = 512
"""Rows in one run of the graph."""
FEW = 256
"""Up to this many Python values are faster to convert one by one than through Arrow."""
LONG = 4000
"""Above this many characters in a column, Arrow tokenises faster than the graph."""
PADDED = 2**17
"""The graph pads each cell of a run to the longest. This bounds rows times that length."""


class OnnxScorer(Scorer):
    """An exported file in ONNX Runtime. Threads may share it, and its pickle holds its bytes."""

    def __init__(self, content: bytes, path: Path) -> None:
        require("onnx", "onnxruntime")
        self._content, self._path = content, path.resolve()
        metadata, initializers = described(content)
        if MANIFEST not in metadata:
            raise DeepcrossError(
                f"{path} is not a whole ONNX file from deepcross.\n"
                "Give a model's folder, or a file that `deepcross export` wrote."
            )
        self.manifest = Manifest.read(metadata[MANIFEST], str(path))
        self._outputs = [*output_names(self.manifest.outcomes), ANOMALIES]
        self._ranges, columns = Ranges(self.by_name), self.by_name
        self._bags = [name for name, c in columns.items() if any(f.pooling for f in c.fields())]
        self._bags += [
            n for m in self.manifest.stages["matches"] if m["by"] == "words" for n in m["columns"]
        ]
        # A match tokenises the raw strings inside the graph, so its columns must be given whole.
        unmatched = set(self._bags).difference(*self.manifest.matches)
        names = (input_name(n) for name in unmatched for n in (name, *vocabularies_of(name)))
        self._pretokenized = initializers.keys() & names
        inputs = {name: initializers[name] for name in (*self.constants, *self._pretokenized)}
        try:
            self._session = session(content, self._path.parent, inputs, ANOMALIES)
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise damaged(path, f"ONNX Runtime cannot load it ({str(error).strip()})") from None

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            return cls(path.read_bytes(), path)
        except OSError as error:
            raise DeepcrossError(f"Cannot read the model {path}: {error.strerror}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            type(self),
            (self._content, self._path),
            {"reading": self.reading, "joins": self.joins, "events": self.events},
        )

    def prepare(self, cells: Batch | Objects, count: int) -> dict[str, Any]:
        """The graph's inputs. The graph cannot be split, so rows share only the parsing."""
        inputs: dict[str, Any] = {}
        for name in names_of(cells):
            column, few = self.by_name[name], () if isinstance(cells, Batch) else cells[name]
            form, long = column.form, name in self._bags and _size(cells, name) > LONG
            if not long and len(few) <= FEW and (found := form.shortcuts(listed(few))):
                inputs[name] = np.array(found, form.blank.dtype)
                continue
            values = form.read(cells) if isinstance(cells, Batch) else column.parse(few)
            if long and input_name(name) in self._pretokenized:
                inputs[name] = np.full(count, "", object)
                inputs[input_name(name)] = column.tokens(values)
                if input_name(vocabularies_of(name)[0]) in self._pretokenized:
                    units = units_of(form, {name: values})
                    inputs |= {input_name(own): items.lists(keys) for own, items, keys in units}
            else:
                inputs[name] = form.as_input(values)
        return inputs

    def combine(
        self, cells: Batch | Objects, shared: Sequence[Shared], count: int, starts: np.ndarray
    ) -> Scores:
        inputs = self.prepare(cells, count)
        for prepared, picks in shared:
            rows = picks if len(picks) == count else picks.repeat(count)
            for name, values in prepared.items():
                inputs[name] = values[rows] if type(values) is np.ndarray else values.take(rows)
        if self.group:
            names = np.array(list(map(str, range(len(starts)))), object)
            inputs[self.group] = names.repeat(sizes_of(starts, count))
        if count == 1:
            return self.run(inputs)
        bounds = np.append(starts, count) if self.group else np.arange(count + 1)
        chunks = [
            {name: values[rows] for name, values in inputs.items()}
            for rows in _chunks(self._lengths(inputs, count), bounds)
        ]
        probabilities, anomalies = zip(*mapped(self.run, chunks), strict=True)
        return Scores(np.concatenate(probabilities), np.sum(anomalies, axis=0))

    def run(self, inputs: Mapping[str, Any]) -> Scores:
        """Run the graph once."""
        if pretokenized := self._pretokenized & inputs.keys():
            inputs = {**inputs, **{name: padded(inputs[name]) for name in pretokenized}}
        *each, anomalies = self._session.run(self._outputs, inputs)
        outside = self._ranges.outside(inputs, len(each[0])).sum(axis=1)
        return Scores(np.array(each).T, np.column_stack([anomalies, outside]))

    def _lengths(self, inputs: Mapping[str, Any], rows: int) -> np.ndarray:
        """The length of each row's longest cell, among those that the graph pads."""
        longest = np.zeros(rows, np.int64)
        for name in self._bags:
            longest = np.maximum(longest, np.fromiter(map(len, inputs[name]), np.int64, rows))
        for name in self._pretokenized & inputs.keys():
            longest = np.maximum(longest, np.diff(inputs[name].offsets.to_numpy()))
        return longest


def _size(cells: Batch | Objects, name: str) -> int:
    if isinstance(column := (cells.columns if isinstance(cells, Batch) else cells)[name], pa.Array):
        return column.nbytes
    return sum(len(cell) for cell in column if type(cell) in (str, list))


def _chunks(lengths: np.ndarray, bounds: np.ndarray) -> Iterator[slice]:
    """The rows from the first of the `bounds` to the last, which are cut only at the others."""
    start, stop, middle = bounds[0], bounds[-1], (len(bounds) - 1) // 2
    rows = stop - start
    if not middle or (rows <= CHUNK and rows * lengths[start:stop].max() <= PADDED):
        yield slice(start, stop)
    else:
        yield from _chunks(lengths, bounds[: middle + 1])
        yield from _chunks(lengths, bounds[middle:])
