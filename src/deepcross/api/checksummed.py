"""A settings file whose first line shows whether anyone has edited it since it was written."""

import hashlib
from pathlib import Path

from deepcross.errors import DeepcrossError
from deepcross.outputs import whole_file
from deepcross.outputs.disk import disk_errors

_HEADER = "# From deepcross inspect, which does not overwrite it once edited. Checksum: {}\n"


def write_checksummed(path: Path, text: str) -> None:
    """Write the file, unless that would lose something that a person wrote."""
    with disk_errors(path):
        earlier = path.read_text("utf-8", "replace") if path.is_file() else ""
    if earlier.strip() and earlier not in (text, _with_checksum(earlier.partition("\n")[2])):
        raise DeepcrossError(
            f"The output {path} has been edited, or is not from inspect, and would be lost.\n"
            "Choose another name, or delete it."
        )
    with whole_file(path) as draft:
        draft.write_text(_with_checksum(text), "utf-8")


def _with_checksum(text: str) -> str:
    return _HEADER.format(hashlib.sha256(text.encode()).hexdigest()[:12]) + text
