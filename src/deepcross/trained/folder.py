"""A model on disk: a JSON manifest, safetensors weights and Parquet vocabularies. No pickle."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import nn

from deepcross.data.places.files import digest
from deepcross.errors import DeepcrossError
from deepcross.features.layout import InputLayout
from deepcross.features.pipeline import Pipeline
from deepcross.features.vocabulary import Vocabulary
from deepcross.outputs import read_whole, whole_folder
from deepcross.runtime.progress import begin
from deepcross.runtime.threads import DRAWING
from deepcross.scoring.manifest import Manifest, damaged
from deepcross.settings import write_yaml
from deepcross.settings.models import CUSTOM, model_settings
from deepcross.trained.files import (
    CHECKSUMS,
    ITEMS,
    MANIFEST,
    SETTINGS,
    WEIGHTS,
    check_source,
    owns,
)
from deepcross.trained.network import Network
from deepcross.trained.scorer import TorchScorer


def save(trained: TorchScorer, path: Path) -> None:
    saved = trained.pipeline.saved()
    tables = {name: part.to_table() for name, part in saved.items() if isinstance(part, Vocabulary)}
    tables |= {} if trained.items is None else {ITEMS: trained.items}
    with whole_folder(path, marker=WEIGHTS, owns=owns) as draft:
        begin("saving the model")
        (draft / MANIFEST).write_text(trained.manifest.model_dump_json(indent=1), "utf-8")
        settings = (trained.manifest.recommender or dict(trained.manifest))["settings"]
        joins = "".join(f"# Training also had {j.option!a}.\n" for j in trained.manifest.joins)
        (draft / SETTINGS).write_text(joins + write_yaml(settings), "utf-8")
        safetensors.torch.save_file(trained.tensors(), draft / WEIGHTS)
        for name, table in tables.items():
            (draft / name).parent.mkdir(exist_ok=True)
            pq.write_table(table, draft / name, compression="zstd")
        # The settings file is there to be copied and edited, so it is not checked.
        names = [MANIFEST, WEIGHTS, *tables]
        (draft / CHECKSUMS).write_text("".join(f"{digest(draft / n)}  {n}\n" for n in names))


def load(path: Path, custom: type[nn.Module] | None = None) -> TorchScorer:
    return read_whole(path, lambda: _load_or_refuse(path, custom))


def _load_or_refuse(path: Path, custom: type[nn.Module] | None) -> TorchScorer:
    check_source(path)
    try:
        return _load(path, custom)
    except OSError as error:
        name = Path(error.filename or "a file").name
        raise damaged(path, f"{name} cannot be read ({error.strerror})") from None


def _load(path: Path, custom: type[nn.Module] | None) -> TorchScorer:
    begin("loading the model")
    manifest = Manifest.read((path / MANIFEST).read_bytes(), str(path))
    checksums = (path / CHECKSUMS).read_bytes().splitlines()

    def checked(name: str) -> Path:
        if f"{digest(path / name)}  {name}".encode() not in checksums:
            raise damaged(path, f"{name} does not match its checksum")
        return path / name

    def read(name: str) -> Any:
        if name in tensors:
            return tensors[name].numpy()
        return Vocabulary.from_table(pq.ParquetFile(checked(name)).read())

    checked(MANIFEST)
    settings = model_settings(manifest.settings["model"])
    if (settings.name == CUSTOM) != (custom is not None):
        raise DeepcrossError(
            f"The model {path} has a network of its user's own.\nLoad it in Python, with that "
            "class: deepcross.load(path, model=TheClass)."
            if custom is None
            else f"The model {path} is {settings.name!r}, so it takes no class.\nLeave out model=."
        )
    # Read, not mapped: the folder may be replaced while the model is in use.
    tensors = safetensors.torch.load_file(checked(WEIGHTS), backend="pread")
    pipeline = Pipeline.loaded(manifest.stages, read)
    layout = InputLayout(pipeline.contents, manifest.widths, manifest.one_hot)
    with DRAWING, torch.random.fork_rng(devices=[]):
        network = Network(layout, pipeline.priors, settings, manifest.recipe, custom).eval()
    dense = {k.removeprefix("network."): v for k, v in tensors.items() if k.startswith("network.")}
    try:
        network.load_state_dict(dense)
    except RuntimeError as error:
        remedy = "\nPass the class that it was trained with." if custom else ""
        message = f"The weights of {path} do not fit its network. {error}{remedy}"
        raise DeepcrossError(message) from None
    tables, accumulators = (
        [tensors[f"{kind}.{i}"] for i in range(len(layout.shapes))]
        for kind in ("table", "accumulator")
    )
    items = pq.ParquetFile(checked(ITEMS)).read() if manifest.recommender else None
    return TorchScorer(manifest, pipeline, layout, tables, accumulators, network, items)
