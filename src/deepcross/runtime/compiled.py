"""Inner loops that numba compiles.

They are serial, since numba's `parallel=True` resets torch's threads and kills forked children.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any


class Kernel:
    """A function that is compiled, or read from numba's cache, at its first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    @cached_property
    def compiled(self) -> Any:
        import numba  # It takes a second to start, so a small job never calls a kernel.

        fast = {"reassoc", "contract", "nsz"}
        options = {"nogil": True, "error_model": "numpy", "fastmath": fast}
        try:
            return numba.njit(cache=True, **options)(self._function)
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
            return numba.njit(**options)(self._function)
