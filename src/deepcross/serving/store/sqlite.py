"""The embedded store, which the processes of one machine share."""

import sqlite3
from pathlib import Path
from threading import Lock
from typing import Any

from deepcross.serving.store.base import PAGE, TIMEOUT, Entry, Store, first_id

# In this mode a commit survives the death of the process, and does not wait for the disk.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 16000000;
CREATE TABLE IF NOT EXISTS deepcross_log (id INTEGER PRIMARY KEY, kind, key UNIQUE, body);
CREATE TABLE IF NOT EXISTS deepcross_values (name PRIMARY KEY, id, value);
"""
_APPEND = """
INSERT INTO deepcross_log
VALUES (max(?, coalesce((SELECT max(id) FROM deepcross_log), 0) + 1), ?, ?, ?)
ON CONFLICT (key) DO NOTHING RETURNING id
"""
_EXPIRE = """
DELETE FROM deepcross_log WHERE id IN (SELECT id FROM deepcross_log WHERE id < ? LIMIT 5000)
"""


class SqliteStore(Store):
    error_type = sqlite3.Error

    def __init__(self, path: Path, retention: int) -> None:
        super().__init__(str(path), retention)
        with self.errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Two connections, so that no read queues behind a write that waits for its lock.
            self._reader, self._writer = ((_connected(path), Lock()) for _ in range(2))

    def append(self, kind: str, body: bytes, key: str = "") -> bytes | None:
        added = self._run(_APPEND, first_id(), kind, key or None, body)
        return None if added else self.find(key)

    def find(self, key: str) -> bytes | None:
        rows = self._run("SELECT body FROM deepcross_log WHERE key = ?", key)
        return rows[0][0] if rows else None

    def page(self, after: int) -> list[Entry]:
        query = "SELECT id, kind, body FROM deepcross_log WHERE id > ? ORDER BY id LIMIT ?"
        return [Entry(*row) for row in self._run(query, after, PAGE)]

    def expire(self) -> None:
        self._run(_EXPIRE, first_id(self.retention))
        self._run("DELETE FROM deepcross_values WHERE id < ?", first_id(self.retention))

    def put(self, name: str, value: bytes) -> None:
        self._run("REPLACE INTO deepcross_values VALUES (?, ?, ?)", name, first_id(), value)

    def get(self, name: str) -> bytes | None:
        rows = self._run("SELECT value FROM deepcross_values WHERE name = ?", name)
        return rows[0][0] if rows else None

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        connection, lock = self._reader if statement.startswith("SELECT") else self._writer
        with lock, self.errors():
            return connection.execute(statement, parameters).fetchall()


def _connected(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, TIMEOUT, isolation_level=None, check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection
