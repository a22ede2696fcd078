"""Turning a failure to write into a message with a remedy."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from deepcross.errors import DeepcrossError


@contextmanager
def disk_errors(where: str | Path) -> Iterator[None]:
    """Turn a failure to write into one message. A closed pipe is left to the caller."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, SafetensorError) as error:
        if isinstance(error, SafetensorError) and "I/O error" not in str(error):
            raise
        raise DeepcrossError(f"Cannot write to {where}: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    code = getattr(error, "errno", None)
    # safetensors and numpy give no error number, only their own words.
    if number := re.search(r"\(os error (\d+)\)", str(error)):
        code = OSError(
            int(number[1]), "", None, int(number[1])
        ).errno  # Windows has its own numbers.
    if code in (errno.ENOSPC, errno.EDQUOT) or "requested and" in str(error):
        return "the disk is full.\nFree some space, or choose another place."
    if code == errno.EFBIG:
        return (
            "the file is larger than the disk or the process allows.\n"
            "Raise the limit (ulimit -f), or choose another place."
        )
    return f"{os.strerror(code) if code else error}.\nChoose another place."
