"""One job, from a raw log to a saved model. `train` is the place to start reading."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deepcross.errors import DivergedError, warn
from deepcross.features.encoder import Encoder
from deepcross.prepare.encoding import EncodedLog, Scheme, fit_scheme, write_shards
from deepcross.prepare.examples import Examples, fit_stages
from deepcross.prepare.findings.examine import examine
from deepcross.prepare.provenance import (
    Digest,
    digests,
    refuse_old,
    refuse_repeats,
    warn_of_overlap,
    with_rows,
)
from deepcross.prepare.scan import VALID_ROWS, Survey, scan
from deepcross.training.checkpoints import Checkpoints
from deepcross.training.setup import Job, check_target

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer
    from deepcross.training.loop import Callback


def train(
    job: Job, out: Path | None, resume: bool, callbacks: Sequence["Callback"]
) -> "TorchScorer | None":
    """Fit a model, with checkpoints beside `out`, and save it there. Only the leader gets it."""
    check_target(job, out)
    surveys = surveyed(job)
    files, learned = digests(job.log), job.parent.manifest.digests if job.parent else []
    refuse_old(files, learned)
    checkpoints = _checkpoints(job, files, out)
    start = checkpoints.latest() if resume else None
    job = replace(job, config=replace(job.config, recipe=checkpoints.recipe))

    log = encode(job, surveys)
    files = with_rows(job.log, files, log.fingerprints)
    if job.valid and log.learns_valid:
        files += with_rows(job.valid, digests(job.valid), log.fingerprints)
    if job.parent:
        refuse_old(log.fingerprints, learned)
        refuse_repeats(files)
        warn_of_overlap(job.log, log.train, job.parent.manifest.until)
    examples = examples_of(job, log)
    from deepcross.trained import folder  # Only now is torch needed.
    from deepcross.training.fitting import fit

    if start is None:
        checkpoints.clear()
    else:
        job.progress.say(f"resuming from step {start:,}")
    try:
        trained = fit(job, examples, files, checkpoints, start, callbacks)
    except DivergedError:
        checkpoints.clear()  # Resuming would only meet the same fault.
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
    names = [] if job.parent else names
    job.machine.prepare()
    survey = scan(job.log, names, seed)
    if not job.valid:
        return survey, None
    shared = set(job.valid.source.columns)
    return survey, scan(job.valid, [name for name in names if name in shared], seed, VALID_ROWS)


def encode(job: Job, surveys: tuple[Survey, Survey | None] | None = None) -> EncodedLog:
    """Settle the log's columns, its clock and its split, and write its rows to shards."""
    log, config = job.log, job.config
    survey, later = surveys or surveyed(job)
    if job.parent:
        outcomes, features = job.parent.manifest.outcomes, config.features
        encoder, generation = job.parent.pipeline.encoder, job.parent.manifest.generation + 1
        split = survey.split(given=bool(job.valid))
    else:
        job.progress.begin("examining the columns")
        findings = examine(log, survey, config.recipe, matches=config.model.matches, valid=later)
        log.warn(*findings.warnings)
        decided = [decision.column for decision in findings.decisions]
        outcomes, split = findings.outcomes, findings.split
        features = {c.name: c.settings.model_dump(exclude_none=True) for c in decided}
        encoder, generation = Encoder.unfitted(findings.specs), 0
        for note in findings.notes:
            job.progress.say(note)
        for each in filter(None, [log, job.valid]):
            each.order_by(findings.clock.name)
    last = job.valid if config.training.learn_valid else None
    scheme = fit_scheme(log, last, Scheme(encoder, outcomes, features, split), generation)
    return write_shards(log, job.valid, scheme, job.scratch / "log", learn_valid=bool(last))


def examples_of(job: Job, log: EncodedLog, last_pass: bool = True) -> Examples:
    job.machine.claim()
    job.progress.begin("counting clicks")
    folder = job.scratch / "examples"
    examples = fit_stages(log, job.config, job.parent, job.process_group, folder, last_pass)
    for note in examples.notes:
        job.progress.say(note)
    return examples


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
        **job.config.saved(),
    }
    place = out.with_name(f"{out.name}.checkpoint") if out else job.scratch / "checkpoint"
    return Checkpoints(place, identity, job.config.recipe, job.process_group)
