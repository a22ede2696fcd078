"""What a request is answered with."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from deepcross.data.names import name_key
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import Refusal
from deepcross.serving.clock import Clock
from deepcross.serving.live.feed import Follower
from deepcross.serving.metrics import Metrics
from deepcross.serving.served_log import ServedLog
from deepcross.serving.store import StoreError
from deepcross.serving.store.breaker import READ, Breaker


@dataclass(frozen=True)
class Served:
    """A reload makes another, so a request keeps the model and the tables that it began with."""

    scorer: Scorer
    follower: Follower
    metrics: Metrics
    breaker: Breaker | None
    """The way to the store, if there is one."""
    times: Collection[str]
    """The tables' columns that a request may multiply the score by."""

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.scorer)

    @cached_property
    def log(self) -> ServedLog:
        return ServedLog(self.scorer, self.clock)

    @cached_property
    def private(self) -> set[str]:
        """The `name_key`s of what clients must not learn: tables' cells, and others' events."""
        joined = (name for table in self.scorer.joins.tables for name in table.names)
        return set(map(name_key, [*joined, *self.scorer.derived]))

    def catch_up(self) -> None:
        """Read the store's new entries, if it answers."""
        if self.breaker and self.follower.feeds:
            with suppress(StoreError), self.breaker(READ) as store:
                self.follower.catch_up(store)

    def store_for(self, route: str) -> Breaker:
        if not self.breaker:
            raise Refusal(f"{route} needs a store.\nStart the server with --store store.db.", 409)
        return self.breaker
