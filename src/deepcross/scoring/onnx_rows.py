"""A short list of ordinary dicts as the ONNX file's inputs, without Arrow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deepcross.data.ids import Unusual
from deepcross.data.limits import MAX_COLUMNS
from deepcross.features.forms import Form

MAX_ROWS = 512


class Shortcut:
    """Reads each cell by its `Form.shortcut`, which is quicker than Arrow for a few rows."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self._names = {form.name for form in forms}
        # The inputs of one type and shape are the rows of one array, since arrays are slow to make.
        self._groups: dict[tuple[np.dtype, tuple[int, ...]], dict[str, Any]] = {}
        for form in forms:
            group = self._groups.setdefault((form.blank.dtype, form.blank.shape), {})
            group[form.name] = form.shortcut

    def inputs(self, rows: Any, context: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
        """Raises `Unusual` for anything that the general reader might take otherwise."""
        if type(rows) is not list or not 0 < len(rows) <= MAX_ROWS:
            raise Unusual
        if not all(type(row) is dict for row in rows):
            raise Unusual
        others = set().union(*rows) - self._names
        if len(others) + len(self._names) > MAX_COLUMNS or not all(
            type(key) is str and key == key.strip() for key in others
        ):
            raise Unusual
        if context:
            rows = [{**row, **context} for row in rows]
        inputs: dict[str, np.ndarray] = {}
        for (dtype, shape), group in self._groups.items():
            try:
                cells = [read(row[name]) for name, read in group.items() for row in rows]
            except KeyError:
                raise Unusual from None
            arrays = np.array(cells, dtype).reshape(len(group), len(rows), *shape)
            inputs.update(zip(group, arrays, strict=True))
        return inputs
