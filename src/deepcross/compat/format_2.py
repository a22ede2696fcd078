"""From format 2 to format 3.

A format-1 model that the second release saved again or updated is in format 2, but its columns
still lack what format 1 never recorded. So those gaps are filled here.
"""

from typing import Any

import numpy as np


def manifest(saved: dict[str, Any]) -> dict[str, Any]:
    columns = [column | {"state": _state(column)} for column in saved["stages"]["columns"]]
    saved = saved | {"anomaly_rates": saved["unfamiliar"]}
    return saved | {"stages": saved["stages"] | {"columns": columns, "lists": {}}}


def checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    return saved


def _state(column: dict[str, Any]) -> dict[str, Any]:
    state, kind = dict(column["state"]), column["settings"]["kind"]
    # Format 1's columns have no `merge`, and nor have format 2's unique matched ids.
    state["normaliser"] = "portable" if state.pop("merge", False) else "basic"
    if kind == "numeric":
        state["range"] = state.pop("usual", None) or _estimated_range(state)
        if column["settings"].get("bins_only"):  # It was saved as a scale of 1e300.
            state["scale"] = 1.0
    elif kind == "vector":
        state.setdefault("distances", [0.0, 3.0])  # Their root mean square is 1.
    return state


def _estimated_range(state: dict[str, Any]) -> list[Any]:
    """A `TrainingRange`, from the bins and from the mean and spread of the logarithms."""
    logs = np.clip(state["mean"] + np.array([-4, 0, 4]) * state["scale"], -700, 700)
    low, typical, high = (np.sign(logs) * np.expm1(np.abs(logs))).tolist()
    if not (edges := state["edges"]):  # A few whole values, each with its own row: no bounds.
        return [-1e300, 1e300, 0.0, abs(typical), False]
    low, high = min(low, edges[0]), max(high, edges[-1])
    return [low, high, max(low, 0.0), abs(typical), state["by_value"] and edges[-1] >= 500]
