"""Claiming torch and the device as late as possible, since the import alone takes seconds."""

import _imp
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.progress import begin
from deepcross.runtime.threads import TRAINING, limited
from deepcross.settings import TrainingSettings

if TYPE_CHECKING:
    import torch

IMPORT_SECONDS = 20
SWITCH_SECONDS = 2e-4
"""Reading takes the interpreter back after each call to Arrow, and by default waits 5 ms for it."""


class Machine:
    def __init__(self, settings: TrainingSettings, held: ExitStack) -> None:
        """What it claims stays claimed until `held` is closed."""
        self._settings, self._held = settings, held
        self._device: torch.device | None = None
        self._loading: threading.Thread | None = None
        self._has_turn = False

    def _take_turn(self) -> None:
        """Wait for any training in another thread. A job that is refused need not wait for it."""
        if not self._has_turn:
            self._held.enter_context(TRAINING)
            self._held.enter_context(limited(self._settings.threads))
            self._has_turn = True

    def process_group(self) -> ProcessGroup:
        """The team that torchrun started this process in, if it did."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return ProcessGroup()
        from deepcross.training.runtime.processes import joined

        return self._held.enter_context(joined(self.claim()))

    def prepare(self) -> None:
        """Import torch in another thread. A GPU that was asked for is checked at once."""
        self._take_turn()
        if self._settings.device == "cuda":
            self.claim()
        elif "torch" not in sys.modules and not self._loading:
            self._loading = threading.Thread(target=_import_torch, daemon=True)
            self._loading.start()
            self._held.callback(_outlast, self._loading)

    def claim(self) -> "torch.device":
        """The device, with the process set up for training on it."""
        self._take_turn()
        if self._device is None:
            begin("loading torch")
            if self._loading:
                _release_import_lock()
                self._loading.join()
            from deepcross.training.runtime.hardware import claimed

            self._device = self._held.enter_context(claimed(self._settings))
        return self._device


def _import_torch() -> None:
    with _switching_often(), suppress(Exception):  # `claim` meets any fault again.
        import torch  # noqa: F401


def _outlast(loading: threading.Thread) -> None:
    """Python may crash if it ends in the middle of the import. So it waits, for a time."""
    _release_import_lock()
    if loading.is_alive():
        threading.Thread(target=loading.join, args=[IMPORT_SECONDS], daemon=False).start()


def _release_import_lock() -> None:
    """Ctrl-C or SIGTERM in an import can leave this thread with the lock that the other needs."""
    with suppress(RuntimeError):  # This thread holds it no longer.
        while True:
            _imp.release_lock()


@contextmanager
def _switching_often() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(min(before, SWITCH_SECONDS))
    try:
        yield
    finally:
        sys.setswitchinterval(before)
