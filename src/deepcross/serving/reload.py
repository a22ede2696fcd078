"""Taking up a new model or changed tables, while the old ones go on answering."""

import asyncio
import glob
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from deepcross.data.names import respell
from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.manifest import damaged
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.request import needed_columns

POLL_SECONDS = 0.25
"""Polling sees a change on a network drive, or to any link along the path. Events do not."""


class Watched:
    """A model's path and the names of its `tables`, and the state in which they were last read."""

    def __init__(self, path: Path, load: Callable[[], Scorer], tables: Sequence[str] = ()) -> None:
        self._path, self._load, self._tables = path, load, tables
        self._read = self._seen = self._state()

    def ready(self) -> Scorer:
        """The model, after a first call. That pays for imports and indexes, so no client does."""
        scorer = self._load()
        scorer.joins = replace(scorer.joins, tell=lambda lacking: None)
        _prepare_tables(scorer)
        blank = dict.fromkeys(needed_columns(scorer))
        if not np.isfinite(predict(scorer, [blank], {}).predictions).all():
            raise damaged(self._path, "its scores are not numbers")
        return scorer

    async def follow(self, service: Service) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.look(service)

    async def look(self, service: Service) -> None:
        """Take up a model that has changed, once it has stayed the same for two looks."""
        before, self._seen = self._seen, await asyncio.to_thread(self._state)
        if self._seen != before or self._seen == self._read:
            return
        result: Scorer | str
        try:
            result = await asyncio.to_thread(self.ready)
        except Exception as error:  # Whatever is wrong with the new model, the old one is sound.
            result = str(error) if isinstance(error, DeepcrossError) else repr(error)
        if await asyncio.to_thread(self._state) != self._seen:
            return  # It was still being written.
        self._read, old = self._seen, service.scorer
        if isinstance(result, str):
            service.metrics.reload_failed()
            fault = " ".join(result.splitlines())
            # Not by `warn`, which says a thing only once.
            _log(f"warning: still serving {old.manifest.model_id}: {fault}")
            return
        service.take_up(result)
        now, then = result.manifest.model_id, old.manifest.model_id
        sizes = ", ".join(f"{t.size:,} rows of {t.name}" for t in result.joins.tables)
        _log(
            f"serving {now}, {f'with {sizes}' if sizes and now == then else f'in place of {then}'}"
        )
        if added := needed_columns(result) - needed_columns(old):
            warn(f"Requests now also need the columns {', '.join(map(repr, sorted(added)))}.")

    def _state(self) -> list[object]:
        """A glob is matched afresh, since a table may gain a file."""
        tables = (os.path.expanduser(name) for name in self._tables)  # noqa: PTH111
        files = (f for name in tables for f in [name, *sorted(glob.glob(name, recursive=True))])  # noqa: PTH207
        return [_state(Path(path)) for path in dict.fromkeys([str(self._path), *files])]


def _prepare_tables(scorer: Scorer) -> None:
    """Encode every row now. A table that would make some requests fail is refused as a whole."""
    used = [name for name in scorer.columns if name not in scorer.constants]
    needed, trained = needed_columns(scorer), {join.key: join for join in scorer.manifest.joins}
    for table, key in zip(scorer.joins.tables, scorer.keys, strict=True):
        for name in sorted(needed.intersection(trained[key].columns if key in trained else ())):
            raise DeepcrossError(
                f"There is no column {name!r} in {table.name}, which the model needs.\n"
                f"Training had it from {trained[key].option}."
            )
        theirs = dict(zip(respell(table.names, used), table.names, strict=True))
        for cell in ("", -1):
            table.find_exactly([cell])
        for given in (theirs, theirs | {key: table.key}):
            if names := {name: given[name] for name in used if name in given}:
                scorer.from_table(table, names, np.arange(table.size))


def _log(line: str) -> None:
    with suppress(OSError):  # A log that nobody reads any more must not end the reloads.
        print(line, file=sys.stderr)


def _state(path: Path) -> list[tuple[object, ...]]:
    """What changes when any file of the model does. A copy may keep its size and its mtime."""
    state: list[tuple[object, ...]] = []
    real = Path(os.path.realpath(path))
    with suppress(OSError):
        # Last, since most models lack it: the second file of a large ONNX model.
        for file in [real, *sorted(real.rglob("*")), Path(f"{real}.data")]:
            found = file.stat()
            state.append((file, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    return state
