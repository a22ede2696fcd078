"""The training plan: every decision that a job makes from its data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from deepcross.derive.spec import EventsSpec
from deepcross.prepare.split import Split
from deepcross.scoring.outcomes import Outcome
from deepcross.settings.base import Features
from deepcross.settings.recipe import Recipe


@dataclass(frozen=True)
class TrainingPlan:
    """Each step of a job gives a copy with its own decisions added. Checkpoints save the last.

    A field holds plain data or dataclasses, and is the same in every process.
    """

    # From the scan's sample, or from the parent of an update.
    outcomes: Sequence[Outcome]
    features: Features
    """The resolved settings of every column, ignored ones included."""
    stages: Mapping[str, Any]
    """The spec of each stage of the pipeline, by its key."""
    time: str | None
    """The column of the event's time, whether it was named or detected."""
    split: Split
    mean_weights: Sequence[float]
    """Of the log, and of any validation log. Weights are divided by it, so only ratios count."""
    events: EventsSpec | None = None
    """The event features, which are among the columns."""
    leaks: Sequence[str] = ()
    """The columns that were left out for leaking a label. Nothing may be derived from them."""
    list_seconds: float = 0.0
    """How long a list lasts, if its rows have different times."""

    # From the encoded rows, for one model.
    recipe: Recipe | None = None
    small: bool = False
    """Whether a new model is trained on few rows."""
    id_dropout: Mapping[int, float] = field(default_factory=dict)
    """The share of the training rows in which a field is masked, by its place among the codes."""
    fold_ends: Sequence[float] | None = None
    """The time at which each fold of the count statistics ends. None means random folds."""
    trend: Sequence[float] = ()
    """What to add to each outcome's logit for the time after the validation rows."""

    def saved(self) -> dict[str, Any]:
        """As JSON values."""
        return to_jsonable_python(vars(self), inf_nan_mode="strings", fallback=lambda x: x.tolist())


def first_change(saved: Any, current: Any, path: str = "") -> str | None:
    """The dotted path at which two saved plans differ by more than another CPU's rounding."""
    if isinstance(saved, list) and isinstance(current, list):
        saved, current = dict(enumerate(saved)), dict(enumerate(current))
    if isinstance(saved, dict) and isinstance(current, dict):
        keys = saved | current
        changes = (first_change(saved.get(k), current.get(k), f"{path}{k}.") for k in keys)
        return next(filter(None, changes), None)
    floats = isinstance(saved, float) and isinstance(current, float)
    same = math.isclose(saved, current, rel_tol=1e-7, abs_tol=1e-4) if floats else saved == current
    return None if same else path.removesuffix(".")
