"""From format 1 to format 2, which saves the constants that the first release had in its code."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def _recipe(model: Mapping[str, Any]) -> dict[str, Any]:
    """From the `model` section of the settings."""
    auto = model["name"] == "auto"
    options = {
        "periodic": {"waves": 16, "width": 4, "pace": 3.0},
        "scale": {"largest": 4.0, "first": -2.0, "pace": 10.0},
    }
    return {
        "network": "scaled-dcn" if auto else model["name"],
        "options": options if auto else {},
        "muon": auto,
        "likens_means": auto,
        "summed_rate": 0.5 if model["name"] in ("auto", "fm", "deepfm", "wide-deep") else None,
        "rows_per_count": 3500 if auto and model["counting"] else None,
        "cross_smoothing": [2.0, 16.0],
        "count_scale": 0.2,
        "least_batch": 128,
        "clearly_worse": None,
        "second_try": False,
        "small_smoothing": None,
    }


def _factors(fields: int) -> list[int]:
    """The multipliers in a cross's key. Past two fields they overflow, and keys may collide."""
    return [(4_294_967_311**power + 2**63) % 2**64 - 2**63 for power in reversed(range(fields))]


def manifest(saved: dict[str, Any]) -> dict[str, Any]:
    model, recipe = saved["settings"]["model"], _recipe(saved["settings"]["model"])
    return saved | {
        "recipe": recipe,
        "unfamiliar": {name: [*shares, 0] for name, shares in saved["unfamiliar"].items()},
        "outcomes": [saved["labels"] | {"calibration": saved["calibration"]}],
        "stages": {
            "columns": saved["columns"],
            "words": [],
            "matches": [],
            "crosses": [c | {"factors": _factors(len(c["places"]))} for c in saved["crosses"]],
            "counts": {
                "priors": [saved["prior"]],
                "smoothing": model["smoothing"] if model["counting"] else [],
                "cross_smoothing": recipe["cross_smoothing"],
                "scale": recipe["count_scale"],
                "further": {"places": [], "added": []},
            },
        },
    }


def checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    calibration = np.reshape(saved["record"]["calibration"], (-1, 2)).tolist()
    record = saved["record"] | {"calibration": calibration}
    return {"owner": None, "device": "cpu"} | saved | {"record": record}
