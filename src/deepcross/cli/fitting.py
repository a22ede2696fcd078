"""The commands that read a log to learn from it."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import deepcross
from deepcross.cli import options as o
from deepcross.cli import show

if TYPE_CHECKING:
    from deepcross.api.model import Model


def inspect(
    data: o.Data,
    label: o.Label = None,
    out: Annotated[
        Path | None,
        Option(metavar="CONFIG.yaml", help="Write a settings file to edit and give to train."),
    ] = None,
    json: o.Json = False,
    config: o.Config = None,
    assignments: o.Set = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
) -> None:
    """Show what each column is taken for, and why."""
    from deepcross.outputs import check_file

    if out and config:
        check_file(out, [config])
    settings = o.settings(config, assignments, label, seed=seed, threads=threads)
    found = deepcross.inspect(data, config=settings, preset=preset, out=out, progress=True)
    if json:
        return show.as_json(found)
    show.line(f"{found['rows']:,} rows\n")
    rows = [
        (
            name,
            c["kind"],
            f"{c['missing'] / found['rows']:.1%}",
            f"{c['distinct']:,}{'' if c['exact'] else '+'}",
            c["reason"],
        )
        for name, c in found["columns"].items()
    ]
    show.grid(["column", "kind", "missing", "distinct", "why"], rows, left=(0, 1, 4))
    for warning in found["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if out:
        show.line(f"\nWrote {out}. Edit it, and give it to train with --config.")


def train(
    context: Context,
    data: o.Data,
    out: o.ModelOut,
    label: o.Label = None,
    valid: o.Valid = None,
    model: o.ModelName = None,
    resume: o.Resume = False,
    json: o.Json = False,
    config: o.Config = None,
    assignments: o.Set = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Train a model on a click log."""
    started = time.monotonic()
    settings = o.settings(config, assignments, label, seed=seed, threads=threads, device=device)
    trained = deepcross.train(
        data,
        valid=o.validation(context, data, valid),
        model=model,
        config=settings,
        preset=preset,
        out=out,
        resume=resume,
        progress=True,
    )
    _show_trained(trained, out, started, json)


def update(
    context: Context,
    model: o.ModelPath,
    data: o.Data,
    out: o.ModelOut,
    valid: o.Valid = None,
    resume: o.Resume = False,
    json: o.Json = False,
    config: o.Config = None,
    assignments: o.Set = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Carry a model on with new rows only."""
    started = time.monotonic()
    settings = o.settings(config, assignments, seed=seed, threads=threads, device=device)
    newer = deepcross.load(model).update(
        data,
        valid=o.validation(context, data, valid),
        config=settings,
        out=out,
        resume=resume,
        progress=True,
    )
    _show_trained(newer, out, started, json)


def tune(
    context: Context,
    data: o.Data,
    out: o.ModelOut,
    label: o.Label = None,
    valid: o.Valid = None,
    minutes: Annotated[float, Option(metavar="M", help="How long to search.")] = 10,
    model: o.ModelName = None,
    json: o.Json = False,
    config: o.Config = None,
    assignments: o.Set = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Search for better settings, and save the best model."""
    started = time.monotonic()
    settings = o.settings(config, assignments, label, seed=seed, threads=threads, device=device)
    best = deepcross.tune(
        data,
        valid=o.validation(context, data, valid),
        minutes=minutes,
        model=model,
        config=settings,
        preset=preset,
        out=out,
        progress=True,
    )
    _show_trained(best, out, started, json)
    if not json:
        show.line(f"To train it again, pass --config {out / 'settings.yaml'}.")


def compare(
    context: Context,
    data: o.Data,
    label: o.Label = None,
    valid: o.Valid = None,
    models: Annotated[
        str | None, Option(metavar="A,B", help="Which models. Without it, all.")
    ] = None,
    json: o.Json = False,
    config: o.Config = None,
    assignments: o.Set = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Train several models on one split, and rank them."""
    settings = o.settings(config, assignments, label, seed=seed, threads=threads, device=device)
    result = deepcross.compare(
        data,
        valid=o.validation(context, data, valid),
        models=models,
        config=settings,
        preset=preset,
        progress=True,
    )
    if json:
        return show.as_json(result)
    verdicts = {None: "", True: "worse", False: "within noise"}
    rows = [
        (
            m["model"],
            m["auc"],
            m["log_loss"],
            m["parameters"],
            f"{m['seconds']:.1f}",
            verdicts[m["worse"]],
        )
        for m in result["models"]
    ]
    show.grid(
        ["model", "AUC", "log loss", "parameters", "seconds", "against the best"], rows, left=(0, 5)
    )


def _show_trained(model: "Model | None", out: Path, started: float, json: bool) -> None:
    if model is None:  # Under torchrun, another process reports.
        return
    seconds = time.monotonic() - started
    if json:
        return show.as_json(
            {
                "model_id": model.model_id,
                "valid": model.valid,
                "history": model.history,
                "seconds": seconds,
            }
        )
    show.line(
        f"Saved model {model.model_id} in {out}, after {seconds:.0f} s. On the validation rows:"
    )
    show.figures(model.valid)
