"""Reading a label: which of its two values is the positive one, or else its count or amount."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch, shown
from deepcross.data.ids import canonical
from deepcross.data.values import ids, quantities
from deepcross.errors import DeepcrossError
from deepcross.settings.assignments import set_option

_SYNONYMS = dict.fromkeys(["+1", "+1.0", "true", "yes", "t", "y"], "1") | dict.fromkeys(
    ["false", "no", "f", "n"], "0"
)
_NEGATIVES = {"0", "-1"}
_GRADES = {str(grade) for grade in range(11)}
_MOST_CLASSES = 100
_NUMBER = re.compile(r"\d[\d.,]*(e[-+]?\d+)?")
SKIP = "pass --set data.bad_rows=skip to train without such rows"
MOST_SKIPPED = 0.05
"""Skipping a larger share of the rows, the impressions or an outcome would bias the model."""


def class_of(value: str) -> str:
    """One key for all the spellings of a class, such as `1`, `yes` and `True`."""
    return _SYNONYMS.get(value.casefold(), value.casefold())


def may_skip(skipped: float, total: float, typical: float = 1) -> bool:
    """Whether skipping that much is allowed. In a tiny log, two `typical` rows always may."""
    return skipped <= max(MOST_SKIPPED * total, 2 * typical)


def blank_remedy(name: str) -> str:
    zero, unknown = (set_option(f"data.outcomes.{name}.blank", m) for m in ("zero", "unknown"))
    return f"{zero} if a blank means 0, or {unknown} if it means not known yet"


def refuse_blanks(batch: Batch, name: str, blanks: np.ndarray) -> None:
    remedy = f"pass {blank_remedy(name)}, or {SKIP}"
    batch.refuse(blanks, name, "is the label", "Correct the row", remedy)


def _cells(batch: Batch, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the label's values, and those values. A blank comes after them."""
    cells = ids(batch, name)
    return cells.indices.fill_null(len(cells.dictionary)).to_numpy(), cells.dictionary.to_pylist()


def sums(
    batch: Batch, name: str, rule: str, blanks: bool = False, counts: bool = True
) -> np.ndarray:
    """Counts or amounts, which are zero or more. With `blanks`, a blank cell gives NaN."""
    found, invalid = quantities(batch, name, counts)
    remedy = "Correct the row" if counts else "Write 0 there, and keep refunds in another column"
    batch.refuse(found < 0, name, f"{rule}, a number of 0 or more", remedy, SKIP)
    invalid = invalid | (found > np.finfo(np.float32).max)
    invalid |= np.isnan(found) & (not blanks)
    batch.refuse(invalid, name, f"{rule}, a number of 0 or more", "Correct the row", SKIP)
    return found


@dataclass(frozen=True)
class Labels:
    name: str
    positive: str
    negative: str

    def read(self, batch: Batch, blanks: bool = False) -> np.ndarray:
        """float32: 1 for the positive class, and 0 for the other. With `blanks`, a blank is NaN."""
        codes, values = _cells(batch, self.name)
        if not blanks:
            refuse_blanks(batch, self.name, codes == len(values))
        keys = [class_of(value) for value in values]
        classes = {class_of(self.positive): 1, class_of(self.negative): 0}
        # -1 may stand for 0, or 0 for -1, but side by side they are two classes.
        if "1" in classes and (known := _NEGATIVES & set(classes)) and not known & set(keys):
            classes |= dict.fromkeys(_NEGATIVES, classes[known.pop()])
        labels = np.array([*(classes.get(key, -1) for key in keys), np.nan], np.float32)[codes]
        rule = f"is the label, {shown(self.positive)} or {shown(self.negative)}"
        batch.refuse(labels < 0, self.name, rule, "Correct the row", SKIP)
        return labels


@dataclass(frozen=True)
class _Class:
    value: str
    rows: int
    first_place: str


class LabelCounter:
    """Counts the label's values over batches, files and processes."""

    def __init__(self, name: str, further: bool = False, blank: str | None = None) -> None:
        """A `further` label is any but the first. `blank` is the outcome's setting."""
        self.name, self._further, self._blank = name, further, blank
        self._blanks = 0
        self._classes: dict[str, _Class] = {}

    def add(self, batch: Batch) -> None:
        """Count a batch; nothing of it, if it raises."""
        codes, values = _cells(batch, self.name)
        if not (self._further or self._blank):
            refuse_blanks(batch, self.name, codes == len(values))
        self._blanks += int(np.sum(codes == len(values)))
        counts = np.bincount(codes, minlength=len(values))[: len(values)]
        for code in np.argsort(-counts, kind="stable")[:_MOST_CLASSES]:
            place = batch.place(int(np.argmax(codes == code)))
            self._count(_Class(values[code], int(counts[code]), place))
        self._keep_commonest()

    def merge(self, other: "LabelCounter") -> None:
        self._blanks += other._blanks
        for found in other._classes.values():
            self._count(found)
        self._keep_commonest()

    def resolve(self, positive: str | None, skip: bool = False) -> Labels:
        """The two classes. With `skip`, rarer values are left for `Labels.read` to refuse."""
        classes = dict(self._classes)
        if not classes:
            raise DeepcrossError(
                f"There are no rows with the label {self.name!r}.\nGive data with labelled rows."
            )
        setting = f"data.outcomes.{self.name}.positive" if self._further else "data.positive"
        remedies = self._remedies() if all(map(_NUMBER.fullmatch, classes)) else ""
        listed = ", ".join(shown(found.value) for found in list(classes.values())[:5])
        listed += ", ..." if len(classes) > 5 else ""
        if len(classes) == 1 and self._blanks and not classes.keys() & _NEGATIVES:
            if self._blank == "zero":
                classes["0"] = _Class("0", self._blanks, "")
                positive = positive or next(iter(classes.values())).value
            elif not self._blank:
                raise DeepcrossError(
                    f"The label {self.name!r} is {listed} or blank in every row.\n"
                    f"Pass {blank_remedy(self.name)}."
                )
        if len(classes) == 1:
            raise DeepcrossError(
                f"The label {self.name!r} has one class only: it is {listed} in every row.\n"
                "Training needs rows of both classes. For a log of purchases or reads alone, pass "
                "--user COL --item COL in place of --label, to train a recommender."
            )
        if len(classes) > 2 and not (skip and self._has_strays_only()):
            rarest = min(classes.values(), key=lambda found: found.rows)
            stray = (
                f" Otherwise correct the row, or {SKIP}."
                if self._has_strays_only()
                else " Otherwise map each of its values to 0 or 1."
            )
            raise DeepcrossError(
                f"{rarest.first_place}: the label {self.name!r} holds {shown(rarest.value)}, "
                f"but a label has two values, and this one has {listed.removesuffix('.')}.\n"
                f"If the label is another column, name that.{stray}{remedies}"
            )
        if positive is None:
            two = set(list(classes)[:2])
            if "1" not in two or not two & _NEGATIVES:
                raise DeepcrossError(
                    f"The label {self.name!r} holds {listed}, and it is not evident which is "
                    f"the positive class.\nSay which with {set_option(setting, 'VALUE')}.{remedies}"
                )
            positive = "1"
        key = class_of(canonical(pa.array([positive.strip()]))[0].as_py() or "")
        if key not in classes:
            raise DeepcrossError(
                f"{setting} is {positive!r}, but the label {self.name!r} holds {listed}.\n"
                "Set it to the positive class."
            )
        return Labels(self.name, classes.pop(key).value, next(iter(classes.values())).value)

    def holds_grades(self, skip: bool) -> bool:
        """Whether it holds a few small whole numbers, and not two with strays to `skip`."""
        few = len(self._classes) > 2 and self._classes.keys() <= _GRADES
        return few and not (skip and self._has_strays_only())

    def _has_strays_only(self) -> bool:
        """Whether values beyond the commonest two are rare. Numbers may be counts of positives."""
        rows = [found.rows for found in self._classes.values()]
        counts = all(map(_NUMBER.fullmatch, self._classes))
        return may_skip(sum(rows[2:]), sum(rows[counts:]))

    def _remedies(self) -> str:
        return (
            "\nIf it is a count over several impressions, pass --set data.impressions=COLUMN. "
            f"If it is an amount, pass {set_option(f'data.outcomes.{self.name}.kind', 'amount')}."
        )

    def _count(self, found: _Class) -> None:
        key = class_of(found.value)
        known = self._classes.get(key)
        self._classes[key] = replace(known, rows=known.rows + found.rows) if known else found

    def _keep_commonest(self) -> None:
        ranked = sorted(self._classes.items(), key=lambda item: -item[1].rows)
        self._classes = dict(ranked[:_MOST_CLASSES])
