"""The command that replays the daily job on a log."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import deepcross
from deepcross.cli import options as o
from deepcross.cli import show
from deepcross.cli.evaluate import verdict

SHOWN = {
    "auc": "AUC",
    "ndcg": "NDCG at 10",
    "normalized_entropy": "norm. entropy",
    "rmse": "RMSE",
    "calibration_ratio": "pred. / obs.",
}


@o.grouped("valid")
def backtest(
    log: o.ToLearn,
    every: Annotated[
        str, Option(metavar="LENGTH", help="How often to update, such as 6h, 1d or 2w.")
    ] = "1d",
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with the curves.")
    ] = None,
    model: o.ModelName = None,
    json: o.Json = False,
) -> None:
    """Score each period of a log before learning from it, beside a model that is never updated."""
    o.spare(out, log.config)
    result = deepcross.backtest(log.data, every=every, model=model, out=out, **log.arguments())
    if json:
        return show.as_json(result)
    for name in show.headed(result["updated"]["outcomes"]):
        _table(result, name)
    if out:
        show.line(f"\nThe curves are in {out}.")


def _table(result: dict[str, Any], name: str) -> None:
    keys = [key for key in SHOWN if key in result["updated"]["outcomes"][name]]
    rows = []
    for period in [*result["periods"], result]:
        ours, theirs = (period[side]["outcomes"][name] for side in ("updated", "stale"))
        metrics = [side[key] for key in keys for side in (ours, theirs)]
        rows.append([period.get("start", "all"), ours["rows"], *metrics])
    show.grid(
        ["start", "rows", *(title for key in keys for title in (SHOWN[key], "if stale"))], rows
    )
    key = "rmse" if "rmse" in keys else "log_loss"
    gap = result["comparison"]["outcomes"][name][key]
    stale = result["stale"]["outcomes"][name][key]
    if gap["interval"] and stale and len(result["periods"]) > 1:
        change, low, high = (f"{x / stale:+z.2%}" for x in (gap["difference"], *gap["interval"]))
        show.line(
            f"\nUpdating every {result['every']} changes the {show.METRICS[key]} by {change} "
            f"(95% interval {low} to {high}): {verdict(key, gap)}."
        )
