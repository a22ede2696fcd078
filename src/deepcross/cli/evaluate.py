"""The command that measures a model."""

import sys
from typing import Annotated, Any

from typer import Exit, Option

from deepcross.cli import options as o
from deepcross.cli import show
from deepcross.errors import DeepcrossError

WORSE = 3
"""The exit status of a model that fails the gate."""
FEWEST_LISTS = 30


@o.grouped()
def evaluate(
    model: o.ScorerPath,
    log: o.ToScore,
    group: o.Within = None,
    top: Annotated[
        int | None, Option(metavar="K", help="How many places count in NDCG. Without it, 10.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give the metrics for each value, or each day; repeatable."),
    ] = None,
    baseline: o.Baseline = None,
    baseline_column: o.BaselineColumn = None,
    fail_if_worse: Annotated[
        bool,
        Option("--fail-if-worse", help="Exit with 3 if the baseline is better, beyond noise."),
    ] = False,
    repeats: o.Repeats = None,
    json: o.Json = False,
) -> None:
    """Measure a model on labelled rows, or a recommender on later events."""
    from deepcross.api.model import load
    from deepcross.trained.files import ITEMS

    recommends = (model / ITEMS).is_file()  # It always has the popular items to compare with.
    if fail_if_worse and not (baseline or baseline_column or recommends):
        raise DeepcrossError(
            "--fail-if-worse needs something to compare with.\n"
            "Give --baseline OTHER_MODEL or --baseline-column COL."
        )
    other = load(baseline) if baseline else None
    with log.loaded(model) as loaded:
        result = loaded.evaluate(
            log.data,
            group=group,
            top=top,
            by=by,
            baseline=other,
            baseline_column=baseline_column,
            repeats=repeats,
        )
    if json:
        show.as_json(result)
    if recommends:
        return _recommended(result, json, fail_if_worse)
    names = show.METRICS | {"ndcg": f"NDCG at {result.get('top')}"}
    for name in () if json else show.headed(result["outcomes"]):
        metrics = result["outcomes"][name]
        _overall(metrics, result.get("group"), names)
        if "comparison" in metrics:
            _comparison(metrics, baseline_column, names)
        for column in dict.fromkeys(filter(None, by or ())):
            parts = {p["value"]: p["outcomes"][name] for p in result["by"] if p["column"] == column}
            _parts(column, metrics, parts, names)
    if fail_if_worse:
        _gate(result, names)


def _recommended(result: dict[str, Any], json: bool, gated: bool) -> None:
    if not json:
        show.recommended(result)
    if gated and result["lists"] < FEWEST_LISTS:
        raise DeepcrossError(
            f"There are {result['lists']} lists, which is too few to compare.\n"
            "Give --fail-if-worse the events of some hundreds of users."
        )
    if gated and result["worse"]:
        other = "the baseline" if "baseline" in result else "the popular or the trending items"
        print(f"The model is worse than {other}.", file=sys.stderr)
        raise Exit(WORSE)


def _overall(result: dict[str, Any], group: str | None, names: dict[str, str]) -> None:
    rows = [(names[k], result[k], span(result["intervals"].get(k))) for k in names if k in result]
    show.grid(["", "", "95% interval"], rows)
    if "gauc" in result:
        show.line(
            f"\nThe group AUC rests on the {result['gauc_groups']:,} groups by {group} that have "
            f"both labels, with {result['gauc_rows']:,} rows."
        )


def verdict(key: str, gap: dict[str, Any]) -> str:
    from deepcross.scoring.outcome_metrics import is_worse

    if gap["interval"] is None:
        return "too few rows to tell"
    if not gap["significant"]:
        return "within the noise"
    return "worse" if is_worse(key, gap) else "better"


def _comparison(result: dict[str, Any], column: str | None, names: dict[str, str]) -> None:
    rows = []
    for key in (key for key in show.METRICS if key in result["comparison"]):
        gap = result["comparison"][key]
        metrics = result[key], result["baseline"][key], gap["difference"]
        rows.append((names[key], *metrics, span(gap["interval"]), verdict(key, gap)))
    print()
    header = ["", "model", "baseline", "difference", "95% interval", "the model is"]
    show.grid(header, rows, left=(0, 5))
    if column and "log_loss" in result["comparison"]:
        show.line(
            f"\nThe scores in {column!r} lie from 0 to 1, so they are taken as probabilities."
        )
    elif column and "auc" in result:
        show.line(f"\nThe scores in {column!r} are not probabilities, so only their order counts.")


def _parts(
    by: str, whole: dict[str, Any], parts: dict[str | None, dict[str, Any]], names: dict[str, str]
) -> None:
    keys = [key for key in show.METRICS if key in whole and key != "normalized_entropy"]
    judged = [key for key in ("log_loss", "rmse", "auc") if key in whole.get("comparison", ())][:1]
    header = [by, *(names[key] for key in keys)]
    header += [f"{show.METRICS[key]} against baseline" for key in judged]
    rows = [
        [
            value or "(missing)",
            *(part[key] for key in keys),
            *(verdict(key, part["comparison"][key]) for key in judged),
        ]
        for value, part in parts.items()
    ]
    print()
    show.grid(header, rows)


def _gate(result: dict[str, Any], names: dict[str, str]) -> None:
    verdicts = {
        f"{names[key]} of {name!r}": (verdict(key, gap), gap["interval"])
        for name, metrics in result["outcomes"].items()
        for key, gap in metrics.get("comparison", {}).items()
    }
    if not any(interval for _, interval in verdicts.values()):
        raise DeepcrossError(
            "There are too few rows to compare the model with the baseline.\n"
            "Give --fail-if-worse some thousands of labelled rows."
        )
    if result["worse"]:
        behind = ", ".join(name for name, (word, _) in verdicts.items() if word == "worse")
        print(f"The model is worse than the baseline in: {behind}.", file=sys.stderr)
        raise Exit(WORSE)


def span(interval: list[float] | None) -> str:
    return " to ".join(format(end, "z.4f" if abs(end) < 1000 else ",.0f") for end in interval or ())
