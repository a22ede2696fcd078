"""The `rank` command: each context's best candidates. Only the candidates are held in memory."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.joined import Joined
from deepcross.data.source import Data, time_remedy
from deepcross.data.spelling import plain
from deepcross.derive.events import Keys
from deepcross.errors import DeepcrossError, also_listed, warn
from deepcross.runtime.threads import mapped
from deepcross.scoring.drift import Watch
from deepcross.scoring.plan import Plan, opened, refuse_shared
from deepcross.scoring.predict import EAGER
from deepcross.scoring.rank import Ranking, catalogue_watch, spelt_as
from deepcross.scoring.scorer import Scorer, Scores, Shared, as_trained
from deepcross.scoring.writers import kept_beside, write_tables

RESULTS = pa.schema([("rank", pa.int64()), ("score", pa.float32())])
PAIRS = 8192
"""About how many pairs of a context and a candidate are scored at once."""
WRITTEN = 1 << 15
"""About how many rows of results are written at once."""


def write_ranks(
    scorer: Scorer,
    contexts: Data,
    candidates: Data,
    ranking: Ranking,
    out: str | None,
    keep: Sequence[str],
) -> int:
    """Write to a file, or else to standard output. Gives the number of rows."""
    keep = kept_beside(keep, RESULTS)
    # `--keep USER` names the column that the model spells `user`.
    kept = {name: spelt_as(scorer, name) for name in keep}
    plan = Plan(scorer, ranking=True)  # Its context has only the constants.
    wanted = list(dict.fromkeys([*plan.columns, *ranking.also, *kept.values()]))
    sources = [opened(scorer, data, [], wanted, EAGER) for data in (contexts, candidates)]
    of_contexts, of_candidates = _columns_by_side(scorer, wanted, *sources)
    if set(of_candidates).isdisjoint(kept.values()):
        warn(
            "No column of the output says which candidate a row is. "
            f"Name one of {sources[1].name} with --keep."
        )
    sides = (
        (Side.of(plan, ranking, batch) for batch in batches)
        for batches in (
            sources[0].batches(of_contexts),
            plan.in_lists(sources[1].batches(of_candidates)),
        )
    )
    tables = _ranked(plan, ranking, next(sides), next(sides), kept, sources[1].name)
    paths = [path for source in sources for path in source.inputs]
    return write_tables(tables, keep, RESULTS, out, paths)


class Side(NamedTuple):
    """A batch of contexts or of candidates, with what is precomputed from it alone."""

    batch: Batch
    prepared: Any
    bids: np.ndarray
    keys: Keys
    """What event features read of it."""

    @classmethod
    def of(cls, plan: Plan, ranking: Ranking, batch: Batch) -> "Side":
        scorer = plan.scorer
        with as_trained():
            names = [name for name in plan.columns if name in scorer.by_name]
            prepared = scorer.prepare(_only(batch, names), len(batch))
            keys = scorer.events.keys(batch, batch.columns) if scorer.events else {}
        bids = ranking.bids(batch) if ranking.times in batch.columns else np.ones(len(batch))
        return cls(batch, prepared, bids, keys)


def _pairs(plan: Plan, starts: np.ndarray, *sides: tuple[Side, np.ndarray]) -> Scores:
    """Score pairs of rows, given as indices into each side. A single index is broadcast to all."""
    count = max(len(picks) for _, picks in sides)
    keys = {name: each[picks] for side, picks in sides for name, each in side.keys.items()}
    shared = [*plan.shared, *(Shared(side.prepared, picks) for side, picks in sides)]
    return plan.scorer.combine(plan.event_features(keys, count), shared, count, starts)


def _ranked(
    plan: Plan,
    ranking: Ranking,
    contexts: Iterator[Side],
    candidates: Iterator[Side],
    keep: dict[str, str],
    origin: str,
) -> Iterator[pa.Table]:
    if not (catalogue := list(candidates)):
        raise DeepcrossError(f"{origin} has no rows.\nGive the candidates to rank.")
    size = sum(len(s.batch) for s in catalogue)
    kept = Batch.concat(_only(side.batch, keep.values()) for side in catalogue)
    at_once, top = max(1, PAIRS // size), min(ranking.top, size)

    def best(side: Side, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for part in catalogue:
            context_rows, candidate_rows = (
                np.repeat(rows, len(part.batch)),
                np.tile(np.arange(len(part.batch)), len(rows)),
            )
            picks = (side, context_rows if len(rows) > 1 else rows), (part, candidate_rows)
            starts = np.arange(len(rows)) * len(part.batch)
            predictions, _ = _pairs(plan, starts, *picks)
            blend = ranking.blend(predictions, side.bids[context_rows] * part.bids[candidate_rows])
            parts.append(blend.reshape(len(rows), -1))
        orders, scores = zip(*map(ranking.best, np.hstack(parts)), strict=True)
        return np.concatenate(orders), np.concatenate(scores)

    def watch(side: Side, other: Side, watching: Watch) -> None:
        """Check each row of a side for drift once, paired with the other side's first row."""
        rows = np.arange(len(side.batch))
        ignored = {*plan.from_context, *other.batch.columns}
        watching.add(side.batch, _pairs(plan, rows, (side, rows), (other, rows[:1])), ignored)

    watches = [catalogue_watch(plan.scorer, set()) for _ in range(2)]
    for at, side in enumerate(contexts):
        watch(side, catalogue[0], watches[0])
        for part in () if at else catalogue:
            watch(part, side, watches[1])
        for rows in _slices(np.arange(len(side.batch)), max(at_once, WRITTEN // top)):
            found = mapped(partial(best, side), _slices(rows, at_once))
            order, scores = (np.concatenate(each) for each in zip(*found, strict=True))
            cells = (
                _only(side.batch, keep.values()).take(rows.repeat(top)).columns
                | kept.take(order).columns
            )
            results = [np.tile(np.arange(1, top + 1), len(rows)), scores]
            yield pa.table(
                [*(plain(cells[n]) for n in keep.values()), *results], [*keep, *RESULTS.names]
            )
    for watching in watches:
        watching.warn()


def _slices(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def _only(batch: Batch, names: Iterable[str]) -> Batch:
    return batch.select(name for name in names if name in batch.columns)


def _columns_by_side(
    scorer: Scorer, wanted: Sequence[str], contexts: Joined, candidates: Joined
) -> list[list[str]]:
    """The wanted columns of each side. Each must be on just one."""
    refuse_shared(
        [name for name in wanted if name in contexts.columns and name in candidates.columns],
        [*candidates.steps, *contexts.steps],
        f"the contexts ({contexts.name})",
        f"the candidates ({candidates.name})",
    )
    present = [*contexts.columns, *candidates.columns]
    if absent := [name for name in wanted if name not in present]:
        origin = f"{contexts.name} or {candidates.name}"
        if forgotten := contexts.forgotten(absent, origin):
            raise forgotten
        needed = ", which the model needs" if absent[0] in scorer.inputs else ""
        more = also_listed("Also absent", absent[1:])
        nearest = get_close_matches(absent[0], [name for name in present if name not in wanted], 1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "Add it to one of them."
        if needed and absent[0] != scorer.manifest.data.time:
            hint += (
                "\nIf it is known only after the event, train again with it as a --label, "
                "or ignored."
            )
        more += time_remedy(scorer.manifest.data, absent)
        raise DeepcrossError(f"There is no column {absent[0]!r} in {origin}{needed}. {hint}{more}")
    return [[name for name in wanted if name in side.columns] for side in (contexts, candidates)]
