"""The command that shows the whole job on a log of its own making."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepcross.cli import options as o
from deepcross.cli import show

NAMES = {"base_rate": "the base rate", "model": "deepcross", "truth": "the true probabilities"}


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the log, model and report go.")] = Path(
        "deepcross-demo"
    ),
    json: o.Json = False,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = None,
) -> None:
    """Train on a synthetic ad log with planted crosses."""
    from deepcross.api.config import only
    from deepcross.api.demo import run_demo

    result = run_demo(out, only("training", seed=seed, threads=threads, device=device))
    if json:
        return show.as_json(result)
    rows = [(name, result[key]["log_loss"], result[key]["auc"]) for key, name in NAMES.items()]
    show.grid(["on new rows", "log loss", "AUC"], rows)
    print()
    crosses = [
        (c["rank"], " x ".join(c["features"]), c["strength"], " x ".join(c["planted"] or ["-"]))
        for c in result["crosses"]
    ]
    show.grid(["rank", "pair of columns", "strength", "cross planted"], crosses, left=(1, 3))
    planted = result["planted"]
    print(
        f"\nOf the {len(planted)} planted crosses, {sum(cross['found'] for cross in planted)} rank "
        "above every pair that was not planted.\nA cross of three columns shows as its three pairs."
    )
    show.matches(result["matches"])
    print(f"\nLearned from views.csv: {'; '.join(result['events']) or 'nothing'}.")
    print(f"\nThe log and the model are in {out}. Open {out / 'report.html'} for the report.")
