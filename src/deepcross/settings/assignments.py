"""The text of `--set KEY=VALUE`. A `=` in a key, as a column's name may have, is written `\\=`."""

import re
import shlex


def set_option(key: str, value: object) -> str:
    """The option for a message, so that it runs as pasted into a POSIX shell."""
    return "--set " + shlex.quote(key.replace("=", r"\=") + f"={value}")


def set_kind(column: str, kind: str) -> str:
    return set_option(f"features.{column}.kind", kind)


def split_assignment(assignment: str) -> tuple[str, str | None]:
    """The key, and the value if there is one."""
    key, *value = re.split(r"(?<!\\)=", assignment, maxsplit=1)
    return key.replace(r"\=", "=").strip(), next(iter(value), None)
