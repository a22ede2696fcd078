"""One HTML file, with no script and no link, that says how good a model is and what it learned."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from deepcross.analysis.charts import Axis, Series, chart
from deepcross.analysis.curves import Curves
from deepcross.analysis.diagram import diagram
from deepcross.analysis.explain import explain_sample
from deepcross.analysis.pages import render
from deepcross.analysis.privacy import aliases, redacted, without_values
from deepcross.analysis.sample import draw
from deepcross.analysis.summary import remarks, summary
from deepcross.data import values
from deepcross.data.source import Data, Passes
from deepcross.errors import DeepcrossWarning, warn
from deepcross.outputs import check_file, whole_file
from deepcross.runtime.progress import begin
from deepcross.scoring.grouping import Numbering
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.outcome_metrics import OutcomeMetrics
from deepcross.scoring.outcomes import Outcome, is_plain
from deepcross.settings import write_yaml
from deepcross.trained.scorer import TorchScorer

MAPPED_COLUMNS = 10
FAINT, OUTSHONE = 0.005, 0.2
"""A cross is left off the page below this strength, or this share of the strongest one's."""
TOLERATED = 0.1
"""How far predicted over observed may be from 1 without a warning."""
SENTENCE = re.compile(r"(?:\B'[^']*'\B|.)*?(?:\.(?=\s)|$)", re.DOTALL)
"""A full stop in a quoted name does not end it."""


def report(trained: TorchScorer, data: Data, out: Path, seed: int = 0) -> dict[str, Any]:
    """Write the page. Gives the results of `evaluate` and `explain`, with nothing hidden."""
    outcomes = trained.manifest.outcomes
    board, curves = OutcomeMetrics(outcomes), [Curves(outcome.unit) for outcome in outcomes]
    shuffled, lists = OutcomeMetrics(outcomes), Numbering()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeepcrossWarning)
        rows = Labelled(trained, data, passes=Passes(again=True))
        check_file(out, rows.source.inputs)
        rows.warn_if_learned()
        for batch, scored in rows.scored():
            if trained.group:
                scored = scored._replace(groups=lists(values.ids(batch, trained.group)))
                # Tied rows count as if they came in a random order.
                shuffled.add(scored._replace(predictions=np.zeros_like(scored.predictions)))
            board.add(scored)
            for at, each in enumerate(curves):
                each.add(scored.of(at))
        sample = draw(rows, trained.pipeline.columns, seed)
        explained = explain_sample(trained, sample)
    notes = list(dict.fromkeys(str(w.message) for w in caught if w.category is DeepcrossWarning))
    for note in notes:
        warn(note)

    begin("drawing the page")
    figures = board.result()
    figures["moved"] = rows.watch.moved()
    of_drift = {found["message"] for found in figures["moved"]}
    known = explained.get("outcomes", {outcomes[0].name: explained})
    names = {*rows.source.columns, *trained.columns, *trained.manifest.settings["features"]}
    cautions = [note for note in notes if note not in of_drift] + trained.manifest.warnings
    cautions = [without_values(caution, names) for caution in cautions]
    crosses = (cross for each in known.values() for cross in each["crosses"] if cross["values"])
    crossed = {name for cross in crosses for name in cross["features"]}
    hidden = aliases(trained.pipeline.columns.by_name, sample.batch, crossed)
    model = summary(trained)
    page = render(
        "report.html",
        model=model | {"columns": redacted(model["columns"])},
        remarks=remarks(model),
        source=redacted(rows.source.name),
        counted=rows.settings.impressions in rows.columns,
        plain=is_plain(outcomes),
        joins=trained.manifest.joins,
        outcomes=[
            _of_outcome(o, figures["outcomes"][o.name], each, known[o.name], hidden)
            | {"shuffled": shuffled.result()["outcomes"][o.name]}
            for o, each in zip(outcomes, curves, strict=True)
            if o.name in known
        ],
        charts=_learning_charts(trained),
        diagram=diagram(trained),
        moved=figures["moved"],
        warnings=cautions,
        alerts=[SENTENCE.findall(caution)[0] for caution in cautions],
        settings=write_yaml(redacted(trained.manifest.settings)),
    )
    with whole_file(out) as draft:
        draft.write_text(page, encoding="utf-8")
    return {"evaluate": figures, "explain": explained}


def _of_outcome(
    outcome: Outcome,
    figures: dict[str, Any],
    curves: Curves,
    explained: dict[str, Any],
    hidden: dict[str, str],
) -> dict[str, Any]:
    """What `outcome.html` shows."""
    amount = outcome.kind == "amount"
    varied = curves.spread > 0 if amount else figures["auc"] is not None
    least = max([FAINT, *(OUTSHONE * cross["strength"] for cross in explained["crosses"])])
    return {
        "name": outcome.name,
        "amount": amount,
        "figures": figures,
        "biased": varied and _is_biased(figures),
        "curves": curves if varied else None,
        "charts": _quality_charts(curves, amount) if varied else {},
        "explained": explained | {"features": redacted(explained["features"])},
        "hidden": hidden,
        "crosses": [cross for cross in explained["crosses"] if cross["strength"] >= least],
        "heat": _heat_map(explained["crosses"]),
    }


def _is_biased(figures: dict[str, Any]) -> bool:
    """Whether the predicted total is far from the observed one, and not by chance."""
    if not (interval := figures["intervals"]["calibration_ratio"]):
        return False
    return abs(figures["calibration_ratio"] - 1) > TOLERATED and not interval[0] <= 1 <= interval[1]


def _heat_map(crosses: list[dict[str, Any]]) -> dict[str, list[float | None]]:
    """The columns of the strongest crosses, each with its strength against every one of them."""
    strengths = {frozenset(cross["features"]): cross["strength"] for cross in crosses}
    names = list(dict.fromkeys(n for cross in crosses for n in cross["features"]))[:MAPPED_COLUMNS]
    return {row: [strengths.get(frozenset((row, name))) for name in names] for row in names}


def _quality_charts(curves: Curves, amount: bool) -> dict[str, Markup]:
    whole, lift = (0.0, 1.0), curves.lift()
    predicted, observed = curves.calibration()
    most = max(predicted.max(), observed.max())
    what = "mean" if amount else "rate"
    charts = {
        "lift": chart(
            "Lift",
            Axis("tenth of the rows, best scored first", span=(0.4, 10.6)),
            Axis(
                "times the average" if amount else "times the average rate",
                span=(0, 1.08 * lift.max()),
            ),
            Series("model", range(1, 11), lift, "bars"),
            Series("average", (0.4, 10.6), (1, 1), "guide"),
        ),
        "calibration": chart(
            "Calibration",
            Axis(f"predicted {what}", percent=not amount),
            Axis(f"observed {what}", percent=not amount),
            Series("model", predicted, observed, "dots"),
            Series("perfect", (0, most), (0, most), "guide"),
        ),
    }
    if amount:
        return charts
    return charts | {
        "roc": chart(
            "ROC curve",
            Axis("other rows let through", True, whole),
            Axis("positives caught", True, whole),
            Series("model", *curves.roc()),
            Series("guessing", whole, whole, "guide"),
        ),
        "precision": chart(
            "Precision and recall",
            Axis("positives caught (recall)", True, whole),
            Axis("rate (precision)", True, (0, min(1, 1.1 * curves.precision_recall()[1].max()))),
            Series("model", *curves.precision_recall()),
            Series("guessing", whole, (curves.rate, curves.rate), "guide"),
        ),
    }


def _learning_charts(trained: TorchScorer) -> dict[str, Markup]:
    def series(name: str, key: str) -> Series:
        known = [entry for entry in trained.manifest.history if entry.get(key) is not None]
        return Series(name, [e["epoch"] for e in known], [e[key] for e in known], "dots")

    epochs, charts = Axis("passes over the training rows"), {}
    training = series("training", "train_log_loss")._replace(style="second")
    if len((loss := series("validation", "loss")).x):  # Training's loss is on another scale.
        charts["loss"] = chart("Learning curve", epochs, Axis("loss"), loss)
    elif len((loss := series("validation", "log_loss")).x):
        charts["loss"] = chart("Learning curve", epochs, Axis("log loss"), loss, training)
    if len((ndcg := series("NDCG at 10", "ndcg")).x):
        mrr = series("MRR", "mrr")._replace(style="second")
        charts["lists"] = chart("Validation NDCG and MRR", epochs, Axis("within lists"), ndcg, mrr)
    elif len((auc := series("validation", "auc")).x):
        charts["auc"] = chart("Validation AUC", epochs, Axis("AUC"), auc)
    return charts
