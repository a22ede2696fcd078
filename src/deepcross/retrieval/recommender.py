"""A trained recommender with its events and its catalogue: retrieve, rank, and cut to the top."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.joined import JoinPlanner, Step, joined_to, narrowed
from deepcross.data.names import name_key, respell
from deepcross.data.source import Data, Source
from deepcross.data.spelling import plain
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError
from deepcross.features.stages.counts import logit
from deepcross.retrieval.candidates import NONE, SIMPLE, Candidates, Query, Retriever
from deepcross.retrieval.catalogue import Catalogue, ids_of
from deepcross.retrieval.log import Codes, EventLog
from deepcross.retrieval.neighbours import alike_items
from deepcross.retrieval.saved import SavedItems
from deepcross.retrieval.spec import Spec
from deepcross.scoring.rank import checked_top
from deepcross.scoring.scorer import as_trained
from deepcross.settings import DataSettings
from deepcross.settings.events import LOG
from deepcross.trained.scorer import TorchScorer

MOST_TOP, CHUNK = 1000, 256
"""The largest length of a list, and how many lists are scored at once."""


class Ask(NamedTuple):
    """What is asked of each list."""

    top: int
    repeats: bool
    allowed: np.ndarray


@dataclass(eq=False)
class Recommender:
    scorer: TorchScorer
    """The ranker, with the tables that are joined to its rows."""
    log: EventLog
    retriever: Retriever
    catalogue: Catalogue

    @classmethod
    def of(
        cls,
        scorer: TorchScorer,
        rows: pa.Table | None,
        paths: Sequence[Any] = (),
        saved: SavedItems | None = None,
    ) -> Self:
        """From a model and its log's events, as `Reader` gives them from these `paths`."""
        spec, saved = spec_in(scorer), saved or SavedItems.read(scorer.items)
        check_tables(scorer, scorer.joins.tables)
        log = EventLog(spec, Codes(saved.ids), paths)
        catalogue = Catalogue(spec, scorer.joins.tables, log.items)
        log.history.reserve(0, len(log.items))
        if rows is not None:
            log.add(rows)
        alike = alike_items(catalogue.vectors, saved.counts)
        retriever = Retriever(log.history, saved.weights, alike, catalogue.vectors)
        return cls(scorer, log, retriever, catalogue)

    @property
    def spec(self) -> Spec:
        return self.log.spec

    @property
    def inputs(self) -> list[Any]:
        """The files that it has read, which no output may replace."""
        return [*self.log.paths, *(p for table in self.scorer.joins.tables for p in table.paths)]

    @property
    def results(self) -> pa.Schema:
        return result_schema(self.spec.item)

    def ask(
        self, top: Any = None, repeats: Any = None, where: Mapping[str, Any] | None = None
    ) -> Ask:
        if not isinstance(repeats, bool | None):
            raise DeepcrossError(f"repeats is {repeats!r:.60}, but must be true or false.")
        repeats = self.spec.repeats if repeats is None else repeats
        return Ask(checked_top(top, MOST_TOP), repeats, self.catalogue.allowed(where))

    def contexts(
        self, data: Data, keep: Sequence[str] = (), optional: Sequence[str] = ()
    ) -> tuple[Source, Iterator[Batch]]:
        """Rows that name a user, and perhaps a time."""
        expect, optional = [self.spec.user, *keep], [*filter(None, [self.spec.time]), *optional]
        source = Source(data, reading(self.scorer), expect=expect, optional=optional, saved=True)
        names = dict.fromkeys([*expect, *(name for name in optional if name in source.columns)])
        return source, source.batches(list(names))

    def queries(self, batch: Batch, exclude: Any = None) -> list[Query]:
        """One for each context. Without a time, it comes after the newest event."""
        log, time = self.log, self.spec.time
        times = np.full(len(batch), np.nan)
        if time in batch.columns:
            times = log.reader.forms[time].read(batch) - log.delay
        users = log.users.find(values.ids(batch, self.spec.user)).tolist()
        codes = NONE if exclude is None else log.items.find(ids_of(exclude, "exclude"))
        with log.history.lock:
            cursors = map(log.history.count_before, times.tolist())
            return [Query(*pair, codes[codes >= 0]) for pair in zip(users, cursors, strict=True)]

    def scored(self, queries: Sequence[Query], ask: Ask) -> Iterator[tuple[Candidates, np.ndarray]]:
        """Runs of the queries' candidates, each with its scores. They come in time order."""
        order = np.argsort([query.cursor for query in queries], kind="stable")
        for start in range(0, len(order), CHUNK):
            places = order[start : start + CHUNK]
            some = [queries[place] for place in places]
            found = self.retriever.candidates(some, ask.allowed, ask.repeats, ask.top)
            # The ranker knows nothing of a user with no event, who gets what is trending.
            scores, warm = found.features[SIMPLE["trending"]].astype(np.float32), ~found.cold
            if warm.any():
                rows = ranker_rows(self.log, found, some, warm, self.scorer.columns)
                scores[warm] = self._ranked(rows)
            yield replace(found, query=places[found.query]), scores

    def _ranked(self, rows: pa.Table) -> np.ndarray:
        batch = Batch(dict(zip(rows.column_names, rows.to_batches()[0].columns, strict=True)))
        batch, _ = joined_to(batch, self._joins)
        with as_trained():
            return logit(self.scorer.score(batch).predictions[:, 0])

    @cached_property
    def _joins(self) -> list[Step]:
        """Those that bring the ranker's columns from the tables."""
        joins, keys = self.scorer.joins, [self.spec.user, self.spec.item]
        wanted = [name for join in self.scorer.manifest.joins for name in join.columns]
        wanted = [name for name in wanted if name in self.scorer.columns]
        planner = JoinPlanner(replace(joins, trained=self.scorer.manifest.joins), wanted)
        return narrowed(planner.steps(keys, IN_MEMORY), wanted)[1]

    def recommended(
        self, batch: Batch, ask: Ask, keep: Sequence[str], exclude: Any = None
    ) -> pa.Table:
        """For each context, its `keep` columns beside each item with its rank and score."""
        parts = []
        for found, scores in self.scored(self.queries(batch, exclude), ask):
            best, ranks = top_of(found.query, scores, ask.top)
            parts.append((found.query[best], found.item[best], ranks + 1, scores[best]))
        query, item, rank, score = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(query, kind="stable")
        kept = {n: plain(batch.columns[n]).take(query[order]) for n in keep}
        results = self.log.items.spelt(item[order]), rank[order], score[order]
        own = map(pa.array, results, self.results.types)
        return pa.table([*kept.values(), *own], [*kept, *self.results.names])


def ranker_rows(
    log: EventLog, found: Candidates, queries: Sequence[Query], rows: Any, names: Sequence[str]
) -> pa.Table:
    """Some candidates as the ranker's rows: these features, and the keys of the joined tables."""
    users = pa.array(log.users.spelt(np.array([query.user for query in queries])), pa.string())
    items, places = np.unique(found.item[rows], return_inverse=True)
    keys = {
        log.spec.user: users.take(found.query[rows]),
        log.spec.item: pa.array(log.items.spelt(items), pa.string()).take(places),
    }
    features = (name for name in names if name in found.features)
    return pa.table(keys | {n: found.features[n][rows].astype(np.float64) for n in features})


def top_of(lists: np.ndarray, scores: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of each list's `top` scores, in order, and their ranks from 0."""
    order = np.lexsort((-scores, lists))
    ranks = np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
    return order[ranks < top], ranks[ranks < top]


def result_schema(item: str) -> pa.Schema:
    return pa.schema({item: pa.string(), "rank": pa.int32(), "score": pa.float32()})


def spec_in(scorer: TorchScorer) -> Spec:
    return Spec.model_validate(scorer.manifest.recommender)


def reading(scorer: TorchScorer) -> DataSettings:
    """How a recommender's files are read."""
    return scorer.reading or spec_in(scorer).data


def recommender_in(scorer: TorchScorer) -> Recommender:
    if scorer.recommender is None:
        raise DeepcrossError(
            f"The model needs the events {LOG!r}, which it does not keep.\nPass --events "
            f"{LOG}=DATA with the rows that it learned from and any newer ones, or data.events in "
            "Python."
        )
    return scorer.recommender


def check_tables(scorer: TorchScorer, tables: Sequence[SideTable]) -> None:
    given = {name_key(table.key): table for table in tables}
    if lost := [join.option for join in scorer.manifest.joins if name_key(join.key) not in given]:
        raise DeepcrossError(
            f"The model does not keep its tables, and training had {' '.join(lost)}.\n"
            "Give that again, or data.join in Python."
        )
    for join in scorer.manifest.joins:
        table = given[name_key(join.key)]
        for name in {*join.columns} & {*scorer.columns} - {*respell(table.names, join.columns)}:
            raise join.lacking(name, table)
