"""Results on standard output. Users' text is never read as markup."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

METRICS = {
    "rows": "rows",
    "positives": "positives",
    "auc": "AUC",
    "gauc": "group AUC",
    "ndcg": "NDCG at 10",
    "mrr": "MRR",
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "calibration_ratio": "predicted / observed",
}


def as_json(result: Any) -> None:
    line(json.dumps(result, indent=2, allow_nan=False))


def line(text: str) -> None:
    from deepcross.outputs import disk_errors

    encoding = sys.stdout.encoding or "utf-8"
    with disk_errors("standard output"):
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def cell(value: Any) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, float):
        return f"{value:z.4f}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, int):
        return f"{value:,}"
    # A control character in a name or a value must not reach the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def grid(header: Sequence[str], rows: Iterable[Sequence[Any]], left: Sequence[int] = (0,)) -> None:
    """The columns at the indices `left` are text; the others are numbers, aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    drawing = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        drawing.add_column(
            cell(name), justify="left" if place in left else "right", overflow="fold"
        )
    for row in rows:
        drawing.add_row(*map(cell, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    with console.capture() as drawn:
        console.print(drawing)
    line("\n".join(row.rstrip() for row in drawn.get().splitlines()))


def metrics(result: Mapping[str, Any]) -> None:
    grid(["", ""], [(name, result[key]) for key, name in METRICS.items() if key in result])


def outcomes(result: Mapping[str, Any]) -> None:
    """The metrics, with a column for each outcome if there are several."""
    if "trending" in result:
        return recommended(result)
    each = result.get("outcomes", {})
    if len(each) < 2:
        return metrics(result)
    keys = [key for key in METRICS if any(key in own for own in each.values())]
    grid(["", *each], [(METRICS[k], *(own.get(k, "") for own in each.values())) for k in keys])


def recommended(result: Mapping[str, Any]) -> None:
    """A recommender's metrics, beside those of the lists that it was compared with."""

    def verdict(gains: Mapping[str, Any]) -> str:
        signs = {gain["difference"] > 0 for gain in gains.values() if gain["significant"]}
        return "worse" if False in signs else "better" if signs else "within the noise"

    names = [name for name in ("baseline", "trending", "popular") if name in result]
    lists = [result, *(result[name] for name in names)]
    titles = {"recall": f"Recall at {result['top']}", "ndcg": f"NDCG at {result['top']}"}
    rows = [[title, *(each[key] for each in lists)] for key, title in titles.items()]
    rows.append(["catalogue covered", *(f"{each['coverage']:.1%}" for each in lists)])
    rows.append(["the model is", "", *(verdict(result[name]["gain"]) for name in names)])
    grid(["", "model", *names], rows)
    line(
        f"\n{result['lists']:,} lists, {result['new_users']:,} of them for new users, from "
        f"{result['catalogue']:,} items. Retrieval found {result['retrieved']:.1%} of the "
        f"{'' if result['repeats'] else 'new '}items that the users went on to choose."
    )


def headed(outcomes: Collection[str]) -> Iterator[str]:
    """The outcomes' names. Where there are several, each is first printed as a heading."""
    for place, name in enumerate(outcomes):
        if len(outcomes) > 1:
            line("\n" * bool(place) + f"== {cell(name)} ==\n")
        yield name


def matches(pairs: Sequence[Sequence[str]]) -> None:
    if pairs:
        line("\nMatched by value: " + "; ".join(" with ".join(map(cell, p)) for p in pairs) + ".")
