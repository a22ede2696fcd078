"""The commands that read a log to learn from it."""

import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import deepcross
from deepcross.cli import options as o
from deepcross.cli import show

if TYPE_CHECKING:
    from deepcross.api.model import Model


@o.grouped("valid", "device")
def inspect(
    log: o.ToLearn,
    out: Annotated[
        Path | None,
        Option(metavar="CONFIG.yaml", help="Write a settings file to edit and give to train."),
    ] = None,
    json: o.Json = False,
) -> None:
    """Show the kind that is inferred for each column, and why."""
    o.spare(out, log.config)
    found = deepcross.inspect(log.data, out=out, **log.arguments())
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
    show.matches(found["matches"])
    if found["time"]:
        show.line(
            f"\nThe event's time is in the column {found['time']!r}, so the newest rows are held "
            "out for validation."
        )
    for note in found["notes"]:
        print(note, file=sys.stderr)
    for warning in found["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if out:
        show.line(f"\nWrote {out}. Edit it, and give it to train with --config.")


@o.grouped()
def train(
    log: o.ToLearn,
    out: o.ModelOut,
    user: Annotated[
        str | None,
        Option(metavar="COL", help="With --item and no label: recommend, from purchases or reads."),
    ] = None,
    item: Annotated[str | None, Option(metavar="COL", help="What the --user chose.")] = None,
    model: o.ModelName = None,
    resume: o.Resume = False,
    json: o.Json = False,
) -> None:
    """Train a model on a click log, or a recommender on a log of purchases."""
    started = time.monotonic()
    trained = deepcross.train(
        log.data, user=user, item=item, model=model, out=out, resume=resume, **log.arguments()
    )
    _show_trained(trained, out, started, json)


@o.grouped("label", "preset")
def update(
    model: o.ModelPath,
    log: o.ToLearn,
    out: o.ModelOut,
    resume: o.Resume = False,
    accept_changes: Annotated[
        bool,
        Option("--accept-changes", help="Save it even if its rows look broken, or it is worse."),
    ] = False,
    json: o.Json = False,
) -> None:
    """Warm-start a model on new rows only."""
    started = time.monotonic()
    log.check_before(model)
    arguments = log.arguments()
    newer = deepcross.load(model).update(
        log.data, out=out, resume=resume, accept_changes=accept_changes, **arguments
    )
    _show_trained(newer, out, started, json)


@o.grouped()
def tune(
    log: o.ToLearn,
    out: o.ModelOut,
    minutes: Annotated[float, Option(metavar="M", help="How long to search.")] = 10,
    model: o.ModelName = None,
    json: o.Json = False,
) -> None:
    """Search for better hyperparameters, and save the best model."""
    started = time.monotonic()
    best = deepcross.tune(log.data, minutes=minutes, model=model, out=out, **log.arguments())
    _show_trained(best, out, started, json)
    if not json:
        show.line(f"To train it again, pass --config {shlex.quote(str(out / 'settings.yaml'))}.")


@o.grouped()
def compare(
    log: o.ToLearn,
    models: Annotated[
        str | None, Option(metavar="A,B", help="Which models. Without it, all.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Train several models on one split, and rank them."""
    result = deepcross.compare(log.data, models=models, **log.arguments())
    if json:
        return show.as_json(result)
    verdicts = {None: "", True: "worse", False: "within noise"}
    every = show.METRICS | {"loss": "loss of all outcomes"}
    names = {key: name for key, name in every.items() if key in result["models"][0]}
    rows = [
        (
            m["model"],
            *map(m.get, names),
            m["parameters"],
            f"{m['seconds']:.1f}",
            verdicts[m["worse"]],
        )
        for m in result["models"]
    ]
    header = ["model", *names.values(), "parameters", "seconds", "against the best"]
    show.grid(header, rows, left=(0, len(header) - 1))


def _show_trained(model: "Model | None", out: Path, started: float, json: bool) -> None:
    if model is None:  # Under torchrun, another process reports.
        return
    seconds = time.monotonic() - started
    if json:
        result = {"model_id": model.model_id, "valid": model.valid, "history": model.history}
        return show.as_json(result | {"seconds": seconds})
    counted = ", with each impression as a row" if model.config["data"].get("impressions") else ""
    show.line(
        f"Saved model {model.model_id} in {out}, after {seconds:.0f} s. "
        f"On the validation rows{counted}:"
    )
    show.outcomes(model.valid)
