"""The server's lines on standard error."""

import sys
from contextlib import suppress


def log(line: str) -> None:
    """Unlike `warn`, it repeats itself. A log that nobody reads any more is no error."""
    with suppress(OSError):
        print(" ".join(line.splitlines()), file=sys.stderr)
