"""Training a recommender. `train` reads from top to bottom."""

import copy
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross.data.source import Data, Passes, Source
from deepcross.data.tables import load_tables
from deepcross.errors import DeepcrossError, RefusedUpdateError, warn
from deepcross.prepare.provenance import new_files
from deepcross.retrieval import examine
from deepcross.retrieval.candidates import SIMPLE
from deepcross.retrieval.catalogue import Catalogue
from deepcross.retrieval.history import grown
from deepcross.retrieval.log import Codes, EventLog, Reader, digest_of, together
from deepcross.retrieval.measure import Truth, measure
from deepcross.retrieval.ranker import LEAST_CHOSEN, Callbacks, fit_ranker, too_few
from deepcross.retrieval.recommender import Recommender, check_tables, recommender_in, spec_in
from deepcross.retrieval.replay import MOST_VALID, Replay, folded, weights_before
from deepcross.retrieval.saved import SavedItems
from deepcross.retrieval.spec import Spec
from deepcross.runtime.progress import Progress
from deepcross.settings.config import Config
from deepcross.trained import files
from deepcross.trained.scorer import TorchScorer
from deepcross.training.update_checks import REMEDY


def train(
    data: Data,
    valid: Data | None,
    config: Config,
    out: Path | None,
    callbacks: Callbacks,
    progress: Progress,
    parent: TorchScorer | None = None,
    accept_changes: bool = False,
) -> TorchScorer:
    """A new recommender's ranker, with all else attached, or an update of a `parent`."""
    settings, random = config.data, np.random.default_rng(config.training.seed)
    tables = load_tables(settings) or (parent.joins.tables if parent else [])
    expect = [*filter(None, [settings.user, settings.item, settings.time])]
    data = new_files(data, parent.manifest.digests) if parent else data
    scratch = Path(config.training.scratch) if config.training.scratch else None
    passes = Passes(again=True, scratch=scratch, hashed=True)
    source = Source(data, settings, expect=expect, passes=passes, saved=bool(parent))
    if parent:
        check_tables(parent, tables)
        spec = Spec.model_validate(spec_in(parent).model_dump() | {"settings": config.saved()})
    else:
        spec = examine.examined(source, config, tables, progress.say)
    reader = Reader(spec)
    later = None if valid is None else reader.source(valid, settings)
    paths = [path for each in (source, later) if each for path in each.paths]
    past, others = reader.past(settings, but=paths)
    if parent and past is None:
        past, others = (log := recommender_in(parent).log).rows(), [*log.paths]
    paths += others
    if out:
        joined = (path for table in tables for path in table.paths)
        files.check_target(out, [*paths, *joined], parent.manifest if parent else None)
    rows, held = reader.read(source, settings), reader.read(later, settings) if later else None
    digest = digest_of(rows)
    if parent and digest in parent.manifest.digests:
        raise DeepcrossError("The model has already learned these rows.\nGive only new ones.")
    if past is not None and not parent:  # Any later events may be the test's.
        earlier = past["time"].to_numpy() < rows["time"].to_numpy().min(initial=np.inf)
        rows, past = pa.concat_tables([past.filter(earlier), rows]), None
    if len(rows) < (1 if parent else 2 * LEAST_CHOSEN):
        raise too_few(f"{source.name} has {len(rows):,} events", spec)

    log = EventLog(spec, Codes())
    catalogue = Catalogue(spec, tables, log.items)
    events = log.coded(together(past, rows))
    spec = spec if parent else examine.with_time_scale(spec, events, progress.say)
    events, cuts = folded(events, spec, random)
    if spec.signals and not parent:
        weights = weights_before(cuts[0], events, log)
        spec = examine.weighted(spec, rows, events, weights, cuts[0], progress.say)
        rows, held = Reader(spec).weighted(rows), held and Reader(spec).weighted(held)
        events = replace(events, weight=rows["weight"].to_numpy())
    log, events = log.emptied(spec), events.in_order()
    validating = None if held is None else log.coded(held)
    if validating is not None and not spec.time:
        validating.time[:] = events.time[-1] + 1
    seen = events if validating is None else events + validating
    log.history.add(seen)

    replay = Replay(log, catalogue, events, validating, cuts, random)
    ranker = fit_ranker(replay, spec, config, tables, callbacks, progress, parent)
    _validate(Recommender(ranker, log, replay.retriever, catalogue), replay, parent, accept_changes)

    events, manifest = seen if config.training.learn_valid else events, ranker.manifest
    manifest.recommender = spec.model_dump() | {"events": len(events)}
    manifest.digests = [*(parent.manifest.digests if parent else ()), digest]
    manifest.digests += [file.digest() for file in source.files]
    manifest.until = float(np.quantile(events.time, 0.999)) if spec.time else 0
    counts = np.bincount(events.item, minlength=len(log.items))
    listed = grown(catalogue.allowed(), len(counts))[: len(counts)]
    weights = weights_before(np.inf, events, log)
    saved = SavedItems(log.items.ids, counts, listed, weights, replay.retriever.alike)
    del log, replay, events, seen, catalogue  # A large log must not be in memory twice.
    ranker.recommender = Recommender.of(ranker, together(past, rows, held), paths, saved)
    ranker.items = replace(saved, alike=ranker.recommender.retriever.alike).table()
    parts = ranker.digest(), *manifest.digests, *(table.digest() for table in tables)
    manifest.model_id = hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
    return ranker


def _validate(
    recommender: Recommender, replay: Replay, parent: TorchScorer | None, accepted: bool
) -> None:
    """On whole lists, by item weights that had not seen them. A parent ranks the same lists."""
    ask, manifest, before = recommender.ask(), recommender.scorer.manifest, None
    if not (truth := Truth.of(recommender.log, replay.held, ask.repeats)).queries:
        ask, truth = recommender.ask(repeats=True), Truth.of(recommender.log, replay.held, True)
    truth = truth.sampled(MOST_VALID, np.random.default_rng(0))
    if parent:
        parent = copy.copy(parent)
        parent.joins = recommender.scorer.joins
        _, before = measure(replace(recommender, scorer=parent), truth, ask)
    valid = manifest.valid = measure(recommender, truth, ask, before)[0]
    if valid["worse"]:
        other = "baseline" if parent else max(SIMPLE, key=lambda name: valid[name]["ndcg"])
        fact = (
            f"In validation the model's NDCG is {valid['ndcg']:.4f}, which is worse than the "
            f"{valid[other]['ndcg']:.4f} of {'its parent' if parent else f'the {other} items'}."
        )
        if parent and not accepted:
            raise RefusedUpdateError(
                f"{fact} Nothing was saved.\nTo save it all the same, {REMEDY}."
            )
        manifest.warnings.append(fact)
        warn(fact)
