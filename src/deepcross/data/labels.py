"""Which two values the label takes, and which of them is the click."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch, shown
from deepcross.data.ids import canonical
from deepcross.data.spelling import mask
from deepcross.data.values import ids
from deepcross.errors import DeepcrossError

_SYNONYMS = dict.fromkeys(["+1", "+1.0", "true", "yes", "t", "y"], "1") | dict.fromkeys(
    ["false", "no", "f", "n"], "0"
)
_NEGATIVES = {"0", "-1"}
_MOST_CLASSES = 100
_SKIP = "pass --set data.bad_rows=skip to train without such rows"


def _key(value: str) -> str:
    """What all the spellings of a class share."""
    return _SYNONYMS.get(value.casefold(), value.casefold())


def _cells(batch: Batch, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the label's values, and those values."""
    cells = ids(batch, name)
    batch.refuse(mask(cells.is_null()), name, "is the label", "Correct the row", _SKIP)
    return cells.indices.to_numpy(), cells.dictionary.to_pylist()


@dataclass(frozen=True)
class Labels:
    name: str
    positive: str
    negative: str

    def read(self, batch: Batch) -> np.ndarray:
        """float32: 1 for a click, and 0 for none."""
        codes, values = _cells(batch, self.name)
        keys = [_key(value) for value in values]
        classes = {_key(self.positive): 1, _key(self.negative): 0}
        # -1 may stand for 0, or 0 for -1, but side by side they are two classes.
        if "1" in classes and (known := _NEGATIVES & set(classes)) and not known & set(keys):
            classes |= dict.fromkeys(_NEGATIVES, classes[known.pop()])
        clicks = np.array([classes.get(key, np.nan) for key in keys], np.float32)[codes]
        rule = f"is the label, {shown(self.positive)} or {shown(self.negative)}"
        batch.refuse(np.isnan(clicks), self.name, rule, "Correct the row", _SKIP)
        return clicks


@dataclass(frozen=True)
class _Class:
    value: str
    rows: int
    first_place: str


class LabelCounter:
    """Counts the label's values over batches, files and processes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._classes: dict[str, _Class] = {}

    def add(self, batch: Batch) -> None:
        """Count a batch; nothing of it, if it raises."""
        codes, values = _cells(batch, self.name)
        counts = np.bincount(codes, minlength=len(values))
        for code in np.argsort(-counts, kind="stable")[:_MOST_CLASSES]:
            place = batch.place(int(np.argmax(codes == code)))
            self._count(_Class(values[code], int(counts[code]), place))
        self._keep_commonest()

    def merge(self, other: "LabelCounter") -> None:
        for found in other._classes.values():
            self._count(found)
        self._keep_commonest()

    def resolve(self, positive: str | None, skip: bool = False) -> Labels:
        """The two classes. With `skip`, rarer values are left for `Labels.read` to refuse."""
        classes = dict(self._classes)
        if not classes:
            raise DeepcrossError("There are no rows to train on. Give data with labelled rows.")
        listed = ", ".join(shown(found.value) for found in list(classes.values())[:5])
        listed += ", ..." if len(classes) > 5 else ""
        if len(classes) == 1:
            raise DeepcrossError(
                f"The label {self.name!r} has one class only: it is {listed} in every row.\n"
                "Training needs rows with a click and rows without."
            )
        if len(classes) > 2 and not skip:
            rarest = min(classes.values(), key=lambda found: found.rows)
            raise DeepcrossError(
                f"{rarest.first_place}: the label {self.name!r} holds {shown(rarest.value)}, "
                f"but a label has two values, and this one has {listed.removesuffix('.')}.\n"
                f"If the label is another column, name that. Otherwise correct the row, or {_SKIP}."
            )
        if positive is None:
            two = set(list(classes)[:2])
            if "1" not in two or not two & _NEGATIVES:
                raise DeepcrossError(
                    f"The label {self.name!r} holds {listed}, and it is not evident which is "
                    "the click.\nSay which with --set data.positive=VALUE."
                )
            positive = "1"
        key = _key(canonical(pa.array([positive.strip()]))[0].as_py() or "")
        if key not in classes:
            raise DeepcrossError(
                f"data.positive is {positive!r}, but the label {self.name!r} holds {listed}.\n"
                "Set it to the one that means a click."
            )
        return Labels(self.name, classes.pop(key).value, next(iter(classes.values())).value)

    def _count(self, found: _Class) -> None:
        key = _key(found.value)
        known = self._classes.get(key)
        self._classes[key] = replace(known, rows=known.rows + found.rows) if known else found

    def _keep_commonest(self) -> None:
        ranked = sorted(self._classes.items(), key=lambda item: -item[1].rows)
        self._classes = dict(ranked[:_MOST_CLASSES])
