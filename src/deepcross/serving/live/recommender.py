"""A recommender's log, filled from its files and then from the store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.joined import NONE
from deepcross.derive.spec import MICRO
from deepcross.retrieval.log import Reader, refuse_blanks
from deepcross.retrieval.recommender import Recommender, recommender_in, spec_in
from deepcross.serving.live.feed import Feed
from deepcross.serving.records import Rows
from deepcross.serving.store import EVENTS, FEEDBACK


def attach(scorer: Any, files: Sequence[str] | None, before: Any, live: bool) -> None:
    """Give a ranker its recommender, with the events of the one `before` or else of the files."""
    spec, scorer.recommender = spec_in(scorer), None
    reader, rows, paths = Reader(spec), None, []
    if before and before.log.reader.needed == reader.needed:
        rows, paths = before.log.rows(), before.log.paths
    elif files:
        source = reader.source(files, spec.data)
        rows, paths = reader.read(source, spec.data), source.paths
    elif not live:
        recommender_in(scorer)
    scorer.recommender = recommender = Recommender.of(scorer, rows)
    recommender.log.paths = paths
    # A first call pays for loading the kernels.
    list(
        recommender.scored(
            recommender.queries(Batch({spec.user: pa.array(["?"])})), recommender.ask()
        )
    )


class LiveLog(Feed):
    """An item that was shown becomes an event only by its feedback."""

    def __init__(self, scorer: Any, files: Sequence[str] | None, before: Feed | None) -> None:
        reader = Reader(spec := spec_in(scorer))
        super().__init__([*filter(None, [spec.time]), spec.user, spec.item], NONE)
        old = None
        if isinstance(before, LiveLog) and before.reads == self.reads:
            before.flush()
            self.cursor, old = before.cursor, before.recommender
        attach(scorer, files, old, live=True)
        self.recommender, self._reader = scorer.recommender, reader

    def offer(self, kind: str, body: Any) -> None:
        if kind == FEEDBACK and not self._reader.spec.time:  # The entries' order is all there is.
            (rows := Rows()).add_impressions(body)
            kind, body = EVENTS, rows.columns
        if kind in (EVENTS, FEEDBACK):
            super().offer(kind, body)

    def batch(self, rows: Rows) -> Batch:
        signals = (each.name for each in self._reader.spec.signals if each.name in rows.columns)
        return Batch({name: rows.array(name) for name in (*self.reads, *signals)})

    def times(self, batch: Batch) -> np.ndarray:
        refuse_blanks(batch, rows := self._reader.parse(batch), self._reader.spec)
        return rows["time"].to_numpy() * MICRO

    def add(self, kind: str, batch: Batch) -> None:
        self.recommender.log.add(self._reader.parse(batch).drop_null())
