"""Choosing each file's reader, and the name that messages give it."""

import codecs
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from deepcross.data.names import name_key
from deepcross.data.places.files import File, Lines, format_suffix, partitions
from deepcross.data.readers.containers import sheet_as_csv, unzipped
from deepcross.data.readers.delimited import DelimitedFile
from deepcross.data.readers.header import SAVE_AS
from deepcross.data.readers.parquet import PARQUET, ParquetFile
from deepcross.data.readers.reader import Reader
from deepcross.data.readers.records import JsonArrayFile, JsonLinesFile
from deepcross.data.readers.streams import FeatherFile
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

_ZIP, _OLD_SHEET = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_JSON_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")
_NOT_READ = {
    b"\x1f\x8b": "compressed with gzip, but its name does not end in .gz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, but its name does not end in .zst",
    b"\xfd7zXZ": "an xz archive",
    b"FEA1": "a Feather file of version 1",
    b"Obj\x01": "an Avro file",
    b"SQLite format": "a SQLite database",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"%PDF-": "a PDF document",
}


def readers_of(
    files: Sequence[File],
    settings: DataSettings,
    expect: Sequence[str],
    wanted: Sequence[str],
    saved: bool,
) -> list[Reader]:
    """The arguments are those of `Source`."""

    def reader(file: File, origin: str) -> Reader:
        suffix = format_suffix(file.path)
        if suffix in PARQUET:  # Also `.parquet.gz`, which names the codec of its pages.
            return ParquetFile(file, origin)
        with file.reading(origin), file.open() as stream:
            start = stream.read(16 if file.eager else 512)
        if start.startswith(b"PAR1\x15"):
            return ParquetFile(file, origin)
        if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            return FeatherFile(file, origin, streamed=start[0] == 0xFF)
        folders = set(map(name_key, partitions(file.path)))
        inside = [name for name in expect or wanted if name_key(name) not in folders]
        if start.startswith(_ZIP) and (member := unzipped(file, origin)):
            return reader(member, origin)
        if start.startswith((*_ZIP, _OLD_SHEET)):
            lines = Lines(sheet_as_csv(file, origin, inside), origin, "utf-8")
            commas = settings.model_copy(update={"delimiter": ","})
            return DelimitedFile(lines, commas, inside, saved)
        if start[257:262] == b"ustar" or suffix in (".tar", ".tgz"):
            raise DeepcrossError(f"{origin} is a tar archive.\nUnpack it, and give its folder.")
        for signature, kind in _NOT_READ.items():
            if start.startswith(signature):
                raise DeepcrossError(f"{origin} is {kind}.\n{SAVE_AS}")
        lines = Lines(file, origin, settings.encoding)
        if saved and codecs.lookup(lines.encoding).name != "utf-8":
            # The encoding of the training files must not garble a plain file.
            plain = Lines(file, origin, "utf-8")
            lines = plain if plain.decodes() else lines
        if _JSON_ARRAY.match(start):
            return JsonArrayFile(lines, wanted, None)
        if suffix in (".jsonl", ".ndjson", ".json") or start.startswith(b'{"'):
            return JsonLinesFile(lines, wanted, expect if file.eager and expect else None)
        return DelimitedFile(lines, settings, inside, saved)

    paths = [file.path for file in files]
    distinct = len({path.name for path in paths}) == len(paths)
    readers = list(map(reader, files, [p.name for p in paths] if distinct else _tails(paths)))
    sparse = [each for each in readers if isinstance(each, JsonLinesFile)]
    keys = dict.fromkeys(key for each in sparse for key in each.keys)
    for each in sparse:
        each.share_keys(keys)
    return readers


def _tails(paths: Sequence[PurePath]) -> list[str]:
    """The paths without the folders that they share, or else, on two drives, their last two parts.

    These names reach a saved model's warnings, which must hold no local path.
    """
    whole = [path.absolute() if isinstance(path, Path) else path for path in paths]
    levels = zip(*(path.parent.parts for path in whole), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [str(type(path)(*path.parts[shared or -2 :])) for path in whole]
