"""The commands of a recommender, and how its explanations are printed."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from deepcross.cli import options as o
from deepcross.cli import show

Top = Annotated[int, Option(metavar="K", min=1, help="How many items a list has.")]


@o.grouped()
def recommend(
    model: o.ModelPath,
    log: o.ToRank,
    top: Top = 10,
    repeats: o.Repeats = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column of the contexts to copy; repeatable."),
    ] = None,
    out: o.ScoresOut = None,
) -> None:
    """Write the best items of the whole catalogue for each user."""
    from deepcross.runtime.progress import tracked
    from deepcross.scoring.writers import kept_beside, write_tables

    with log.loaded(model, out) as loaded:
        recommender = loaded._recommending().recommender
        ask, results = recommender.ask(top, repeats), recommender.results
        kept = kept_beside([recommender.spec.user, *(keep or ())], results)
        source, batches = recommender.contexts(log.data, kept)
        batches = tracked(batches, "recommending", unit="lists", size=len)
        tables = (recommender.recommended(batch, ask, kept) for batch in batches)
        write_tables(tables, kept, results, out, [*source.paths, *recommender.inputs])


@o.grouped("data")
def similar(model: o.ModelPath, log: o.ToTables, top: Top = 10, out: o.ScoresOut = None) -> None:
    """Write each item's neighbours, as for a product page."""
    import pyarrow as pa

    from deepcross.scoring.writers import write_tables

    with log.loaded(model, out) as loaded:
        found = loaded._recommending().neighbours
        ids, numbers = found.schema.names[:2], pa.schema(list(found.schema)[2:])
        inputs = [path for table in loaded._scorer.joins.tables for path in table.paths]
        write_tables(found.tables(None, top), ids, numbers, out, inputs)


def show_reasons(rows: Iterator[dict[str, Any]]) -> None:
    def reason(row: dict[str, Any]) -> str:
        if row["because"] is None:
            return "trending"
        return "chosen before" if row["because"] == row["item"] else f"because of {row['because']}"

    def strongest(shares: dict[str, float]) -> str:
        return "; ".join(sorted(shares, key=lambda name: -shares[name])[:2])

    for user, own in itertools.groupby(rows, lambda row: row["user"]):
        show.line(f"For {show.cell(user)}:")
        lines = [
            (r["rank"], r["item"], r["score"], reason(r), strongest(r.get("contributions", {})))
            for r in own
        ]
        show.grid(["rank", "item", "score", "why", "raised most by"], lines, left=(1, 3, 4))
        show.line("")
