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
from deepcross.analysis.pages import write
from deepcross.analysis.privacy import aliases, described, redacted, without_values
from deepcross.analysis.sample import draw
from deepcross.analysis.summary import remarks, summary
from deepcross.data.source import Data
from deepcross.errors import DeepcrossWarning, warn
from deepcross.outputs import check_file
from deepcross.runtime.progress import begin
from deepcross.scoring.evaluate import Evaluation
from deepcross.scoring.outcome_metrics import OutcomeMetrics, Scored
from deepcross.scoring.outcomes import Outcome, is_plain
from deepcross.scoring.scorer import Scorer
from deepcross.settings import write_yaml
from deepcross.trained.scorer import TorchScorer

MAPPED_COLUMNS = 10
FAINT, OUTSHONE = 0.005, 0.2
"""A cross is left off the page below this strength, or this share of the strongest one's."""
TOLERATED = 0.1
"""How far predicted over observed may be from 1 without a warning."""
SENTENCE = re.compile(r"(?:\B'[^']*'\B|.)*?(?:\.(?=\s)|$)", re.DOTALL)
"""A full stop in a quoted name does not end it."""


def report(
    trained: TorchScorer,
    data: Data,
    out: Path,
    seed: int,
    group: str | None,
    baseline: Scorer | None,
    column: str | None,
) -> dict[str, Any]:
    """Write the page. Gives the results of `evaluate` and `explain`, with nothing hidden."""
    outcomes, shuffled = trained.manifest.outcomes, OutcomeMetrics(trained.manifest.outcomes)
    ours, theirs = ([Curves(outcome.unit) for outcome in outcomes] for _ in range(2))

    def observe(scored: Scored) -> None:
        if scored.groups is not None:  # Tied rows count as if they came in a random order.
            shuffled.add(scored._replace(predictions=np.zeros_like(scored.predictions)))
        for at, own in enumerate(map(scored.of, range(len(outcomes)))):
            ours[at].add(own)
            if own.baseline is not None:
                theirs[at].add(own._replace(predictions=own.baseline))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeepcrossWarning)
        run = Evaluation(trained, data, group=group, baseline=baseline, column=column, again=True)
        check_file(out, run.rows.source.inputs)
        metrics, rows = run.result(observe), run.rows
        sample = draw(rows, trained.pipeline.columns, seed)
        explained = explain_sample(trained, sample)
    notes = list(dict.fromkeys(str(w.message) for w in caught if w.category is DeepcrossWarning))
    for note in notes:
        warn(note)

    begin("drawing the page")
    of_drift = {found["message"] for found in metrics["moved"]}
    known = explained.get("outcomes", {outcomes[0].name: explained})
    names = {*rows.source.columns, *trained.columns, *trained.manifest.settings["features"]}
    cautions = [note for note in notes if note not in of_drift] + trained.manifest.warnings
    cautions = [without_values(caution, names) for caution in cautions]
    model, at_random = summary(trained), shuffled.result()["outcomes"]
    write(
        out,
        "report.html",
        model=model | {"columns": redacted(model["columns"])},
        manifest=trained.manifest,
        remarks=remarks(model),
        source=redacted(rows.source.name),
        counted=rows.settings.impressions in rows.columns,
        plain=is_plain(outcomes),
        metrics=metrics,
        other=f"the model {baseline.manifest.model_id}" if baseline else f"the column {column}",
        outcomes=[
            _of_outcome(o, metrics["outcomes"][o.name], known[o.name], *curves)
            | {"shuffled": at_random[o.name]}
            for o, *curves in zip(outcomes, ours, theirs, strict=True)
            if o.name in known
        ],
        hidden=aliases(trained.pipeline.columns.by_name, sample.batch, described(*known.values())),
        charts=_learning_charts(trained),
        diagram=diagram(trained),
        warnings=cautions,
        alerts=[SENTENCE.findall(caution)[0] for caution in cautions],
        settings=write_yaml(redacted(trained.manifest.settings)),
    )
    return {"evaluate": metrics, "explain": explained}


def _of_outcome(
    outcome: Outcome, metrics: dict[str, Any], found: dict[str, Any], ours: Curves, theirs: Curves
) -> dict[str, Any]:
    """What `outcome.html` shows, from the results of `evaluate` and `explain`."""
    amount = outcome.kind == "amount"
    varied = ours.spread > 0 if amount else metrics["auc"] is not None
    # Only a baseline of probabilities or amounts has a calibration, and fits the curves' bins.
    beside = varied and "calibration_ratio" in metrics.get("baseline", ())
    least = max([FAINT, *(OUTSHONE * cross["strength"] for cross in found["crosses"])])
    return {
        "name": outcome.name,
        "amount": amount,
        "metrics": metrics,
        "biased": varied and _is_biased(metrics),
        "curves": ours if varied else None,
        "other_curves": theirs if beside else None,
        "charts": _quality_charts(ours, amount) if varied else {},
        "explained": found,
        "features": redacted(found["features"]),
        "crosses": [cross for cross in found["crosses"] if cross["strength"] >= least],
        "heat": _heat_map(found["crosses"]),
    }


def _is_biased(metrics: dict[str, Any]) -> bool:
    """Whether the predicted total is far from the observed one, and not by chance."""
    low, high = metrics["intervals"]["calibration_ratio"] or (1, 1)
    return not low <= 1 <= high and abs(metrics["calibration_ratio"] - 1) > TOLERATED


def _heat_map(crosses: list[dict[str, Any]]) -> dict[str, list[float | None]]:
    """The columns of the strongest crosses, each with its strength against every one of them."""
    strengths = {frozenset(cross["features"]): cross["strength"] for cross in crosses}
    names = list(dict.fromkeys(n for cross in crosses for n in cross["features"]))[:MAPPED_COLUMNS]
    return {row: [strengths.get(frozenset((row, name))) for name in names] for row in names}


def _quality_charts(curves: Curves, amount: bool) -> dict[str, Markup]:
    whole, lift, what = (0.0, 1.0), curves.lift(), "mean" if amount else "rate"
    predicted, observed = curves.calibration()
    diagonal = 0, max(predicted.max(), observed.max())
    charts = {
        "lift": chart(
            "Lift",
            Axis("tenth of the rows, highest scores first", span=(0.4, 10.6)),
            Axis(f"times the overall {what}", span=(0, 1.08 * lift.max())),
            Series("model", range(1, 11), lift, "bars"),
            Series("average", (0.4, 10.6), (1, 1), "guide"),
        ),
        "calibration": chart(
            "Calibration",
            Axis(f"predicted {what}", percent=not amount),
            Axis(f"observed {what}", percent=not amount),
            Series("model", predicted, observed, "dots"),
            Series("perfect", diagonal, diagonal, "guide"),
        ),
    }
    if not amount:
        recall, precision = curves.precision_recall()
        charts["roc"] = chart(
            "ROC curve",
            Axis("other rows let through", True, whole),
            Axis("positives caught", True, whole),
            Series("model", *curves.roc()),
            Series("guessing", whole, whole, "guide"),
        )
        charts["precision"] = chart(
            "Precision and recall",
            Axis("positives caught (recall)", True, whole),
            Axis("rate (precision)", True, (0, min(1, 1.1 * precision.max()))),
            Series("model", recall, precision),
            Series("guessing", whole, (curves.rate, curves.rate), "guide"),
        )
    return charts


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
