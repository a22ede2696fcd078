"""Noticing that files have changed, and that a new table is only half there."""

import glob
import math
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.data.names import name_key
from deepcross.data.spelling import mask
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError

MOST_LOST_KEYS, MOST_LOST_CELLS = 0.2, 0.5
"""The shares of its keys, and of a column's values, that a table may lose in one reload."""
SETTLE_SECONDS = 5
"""How long a table that is written in place must rest, if it looks unfinished."""

State = dict[Path, tuple[int, ...]]
"""Each file's inode, size and times. A copy may keep its size and its mtime, but not its ctime."""


class Watch:
    """Some files, what is served of them, and any candidate that was loaded from them since."""

    def __init__(self, names: Sequence[str], load: Callable[[], Any]) -> None:
        self.names, self._load = names, load
        self._seen = self._loaded = state_of(names)
        self._changed, self._in_place = time.monotonic(), False
        self.served: Any = None
        self.candidate: Any = None
        self.tried, self.pending_since = False, math.inf
        self.error: str | None = None
        """Why what is on disk is not served."""

    def first(self) -> Any:
        self.candidate = self._load()
        return self.candidate

    def has_changed(self) -> bool:
        """Whether the files are new, and have stayed the same for two looks."""
        before, self._seen = self._seen, state_of(self.names)
        if self._seen != before:
            self._changed, self._in_place = time.monotonic(), _in_place(before, self._seen)
            self.candidate, self.pending_since = None, min(self.pending_since, self._changed)
        elif self._seen == self._loaded and self.candidate is None and not self.error:
            self.pending_since = math.inf
        return before == self._seen != self._loaded

    def read(self, renames: bool = False) -> None:
        """Load the candidate. With `renames`, a file may be renamed over meanwhile."""
        failure, self.tried = None, False
        try:
            self.candidate = self._load()
        except Exception as error:  # Whatever is wrong with the new files, the old are loaded.
            self.candidate, failure = None, described(error)
        now = state_of(self.names)
        if now != self._seen and (failure or not renames or _in_place(self._seen, now)):
            self.candidate = None  # It was still being written.
            return
        self._loaded = self._seen
        if failure:
            raise DeepcrossError(failure)

    def is_usable(self) -> bool:
        return self.candidate is not None

    def taken_up(self) -> None:
        self.candidate, self.error, self.pending_since = None, None, math.inf


class TableWatch(Watch):
    """`used` gives the columns that matter."""

    def __init__(self, name: str, load: Callable[[], Any], used: Callable[[], list[str]]) -> None:
        super().__init__([name], load)
        self._used, self.held_back = used, False
        """Whether the candidate has lost too much to be taken up unasked. SIGHUP clears it."""

    def read(self, renames: bool = True) -> None:
        super().read(renames)
        loss = self.candidate and loss_of(self.candidate, self.served, self._used())
        self.held_back = bool(loss)
        if loss:
            raise DeepcrossError(f"{loss}\nIf that is meant, send the server SIGHUP.")

    def is_usable(self) -> bool:
        """Not while it may be the start of a file whose writer has paused."""
        if self.candidate is None or self.held_back:
            return False
        if not self._in_place or time.monotonic() > self._changed + SETTLE_SECONDS:
            return True
        return self.candidate.size >= self.served.size and not any(map(_ends_mid_line, self._seen))


def described(error: Exception) -> str:
    return str(error) if isinstance(error, DeepcrossError) else repr(error)


def state_of(names: Sequence[str]) -> State:
    """A glob is matched afresh, since a table may gain a file."""
    state: State = {}
    for name in map(os.path.expanduser, names):
        for path in [name, *sorted(glob.glob(name, recursive=True))]:  # noqa: PTH207
            real = Path(os.path.realpath(path))
            with suppress(OSError):
                # Last, since most models lack it: the second file of a large ONNX model.
                for file in [real, *sorted(real.rglob("*")), Path(f"{real}.data")]:
                    found = file.stat()
                    state[file] = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return state


def loss_of(new: SideTable, old: SideTable, used: Collection[str]) -> str | None:
    """What a table has lost, if that is so much that it may be cut short or broken."""
    keys = values.ids(old.rows, old.key)
    lost = np.count_nonzero(new.find(keys) == new.size) - keys.null_count
    if lost > max(1, MOST_LOST_KEYS * old.size):
        return f"{new.name} has lost {lost:,} of its {old.size:,} keys."
    for name in set(new.names).intersection(old.names):
        if name_key(name) in map(name_key, used):
            before, after = (_filled_share(table, name) for table in (old, new))
            if after < (1 - MOST_LOST_CELLS) * before:
                return (
                    f"{new.name} has {name!r} in {after:.0%} of its rows, down from {before:.0%}."
                )
    return None


def _filled_share(table: SideTable, name: str) -> float:
    def count() -> int:
        cells = table.rows.columns[name]
        if cells.type == "string":
            cells = values.texts(table.rows, name)
        return int((~mask(cells.is_null(nan_is_null=True))).sum())

    return table.kept(("filled", name), count) / table.size


def _in_place(before: State, after: State) -> bool:
    """Whether a file was written to and not replaced, or files came or went beside others."""
    kept = [file for file in after if file in before and before[file][0] == after[file][0]]
    # A rename changes only the ctime.
    return any(
        file.is_file() and (before[file][1:3] != after[file][1:3] or before.keys() != after.keys())
        for file in kept
    )


def _ends_mid_line(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        opened.seek(-1, os.SEEK_END)
        return file.suffix.lower() in (".csv", ".tsv") and opened.read() != b"\n"
    return False
