"""One job, from a raw log to a saved model. `train` is the place to start reading."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deepcross.errors import DivergedError, RefusedUpdateError, warn
from deepcross.features.encoder import Encoder
from deepcross.prepare.encoding import EncodedLog, fit_encoder, write_shards
from deepcross.prepare.examples import Examples, fit_stages, plan_stages
from deepcross.prepare.findings.blanks import resolve_blanks
from deepcross.prepare.findings.examine import examine
from deepcross.prepare.findings.holdout import choose_split
from deepcross.prepare.findings.lists import list_seconds, with_kinds
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.plan import TrainingPlan
from deepcross.prepare.provenance import Digest, digests, refuse_old, refuse_repeats, with_rows
from deepcross.prepare.scan import VALID_ROWS, Survey, scan
from deepcross.prepare.shards import SAMPLED
from deepcross.settings.config import check_outcomes
from deepcross.training.checkpoints import Checkpoints, OutdatedCheckpointError
from deepcross.training.setup import Job, check_target

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer
    from deepcross.training.loop import Callback


def train(
    job: Job,
    out: Path | None,
    resume: bool,
    callbacks: Sequence["Callback"],
    accept_changes: bool = False,
) -> "TorchScorer | None":
    """Fit a model, with checkpoints beside `out`, and save it there. Only the leader gets it."""
    check_target(job, out)
    surveys = surveyed(job)
    files, learned = digests(job.log), job.parent.manifest.digests if job.parent else []
    refuse_old(files, learned)
    checkpoints = _checkpoints(job, files, out)
    start = checkpoints.latest() if resume else None

    log = encode(job, surveys)
    files = with_rows(job.log, files, log.fingerprints)
    if job.valid and log.learns_valid and not log.plan.split.rows:
        files += with_rows(job.valid, digests(job.valid), log.fingerprints)
    job.machine.claim()
    from deepcross.trained import folder  # Only now is torch needed.
    from deepcross.training.fitting import fit
    from deepcross.training.update_checks import UpdateChecks

    review = None
    # A recommender's rows are candidates that are drawn anew, so it makes its own checks.
    if job.parent and not job.parent.manifest.recommender:
        refuse_old(log.fingerprints, learned)
        refuse_repeats(files)
        checks = UpdateChecks(job, job.parent, log, accept_changes)
        checks.check_rows(surveys[0], None if log.plan.split.rows else surveys[1])
        review = checks.check_result
    examples = examples_of(job, log)
    checkpoints.plan = examples.plan.saved()
    while True:
        if start is None:
            checkpoints.clear()
        try:
            trained = fit(job, examples, files, checkpoints, start, callbacks, review)
            break
        except OutdatedCheckpointError as outdated:
            start = None
            if job.process_group.leads:
                warn(f"{outdated} Training starts again from the log.")
        except (DivergedError, RefusedUpdateError):
            checkpoints.clear()  # Resuming would only meet the same error.
            raise
    warn_of_result(job, trained)
    with job.process_group.together():
        if trained and out:
            folder.save(trained, out)
    checkpoints.clear()
    return trained


def warn_of_result(job: Job, trained: "TorchScorer | None") -> None:
    """Give the warnings that only training could show."""
    for message in trained.manifest.warnings[len(job.log.warnings) :] if trained else ():
        warn(message)


def surveyed(job: Job) -> tuple[Survey, Survey | None]:
    """The first pass over each log, which also hashes it."""
    seed, names = job.config.training.seed, job.log.candidates()
    names = [name for name in names if not job.parent or name in job.parent.columns]
    job.machine.prepare()
    survey = scan(job.log, names, seed, SAMPLED if job.parent else None)
    if not job.valid:
        return survey, None
    shared = set(job.valid.source.columns)
    return survey, scan(job.valid, [name for name in names if name in shared], seed, VALID_ROWS)


def planned(job: Job, survey: Survey, valid: Survey | None) -> TrainingPlan:
    """Decide the outcomes, the columns, the time and the split. An update keeps its parent's."""
    config, weights = job.config, [s.weight / s.impressions for s in (survey, valid) if s]
    if job.parent:
        before, time = job.parent.manifest, config.data.time
        stages, known = job.parent.pipeline.specs(), job.parent.pipeline.columns.by_name
        train = Sample.of(survey, before.outcomes, time)
        given = Sample.of(valid, before.outcomes, time) if valid else None
        outcomes = resolve_blanks(train)
        split, warnings = choose_split(train, given, [*known.values()], survey.seed, before.until)
        job.log.warn(*warnings)
        return TrainingPlan(outcomes, config.features, stages, time, split, weights, before.events)
    job.progress.begin("examining the columns")
    found = examine(job.log, survey, config.recipe, matches=config.model.matches, valid=valid)
    check_outcomes(with_kinds(config.data, found.outcomes), config.training.keep_negatives)
    job.log.warn(*found.warnings)
    for note in found.notes:
        job.progress.say(note)
    columns = [decision.column for decision in found.decisions]
    features = {c.name: c.settings.model_dump(exclude_none=True) for c in columns}
    time, events = found.clock.name, found.events.spec
    plan = TrainingPlan(found.outcomes, features, found.specs, time, found.split, weights, events)
    return replace(plan, leaks=found.leaks, list_seconds=list_seconds(job.log, time))


def encode(job: Job, surveys: tuple[Survey, Survey | None]) -> EncodedLog:
    """Plan the encoding, fill the vocabularies, and write the log's rows to shards."""
    plan, parent = planned(job, *surveys), job.parent
    encoder = parent.pipeline.encoder if parent else Encoder.unfitted(plan.stages)
    generation = parent.manifest.generation + 1 if parent else 0
    valid = None if plan.split.rows else job.valid  # It may only repeat the training rows.
    last = valid if job.config.training.learn_valid else None
    plan, encoder = fit_encoder(job.log, last, plan, encoder, generation)
    folder = job.scratch / "log"
    before = parent.manifest if parent else None
    return write_shards(
        job.log, valid, plan, encoder, folder, learn_valid=bool(last), parent=before
    )


def examples_of(job: Job, log: EncodedLog, last_pass: bool = True) -> Examples:
    """Complete the plan for the job's model, and fit the later stages by it."""
    job.machine.claim()
    job.progress.begin("counting outcomes")
    plan, notes = plan_stages(log, job.config, job.parent, job.process_group)
    for note in notes:
        job.progress.say(note)
    return fit_stages(log, plan, job.parent, job.process_group, job.scratch / "examples", last_pass)


def _checkpoints(job: Job, files: list[Digest], out: Path | None) -> Checkpoints:
    named = {
        f"{kind} input {number}": f"{name} (SHA-256 {value[:16]})"
        for kind, found in (
            ("training", files),
            ("validation", digests(job.valid) if job.valid else []),
        )
        for number, (name, value) in enumerate(found, 1)
    }
    identity = {
        "the parent model": job.parent and job.parent.manifest.model_id,
        **named,
        **{f"the table for {t.key}": t.digest()[:16] for t in job.log.source.tables},
        **{f"the events {name}": table.digest() for name, table in job.log.events.given.items()},
        **job.config.saved(),
    }
    place = out.with_name(f"{out.name}.checkpoint") if out else job.scratch / "checkpoint"
    return Checkpoints(place, identity, job.process_group)
