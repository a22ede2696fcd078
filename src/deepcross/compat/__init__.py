"""All that reads older formats, as migrations on load.

Each module `format_N` turns what format N saved into what format N + 1 saves. The rest of the
source knows only the current format.
"""

from typing import Any

from deepcross.compat import format_1, format_2
from deepcross.settings.recipe import FORMAT

_MIGRATIONS = {1: format_1, 2: format_2}


def upgraded_manifest(saved: dict[str, Any], version: int) -> dict[str, Any]:
    """The manifest of a model's folder or of an ONNX file, in the current format."""
    for old in range(version, FORMAT):
        saved = _MIGRATIONS[old].manifest(saved)
    return saved | {"format": FORMAT}


def upgraded_checkpoint(saved: dict[str, Any], version: int) -> dict[str, Any]:
    """A checkpoint's metadata, each entry parsed from JSON, in the current format."""
    for old in range(version, FORMAT):
        saved = _MIGRATIONS[old].checkpoint(saved)
    return saved
