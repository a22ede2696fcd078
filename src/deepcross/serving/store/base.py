"""What the server asks of a store: an append-only log, and a few named values beside it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from deepcross.errors import DeepcrossError

EVENTS, RANKING, FEEDBACK = "events:", "ranking", "feedback"
"""The kinds of entry. The first is followed by the table's name."""
SEQUENCE_BITS = 20
"""An entry's id is its millisecond, and in these low bits its number within that millisecond."""
PAGE = 128
TIMEOUT = 2.0
"""In seconds."""


class StoreError(DeepcrossError):
    """The store is unreachable, full or damaged."""


class Entry(NamedTuple):
    id: int
    kind: str
    body: bytes

    @property
    def time(self) -> float:
        """When it was appended, in epoch seconds."""
        return (self.id >> SEQUENCE_BITS) / 1000


class Store(ABC):
    """Safe to share among threads. Entries become visible in the order of their ids."""

    error_type: type[Exception]

    def __init__(self, name: str, retention: int) -> None:
        self.name, self.retention = name, retention

    @abstractmethod
    def append(self, kind: str, body: bytes, key: str = "") -> bytes | None:
        """Add an entry. If one has this `key` already, add nothing and give that one's body."""

    @abstractmethod
    def find(self, key: str) -> bytes | None:
        """The body of the entry that has this key."""

    @abstractmethod
    def page(self, after: int) -> list[Entry]:
        """The next `PAGE` entries, or all that there are."""

    @abstractmethod
    def expire(self) -> None:
        """Delete some of the entries and values that are older than `retention` seconds."""

    @abstractmethod
    def put(self, name: str, value: bytes) -> None: ...

    @abstractmethod
    def get(self, name: str) -> bytes | None: ...

    def warnings(self) -> list[str]:
        """What in its configuration could lose an accepted entry."""
        return []

    def entries(self, after: int) -> Iterator[Entry]:
        while len(page := self.page(after)) == PAGE:
            yield from page
            after = page[-1].id
        yield from page

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (self.error_type, OSError) as error:
            raise StoreError(f"The store {self.name} failed: {str(error).rstrip('.')}.") from None


def first_id(seconds_ago: float = 0) -> int:
    """The lowest id that an entry of that moment could have."""
    return max(0, int((time.time() - seconds_ago) * 1000)) << SEQUENCE_BITS
