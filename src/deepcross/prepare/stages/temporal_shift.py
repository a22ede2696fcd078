"""Temporal shift: how the validation rows differ from the training rows, as later rows will.

A sample answers three questions, with no network: which ids are new (`id_dropout.py`), how fast
counts should decay (`time_decay.py`), and where the base rate is heading (`trend.py`).
"""

from dataclasses import replace

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.findings.clock import is_later
from deepcross.prepare.plan import TrainingPlan
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.sampling import FOLDS
from deepcross.prepare.shards import SAMPLED
from deepcross.prepare.stages.id_dropout import dropout_shares
from deepcross.prepare.stages.spans import span_ends
from deepcross.prepare.stages.time_decay import best_half_life
from deepcross.prepare.stages.trend import trend
from deepcross.settings.durations import seconds_in, spelt


def plan_for_shift(
    plan: TrainingPlan,
    log: EncodedLog,
    given: str | None,
    process_group: ProcessGroup,
    *,
    update: bool,
) -> tuple[TrainingPlan, list[str]]:
    """The plan with those answers, and notes for the user. `given` is `model.half_life`."""
    if given not in (None, "never") and not plan.time:
        raise DeepcrossError(
            "model.half_life needs the time of each row.\nName its column with --set data.time=COL."
        )
    counts, notes = plan.stages["counts"], []
    half_life = counts.get("half_life") if update else seconds_in(given or "")
    plan = replace(plan, trend=[0.0] * len(plan.outcomes))
    # Rows that were held out at random show no shift.
    if plan.time or not plan.split.rows:
        valid = log.valid.shared_sample(process_group)
        if not update:
            plan = replace(plan, id_dropout=dropout_shares(log, valid, process_group))
        train = log.train.shared_sample(process_group, 3 * SAMPLED) if plan.time else valid
        if plan.time and is_later(valid.metadata["time"], train.metadata["time"]):
            if not (update or given) and counts["smoothing"]:
                half_life = best_half_life(log, train, valid, counts["priors"][0], process_group)
                notes += [f"counts decay by half in {spelt(half_life)}"] if half_life else []
            plan = replace(
                plan,
                fold_ends=span_ends(train.metadata["time"], FOLDS).tolist(),
                trend=trend(log, train, valid, plan.id_dropout).tolist(),
            )
    notes += [
        f"many validation rows have a new {log.encoder.contents.singles[place].name!r}, so "
        f"training masks that column in {share:.0%} of its rows"
        for place, share in plan.id_dropout.items()
    ]
    notes += [
        f"{outcome.name!r} {'rises' if shift > 0 else 'falls'} steadily, so its rate is "
        f"extrapolated by one validation window ({np.expm1(shift):+.0%})"
        for outcome, shift in zip(plan.outcomes, plan.trend, strict=True)
        if shift
    ]
    return replace(plan, stages={**plan.stages, "counts": counts | {"half_life": half_life}}), notes
