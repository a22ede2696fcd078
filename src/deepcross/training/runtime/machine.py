"""A job's threads and device. torch is loaded as late as possible, so that errors come quickly."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.progress import begin
from deepcross.runtime.threads import TRAINING, limit_spinning, limited
from deepcross.settings import TrainingSettings

if TYPE_CHECKING:
    import torch


class Machine:
    def __init__(self, settings: TrainingSettings, held: ExitStack) -> None:
        """What it claims stays claimed until `held` is closed."""
        self._settings, self._held = settings, held
        self._device: torch.device | None = None
        self._has_turn = False

    def _take_turn(self) -> None:
        """Wait for any training in another thread. A job that is refused need not wait for it."""
        if not self._has_turn:
            self._held.enter_context(TRAINING)
            self._held.enter_context(limited(self._settings.threads, blas=1))
            self._has_turn = True

    def process_group(self) -> ProcessGroup:
        """The processes that torchrun started with this one, or this one alone."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return ProcessGroup()
        device = self.claim()
        from deepcross.training.runtime.processes import joined

        return self._held.enter_context(joined(device))

    def prepare(self) -> None:
        """Set the thread limits for reading. A GPU that was asked for is checked at once."""
        self._take_turn()
        if self._settings.device == "cuda":
            self.claim()

    def claim(self) -> "torch.device":
        """The device, with the process set up for training on it."""
        self._take_turn()
        if self._device is None:
            begin("loading torch")
            limit_spinning()
            from deepcross.training.runtime.hardware import claimed

            self._device = self._held.enter_context(claimed(self._settings))
        return self._device
