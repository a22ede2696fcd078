"""The training loop: step, validate, keep the best, and stop when it no longer improves."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from deepcross.errors import DivergedError
from deepcross.features.layout import InputLayout
from deepcross.features.stages.counts import logit
from deepcross.prepare.examples import Examples
from deepcross.prepare.shards import Rows, Shards
from deepcross.runtime.progress import Progress
from deepcross.scoring.outcomes import Outcome
from deepcross.training.batches import batches, shuffled
from deepcross.training.calibration import with_same_total
from deepcross.training.checkpoints import Checkpoints
from deepcross.training.learner import Learner
from deepcross.training.staging import Staged, staged
from deepcross.training.validation import (
    for_trackers,
    loss_in,
    metrics_of,
    recalibrated,
    unchecked,
    unlearned,
)

Callback = Callable[[dict[str, Any]], object]
Review = Callable[[Shards, Sequence[Outcome], np.ndarray, np.ndarray], list[str]]
"""Takes the validation rows, outcomes, logits and metadata of the best step. Gives warnings."""

MOST_EPOCHS = 100
CHECKPOINT_SECONDS = 300
VALIDATION_BATCH = 2048
PROGRESS = 2e-4
"""Early stopping waits anew only once the loss has fallen by this share. Less is still kept."""
FLAT, EASED = 0.005, 0.03
"""A loss within this share of the best earns a second try, with this share of the decay."""


@dataclass
class Record:
    """The loop's state, which checkpoints save beside the weights."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_step: int = 0
    valid: dict[str, Any] | None = None
    """The metrics of the best step, after its calibration."""
    calibration: list[Any] = field(default_factory=list)
    """The slope and the intercept of each outcome at the best step."""
    stale: int = 0
    """Validations since the loss fell to `level`. A second try starts it below zero."""
    level: float | None = None
    eased: bool = False
    """Whether the second try has begun."""
    warnings: list[str] = field(default_factory=list)
    """Of the best step."""


@dataclass
class Loop:
    """Trains one learner. `run` leaves it with the best weights, and gives the record."""

    examples: Examples
    layout: InputLayout
    learner: Learner
    checkpoints: Checkpoints
    progress: Progress
    callbacks: Sequence[Callback]
    record: Record = field(default_factory=Record)

    def run(self, resume_from: int | None, review: Review | None) -> Record:
        learner, hparams = self.learner, self.learner.hparams
        settings = hparams.settings
        _, rows, steps = self._size(self.examples.train)
        if resume_from is not None:
            self._resume(resume_from, steps)
        # Validate up to 8 times an epoch, with at least 50 steps between two validations, and
        # with at least three rows trained on for each row validated.
        affordable = rows // (3 * learner.process_group.total(self.examples.valid.rows))
        checks = 1 if settings.epochs else max(1, min(8, affordable, steps // 50))
        validations = {steps * (check + 1) // checks % steps for check in range(checks)}
        self._saved_at, self._timed = time.monotonic(), (time.monotonic(), int(learner.steps))

        while (
            learner.steps < (settings.epochs or MOST_EPOCHS) * steps
            and self.record.stale < hparams.patience
        ):
            epoch, skip = divmod(int(learner.steps), steps)
            for step in self._pass(f"epoch {epoch + 1}", self.examples.train, epoch, skip):
                improved = step % steps in validations and self._validate(step, steps, rows)
                if improved or step % steps == 0 or self._overdue(step):
                    self._save(step)
                if self.record.stale == hparams.patience:
                    break

        if self.record.best_step != learner.steps:
            self.checkpoints.restore(self.record.best_step, learner.state())
        if review:
            self.record.warnings += review(self.examples.valid, self.outcomes(), *self._logits())
        if self.examples.last:
            self._last_pass(self.examples.last)
        return self.record

    def _resume(self, step: int, steps: int) -> None:
        """Restore a checkpoint, unless it was trained on differently prepared rows."""
        checkpoints, state = self.checkpoints, self.learner.state()
        checkpoints.check_fits(step, state)
        record = self.record = Record(**checkpoints.restore(step, state))
        if checkpoints.earlier_release:
            # Its plan is not known in full, so its best weights must reproduce their validation.
            epochs = [round(past["step"] / steps, 3) == past["epoch"] for past in record.history]
            checkpoints.require(any(epochs) and all(epochs), "the steps of an epoch")
            checkpoints.restore(record.best_step, state)
            now = metrics_of(self.outcomes(), *self._logits())
            same = math.isclose(loss_in(now), loss_in(record.valid or now), rel_tol=2e-5)
            checkpoints.require(same, "the validation rows or their features")
            checkpoints.restore(step, state)
        self.progress.say(f"resuming from step {step:,}")

    def outcomes(self) -> list[Outcome]:
        """With the calibration of the best step."""
        pairs = zip(self.examples.plan.outcomes, self.record.calibration, strict=True)
        return [replace(outcome, calibration=pair) for outcome, pair in pairs]

    def _last_pass(self, held_out: Shards) -> None:
        """Train once on the held-out rows. Validation is over, and they may be the newest rows."""
        before, metadata = self._logits()
        for _ in self._pass("held-out rows", held_out, MOST_EPOCHS):
            pass
        # The calibration was fitted to these rows, so keep their predicted positives.
        after, _ = self._logits(self.examples.grown)
        self.record.calibration = [
            with_same_total(pair, before[:, k], after[:, k], metadata["sample_weight"][:, k])
            for k, pair in enumerate(self.record.calibration)
        ]

    def _size(self, shards: Shards) -> tuple[int, int, int]:
        """Of one pass: this process's rows, all processes' rows, and the steps."""
        hparams = self.learner.hparams
        mine = int(shards.kept(hparams.settings.keep_negatives).sum())
        rows = self.learner.process_group.total(mine)
        return mine, rows, math.ceil(rows / hparams.batch_size)

    def _pass(self, name: str, shards: Shards, epoch: int, skip: int = 0) -> Iterator[int]:
        """Train on `shards` once, yielding the number of steps after each."""
        learner, settings = self.learner, self.learner.hparams.settings
        own, rows, steps = self._size(shards)
        self.progress.begin(name, rows - rows * skip // steps)
        random = np.random.default_rng([settings.seed, learner.process_group.rank, epoch])
        pieces = shuffled(shards, settings.keep_negatives, random)
        mine = batches(pieces, own, steps, self.examples.pipeline)
        for batch in self._staged(islice(mine, skip, None)):
            learner.step(batch, EASED if self.record.eased else 1.0)
            self.progress.advance(rows / steps)
            yield int(learner.steps)

    def _staged(self, rows: Iterator[Rows]) -> Iterator[Staged]:
        return staged(rows, self.layout, self.learner.device, self.learner.hparams.compiled)

    def _validate(self, step: int, steps: int, rows: int) -> bool:
        """Record the metrics of this step, and say whether it is the one to keep."""
        record, hparams, process_group = (
            self.record,
            self.learner.hparams,
            self.learner.process_group,
        )
        loss, weight = process_group.total(self.learner.loss.cpu().numpy()).tolist()
        seconds = time.monotonic() - self._timed[0]
        self.learner.loss.zero_()
        logits, metadata = self._logits()
        if not (np.isfinite(logits).all() and math.isfinite(loss)):
            raise DivergedError(
                f"The loss stopped being finite by step {step:,}.\n"
                "Lower training.learning_rate, or set training.clip_norm."
            )
        # Training on only a share of the negatives raised the odds by a known factor.
        offset = math.log(hparams.settings.keep_negatives)
        outcomes = recalibrated(self.examples.plan.outcomes, logits, metadata, offset)
        valid = metrics_of(outcomes, logits, metadata)
        best = loss_in(record.valid) if record.valid else math.inf
        noise = hparams.least_gain / max(float(metadata["impressions"].sum()), 1)
        better = loss_in(valid) < best * (1 - 2e-5) - noise
        # When the user sets the number of epochs, the last weights are kept, better or not.
        exact = bool(hparams.settings.epochs)
        if keep := better or exact:
            record.best_step, record.valid = step, valid
            record.calibration = [outcome.calibration for outcome in outcomes]
            priors = logit(np.array(self.examples.pipeline.priors))
            record.warnings = unchecked(outcomes, metadata)
            record.warnings += unlearned(outcomes, priors, logits, metadata)
        if exact or (better and loss_in(valid) < (record.level or math.inf) * (1 - PROGRESS)):
            record.stale, record.level = min(record.stale + 1, 0), loss_in(valid)
        else:
            record.stale += 1
            self._adjust_patience(loss_in(valid) / max(best, 1e-30) - 1)
        metrics = {
            "epoch": round(step / steps, 3),
            "step": step,
            "train_log_loss": loss / (weight or 1),
            **valid,
            "rows_per_second": (step - self._timed[1]) * rows / steps / seconds,
        }
        record.history.append(metrics)
        self.progress.validated(metrics, better and not exact)
        for callback in self.callbacks if process_group.leads else ():
            callback(for_trackers(metrics))
        self._timed = time.monotonic(), step
        return keep

    def _adjust_patience(self, excess: float) -> None:
        """Adjust the remaining patience. `excess` is the loss's share above the best so far."""
        record, hparams = self.record, self.learner.hparams
        if record.stale >= max(hparams.patience / 2, 2) and excess > hparams.clearly_worse:
            record.stale = hparams.patience
        # Two columns may matter only together. Decay then holds both embeddings at zero, where
        # their cross has no gradient. A loss that stays flat shows that less decay is safe.
        stalled = record.stale == hparams.patience and excess < FLAT
        if stalled and hparams.second_try and not record.eased:
            record.stale, record.eased = -hparams.patience, True

    def _logits(self, valid: Shards | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The logits and metadata of all processes' validation rows, without padding rows."""
        learner, valid = self.learner, valid or self.examples.valid
        steps = math.ceil(max(learner.process_group.gather(valid.rows)) / VALIDATION_BATCH)
        ready = self._staged(batches(iter(valid), valid.rows, steps, self.examples.pipeline))
        outputs, parts = zip(*((learner.logits(b), b.metadata) for b in ready), strict=True)
        mine = torch.cat(outputs).cpu().numpy(), np.concatenate(parts)
        everyone = learner.process_group.gather(mine)
        logits, metadata = map(np.concatenate, zip(*everyone, strict=True))
        return logits[metadata["fold"] >= 0], metadata[metadata["fold"] >= 0]

    def _overdue(self, step: int) -> bool:
        late = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        return step % 32 == 0 and any(self.learner.process_group.gather(late))

    def _save(self, step: int) -> None:
        started = time.monotonic()
        self.checkpoints.save(
            step, self.learner.state(), asdict(self.record), self.record.best_step
        )
        self._saved_at = time.monotonic()
        self._timed = self._timed[0] + self._saved_at - started, self._timed[1]
