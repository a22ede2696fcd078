"""The folder in which encoded rows wait. It goes when the run ends, however that happens."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deepcross.outputs import disk_errors
from deepcross.outputs.held import abandoned, held_folder

PREFIX = "deepcross-scratch-"


@contextmanager
def scratch_folder(parent: str | None) -> Iterator[Path]:
    root = Path(parent or tempfile.gettempdir()).absolute()
    with ExitStack() as stack:
        with disk_errors(f"the scratch folder {parent or root} (training.scratch)"):
            for left in abandoned(root, PREFIX):
                shutil.rmtree(left, ignore_errors=True)
            folder = stack.enter_context(held_folder(root, PREFIX, 0o700))
        yield folder
