"""A learner's state on disk: the best one so far, and the last one, to resume from.

Each process writes one safetensors file a state, whole or not at all. Its metadata holds the loop's
record, and the run's identity, plan and owner, as JSON.
"""

import json
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors

from deepcross.compat import upgraded_checkpoint
from deepcross.errors import DeepcrossError
from deepcross.outputs import disk_errors, whole_file
from deepcross.prepare.plan import first_change
from deepcross.prepare.process_group import ProcessGroup
from deepcross.settings import first_difference, flat
from deepcross.settings.recipe import FORMAT

if TYPE_CHECKING:
    from torch import Tensor

AFRESH = "Leave out --resume to start from the beginning."
ALONE = "Train again, with an --out that no other job or program touches."
PIECE = 2**18
"""How many rows of a tensor are restored at a time."""


class OutdatedCheckpointError(Exception):
    """The checkpoint is of this data and these settings, but of other decisions about them."""


class Checkpoints:
    """The states of one run, in a folder for each process. Every process makes the same calls."""

    def __init__(
        self, folder: Path, identity: Mapping[str, Any], process_group: ProcessGroup
    ) -> None:
        """`identity` holds all that must be the same for a run to go on from another's state."""
        self.folder, self.process_group = folder / f"process-{process_group.rank}", process_group
        self.identity = dict(flat(identity)) | {"the number of processes": process_group.size}
        self.plan: dict[str, Any] | None = None
        """The run's `TrainingPlan` as it is saved, once the job has made it."""
        self.earlier_release = False
        """Whether the state that `latest` found is in an older format."""
        self.device: str | None = None
        """The type of device on which the run began. Its batches keep their size on any other."""
        self._owner: str | None = secrets.token_hex(8)
        """Marks this job's states. Should a lock fail, it restores no other job's."""
        self._last: int | None = None
        """The step of the last state that is on the disk."""
        self._resuming = False

    def save(
        self, step: int, state: dict[str, "Tensor"], record: Mapping[str, Any], best: int
    ) -> None:
        import safetensors.torch

        identity = self.identity | {"the format": FORMAT}
        metadata = {"identity": identity, "owner": self._owner, "record": record}
        metadata |= {"plan": self.plan, "device": self.device}
        texts = {key: json.dumps(value) for key, value in metadata.items()}
        with self.process_group.together():
            try:
                with whole_file(self._path(step)) as draft:
                    safetensors.torch.save_file(state, draft, texts)
            except DeepcrossError as error:
                raise DeepcrossError(f"{error}\n{self._what_is_safe()}") from error
        self._last = step
        # Every process now has this state, so none needs an earlier one.
        with self.process_group.together(), disk_errors(self.folder):
            for path in set(self.folder.glob("*")) - {self._path(step), self._path(best)}:
                path.unlink()

    def latest(self) -> int | None:
        """The last step that every process has, if it is a step of this same run."""
        found = (
            re.fullmatch(r"step-(\d+)\.safetensors", path.name) for path in self.folder.glob("*")
        )
        mine = {int(match[1]) for match in found if match}
        with self.process_group.together():
            if mine:
                self._resuming = True
                with self._opened(max(mine)) as file:
                    metadata = _metadata_of(file)
                self._adopt(metadata)
        self._last = max(set.intersection(*self.process_group.gather(mine)), default=None)
        return self._last

    def check_fits(self, step: int, state: Mapping[str, "Tensor"]) -> None:
        """Raise `OutdatedCheckpointError` unless a saved state has this run's plan and shapes."""
        with self.process_group.together(), self._own(step) as file:
            plan = _metadata_of(file).get("plan")
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        if plan and (change := first_change(plan, self.plan)):
            self.require(False, change)
        self.require(shapes == {k: list(t.shape) for k, t in state.items()}, "the model's inputs")

    def require(self, same: bool, what: str) -> None:
        """Give up the saved state unless `what` is the `same` in it, in every process."""
        if not all(self.process_group.gather(same)):
            raise OutdatedCheckpointError(
                f"The checkpoint in {self.folder.parent} cannot be resumed, because this release "
                f"makes other decisions from the same log (they differ in {what})."
            )

    def restore(self, step: int, state: Mapping[str, "Tensor"]) -> dict[str, Any]:
        """Write a saved state into `state`, a piece at a time, and give the loop's record."""
        with self.process_group.together():
            with self._own(step) as file:
                record = _metadata_of(file)["record"]
            for name, tensor in state.items():
                for start in range(0, len(tensor), PIECE) if tensor.dim() else [None]:
                    rows = ... if start is None else slice(start, start + PIECE)
                    # Mapped pages count as memory until the file is closed.
                    with self._own(step) as file:
                        tensor[rows].copy_(file.get_tensor(name)[rows])
        return record

    def clear(self) -> None:
        """Remove this process's states. The leader also removes those of a larger group."""
        self.device, self._last, self._resuming = None, None, False
        folders = [self.folder]
        if self.process_group.leads:
            folders += [
                folder
                for folder in self.folder.parent.glob("process-*")
                if (rank := folder.name.removeprefix("process-")).isdecimal()
                and int(rank) >= self.process_group.size
            ]
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step}.safetensors"

    @contextmanager
    def _opened(self, step: int) -> Iterator[Any]:
        try:
            with safetensors.safe_open(self._path(step), "pt") as file:
                yield file
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError):
            fate = "is damaged" if self._path(step).exists() else "is gone"
            remedy = AFRESH if self._resuming else ALONE
            raise DeepcrossError(f"The checkpoint {self._path(step)} {fate}.\n{remedy}") from None

    @contextmanager
    def _own(self, step: int) -> Iterator[Any]:
        with self._opened(step) as file:
            if json.loads(file.metadata().get("owner", "null")) == self._owner:
                yield file
                return
        raise DeepcrossError(
            f"Another job has replaced the checkpoint {self._path(step)}.\n{ALONE}"
        )

    def _what_is_safe(self) -> str:
        if self.folder.parent.suffix != ".checkpoint":
            return "That was a checkpoint, in training.scratch. No saved model has changed."
        resume = (
            "None was written before it, so the run must start again."
            if self._last is None
            else f"That of step {self._last:,} is whole, and --resume goes on from it."
        )
        return f"That was a checkpoint. {resume} No saved model has changed."

    def _adopt(self, metadata: Mapping[str, Any]) -> None:
        """Check that a saved state is of this run, and take its device and its owner's mark."""
        saved, self._owner = metadata["identity"], metadata["owner"]
        self.device = metadata["device"]
        if (version := saved.pop("the format")) > FORMAT:
            raise DeepcrossError(
                f"The checkpoint in {self.folder.parent} has format version {version}, and this "
                f"deepcross reads up to version {FORMAT}.\nUpgrade deepcross. {AFRESH}"
            )
        self.earlier_release = version < FORMAT
        if self.earlier_release:  # It cannot have recorded the settings that came later.
            later = ("model.", "training.")
            saved = {k: v for k, v in self.identity.items() if k.startswith(later)} | saved
        if (key := first_difference(self.identity, saved)) is not None:
            then, now = (
                "not given" if run.get(key) is None else repr(run[key])
                for run in (saved, self.identity)
            )
            raise DeepcrossError(
                f"The checkpoint in {self.folder.parent} is of another run: {key} was {then} "
                f"there, and is {now} here.\nGive the same data and settings. {AFRESH}"
            )


def _metadata_of(file: Any) -> dict[str, Any]:
    """An open checkpoint's metadata, in the current format unless it is of a newer one."""
    texts = file.metadata()
    saved = {key: json.loads(texts[key]) for key in {"identity", "record", *texts}}
    return upgraded_checkpoint(saved, saved["identity"]["the format"])
