"""How good a model will be on the days after its training, and how much updating helps."""

import os
from pathlib import Path
from typing import Any

from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.data.source import Data
from deepcross.outputs import check_file


def backtest(
    data: Data,
    *,
    label: layers.Label = None,
    every: str = "1d",
    model: str | type | None = None,
    config: layers.Given = None,
    preset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Train on the first half of a log, then score each later period before learning from it.

    Gives `periods`, each with the metrics of that `updated` model and of the `stale` first one.

    Args:
        every: The length of a period, such as `30m`, `6h`, `1d` or `2w`.
        out: An HTML page to draw the curves on. The other arguments are `train`'s.
    """
    checked = checks.for_training(preset, config, label, model)
    training = {"training": layers.layered(layers.preset(preset), config)["training"]}
    from deepcross.analysis.backtest import write_page
    from deepcross.prepare.periods import length_of
    from deepcross.training import backtest as replay
    from deepcross.training.setup import opened

    length = length_of(every)
    with opened(data, None, checked, progress) as job:
        if out is not None:
            check_file(Path(out), job.log.source.inputs)
        result = {"every": every.strip()} | replay.backtest(
            job,
            length,
            lambda parent: checks.for_update(parent.manifest.settings, training, parent.custom),
        )
    if out is not None:
        write_page(result, job.log.source.name, bool(checked.data.impressions), Path(out))
    return result
