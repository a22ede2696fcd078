"""Scoring with an exported file, in ONNX Runtime and without torch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.ids import Unusual
from deepcross.errors import DeepcrossError, require
from deepcross.features.ranges import Ranges
from deepcross.graph import PREFIX
from deepcross.scoring.manifest import Manifest, damaged
from deepcross.scoring.onnx_rows import Shortcut
from deepcross.scoring.onnx_session import session
from deepcross.scoring.outcomes import output_names
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.threads import mapped

UNFAMILIAR = f"{PREFIX}unfamiliar"
MANIFEST = "deepcross"
"""The key of the manifest in the file's metadata."""
CHUNK = 512
"""Rows in one run of the graph."""
PADDED = 2**20
"""The graph pads each cell of a run to the longest. This bounds rows times that length."""


class OnnxScorer(Scorer):
    """An exported file in ONNX Runtime. Threads may share it, and its pickle holds its bytes."""

    def __init__(self, content: bytes, path: Path) -> None:
        require("onnx", "onnxruntime")
        self._content, self._path = content, path.resolve()
        self._session = self._opened(path, {})
        metadata = self._session.get_modelmeta().custom_metadata_map
        if MANIFEST not in metadata:
            raise _foreign(path)
        self.manifest = Manifest.read(metadata[MANIFEST], str(path))
        self._outputs = [*output_names(self.manifest.outcomes), UNFAMILIAR]
        columns = self.by_name
        self._ranges = Ranges(columns)
        self._forms = {name: column.form for name, column in columns.items()}
        self._bags = [name for name, c in columns.items() if any(f.pooling for f in c.fields())]
        self._bags += [
            n for m in self.manifest.stages["matches"] if m["by"] == "words" for n in m["columns"]
        ]
        logged = {name: self._forms[name].blank.dtype for name in self.constants}
        if logged:  # Only the manifest says that these inputs are wanted too.
            del self._session
            self._session = self._opened(path, logged)
        self._shortcut = Shortcut([form for n, form in self._forms.items() if n not in logged])

    def _opened(self, path: Path, inputs: Mapping[str, np.dtype]) -> Any:
        try:
            return session(self._content, self._path.parent, inputs, UNFAMILIAR)
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            if UNFAMILIAR.encode() not in self._content:
                raise _foreign(path) from None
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
            {"reading": self.reading, "joins": self.joins},
        )

    def shortcut(self, rows: Any, context: Mapping[str, Any]) -> Scores | None:
        try:
            return self.run(self._shortcut.inputs(rows, context))
        except Unusual:
            return None

    def score(self, batch: Batch) -> Scores:
        inputs = {name: form.as_input(form.read(batch)) for name, form in self._forms.items()}
        chunks = [
            {name: values[rows] for name, values in inputs.items()}
            for rows in _chunks(self._lengths(inputs, len(batch)), 0, len(batch))
        ]
        probabilities, unfamiliar = zip(*mapped(self.run, chunks), strict=True)
        return Scores(np.concatenate(probabilities), np.sum(unfamiliar, axis=0))

    def run(self, inputs: Mapping[str, np.ndarray]) -> Scores:
        """Score the file's own inputs."""
        *each, unfamiliar = self._session.run(self._outputs, inputs)
        return Scores(np.array(each).T, self._ranges.added_to(unfamiliar, inputs))

    def _lengths(self, inputs: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """The length of each row's longest cell, among those that the graph takes apart."""
        longest = np.zeros(rows, np.int64)
        for name in self._bags:
            longest = np.maximum(longest, np.fromiter(map(len, inputs[name]), np.int64, rows))
        return longest


def _foreign(path: Path) -> DeepcrossError:
    return DeepcrossError(
        f"{path} is not a whole ONNX file from deepcross.\n"
        "Give a model's folder, or a file that `deepcross export` wrote."
    )


def _chunks(lengths: np.ndarray, start: int, stop: int) -> Iterator[slice]:
    rows = stop - start
    if rows <= 1 or (rows <= CHUNK and rows * lengths[start:stop].max() <= PADDED):
        yield slice(start, stop)
    else:
        yield from _chunks(lengths, start, start + rows // 2)
        yield from _chunks(lengths, start + rows // 2, stop)
