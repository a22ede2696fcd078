"""The commands that show what a model is made of, and what it has learned."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deepcross.cli import options as o
from deepcross.cli import show
from deepcross.cli.each import as_json, as_tables
from deepcross.cli.evaluate import span
from deepcross.cli.recommend import show_reasons

CROSSES_SHOWN, CROSSES_DETAILED = 10, 5


def summary(
    model: o.ModelPath,
    svg: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the model's data flow.")
    ] = None,
    json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Show a model's columns, layers and validation metrics."""
    o.spare(svg, model)
    with o.loaded(model, threads) as loaded:
        result = loaded.summary(svg=svg)
    if json:
        return show.as_json(result)
    from deepcross.analysis.summary import remarks

    names = ", ".join(repr(outcome["name"]) for outcome in result["outcomes"])
    show.line(
        f"{result['model']} model {result['model_id']} of {names}: "
        f"{result['parameters']:,} parameters, from {result['rows']:,} rows"
    )
    for remark in remarks(result):
        show.line(show.cell(remark))
    print()
    columns = [
        (_name(c), c["kind"], "" if c["vocabulary"] is None else c["vocabulary"], c["width"])
        for c in result["columns"]
    ]
    show.grid(["column", "kind", "vocabulary", "width"], columns, left=(0, 1))
    print()
    layers = [
        (part["name"], part["type"], " x ".join(map(show.cell, part["shape"])), part["parameters"])
        for part in result["layers"]
    ]
    show.grid(["layer", "type", "shape", "parameters"], layers, left=(0, 1))
    print("\nIn validation:")
    show.outcomes(result["valid"])


@o.grouped()
def explain(
    model: o.ModelPath,
    log: o.ToScore,
    each: Annotated[
        bool, Option("--each", help="Say why each row scores as it does. It needs no label.")
    ] = False,
    json: o.Json = False,
    seed: o.Seed = None,
) -> None:
    """Rank the columns that a model relies on, and the pairs that it crosses."""
    with log.loaded(model) as loaded:
        kinds = {outcome.name: outcome.kind for outcome in loaded._scorer.manifest.outcomes}
        if each and loaded._scorer.manifest.recommender:
            reasons = loaded._recommending().reasons(log.data)
            return as_json(reasons) if json else show_reasons(reasons)
        if each:
            trained = loaded._trained("be explained")
            from deepcross.analysis.each import explained_rows

            rows = explained_rows(trained, log.data)
            return as_json(rows) if json else as_tables(rows, kinds)
        result = loaded.explain(log.data, seed=seed or 0)
    if json:
        return show.as_json(result)
    found = result.get("outcomes", dict.fromkeys(kinds, result))
    for name in show.headed(found):
        _explained(found[name], kinds[name] == "amount")


def _explained(result: dict[str, Any], amount: bool) -> None:
    rise = f"rise in {'RMSE' if amount else 'log loss'} when shuffled"
    features = [(_name(f), f["importance"], span(f["interval"])) for f in result["features"]]
    show.grid(["column", rise, "95% interval"], features)
    if matches := [
        (" with ".join(m["features"]), m["importance"], span(m["interval"]))
        for m in result["matches"]
    ]:
        print()
        show.grid(["match", rise, "95% interval"], matches)
    if top := result["crosses"][:CROSSES_SHOWN]:
        print()
        show.grid(["cross", "strength"], [(" x ".join(c["features"]), c["strength"]) for c in top])
    for cross in top[:CROSSES_DETAILED]:
        print()
        _combinations(cross, result["rows"])


@o.grouped()
def report(
    model: o.ModelPath,
    log: o.ToScore,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    group: o.Within = None,
    baseline: o.Baseline = None,
    baseline_column: o.BaselineColumn = None,
    json: o.Json = False,
    seed: o.Seed = None,
) -> None:
    """Write one HTML page on how good a model is, and what it has learned."""
    from deepcross.api.model import load

    if baseline:
        o.spare(out, baseline)
    other = load(baseline) if baseline else None
    with log.loaded(model, out) as loaded:
        result = loaded.report(
            log.data,
            out,
            group=group,
            baseline=other,
            baseline_column=baseline_column,
            seed=seed or 0,
        )
    show.as_json(result) if json else show.line(f"The report is in {out}.")


def _combinations(cross: dict[str, Any], sampled: int) -> None:
    pair = " x ".join(cross["features"])
    if not cross["values"]:
        return show.line(f"{show.cell(pair)}: no common pair of values stands out.")
    rows = [
        (" with ".join(entry["when"]), _factor(entry), entry["rows"]) for entry in cross["values"]
    ]
    show.grid([pair, "together", f"rows of {sampled:,}"], rows)


def _factor(entry: dict[str, Any]) -> str:
    factor, what = (entry["odds"], "odds") if "odds" in entry else (entry["times"], "amount")
    return f"{'under 0.01' if factor < 0.01 else format(factor, '.2f')} times the {what}"


def _name(column: dict[str, Any]) -> str:
    if column.get("rank_as") is not None:
        return f"{column['name']} (ranked as {column['rank_as']})"
    constant = column.get("serve_as")
    return column["name"] + ("" if constant is None else f" (served as {constant})")
