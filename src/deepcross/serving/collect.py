"""A training log from the store: Parquet files, and the settings that train on them.

A file's name holds the store's id and that of its last entry. So the files say where the next run
goes on, and a run that is killed neither loses a row nor repeats one. A hidden mark says the same,
for when the files have been moved away.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json

from deepcross.errors import DeepcrossError, warn
from deepcross.outputs import disk_errors, reserved, whole_file
from deepcross.serving.records import Description, Record, Rows, description_in, rows_in
from deepcross.serving.store import EVENTS, FEEDBACK, RANKING, Entry, Store
from deepcross.settings.base import write_yaml
from deepcross.settings.events import LOG
from deepcross.storage.stores import is_url

FILE_CELLS = 5_000_000
"""A file's rows are gathered in memory."""
POSTED_LOG = "log-events"
"""The folder of rows that were posted to the table `log`. They are no impressions of ours."""
SHOWN = "shown"
"""The folder of a recommender's impressions. Its log has only the positive events."""
HEADER = "# Written by deepcross collect, anew on each run. To change it, edit a copy.\n"


class Collected(NamedTuple):
    written: dict[Path, int]
    """The rows of each new file."""
    waiting: int
    """Rows that were too new."""


class _Folder:
    """One table's files."""

    def __init__(self, path: Path, store_id: str, columns: Sequence[str] = ()) -> None:
        self.path, self._store_id, self._rows, self._columns = path, store_id, Rows(), columns
        own = sorted(path.glob(f"*-{store_id}-*.parquet"))
        marks = path.glob(f".collected-{store_id}-*")
        self._mark = max(marks, default=None)
        files = filter(None, [*own, self._mark])
        self.cursor = max((int(file.stem.rpartition("-")[2], 16) for file in files), default=0)
        self._schema = pq.read_schema(own[-1]) if own else pa.schema([])
        self.written: dict[Path, int] = {}

    def add(self, entry: Entry, record: Record) -> None:
        """An entry is never split over two files."""
        self._rows.add(record)
        self._last = entry
        if self._rows.size * len(self._rows.columns) >= FILE_CELLS:
            self.write()

    def write(self) -> None:
        rows, self._rows = self._rows, Rows()
        if not rows.size:
            return
        names = self._columns or dict.fromkeys([*self._schema.names, *rows.columns])
        table = pa.table({name: self._as_before(name, rows.array(name)) for name in names})
        moment = datetime.fromtimestamp(self._last.time, UTC)
        ending = f"{self._store_id}-{self._last.id:016x}"
        file, mark = (
            self.path / f"{moment:%Y%m%dT%H%M%S}-{ending}.parquet",
            self.path / f".collected-{ending}",
        )
        with disk_errors(self.path):
            self.path.mkdir(exist_ok=True)
            with whole_file(file) as draft:
                pq.write_table(table, draft, compression="zstd")
            self._mark.rename(mark) if self._mark else mark.touch()
        self._schema, self._mark, self.written[file] = table.schema, mark, rows.size

    def _as_before(self, name: str, cells: pa.Array) -> pa.Array:
        """A column keeps its type where that changes no value, for tools that need one schema."""
        kind = self._schema.field(name).type if name in self._schema.names else cells.type
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), kind)
        with suppress(pa.ArrowException):
            if (cast := cells.cast(kind)).cast(cells.type).equals(cells):
                return cast
        return cells


def collect(store: Store, out: Path, wait: float) -> Collected:
    """Write what `out` does not have yet, but for the rankings of the last `wait` seconds."""
    if not (about := description_in(store)):
        raise DeepcrossError(
            f"No server has used the store {store.name}, or all its entries have expired.\n"
            "Give the --store of deepcross serve."
        )
    if wait >= about["retention"]:
        raise DeepcrossError(
            "The store's entries expire before --wait is over.\n"
            "Shorten --wait, or start the server with a longer --retention."
        )
    settings = out / "settings.yaml"
    with disk_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        if settings.exists() and not settings.read_bytes().startswith(HEADER.encode()):
            raise DeepcrossError(f"{settings} was not written by collect.\nChoose another --out.")
    with reserved(settings):
        now = time.time()
        log = _Folder(out / (SHOWN if about["positives"] else LOG), about["store_id"])
        if 0 < Entry(log.cursor, "", b"").time < now - about["retention"]:
            warn("Entries may have expired. Run collect more often than the server's --retention.")
        folders, outcomes, end = _events_and_outcomes(store, out, about, log.cursor)
        waiting = late = 0
        for entry in (entry for entry in store.entries(log.cursor) if entry.kind == RANKING):
            shown: Record = from_json(entry.body)
            count = rows_in(shown)
            # The store's own ids never go back in time, so the rows that wait come last.
            if entry.time > now - wait or entry.id > end:
                waiting += count
                continue
            for position, name, cell, moment in outcomes.get(shown["id"], ()):
                shown["rows"].setdefault(name, [shown["shared"].get(name)] * count)[position] = cell
                late += moment > entry.time + wait > entry.time
            log.add(entry, shown)
        for folder in (*folders, log):
            folder.write()
        if late:
            warn(f"{late:,} outcomes took longer than --wait, so the newest rows may lack some.")
        with whole_file(settings) as draft:
            draft.write_text(HEADER + write_yaml(_settings(about, out.resolve())), "utf-8")
    return Collected({f: n for each in (log, *folders) for f, n in each.written.items()}, waiting)


def _events_and_outcomes(
    store: Store, out: Path, about: Description, cursor: int
) -> tuple[list[_Folder], dict[str, list[Any]], int]:
    """The first pass: the new events, the feedback by request, and the last id that it read."""
    folders, outcomes, end = dict[str, _Folder](), dict[str, list[Any]](), 0
    store_id, positives = about["store_id"], about["positives"]
    for entry in store.entries(0):
        end, kind, _ = entry
        if kind == FEEDBACK and entry.id > cursor:
            given: Record = from_json(entry.body)
            name = given["outcome"]
            outcome = given["position"], name, given["shared"][name], entry.time
            outcomes.setdefault(given["id"], []).append(outcome)
        if kind not in folders and positives and kind in (FEEDBACK, EVENTS + LOG):
            # Each kind has its own files, since their times differ in type.
            folders[kind] = _Folder(out / LOG, store_id + kind[0], positives)
        elif kind not in folders and kind.startswith(EVENTS):
            folders[kind] = _Folder(out / _folder_name(kind.removeprefix(EVENTS)), store_id)
        if kind in folders and entry.id > folders[kind].cursor:
            folders[kind].add(entry, from_json(entry.body))
    return list(folders.values()), outcomes, end


def _folder_name(table: str) -> str:
    return POSTED_LOG if table == LOG else re.sub(r"[^\w-]", "_", table)


def size_of(place: str) -> int | None:
    """None for a URL, and -1 for a file that is gone."""
    return None if is_url(place) else Path(place).stat().st_size if Path(place).exists() else -1


def _settings(about: Description, out: Path) -> dict[str, Any]:
    """Each event table is the server's first files, and then what has been collected."""
    settings = about["settings"]
    for name, table in settings["data"].get("events", {}).items():
        own, table["data"] = [out / LOG] * (name == LOG) + [out / _folder_name(name)], []
        for place, size in about["earlier"].get(name, {}).items():
            if size_of(place) != size:
                warn(f"{place} has changed or is gone, so the events {name!r} now begin later.")
            elif not Path(place).resolve().is_relative_to(out):
                table["data"].append(place)
        table["data"] = [*table["data"], *(str(f) for f in own if any(f.glob("*.parquet")))] or None
    return settings
