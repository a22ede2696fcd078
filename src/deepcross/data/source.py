"""The input, whatever its form, as a stream of batches that can be read again and again."""

import codecs
import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path, PurePath
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.delimited import DelimitedFile
from deepcross.data.files import Lines, find_files, format_suffix, open_bytes, partitions, reading
from deepcross.data.frames import Frame
from deepcross.data.names import check_unique, check_width, name_key, respell
from deepcross.data.parquet import PARQUET, ParquetFile
from deepcross.data.reader import Reader, Skipped
from deepcross.data.records import Dicts, JsonLinesFile
from deepcross.errors import DeepcrossError, choices
from deepcross.settings import DataSettings


class _Table(Protocol):
    """A pandas or polars frame, or an Arrow table or record batch."""

    @property
    def columns(self) -> Any: ...


_Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = _Path | Sequence[_Path] | Sequence[Mapping[str, Any]] | Mapping[str, Any] | _Table

_NOT_READ = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip, but its name does not end in .gz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, but its name does not end in .zst",
    b"\xfd7zXZ": "an xz archive",
    b"ARROW1": "an Arrow IPC (Feather) file",
    b"Obj\x01": "an Avro file",
    b"SQLite format": "a SQLite database",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"%PDF-": "a PDF document",
}


class AbsentError(DeepcrossError):
    """Some columns are not in a file or frame."""

    def __init__(
        self, message: str, names: Sequence[str] = (), origin: str = "", hint: str = ""
    ) -> None:
        super().__init__(message)
        self.names, self.origin, self.hint = names, origin, hint


class Source:
    """Files or a frame.

    The columns in `expect` must exist, and they find a file's header. Those and the ones in
    `optional` keep the spelling given here. A name in `beside` may be another spelling of one of
    them, as with `--keep USER` for a model of `user`. `saved` says that `settings` are a saved
    model's, and so describe the files that it was trained on rather than these.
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
    ) -> None:
        self._settings, self._saved, self._beside = settings, saved, set(beside)
        self._expect, self._wanted = list(expect), [*expect, *optional]
        self.paths = _paths(data)
        readers = self._open_files() if self.paths else [self._open_memory(data)]
        folders = [partitions(path) for path in self.paths] or [{}]
        self._parts = list(zip(readers, folders, strict=True))
        others = f" and {len(readers) - 1:,} more" if len(readers) > 1 else ""
        self.name = readers[0].origin + others

        for reader in readers:
            check_width(len(reader.names), reader.origin)
        self.require(expect)
        own = respell(readers[0].names, self._wanted)
        listed = [name for name in respell(list(folders[0]), self._wanted) if name in self._wanted]
        self.columns = list(dict.fromkeys(filter(None, own + listed)))

    def require(self, columns: Sequence[str]) -> None:
        for reader, folder in self._parts:
            self._locate(reader, folder, columns)

    def batches(
        self, columns: Sequence[str], *, skipped: Skipped = None, share: tuple[int, int] = (0, 1)
    ) -> Iterator[Batch]:
        """The rows in order. Malformed ones raise, unless `skipped` is there to count them.

        `share` is a process's rank and the number of processes, which each get other rows.
        """
        rank, size = share
        if len(self._parts) >= size:
            return self._read(self._parts[rank::size], columns, skipped)
        # Every process meets every malformed row, so only the first counts them.
        counted = skipped if skipped is None or rank == 0 else lambda count: None
        return islice(self._read(self._parts, columns, counted), rank, None, size)

    def _read(
        self,
        parts: list[tuple[Reader, dict[str, str | None]]],
        columns: Sequence[str],
        skipped: Skipped,
    ) -> Iterator[Batch]:
        located = [self._locate(reader, folder, columns) for reader, folder in parts]
        for (reader, _), (positions, constants) in zip(parts, located, strict=True):
            for batch in reader.read(positions, skipped):
                cells = batch.columns | {
                    name: pa.repeat(pa.scalar(value, pa.string()), len(batch))
                    for name, value in constants.items()
                }
                yield from replace(batch, columns={name: cells[name] for name in columns}).pieces()

    def _locate(
        self, reader: Reader, folder: dict[str, str | None], columns: Sequence[str]
    ) -> tuple[dict[str, int], dict[str, str | None]]:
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
        name = absent[0]
        hint = choices(present) if present else "It has no columns at all."
        # A column that is there under its own right name is not the misspelt one.
        spare = {name_key(other): other for other in present if other not in self._wanted}
        if nearest := difflib.get_close_matches(name_key(name), spare, n=1):
            hint = f"Did you mean {spare[nearest[0]]!r}?"
        if name == self._settings.label:
            message = f"There is no label column {name!r} in {origin}. {hint}"
            return AbsentError(message, [name], origin, hint)
        needed = ", which the model needs" if self._saved and name in self._expect else ""
        rest = f", and {len(absent) - 11:,} more" if absent[11:] else ""
        more = f"\nAlso absent: {', '.join(map(repr, absent[1:11]))}{rest}." if absent[1:] else ""
        message = f"There is no column {name!r} in {origin}{needed}. {hint}{more}"
        return AbsentError(message, absent, origin, hint)

    def _open_memory(self, data: Any) -> Reader:
        return Dicts(data, self._wanted) if isinstance(data, list | tuple) else Frame(data)

    def _open_files(self) -> list[Reader]:
        distinct = len({path.name for path in self.paths}) == len(self.paths)
        origins = [path.name for path in self.paths] if distinct else _tails(self.paths)
        readers = list(map(self._open, self.paths, origins))
        sparse = [reader for reader in readers if isinstance(reader, JsonLinesFile)]
        keys = dict.fromkeys(key for reader in sparse for key in reader.keys)
        for reader in sparse:
            reader.share_keys(keys)
        return readers

    def _open(self, path: Path, origin: str) -> Reader:
        with reading(origin), open_bytes(path) as stream:
            start = stream.read(16)
        if format_suffix(path) in PARQUET or start.startswith(b"PAR1\x15"):
            return ParquetFile(path, origin)
        for signature, kind in _NOT_READ.items():
            if start.startswith(signature):
                raise DeepcrossError(
                    f"{origin} is {kind}.\nSave it as CSV, Parquet or JSON Lines; "
                    "text may be compressed as .gz or .zst."
                )
        lines = Lines(path, origin, self._settings.encoding)
        if self._saved and codecs.lookup(lines.encoding).name != "utf-8":
            # The encoding of the training files must not garble a plain file.
            plain = Lines(path, origin, "utf-8")
            lines = plain if plain.decodes() else lines
        if format_suffix(path) in (".jsonl", ".ndjson", ".json") or start.startswith(b'{"'):
            return JsonLinesFile(lines, self._wanted)
        folders = set(map(name_key, partitions(path)))
        inside = [name for name in self._expect if name_key(name) not in folders]
        return DelimitedFile(lines, self._settings, inside, self._saved)


def _tails(paths: Sequence[PurePath]) -> list[str]:
    """The paths without the folders that they share, or else, on two drives, their last two parts.

    These names reach a saved model's warnings, which must hold no local path.
    """
    whole = [path.absolute() if isinstance(path, Path) else path for path in paths]
    levels = zip(*(path.parent.parts for path in whole), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [str(type(path)(*path.parts[shared or -2 :])) for path in whole]


def _paths(data: Any) -> list[Path]:
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        return []
    return [path for item in given for path in find_files(item)]
