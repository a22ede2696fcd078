"""What a request is answered with."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from deepcross.data.batch import RowError, shown
from deepcross.data.names import name_key
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import Refusal
from deepcross.serving.clock import Clock
from deepcross.serving.live.feed import Feed
from deepcross.serving.live.follower import Follower
from deepcross.serving.metrics import Metrics
from deepcross.serving.store import StoreError
from deepcross.serving.store.breaker import READ, Breaker


@dataclass(frozen=True)
class Served:
    """A reload makes another, so a request keeps the model and the tables that it began with."""

    scorer: Scorer
    metrics: Metrics
    breaker: Breaker | None
    """The way to the store, if there is one."""
    follower: Follower | None
    times: Collection[str]
    """The tables' columns that a request may multiply the score by."""

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.scorer)

    @cached_property
    def _private(self) -> set[str]:
        """Clients send a table's key, but must not learn its cells, or other users' events."""
        joined = (name for table in self.scorer.joins.tables for name in table.names)
        return set(map(name_key, [*joined, *self.scorer.derived]))

    @property
    def feeds(self) -> dict[str, Feed]:
        return self.follower.feeds if self.follower else {}

    @contextmanager
    def scoring(self, sent: Collection[str]) -> Iterator[None]:
        """Catch up with the store if it answers, and then redact as `redacting` does."""
        if self.breaker and self.follower and self.feeds:
            with suppress(StoreError), self.breaker(READ):
                self.follower.catch_up()
        with self.redacting(sent):
            yield

    @contextmanager
    def redacting(self, sent: Collection[str]) -> Iterator[None]:
        """Keep a table's cells out of an error. `sent` are the request's own columns."""
        try:
            yield
        except RowError as error:
            if not self._is_private(error.column, sent):
                raise
            raise Refusal(
                f"Column {error.column!r} {error.rule}, but its table has no fit value for a key "
                "of this request.\nCorrect the table, or leave that key out."
            ) from None

    def store_for(self, route: str) -> Breaker:
        if not self.breaker:
            raise Refusal(f"{route} needs a store.\nStart the server with --store store.db.", 409)
        return self.breaker

    def _is_private(self, name: str, sent: Collection[str]) -> bool:
        """Whether a column comes from a table, for a request that has `sent` these itself."""
        return name_key(name) in self._private and name_key(name) not in map(name_key, sent)

    def check_times(self, name: str, sent: Collection[str]) -> None:
        """Refuse a multiplier by which the score would give a table's cell away."""
        if self._is_private(name, [*self.times, *sent]):
            raise Refusal(
                f"times is {shown(name)}, which the server keeps to itself.\n"
                "Send that column with the request, or list it in the server's --times."
            )
