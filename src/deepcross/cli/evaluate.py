"""The command that measures a model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deepcross.cli import options as o
from deepcross.cli import show


@o.grouped()
def evaluate(
    model: o.ScorerPath,
    log: o.ToScore,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Also measure the AUC within each value, such as each user."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give the figures for each value of a column; repeatable."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="OTHER_MODEL", help="A model to compare with, row by row.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Measure a model on labelled rows."""
    from deepcross.api.model import load

    other = load(baseline) if baseline else None
    with log.loaded(model) as loaded:
        result = loaded.evaluate(log.data, group=group, by=by, baseline=other)
    if json:
        return show.as_json(result)
    _overall(result, group)
    if baseline:
        print()
        _comparison(result)
    for column in dict.fromkeys(filter(None, by or ())):
        print()
        _parts(column, result)


def _overall(result: dict[str, Any], group: str | None) -> None:
    names = {key: name for key, name in show.METRICS.items() if key in result}
    rows = [(name, result[k], span(result["intervals"].get(k))) for k, name in names.items()]
    show.grid(["", "", "95% interval"], rows)
    if "gauc" in result:
        show.line(
            f"\nThe group AUC rests on the {result['gauc_groups']:,} groups by {group} that have "
            f"both labels, with {result['gauc_rows']:,} rows."
        )


def _verdict(key: str, gap: dict[str, Any]) -> str:
    if gap["interval"] is None:
        return "too few rows to tell"
    if not gap["significant"]:
        return "within the noise"
    return "better" if (gap["difference"] > 0) == (key == "auc") else "worse"


def _comparison(result: dict[str, Any]) -> None:
    rows = []
    for key, gap in result["comparison"].items():
        figures = result[key], result["baseline"][key], gap["difference"]
        rows.append((show.METRICS[key], *figures, span(gap["interval"]), _verdict(key, gap)))
    header = ["", "model", "baseline", "difference", "95% interval", "the model is"]
    show.grid(header, rows, left=(0, 5))


def _parts(by: str, result: dict[str, Any]) -> None:
    keys = [key for key in show.METRICS if key in result and key != "normalized_entropy"]
    header, rows = [by, *(show.METRICS[key] for key in keys)], []
    for part in (part for part in result["by"] if part["column"] == by):
        rows.append([part["value"] or "(missing)", *(part[key] for key in keys)])
        if "comparison" in part:
            rows[-1].append(_verdict("log_loss", part["comparison"]["log_loss"]))
    show.grid(header + ["log loss against baseline"] * ("comparison" in result), rows)


def span(interval: list[float] | None) -> str:
    return " to ".join(format(end, "z.4f") for end in interval or ())
