"""How the validation rows differ from the training rows, as the rows to be scored will.

Three things are asked of a sample, with no network: whether ids are new (`hiding.py`), how soon
counts should fade (`time_decay.py`), and where the rate is heading (`trend.py`).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Contents
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.findings.clock import is_later
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.sampling import FOLDS
from deepcross.prepare.shards import SAMPLED
from deepcross.prepare.stages.id_dropout import IdDropout
from deepcross.prepare.stages.spans import span_ends
from deepcross.prepare.stages.time_decay import half_life
from deepcross.prepare.stages.trend import trend
from deepcross.settings.config import Config
from deepcross.settings.durations import seconds_in, spelt


@dataclass(frozen=True)
class TemporalShift:
    id_dropout: IdDropout
    half_life: int | None
    """In seconds. None is never."""
    trend: np.ndarray
    notes: list[str]
    fold_ends: np.ndarray | None = None
    """Where each fold ends, if the folds are to be spans of time."""

    @classmethod
    def of(
        cls,
        log: EncodedLog,
        contents: Contents,
        spec: Mapping[str, Any],
        config: Config,
        process_group: ProcessGroup,
        settled: bool,
    ) -> "TemporalShift":
        """`spec` is that of `Counts`. In an update, its half-life is `settled`."""
        given, timed = config.model.half_life, log.time is not None
        if given not in (None, "never") and not timed:
            raise DeepcrossError(
                "model.half_life needs the time of each row.\n"
                "Name its column with --set data.time=COL."
            )
        time_decay = spec.get("half_life") if settled else seconds_in(given or "")
        id_dropout, shifts = IdDropout({}, contents, log.split.seed), np.zeros(len(log.outcomes))
        # Rows that were held out at random are like the training rows.
        if config.recipe.rules == 1 or (log.split.rows and not timed):
            return cls(id_dropout, time_decay, shifts, [])
        valid, notes, fold_ends = log.valid.shared_sample(process_group), [], None
        if not settled:
            id_dropout = IdDropout.of(log, valid, contents, process_group)
        for place, share in id_dropout.shares.items():
            name = contents.singles[place].name
            notes.append(f"{name!r} is mostly new in validation, so {share:.0%} of rows go without")
        train = log.train.shared_sample(process_group, 3 * SAMPLED) if timed else valid
        if timed and is_later(valid.metadata["time"], train.metadata["time"]):
            if not (settled or given) and spec["smoothing"]:
                time_decay = half_life(log, train, valid, spec["priors"][0], process_group)
                notes += [f"counts fade by half in {spelt(time_decay)}"] if time_decay else []
            fold_ends = span_ends(train.metadata["time"], FOLDS)
            shifts = trend(log, train, valid, id_dropout)
        for outcome, shift in zip(log.outcomes, shifts, strict=True):
            if shift:
                notes.append(
                    f"{outcome.name!r} {'rises' if shift > 0 else 'falls'} steadily, so it is "
                    f"calibrated {np.expm1(shift):+.0%} from the validation rows, for as long again"
                )
        return cls(id_dropout, time_decay, shifts, notes, fold_ends)
