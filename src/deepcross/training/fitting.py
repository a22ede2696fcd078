"""From prepared examples to a trained model. This is the part of a job that needs torch."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from deepcross.data.joined import Joins
from deepcross.features.layout import InputLayout
from deepcross.prepare.events.columns import resolved
from deepcross.prepare.examples import Examples
from deepcross.prepare.findings.lists import with_kinds
from deepcross.prepare.provenance import Digest
from deepcross.runtime.threads import DRAWING
from deepcross.scoring.manifest import Manifest
from deepcross.settings.config import Config
from deepcross.settings.durations import spelt
from deepcross.trained.network import Network
from deepcross.trained.scorer import TorchScorer
from deepcross.trained.stacking import lookups_of
from deepcross.training.calibration import shifted
from deepcross.training.checkpoints import Checkpoints
from deepcross.training.compiled.learner import CompiledLearner, is_compiled
from deepcross.training.hyperparameters import Hyperparameters
from deepcross.training.inherit import inherit_rows
from deepcross.training.learner import Learner
from deepcross.training.loop import Callback, Loop, Review
from deepcross.training.objective import Objective
from deepcross.training.optim.spread import SpreadTable
from deepcross.training.optim.table import new_table
from deepcross.training.setup import Job
from deepcross.training.token_init import initialise_tokens


def fit(
    job: Job,
    examples: Examples,
    files: list[Digest],
    checkpoints: Checkpoints,
    start: int | None,
    callbacks: Sequence[Callback],
    review: Review | None = None,
) -> TorchScorer | None:
    """Build the network and its tables, train them, and put the model together."""
    config, parent, process_group = job.config, job.parent, job.process_group
    log, plan, pipeline = examples.log, examples.plan, examples.pipeline
    device = job.machine.claim()
    if parent:
        layout = InputLayout(pipeline.contents, parent.layout.widths, parent.layout.one_hot)
    else:
        layout = InputLayout.planned(pipeline.contents, config.model.width, len(plan.outcomes))
    rows = process_group.total(examples.train.rows)
    ids = process_group.total(_ids_in(examples, layout))
    checkpoints.device = checkpoints.device or device.type
    fields = len(layout.embedded + layout.histories)
    hparams = Hyperparameters.of(
        config, rows, fields, parent, device=checkpoints.device, ids=ids, small=plan.small
    )
    with DRAWING:
        torch.manual_seed(config.training.seed)
        network = Network(layout, pipeline.priors, config.model, config.recipe, config.custom)
        own = [
            new_table(*s, device, process_group.rank, process_group.size, hparams.compiled)
            for s in layout.shapes
        ]
    if parent:
        network.load_state_dict(parent.network.state_dict())
        inherit_rows(parent, layout, own)
    elif config.model.counting and layout.contents.bags:
        initialise_tokens(layout, examples.train.shared_sample(process_group), own)
    sharded = [
        SpreadTable(table, rows, process_group)
        for table, (rows, _) in zip(own, layout.shapes, strict=True)
    ]
    trainable = sharded if process_group.size > 1 else own
    objective = Objective(plan.outcomes, device)
    kind = CompiledLearner if is_compiled(network, hparams, device, process_group) else Learner
    learner = kind(network, trainable, objective, hparams, device, process_group)
    loop = Loop(examples, layout, learner, checkpoints, job.progress, callbacks)
    with learner.running():
        record = loop.run(start, review)

    finished = [table.finished(float(learner.now)) for table in learner.tables]
    rows += process_group.total(examples.valid.rows) if examples.last else 0
    if not process_group.leads:
        return None
    before = parent.manifest if parent else None
    learned = [value for _, value in files + sorted(log.fingerprints)]
    manifest = Manifest(
        parent_id=before.model_id if before else None,
        generation=before.generation + 1 if before else 0,
        settings=_resolved(config, examples).saved(),
        recipe=config.recipe,
        outcomes=shifted(loop.outcomes(), examples.shifts(config)),
        stages=pipeline.specs(),
        joins=job.log.source.remembered() or (before.joins if before else []),
        events=plan.events,
        widths=layout.widths,
        one_hot=layout.one_hot,
        rows=rows + (before.rows if before else 0),
        anomaly_rates=log.anomaly_rates,
        digests=[*(before.digests if before else ()), *learned],
        until=max(log.until, before.until if before else 0),
        valid=record.valid or {},
        history=record.history,
        warnings=[*job.log.warnings, *record.warnings],
    )
    tables, sums = ([pair[part] for pair in finished] for part in (0, 1))
    trained = TorchScorer(manifest, pipeline, layout, tables, sums, learner.averaged.cpu())
    manifest.model_id = trained.digest()
    trained.joins = Joins(job.log.source.tables, offered=True)
    trained.events = job.log.events.of(plan.events)
    return trained


def _ids_in(examples: Examples, layout: InputLayout) -> float:
    """About how many ids this process looks up in an epoch."""
    if not examples.train.rows:
        return 0
    sample = examples.train.sample(1000)
    lookups, _ = lookups_of(layout, sample.encoded)
    return sum(len(lookup.ids) for lookup in lookups) * examples.train.rows / len(sample)


def _resolved(config: Config, examples: Examples) -> Config:
    """The settings with the inferred ones filled in, for an update or a second training."""
    spec = examples.pipeline.counts.spec
    counting = {
        "half_life": config.model.half_life or (spec["half_life"] and spelt(spec["half_life"])),
        "smoothing": spec["smoothing"] or config.model.smoothing,
    }
    events = resolved(config.data.events, examples.plan.events)
    return replace(
        config,
        data=with_kinds(config.data, examples.plan.outcomes).model_copy(
            update={"time": examples.plan.time, "events": events}
        ),
        features=examples.plan.features,
        model=config.model.model_copy(update=counting),
    )
