"""The commands that apply a model to rows."""

from typing import Annotated

from typer import Option

from deepcross.cli import options as o
from deepcross.errors import DeepcrossError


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
    """Write each row's predicted probability or amount."""
    from deepcross.scoring.output import write_scores

    with log.loaded(model, out) as loaded:
        write_scores(loaded._for_rows("predict rows"), log.data, out, keep or ())


@o.grouped()
def rank(
    model: o.ScorerPath,
    log: o.ToRank,
    candidates: Annotated[
        list[str], Option(metavar="DATA", help="The rows to rank for each context; repeatable.")
    ],
    top: Annotated[int, Option(metavar="K", min=1, help="How many to give for each context.")] = 10,
    weight: Annotated[
        list[str] | None,
        Option(metavar="OUTCOME=W", help="An outcome's weight in the score; repeatable."),
    ] = None,
    times: Annotated[
        str | None, Option(metavar="COL", help="A column to multiply the score by, such as a bid.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column of either side to copy; repeatable."),
    ] = None,
    out: o.ScoresOut = None,
) -> None:
    """Write the best candidates for each context, such as each user."""
    from deepcross.scoring.catalogue import write_ranks
    from deepcross.scoring.rank import Ranking

    weights = _weights(weight) if weight else None
    with log.loaded(model, out) as loaded:
        ranking = Ranking.of(loaded._for_rows("rank given rows"), top, weights, times)
        write_ranks(loaded._scorer, log.data, candidates, ranking, out, keep or ())


def _weights(options: list[str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for option in options:
        name, _, weight = option.rpartition("=")
        if name in weights:
            raise DeepcrossError(f"--weight is given twice for {name!r}.\nGive one weight.")
        try:
            weights[name] = float(weight if name else "")
        except ValueError:
            raise DeepcrossError(
                f"--weight {option} is not OUTCOME=W.\nWrite it as --weight like=2.5."
            ) from None
    return weights
