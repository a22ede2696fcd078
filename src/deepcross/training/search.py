"""Many models on one encoding of a log: a search for settings, and a comparison."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.estimates import Z_95
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.examples import Examples
from deepcross.prepare.provenance import Digest, digests, with_rows
from deepcross.settings.config import Config
from deepcross.settings.models import ModelSettings
from deepcross.training.calibration import shifted
from deepcross.training.checkpoints import Checkpoints
from deepcross.training.job import encode, examples_of, surveyed, warn_of_result
from deepcross.training.setup import Job

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer
    from deepcross.training.loop import Callback

RANGES = {
    "training.learning_rate": (3e-4, 1e-2),
    "training.embedding_learning_rate": (5e-3, 0.2),
    "training.embedding_l2": (3.0, 1000.0),
}
CHOICES: dict[str, list[Any]] = {
    "model.embedding_dim": [4, 8, 16, 32],
    "model.dropout": [0.0, 0.1, 0.2, 0.3, 0.4],
    "model.cross_layers": [1, 2, 3, 4],
    "model.hidden": ["128,64", "256,128", "512,256", "256,256,256"],
}
COMPARED = ("auc", "ndcg", "mrr", "log_loss", "rmse", "mae", "loss", "outcomes")


def tune(job: Job, minutes: float, started: float) -> TorchScorer:
    """The best model by validation loss. The first trial is the given settings, run in full."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    config, deadline = job.config, started + 60 * minutes
    log = encode(job, surveyed(job))
    examples = examples_of(job, log)
    from deepcross.training.validation import loss_in  # Only now is torch needed.

    files = with_rows(job.log, digests(job.log), log.fingerprints)
    best = _trial(job, examples, files)
    curve = dict(enumerate(map(loss_in, best.manifest.history)))
    job.progress.say(f"trial 0 (as given): loss {loss_in(best.manifest.valid):.4f}")
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=config.training.seed, n_startup_trials=4),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2),
    )

    def objective(trial: optuna.Trial) -> float:
        nonlocal best

        def report(metrics: dict[str, Any]) -> None:
            trial.report(loss_in(metrics), next(counter))
            if trial.should_prune() or time.monotonic() > deadline:
                raise optuna.TrialPruned

        counter = itertools.count()
        trained = _trial(replace(job, config=_suggested(config, trial)), examples, files, [report])
        loss = loss_in(trained.manifest.valid)
        better = loss < loss_in(best.manifest.valid)
        best = trained if better else best
        job.progress.say(f"trial {trial.number}: loss {loss:.4f}{'  best' if better else ''}")
        return loss

    # The first trial sets the bar for pruning.
    study.add_trial(
        optuna.trial.create_trial(value=loss_in(best.manifest.valid), intermediate_values=curve)
    )
    if (seconds := deadline - time.monotonic()) > 0:
        # Settings under which the loss stops being finite fail their trial, not the search.
        study.optimize(objective, timeout=seconds, catch=DeepcrossError)
    warn_of_result(job, best)
    return best


def _trial(
    job: Job, examples: Examples, files: list[Digest], callbacks: Sequence[Callback] = ()
) -> TorchScorer:
    """One of several models, whose checkpoints replace those of the one before."""
    if job.process_group.size > 1:
        raise DeepcrossError("tune and compare run in one process.\nStart them without torchrun.")
    from deepcross.training.fitting import fit

    checkpoints = Checkpoints(job.scratch / "checkpoint", {}, job.process_group)
    job.progress.validations = False
    return cast("TorchScorer", fit(job, examples, files, checkpoints, None, callbacks))


def _suggested(config: Config, trial: Any) -> Config:
    """`config` with new values for the settings that it has and that the user left open."""
    sections = {"model": config.model, "training": config.training}
    values = {name: section.model_dump(exclude_unset=True) for name, section in sections.items()}
    for path in [*RANGES, *CHOICES]:
        name, key = path.split(".")
        if key in type(sections[name]).model_fields and key not in values[name]:
            values[name][key] = (
                trial.suggest_float(path, *RANGES[path], log=True)
                if path in RANGES
                else trial.suggest_categorical(path, CHOICES[path])
            )
    return replace(
        config,
        model=config.model.parse(values["model"], "model"),
        training=config.training.parse(values["training"], "training"),
    )


def compare(job: Job, models: Sequence[ModelSettings]) -> list[dict[str, Any]]:
    """Each model's validation metrics, best first, and whether it is `worse` beyond noise."""
    results, each, logs = list[dict[str, Any]](), {}, dict[int | None, EncodedLog]()
    surveys = surveyed(job)
    job.machine.claim()
    from deepcross.training.objective import excess_losses  # Only now is torch needed.
    from deepcross.training.validation import loss_in, standard_errors

    for settings in models:
        job = replace(job, config=replace(job.config, model=settings, recipe=settings.recipe()))
        # Models share an encoding if the same ids earn an embedding row in them.
        if (rule := job.config.recipe.rows_per_count) not in logs:
            logs[rule] = encode(replace(job, scratch=job.scratch / f"encoding-{rule}"), surveys)
        started, log = time.monotonic(), logs[rule]
        examples = examples_of(job, log, last_pass=False)
        trained = _trial(job, examples, [])
        valid, seconds = trained.manifest.valid, time.monotonic() - started
        metrics = {key: valid[key] for key in COMPARED if key in valid} | {"seconds": seconds}
        results.append({"model": settings.name, **metrics, "parameters": trained.parameters})
        job.progress.say(f"{settings.name}: loss {loss_in(valid):.4f}")
        logits = np.concatenate([trained.logits(rows.encoded, rows.starts) for rows in log.valid])
        # The model is calibrated for rows to come, and these are rows of the log.
        outcomes = shifted(trained.manifest.outcomes, -np.array(examples.shifts(job.config)))
        metadata = np.concatenate([rows.metadata for rows in log.valid])
        each[settings.name] = excess_losses(outcomes, logits, metadata).sum(axis=1)
    results.sort(key=loss_in)
    results[0]["worse"] = None
    for result in results[1:]:
        result["worse"] = standard_errors(each[result["model"]] - each[results[0]["model"]]) > Z_95
    return results
