"""The daily job, replayed on a log: score each period, then learn from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError, DeepcrossWarning, RefusedUpdateError, warn
from deepcross.features.inference import decide
from deepcross.prepare.findings.clock import noticed
from deepcross.prepare.log import Log
from deepcross.prepare.periods import Periods
from deepcross.prepare.scan import scan
from deepcross.scoring.grouping import Numbering
from deepcross.scoring.outcome_metrics import OutcomeMetrics, Scored, with_first
from deepcross.scoring.outcomes import observed
from deepcross.settings.config import Config
from deepcross.training.job import train
from deepcross.training.setup import Job, opened

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer

LEAST_ROWS = 200
"""An update is validated on a tenth of its rows. Fewer than this wait for the next period's."""


def backtest(job: Job, length: int, for_update: Callable[[TorchScorer], Config]) -> dict[str, Any]:
    """`length` is a period's, in seconds. `for_update` gives the settings of a model's update."""
    if job.process_group.size > 1:
        raise DeepcrossError("A backtest runs in one process.\nStart it without torchrun.")
    job.machine.prepare()
    time = job.config.data.time or _noticed(job)
    timed = replace(job.config, data=job.config.data.model_copy(update={"time": time}))
    periods = Periods.cut(job.log, time, length, job.scratch)
    skipped = job.log.skipped
    first = f"the rows before {periods.start(periods.later[0])}"
    job.progress.say(f"training on {first}, by {time!r}")

    @contextmanager
    def on(numbers: list[int], parent: TorchScorer | None) -> Iterator[Job]:
        config = for_update(parent) if parent else timed
        with opened(periods.rows(numbers), None, config, False, parent) as part:
            part.log.progress = job.progress
            with warnings.catch_warnings():
                if parent:  # Cutting and the first training have warned of the whole log.
                    warnings.simplefilter("ignore", DeepcrossWarning)
                yield replace(part, progress=job.progress)

    def trained(
        numbers: list[int], parent: TorchScorer | None, rows: str, accept: bool = False
    ) -> TorchScorer:
        with on(numbers, parent) as part:
            try:
                return cast("TorchScorer", train(part, None, False, (), accept))
            except DeepcrossError as error:
                kind = type(error) if isinstance(error, RefusedUpdateError) else DeepcrossError
                raise kind(f"In learning from {rows}: {error}") from None

    job.progress.validations = False
    stale = updated = trained(periods.first, None, first)
    outcomes = stale.manifest.outcomes
    names, results, waiting, unlearned = [o.name for o in outcomes], [], [], 0
    whole, lists = OutcomeMetrics(outcomes, names), Numbering()
    for number in periods.later:
        metrics, start = OutcomeMetrics(outcomes, names), periods.start(number)
        with on([number], updated) as part:
            for rows in _scored(part.log, updated, stale, lists):
                metrics.add(rows)
                whole.add(rows)
                unlearned += len(rows.labels)
            skipped += part.log.skipped
        results.append({"start": start, **_sides(metrics)})
        job.progress.say(f"scored {start}, period {len(results):,} of {len(periods.later):,}")
        waiting.append(number)
        if unlearned >= LEAST_ROWS and number != periods.later[-1]:
            try:
                updated = trained(waiting, updated, f"the period from {start}")
            except RefusedUpdateError as error:
                warn(f"{str(error).splitlines()[0]} The backtest goes on as with --accept-changes.")
                updated = trained(waiting, updated, f"the period from {start}", accept=True)
            waiting, unlearned = [], 0
    if updated is stale:
        warn(
            "No period was scored after an update, so the two models are the same. "
            "Give a longer log, or a shorter --every."
        )
    if skipped:
        warn(f"Invalid rows left out of the backtest's metrics (data.bad_rows): {skipped:,}.")
    return {"time": time, "trained_rows": stale.manifest.rows, **_sides(whole), "periods": results}


def _noticed(job: Job) -> str:
    config, names = job.config, job.log.candidates()
    sample = scan(job.log, names, config.training.seed).sample()
    decisions = decide(sample, names, config.features, config.data)
    if (clock := noticed(sample, decisions, config.data)).name is None:
        raise DeepcrossError(
            "A backtest needs the time of each row.\nName its column with --set data.time=COL."
        )
    job.progress.say(str(clock.note))
    return clock.name


def _scored(
    log: Log, updated: TorchScorer, stale: TorchScorer, lists: Numbering
) -> Iterator[Scored]:
    """Invalid rows are skipped or refused, as in training."""

    def read(batch: Batch) -> Scored:
        labels, impressions = observed(updated.manifest.outcomes, batch, log.settings)
        ours, theirs = (model.score(batch).predictions for model in (updated, stale))
        return Scored(labels, ours, log.weights(batch), impressions, baseline=theirs)

    for batch, _, rows in log.rows("scoring", updated.columns, read, updated.manifest.events):
        yield rows._replace(groups=lists(values.ids(batch, stale.group))) if stale.group else rows


def _sides(metrics: OutcomeMetrics) -> dict[str, Any]:
    """Each model's metrics as `evaluate` gives them, and the first's less the second's."""
    each = metrics.result()["outcomes"]
    sides: dict[str, Any] = {"updated": {}, "stale": {}, "comparison": {}}
    for name, result in each.items():
        sides["stale"][name] = result.pop("baseline")
        sides["comparison"][name] = result.pop("comparison")
        sides["updated"][name] = result
    sides = {side: with_first(found) for side, found in sides.items()}
    return {"rows": sides["updated"]["rows"], **sides}
