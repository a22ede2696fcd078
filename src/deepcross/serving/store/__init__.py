"""The log of events, rankings and feedback that a server's workers share."""

from pathlib import Path

from deepcross.errors import DeepcrossError, require
from deepcross.serving.store.base import EVENTS, FEEDBACK, RANKING, Entry, Store, StoreError
from deepcross.serving.store.sqlite import SqliteStore
from deepcross.storage.stores import scheme_of

__all__ = ["EVENTS", "FEEDBACK", "RANKING", "Entry", "Store", "StoreError", "open_store"]


def open_store(place: str, retention: int = 0) -> Store:
    """With a `retention` in seconds it is opened for a server, and made if it is not there."""
    scheme = scheme_of(place)
    if scheme in ("redis", "rediss"):
        require("serve", "redis")
        from deepcross.serving.store.redis import RedisStore

        return RedisStore(place, retention)
    if scheme or not place:
        raise DeepcrossError("A store is a file's path, or a URL that begins with redis://.")
    path = Path(place, "store.db") if Path(place).is_dir() else Path(place)
    if not retention and not path.exists():
        raise DeepcrossError(f"The store {place} does not exist.\nGive the server's --store.")
    return SqliteStore(path, retention)
