"""How deepcross tells its user that something is wrong."""

import difflib
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Sequence


class DeepcrossError(ValueError):
    """An error in the input or the settings. The message names the cause and the remedy."""


class EchoedError(DeepcrossError):
    """An error in a multi-process job, as raised in the processes that do not report it."""


class DivergedError(DeepcrossError):
    """The loss of a training run stopped being finite."""


class RefusedUpdateError(DeepcrossError):
    """An update's rows are unlike its parent's, or its result is worse than its parent."""


class DeepcrossWarning(UserWarning):
    """Something in the input that works, but is probably not what was meant."""


def warn(message: str) -> None:
    """The warning points at the line that called deepcross."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("deepcross."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeepcrossWarning, stacklevel=level)


def suggest(word: str, words: Iterable[str]) -> str:
    """A sentence that offers the one of `words` nearest to `word`, or else lists them."""
    words = list(words)
    nearest = difflib.get_close_matches(word, words, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else choices(words)


def choices(words: list[str]) -> str:
    return f"The choices are {listed(words, 20)}."


def listed(names: Sequence[str], most: int = 10) -> str:
    """The first few names, quoted, and how many more there are."""
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def also_listed(heading: str, names: Sequence[str]) -> str:
    """A further line for a message, if there are any such names."""
    return f"\n{heading}: {listed(names)}." if names else ""


def require(extra: str, *modules: str) -> None:
    """Name the install command if a module of an optional extra is absent."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise DeepcrossError(
                f"This needs {module}, which is not installed.\n"
                f'In a clone of deepcross, run: pip install ".[{extra}]"'
            )
