"""A backtest as one HTML page."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from deepcross.analysis.charts import Axis, Series, chart
from deepcross.analysis.pages import write

TITLES = {
    "auc": "AUC",
    "ndcg": "NDCG at 10",
    "normalized_entropy": "Normalized entropy",
    "rmse": "RMSE",
    "calibration_ratio": "Predicted / observed",
}
DATES_SHOWN = 4


def write_page(result: dict[str, Any], source: str, counted: bool, out: Path) -> None:
    starts = [period["start"] for period in result["periods"]]
    moments = np.array(starts, "datetime64[s]").astype(np.float64)
    shown = range(0, len(starts), -(-len(starts) // DATES_SHOWN))
    ticks = [(moments[at], starts[at][5:16].replace("T", " ")) for at in shown]
    margin = max(np.ptp(moments) / 30, 1)
    across = Axis("start of the period", False, (moments[0] - margin, moments[-1] + margin), ticks)
    charts = {
        name: _charts(result["periods"], name, moments, across)
        for name in result["updated"]["outcomes"]
    }
    shown_as = {"source": source, "counted": counted, "titles": TITLES}
    write(out, "backtest.html", **result, **shown_as, charts=charts)


def _charts(
    periods: list[dict[str, Any]], outcome: str, moments: np.ndarray, across: Axis
) -> dict[str, Markup]:
    def curve(side: str, key: str) -> np.ndarray:
        return np.array([p[side]["outcomes"][outcome].get(key) for p in periods], np.float64)

    def series(name: str, values: np.ndarray, style: Any = "dots") -> Series:
        return Series(name, moments[~np.isnan(values)], values[~np.isnan(values)], style)

    def level(name: str, value: float) -> Series:
        return Series(name, across.span or (), (value, value), "guide")

    charts = {}
    for key, title in TITLES.items():
        if len((updated := series("updated", curve("updated", key))).x):
            guide = [level("perfect", 1)] if key == "calibration_ratio" else []
            stale = series("never updated", curve("stale", key), "second")
            charts[key] = chart(title, across, Axis(title), updated, stale, *guide)
    error = "rmse" if "rmse" in charts else "log_loss"
    with np.errstate(divide="ignore", invalid="ignore"):
        saved = series("error saved", 1 - curve("updated", error) / curve("stale", error))
    if len(saved.x) and np.isfinite(saved.y).all():
        up = Axis("less error than the stale model", percent=True)
        charts["gain"] = chart("Gain from updating", across, up, saved, level("no gain", 0))
    return charts
