"""The commands that apply a model to rows."""

from typing import Annotated

from typer import Option

from deepcross.cli import options as o


@o.grouped()
def predict(
    model: o.ScorerPath,
    log: o.ToScore,
    out: o.ScoresOut = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column to copy beside the scores; repeatable."),
    ] = None,
) -> None:
    """Write the probability of a click for each row."""
    from deepcross.scoring.output import write_scores

    with log.loaded(model, out) as loaded:
        write_scores(loaded._scorer, log.data, out, keep or ())
