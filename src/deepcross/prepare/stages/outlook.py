"""How the validation rows differ from the training rows, as the rows to be scored will.

Three things are asked of a sample, with no network: whether ids are new (`hiding.py`), how soon
counts should fade (`fading.py`), and where the rate is heading (`trend.py`).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepcross.config import Config
from deepcross.durations import seconds_in, spelt
from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Contents
from deepcross.prepare.chance import FOLDS
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.findings.clock import is_later
from deepcross.prepare.shards import SAMPLED
from deepcross.prepare.stages.fading import half_life
from deepcross.prepare.stages.hiding import Hiding
from deepcross.prepare.stages.spans import span_ends
from deepcross.prepare.stages.trend import trend
from deepcross.prepare.team import Team


@dataclass(frozen=True)
class Outlook:
    hiding: Hiding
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
        team: Team,
        settled: bool,
    ) -> "Outlook":
        """`spec` is that of `Counts`. In an update, its half-life is `settled`."""
        given, timed = config.model.half_life, log.time is not None
        if given not in (None, "never") and not timed:
            raise DeepcrossError(
                "model.half_life needs the time of each row.\n"
                "Name its column with --set data.time=COL."
            )
        fading = spec.get("half_life") if settled else seconds_in(given or "")
        hiding, shifts = Hiding({}, contents, log.split.seed), np.zeros(len(log.outcomes))
        # Rows that were held out at random are like the training rows.
        if config.recipe.rules == 1 or (log.split.rows and not timed):
            return cls(hiding, fading, shifts, [])
        valid, notes, fold_ends = log.valid.team_sample(team), [], None
        if not settled:
            hiding = Hiding.of(log, valid, contents, team)
        for place, share in hiding.shares.items():
            name = contents.singles[place].name
            notes.append(f"{name!r} is mostly new in validation, so {share:.0%} of rows go without")
        train = log.train.team_sample(team, 3 * SAMPLED) if timed else valid
        if timed and is_later(valid.facts["time"], train.facts["time"]):
            if not (settled or given) and spec["smoothing"]:
                fading = half_life(log, train, valid, spec["priors"][0], team)
                notes += [f"counts fade by half in {spelt(fading)}"] if fading else []
            fold_ends = span_ends(train.facts["time"], FOLDS)
            shifts = trend(log, train, valid, hiding)
        for outcome, shift in zip(log.outcomes, shifts, strict=True):
            if shift:
                notes.append(
                    f"{outcome.name!r} {'rises' if shift > 0 else 'falls'} steadily, so it is "
                    f"calibrated {np.expm1(shift):+.0%} from the validation rows, for as long again"
                )
        return cls(hiding, fading, shifts, notes, fold_ends)
