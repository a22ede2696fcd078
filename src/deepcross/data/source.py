"""The input, whatever its form, as a stream of batches."""

import difflib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch, InputError
from deepcross.data.names import ancestors, check_unique, check_width, name_key, respell
from deepcross.data.places.fetched import Copies, Pipe, is_pipe
from deepcross.data.places.files import Constants, File, partitions
from deepcross.data.places.finding import find
from deepcross.data.places.lakehouse import Scan
from deepcross.data.readers.delimited import DelimitedFile
from deepcross.data.readers.formats import readers_of
from deepcross.data.readers.frames import Frame, is_frame, is_stream
from deepcross.data.readers.nested import WithLeaves, find_leaves, roots_of
from deepcross.data.readers.reader import Reader, Skipped, uncounted
from deepcross.data.readers.records import Dicts
from deepcross.data.readers.spool import Spool
from deepcross.data.readers.streams import STREAM, ArrowStream
from deepcross.data.readers.totals import WithoutTotals
from deepcross.errors import DeepcrossError, also_listed, choices
from deepcross.settings import DataSettings


class _Table(Protocol):
    """A pandas or polars frame, or an Arrow table or record batch."""

    @property
    def columns(self) -> Any: ...


class _Stream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


_Path: TypeAlias = str | os.PathLike[str]
_Rows: TypeAlias = Sequence[Mapping[str, Any]] | Mapping[str, Any] | _Table | _Stream
Data: TypeAlias = _Path | Sequence[_Path] | _Rows
_Part: TypeAlias = tuple[Reader, Constants, File | None]


@dataclass(frozen=True)
class Passes:
    """How a `Source` will be read."""

    again: bool = False
    """Whether there are several passes. A store, pipe or stream is then copied to `scratch`."""
    scratch: Path | None = None
    hashed: bool = False
    """Whether digests are wanted. The first pass then computes them."""
    eager: bool = False
    """Whether a pipe's rows are given as they come. Batch sizes then depend on its writer."""


ONCE = Passes()


class ContextColumns(NamedTuple):
    """The columns of a request's context, which a message about an absent column may suggest."""

    used: Sequence[str] = ()
    spare: Sequence[str] = ()


NO_CONTEXT = ContextColumns()


class AbsentError(InputError):
    """Some columns are not in a file or frame."""

    names: Sequence[str]
    hint: str


class Source:
    """Files, a frame or an Arrow stream.

    The columns in `expect` must exist, and they find a file's header. Those and the ones in
    `optional` keep the spelling given here. A name in `beside` may be another spelling of one of
    them, as with `--keep USER` for a model of `user`. `saved` says that `settings` are a saved
    model's, and so describe the files that it was trained on rather than these. Of a
    nested column, a single pass looks only for the wanted leaves, unless `every` is set.
    """

    def __init__(
        self,
        data: Data,
        settings: DataSettings,
        *,
        expect: Sequence[str],
        optional: Sequence[str] = (),
        beside: Sequence[str] = (),
        saved: bool = False,
        every: bool = False,
        passes: Passes = ONCE,
        elsewhere: ContextColumns = NO_CONTEXT,
    ) -> None:
        self._elsewhere = elsewhere
        self._settings, self._saved, self._beside = settings, saved, set(beside)
        self._expect, self._wanted = list(expect), [*expect, *optional]
        self._passes, self._copies = passes, Copies(passes.scratch)
        self._digest: str | None = None
        self.files, rows = _found(data, self._copies)
        self.paths = [file.location for file in self.files]
        for file in self.files:
            file.hashed, file.eager = passes.hashed, passes.eager and isinstance(file, Pipe)
        readers = readers_of(self.files, settings, expect, self._wanted, saved)
        folders = [file.table or partitions(file.path) for file in self.files]
        if not self.files:
            readers, folders = [self._open_rows(rows)], [{}]
        stream = readers[0] if isinstance(readers[0], ArrowStream) else None
        self.streamed = stream is not None
        self.origins = [reader.origin for reader in readers]
        """Each file's name in messages."""
        others = f" and {len(readers) - 1:,} more" if len(readers) > 1 else ""
        self.name = readers[0].origin + others

        for reader in readers:
            check_width(len(reader.names), reader.origin)
        leaves = {leaf: "" for reader in readers for leaf in getattr(reader, "leaves", ())}
        if not isinstance(rows, Spool):
            leaves |= self._leaves(readers, {*leaves}, every or passes.again)
            readers = [self._wrapped(reader, leaves) for reader in readers]
        for folder in folders:  # An older file of a table may lack a struct.
            folder |= {leaf: None for leaf, root in leaves.items() if root in folder}
        self._parts: list[_Part] = list(zip_longest(readers, folders, self.files))
        self.require(expect)
        own = respell(readers[0].names, self._wanted)
        listed = [name for name in respell(list(folders[0]), self._wanted) if name in self._wanted]
        table = respell(list(self.files[0].table), self._wanted) if self.files else []
        names = list(dict.fromkeys(filter(None, table or own + listed)))
        parents = {name_key(parent) for leaf in leaves for parent in ancestors(leaf)}
        self.nested = [name for name in names if name_key(name) in parents]
        """The columns that hold objects. One that is asked for is read in place of its leaves."""
        whole = parents & set(map(name_key, self._wanted))
        self.columns = [
            name
            for name in names
            if name in self._wanted
            or (name_key(name) not in parents and whole.isdisjoint(ancestors(name_key(name))))
        ]
        if passes.again and stream:
            stream.copy_to(self._copies)

    def _leaves(self, readers: list[Reader], known: set[str], every: bool) -> dict[str, str]:
        """The leaves of struct and JSON columns. Readers of dicts give the `known` ones already."""
        names = [*dict.fromkeys([*readers[0].names, *readers[-1].names])]
        absent, expected = roots_of(names, self._wanted), roots_of(names, self._expect)
        opened = known.union(*map(ancestors, known))
        candidates = {*absent.values(), *(name for name in names if every and name not in opened)}
        if not candidates:
            return {}
        if isinstance(readers[0], ArrowStream):
            readers[0].copy_to(self._copies)
        return find_leaves(readers, candidates, expected, every or absent != expected)

    def _wrapped(self, reader: Reader, leaves: Mapping[str, str]) -> Reader:
        """Totals are looked for in text files, and in counted rows that come with labels."""
        data = self._settings
        if data.impressions in self._expect or (data.label and isinstance(reader, DelimitedFile)):
            reader = WithoutTotals(reader, data)
        held = {leaf: root for leaf, root in leaves.items() if root}
        return WithLeaves(reader, held) if held else reader

    def require(self, columns: Sequence[str]) -> None:
        for reader, folder, _ in self._parts:
            self._locate(reader, folder, columns)

    def batches(
        self, columns: Sequence[str], *, skipped: Skipped = None, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """The rows in order. Malformed ones raise, unless `skipped` is there to count them.

        `share` is a process's rank and the number of processes, which each get other rows.
        """
        rank, size = share
        if self.files and len(self.files) >= size:
            return self._read(self._parts[rank::size], columns, skipped)
        # Every process meets every malformed row, so only the first counts them.
        counted = skipped if skipped is None or rank == 0 else uncounted
        if self._passes.hashed and self._passes.again and not (self.files or self._digest):
            return islice(self._hashing(columns, counted), rank, None, size)
        return islice(self._read(self._parts, columns, counted), rank, None, size)

    def waiting(self) -> bool:
        """Whether the next batch may have to wait for a pipe's writer."""
        return any(file.waiting() for file in self.files if file.eager)

    def digest(self) -> str:
        """The SHA-256 of the rows of a frame or a stream. A file has its own."""
        for _ in () if self._digest else self._hashing([], uncounted):
            pass
        return str(self._digest)

    def _hashing(self, columns: Sequence[str], skipped: Skipped) -> Iterator[Batch]:
        sha = hashlib.sha256()
        for batch in self._read(self._parts, [*dict.fromkeys([*self.columns, *columns])], skipped):
            sha.update(pa.record_batch({n: batch.columns[n] for n in self.columns}).serialize())
            yield batch.select(columns)
        self._digest = sha.hexdigest()

    def _read(
        self, parts: list[_Part], columns: Sequence[str], skipped: Skipped
    ) -> Iterator[Batch]:
        located = [self._locate(reader, folder, columns) for reader, folder, _ in parts]
        for (reader, _, file), (positions, constants) in zip(parts, located, strict=True):
            if file:
                file.again = self._passes.again
            for batch in reader.read(positions, skipped):
                if file and file.deleted is not None:
                    batch = batch.take(np.flatnonzero(~np.isin(batch.numbers(), file.deleted)))
                cells = {name: _repeat(value, len(batch)) for name, value in constants.items()}
                yield from batch.with_columns(cells).select(columns).pieces()
            if file and not self._passes.again:
                file.discard()

    def _locate(
        self, reader: Reader, folder: Constants, columns: Sequence[str]
    ) -> tuple[dict[str, int], Constants]:
        """The positions of those `columns` that a file has, and the values of the partitions."""
        names = respell(reader.names, [*columns, *self._wanted])
        check_unique(names, reader.origin)
        positions = {name: at for at, name in enumerate(names) if name}
        for name in set(columns) - set(positions) if self._beside else ():
            for other in list(positions):
                if {name, other} & self._beside and name_key(name) == name_key(other):
                    positions[name] = positions[other]
        constants = dict(zip(respell(list(folder), columns), folder.values(), strict=True))
        absent = [name for name in columns if name not in positions and name not in constants]
        if absent:
            raise self._absent(absent, [*positions, *constants], reader.origin)
        return (
            {name: positions[name] for name in columns if name in positions},
            {name: constants[name] for name in columns if name not in positions},
        )

    def _absent(self, absent: list[str], present: list[str], origin: str) -> AbsentError:
        name, (used, unused) = absent[0], self._elsewhere
        present = list(dict.fromkeys([*unused, *present, *used]))
        hint = choices(present) if present else "It has no columns at all."
        # A column that is there under its own right name is not the misspelt one.
        right = {*self._wanted, *used}
        spare = {name_key(other): other for other in present if other not in right}
        if nearest := difflib.get_close_matches(name_key(name), spare, n=1):
            hint = f"Did you mean {spare[nearest[0]]!r}?"
        if name == self._settings.label:
            error = AbsentError(f"There is no label column {name!r} in ", origin, f". {hint}")
            absent = [name]
        else:
            needed = ", which the model needs" if self._saved and name in self._expect else ""
            more = also_listed("Also absent", absent[1:])
            # Labelled rows are past events, which come with no request.
            if self._expect and self._settings.label not in self._expect:
                more += time_remedy(self._settings, absent)
            error = AbsentError(
                f"There is no column {name!r} in ", origin, f"{needed}. {hint}{more}"
            )
        error.names, error.hint = absent, hint
        return error

    def _open_rows(self, data: Any) -> Reader:
        if isinstance(data, Spool):
            return data
        if isinstance(data, Scan):
            return ArrowStream(*data)
        if isinstance(data, list | tuple):
            if any(map(is_frame, data[:2])):
                raise DeepcrossError(
                    "A list may hold paths or rows, but not frames.\nConcatenate the frames into "
                    "one, or save each as a file."
                )
            return Dicts(data, self._wanted)
        return ArrowStream(STREAM, data) if is_stream(data) else Frame(data)


def time_remedy(settings: DataSettings, absent: Sequence[str]) -> str:
    """A further line for a message, if the event's time is among the `absent` columns."""
    if settings.time not in absent:
        return ""
    return f"\n{settings.time!r} is the event's time. Give the time of the request."


def refuse_pipes(data: Any, reason: str) -> None:
    for name in filter(is_pipe, data if isinstance(data, list | tuple) else [data]):
        raise DeepcrossError(f"{name} is a pipe, {reason}.\nSave its rows to a file or a store.")


def _repeat(value: Any, rows: int) -> pa.Array:
    return pa.repeat(value if isinstance(value, pa.Scalar) else pa.scalar(value, pa.string()), rows)


def _found(data: Any, copies: Copies) -> tuple[list[File], Any]:
    """The files that `data` names, or else its rows."""
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        return [], data
    files: list[File] = []
    for item in given:
        if not isinstance(found := find(item, copies), Scan):
            files += found
        elif len(given) == 1:
            return [], found
        else:
            raise DeepcrossError(f"{found.name} is read by a scan.\nGive it without other data.")
    return files, data
