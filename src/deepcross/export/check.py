"""The parity check of an exported file against its model."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError
from deepcross.scoring.onnx import OnnxScorer
from deepcross.trained.scorer import TorchScorer

TOLERANCE = 1e-5
ROWS = 256


def check(trained: TorchScorer, path: Path) -> float:
    """The largest difference on rows of known, unseen, missing and borderline values."""
    random, inputs = np.random.default_rng(0), {}
    columns = trained.pipeline.columns.by_name
    for name, column in columns.items():
        examples = np.array(
            [column.form.blank.tolist(), *column.examples()], column.form.blank.dtype
        )
        inputs[name] = examples[random.permutation(ROWS) * len(examples) // ROWS]
    batch = Batch({name: columns[name].form.as_cells(values) for name, values in inputs.items()})
    if trained.group:  # Lists of 1, 3, 5, ... rows.
        inputs[trained.group] = np.sqrt(np.arange(ROWS)).astype(int).astype(str).astype(object)
        batch = batch.with_columns({trained.group: pa.array(inputs[trained.group])})
    expected = trained.score(batch).predictions

    exported = OnnxScorer.open(path)
    together = exported.run(inputs).predictions
    alone = exported.run({name: values[:1] for name, values in inputs.items()}).predictions
    # An amount is compared as a share of its unit.
    units = [outcome.unit for outcome in trained.manifest.outcomes]
    difference = float(np.abs(np.vstack([together - expected, alone - expected[0]]) / units).max())
    if not difference <= TOLERANCE:
        raise DeepcrossError(
            f"The ONNX file would differ from the model by {difference:.2g} in probability, and "
            f"the limit is {TOLERANCE:g}, so it was not written.\nIf the network is your own, make "
            "it deterministic in eval mode. If not, report this as a bug."
        )
    return difference
