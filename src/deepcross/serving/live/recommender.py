"""A recommender's log, filled from its files and then from the store."""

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
from deepcross.settings.events import LOG


class LiveLog(Feed):
    """Gives a ranker its recommender, with the events of the feed `old` or else of the files."""

    counts_impressions = False

    def __init__(self, scorer: Any, files: Any, old: Feed | None, live: bool) -> None:
        self._reader = reader = Reader(spec := spec_in(scorer))
        super().__init__(LOG, spec.time, [spec.user, spec.item], NONE)
        rows = None
        if isinstance(old, LiveLog) and old.reads == self.reads:
            with old._lock:
                self.cursor, self.paths, rows = old.flush(), old.paths, old._log.rows()
        elif files:
            source = reader.source(files, spec.data)
            rows, self.paths = reader.read(source, spec.data), source.paths
        elif not live:
            recommender_in(scorer)  # It says how to give them.
        scorer.recommender = recommender = Recommender.of(scorer, rows)
        self._log: Any = recommender.log
        # A first call pays for loading the kernels.
        recommender.recommended(Batch({spec.user: pa.array(["?"])}), recommender.ask(), ())

    def batch(self, rows: Rows) -> Batch:
        names = (name for name in self._reader.columns if name in (*self.reads, *rows.columns))
        return Batch({name: rows.array(name) for name in names})

    def times(self, batch: Batch) -> np.ndarray:
        refuse_blanks(batch, rows := self._reader.parse(batch), self._reader.spec)
        return rows["time"].to_numpy() * MICRO

    def add(self, kind: str, batch: Batch) -> None:
        self._log.add(self._reader.parse(batch).drop_null())
