"""The names of a model folder's files, and the checks on it that need no torch."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deepcross.errors import DeepcrossError
from deepcross.outputs import check_folder
from deepcross.scoring.manifest import Manifest

MANIFEST, WEIGHTS, CHECKSUMS = "manifest.json", "weights.safetensors", "checksums.txt"
SETTINGS, ITEMS = "settings.yaml", "items.parquet"
_OWN_FILES = re.compile(
    rf"{MANIFEST}|{WEIGHTS}|{CHECKSUMS}|{SETTINGS}|{ITEMS}|"
    r"(vocabularies|words|matches|crosses)/\d+\.parquet"
)


def owns(name: str) -> bool:
    return bool(_OWN_FILES.fullmatch(name))


def check_target(path: Path, inputs: Iterable[str | Path], parent: Manifest | None = None) -> None:
    check_folder(path, marker=WEIGHTS, owns=owns, inputs=inputs)
    if parent and model_id_in(path) == parent.model_id:
        raise DeepcrossError(
            f"The output {path} is the model that is being updated, which stays as it is.\n"
            "Choose another name."
        )


def check_source(path: Path) -> None:
    if not any((path / name).is_file() for name in (MANIFEST, WEIGHTS, CHECKSUMS)):
        problem = "is not a model folder" if path.exists() else "does not exist"
        raise DeepcrossError(f"{path} {problem}.\nGive the folder that train wrote with --out.")


def model_id_in(path: Path) -> str | None:
    with suppress(OSError, DeepcrossError):
        return Manifest.read((path / MANIFEST).read_bytes(), str(path)).model_id
    return None
