"""What a model is made of: its columns, its layers, and how it did in validation."""

from typing import Any

import torch
from torch import nn

from deepcross.trained.scorer import TorchScorer


def summary(trained: TorchScorer) -> dict[str, Any]:
    manifest, widths = trained.manifest, trained.layout.column_widths()
    tables = [
        {"name": "embeddings", "type": "table", "shape": list(t.shape), "parameters": t.numel()}
        for t in trained.tables
    ]
    names = [outcome.name for outcome in manifest.outcomes]
    return {
        "model_id": manifest.model_id,
        "model": manifest.settings["model"]["name"],
        "label": names[0],
        "outcomes": [
            {"name": o.name, "kind": o.kind, "after": None if o.after is None else names[o.after]}
            for o in manifest.outcomes
        ],
        "impressions": manifest.data.impressions,
        "time": manifest.data.time,
        "half_life": half_life(trained),
        "rows": manifest.rows,
        "parameters": trained.parameters,
        "columns": [_column(trained, name, widths[name]) for name in trained.columns],
        "matches": manifest.matches,
        "group": trained.group,
        "list_features": list_features(trained),
        "layers": tables + layers(trained.network),
        "valid": dict(manifest.valid),
    }


def half_life(trained: TorchScorer) -> str | None:
    """The half-life of the count statistics' time decay, as the settings spell it."""
    counts = trained.pipeline.counts
    decays = counts.places and counts.spec.get("half_life")
    return trained.manifest.settings["model"]["half_life"] if decays else None


def list_features(trained: TorchScorer) -> list[str]:
    """The columns of which some number gets its standing in the list."""
    return list(dict.fromkeys(n for number in trained.pipeline.lists.added for n in number.columns))


def remarks(found: dict[str, Any]) -> list[str]:
    """Sentences on what a `summary` holds beyond a plain click model's."""
    said = []
    for outcome in found["outcomes"]:
        traits = ["is an amount"] if outcome["kind"] == "amount" else []
        if outcome["after"]:
            traits.append(f"comes after {outcome['after']}")
        if traits:
            said.append(f"The outcome {outcome['name']} {' and '.join(traits)}.")
    if found["impressions"]:
        said.append(f"Rows are counted by {found['impressions']}: a score is for one impression.")
    if found["matches"]:
        said.append(f"Matched by value: {'; '.join(map(' with '.join, found['matches']))}.")
    if found["group"]:
        said.append(f"Rows with one {found['group']} are one list, and are scored together.")
    if found["time"]:
        said.append(f"The event's time is in the column {found['time']}.")
    if found["half_life"]:
        said.append(f"Counts decay with a half-life of {found['half_life']}.")
    return said


def layers(network: nn.Module) -> list[dict[str, Any]]:
    """Each module that has parameters of its own, with the shape of the largest."""
    found = []
    for path, module in network.named_modules():
        if own := dict(module.named_parameters(recurse=False)):
            name = ", ".join(own) if path == "model" else path.removeprefix("model.")
            kind = "Linear" if isinstance(module, nn.Linear) else type(module).__name__
            shape = list(max(own.values(), key=torch.numel).shape)
            size = sum(map(torch.numel, own.values()))
            found.append({"name": name, "type": kind, "shape": shape, "parameters": size})
    return found


def _column(trained: TorchScorer, name: str, embedded: int) -> dict[str, Any]:
    column = trained.pipeline.columns.by_name[name]
    vocabulary = trained.pipeline.columns.vocabularies.get(column.owner)
    return {
        "name": name,
        "kind": column.settings.kind,
        "vocabulary": int(vocabulary.admitted.sum()) if vocabulary else None,
        "width": len(column.numbers()) + embedded,
        "missing": trained.manifest.anomaly_rates[name][0],
        "serve_as": column.settings.serve_as,
        "rank_as": column.settings.rank_as,
    }
