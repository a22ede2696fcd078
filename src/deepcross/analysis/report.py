"""One HTML file, with no script and no link, that says how good a model is and what it learned."""

import warnings
from pathlib import Path
from typing import Any

from markupsafe import Markup

from deepcross.analysis.charts import Axis, Series, chart
from deepcross.analysis.curves import Curves
from deepcross.analysis.diagram import diagram
from deepcross.analysis.explain import explain
from deepcross.analysis.pages import render
from deepcross.analysis.summary import summary
from deepcross.data.source import Data, Passes
from deepcross.errors import DeepcrossWarning, warn
from deepcross.metrics import Scoreboard
from deepcross.outputs import check_file, whole_file
from deepcross.progress import begin
from deepcross.scoring.evaluate import Labelled
from deepcross.settings import write_yaml
from deepcross.trained.scorer import TorchScorer

MAPPED_COLUMNS = 10
FAINT, OUTSHONE = 0.005, 0.2
"""A cross is not worth a reader's time below this strength, or this share of the strongest."""


def report(trained: TorchScorer, data: Data, out: Path, seed: int = 0) -> dict[str, Any]:
    """Write the page. Gives what it shows of `evaluate` and of `explain`."""
    rows = Labelled(trained, data, passes=Passes(again=True))
    check_file(out, rows.source.inputs)
    board, curves = Scoreboard(), Curves()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeepcrossWarning)
        rows.warn_if_learned()
        for _, scored in rows.scored():
            board.add(scored.labels, scored.probabilities, scored.weights)
            curves.add(scored)
        explained = explain(trained, rows, seed)
    notes = list(dict.fromkeys(str(w.message) for w in caught if w.category is DeepcrossWarning))
    for note in notes:
        warn(note)

    begin("drawing the page")
    figures = board.figures(intervals=True)
    ranked = figures["auc"] is not None
    least = max([FAINT, *(OUTSHONE * cross["strength"] for cross in explained["crosses"])])
    crosses = [cross for cross in explained["crosses"] if cross["strength"] >= least]
    page = render(
        "report.html",
        model=summary(trained),
        source=rows.source.name,
        figures=figures,
        curves=curves if ranked else None,
        charts=(_quality_charts(curves) if ranked else {}) | _learning_charts(trained),
        explained=explained,
        crosses=crosses,
        heat=_heat_map(explained["crosses"]),
        diagram=diagram(trained),
        warnings=notes + trained.manifest.warnings,
        settings=write_yaml(trained.manifest.settings),
    )
    with whole_file(out) as draft:
        draft.write_text(page, encoding="utf-8")
    return {"evaluate": figures, "explain": explained}


def _heat_map(crosses: list[dict[str, Any]]) -> dict[str, list[float | None]]:
    """The columns of the strongest crosses, each with its strength against every one of them."""
    strengths = {frozenset(cross["features"]): cross["strength"] for cross in crosses}
    names = list(dict.fromkeys(n for cross in crosses for n in cross["features"]))[:MAPPED_COLUMNS]
    return {row: [strengths.get(frozenset((row, name))) for name in names] for row in names}


def _quality_charts(curves: Curves) -> dict[str, Markup]:
    whole, lift = (0.0, 1.0), curves.lift()
    predicted, observed = curves.calibration()
    most = max(predicted.max(), observed.max())
    return {
        "lift": chart(
            "Lift",
            Axis("tenth of the rows, best scored first", span=(0.4, 10.6)),
            Axis("times the average rate", span=(0, 1.08 * lift.max())),
            Series("model", range(1, 11), lift, "bars"),
            Series("average", (0.4, 10.6), (1, 1), "guide"),
        ),
        "calibration": chart(
            "Calibration",
            Axis("predicted click rate", percent=True),
            Axis("observed click rate", percent=True),
            Series("model", predicted, observed, "dots"),
            Series("perfect", (0, most), (0, most), "guide"),
        ),
        "roc": chart(
            "ROC curve",
            Axis("unclicked rows let through", True, whole),
            Axis("clicks caught", True, whole),
            Series("model", *curves.roc()),
            Series("guessing", whole, whole, "guide"),
        ),
        "precision": chart(
            "Precision and recall",
            Axis("clicks caught (recall)", True, whole),
            Axis(
                "click rate (precision)",
                True,
                (0, min(1, 1.1 * curves.precision_recall()[1].max())),
            ),
            Series("model", *curves.precision_recall()),
            Series("guessing", whole, (curves.rate, curves.rate), "guide"),
        ),
    }


def _learning_charts(trained: TorchScorer) -> dict[str, Markup]:
    def series(name: str, key: str) -> Series:
        known = [entry for entry in trained.manifest.history if entry[key] is not None]
        return Series(name, [e["epoch"] for e in known], [e[key] for e in known], "dots")

    epochs, charts = Axis("passes over the training rows"), {}
    training = series("training", "train_log_loss")._replace(style="second")
    if len((loss := series("validation", "log_loss")).x):
        charts["loss"] = chart("Learning curve", epochs, Axis("log loss"), loss, training)
    if len((auc := series("validation", "auc")).x):
        charts["auc"] = chart("Validation AUC", epochs, Axis("AUC"), auc)
    return charts
