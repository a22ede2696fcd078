"""What a request is answered with."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from deepcross.data.batch import shown
from deepcross.data.names import name_key
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import Refusal
from deepcross.serving.clock import Clock
from deepcross.serving.metrics import Metrics
from deepcross.serving.store.breaker import Breaker


@dataclass(frozen=True)
class Served:
    """A reload makes another, so a request keeps the model and the tables that it began with."""

    scorer: Scorer
    metrics: Metrics
    breaker: Breaker | None
    """The way to the store, if there is one."""
    times: Collection[str]
    """The tables' columns that a request may multiply the score by."""

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.scorer)

    @cached_property
    def _private(self) -> set[str]:
        """Clients send a table's key, but must not learn its cells."""
        return {name_key(name) for table in self.scorer.joins.tables for name in table.names}

    def store_for(self, route: str) -> Breaker:
        if not self.breaker:
            raise Refusal(f"{route} needs a store.\nStart the server with --store store.db.", 409)
        return self.breaker

    def is_private(self, name: str, sent: Collection[str]) -> bool:
        """Whether a column comes from a table, for a request that has `sent` these itself."""
        return name_key(name) in self._private and name_key(name) not in map(name_key, sent)

    def check_times(self, name: str, sent: Collection[str]) -> None:
        """Refuse a multiplier by which the score would give a table's cell away."""
        if self.is_private(name, [*self.times, *sent]):
            raise Refusal(
                f"times is {shown(name)}, which the server keeps to itself.\n"
                "Send that column with the request, or list it in the server's --times."
            )
