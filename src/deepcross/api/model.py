"""The public face of a trained model."""

import copy
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.data.joined import Joins
from deepcross.data.source import Data
from deepcross.data.tables import load_tables
from deepcross.derive.events import Events, warn_of_unused
from deepcross.errors import DeepcrossError, require
from deepcross.outputs import read_whole, whole_file
from deepcross.runtime.threads import capped, limit_spinning
from deepcross.scoring.drift import Watch
from deepcross.scoring.evaluate import Evaluation
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.onnx import OnnxScorer
from deepcross.scoring.plan import used_context
from deepcross.scoring.predict import predict
from deepcross.scoring.rank import TOP, Ranking, rank
from deepcross.scoring.scorer import Scorer, as_trained
from deepcross.storage.stores import scheme_of
from deepcross.trained.files import check_source

if TYPE_CHECKING:
    from deepcross.api.recommender import RecommenderModel
    from deepcross.trained.scorer import TorchScorer

PathLike = str | os.PathLike[str]


class Model:
    """What `deepcross.train` and `deepcross.load` give. It is immutable.

    Methods import what they need when called, so that scoring an ONNX file needs no torch.
    """

    _threads: int | None = None

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def __repr__(self) -> str:
        name = self._scorer.manifest.settings["model"]["name"]
        return f"<deepcross.Model {self.model_id}: {name} on {len(self._scorer.columns)} columns>"

    @property
    def model_id(self) -> str:
        """A digest of the model's contents."""
        return self._scorer.manifest.model_id

    @property
    def outcomes(self) -> list[str]:
        """The names of the labels that it predicts, in the order of `predict`'s columns."""
        return [outcome.name for outcome in self._scorer.manifest.outcomes]

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, in the form that `train` takes. One that follows the data is None."""
        return copy.deepcopy(self._scorer.manifest.settings)

    @property
    def history(self) -> list[dict[str, Any]]:
        """The metrics of each validation."""
        return copy.deepcopy(self._scorer.manifest.history)

    @property
    def valid(self) -> dict[str, Any]:
        """The validation metrics of the weights that were kept."""
        return copy.deepcopy(self._scorer.manifest.valid)

    def predict(self, rows: Data, *, context: Mapping[str, Any] | None = None) -> np.ndarray:
        """Each row's probability or mean amount: [rows], or with several outcomes [rows, outcomes].

        `context` holds values that all rows share.
        """
        scorer = self._for_rows("predict rows")
        shared = used_context(scorer, {} if context is None else context)
        watch = Watch(scorer)
        with capped(self._threads):
            predictions, _ = predict(scorer, rows, shared, watch)
        watch.warn()
        return predictions if predictions.shape[1] > 1 else predictions[:, 0]

    def rank(
        self,
        candidates: Data,
        *,
        context: Mapping[str, Any] | None = None,
        top: int = TOP,
        weights: Mapping[str, float] | None = None,
        times: str | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the `top` candidates, from 0 and best first, and their scores.

        Args:
            context: Values that all candidates share, such as the user's.
            weights: Each outcome's weight in the score. Without it, the first outcome alone.
            times: A column to multiply the score by, such as a bid.
        """
        ranking = Ranking.of(self._for_rows("rank given rows"), top, weights, times)
        with capped(self._threads):
            return rank(self._scorer, candidates, {} if context is None else context, ranking)

    def recommend(
        self,
        contexts: Data,
        *,
        top: int = TOP,
        repeats: bool | None = None,
        exclude: Sequence[Any] | None = None,
        where: Mapping[str, Any] | None = None,
        keep: Sequence[str] = (),
    ) -> pa.Table:
        """For each row of `contexts`, its user with each top item, its `rank` and its `score`.

        Args:
            repeats: Whether a user's own items may come again. Without it, as the log suggests.
            exclude: Items to leave out.
            where: Columns of the item table, each with the values that are allowed.
            keep: Further columns of the contexts to copy.
        """
        return self._recommending().recommended(contexts, top, repeats, exclude, where, keep)

    def similar(self, items: Sequence[Any] | None = None, *, top: int = TOP) -> pa.Table:
        """Each item with its `similar` ones, their `rank` and `score`. Without `items`, of all."""
        return pa.concat_tables(self._recommending().neighbours.tables(items, top))

    def evaluate(
        self,
        rows: Data,
        *,
        group: str | None = None,
        top: int | None = None,
        by: str | Sequence[str] | None = None,
        baseline: "Model | None" = None,
        baseline_column: str | None = None,
        repeats: bool | None = None,
    ) -> dict[str, Any]:
        """AUC, log loss and calibration on labelled rows, with their 95% `intervals`.

        Args:
            group: A column, such as the user, within whose values the ranking is measured.
                Without it, the model's `data.group`.
            top: How many places count in NDCG. Without it, 10.
            by: A column, or several, for each of whose values the metrics are given again.
                A column of times is taken by day.
            baseline: Another model, to compare with on the same rows. The result then says whether
                this one is `worse`, beyond noise.
            baseline_column: A column of scores to compare with instead.
            repeats: As for `recommend`. A recommender gets Recall and NDCG over the catalogue.
        """
        if repeats is not None:
            self._recommending()
        other = _baseline(baseline)
        with capped(self._threads):
            return Evaluation(
                self._scorer,
                rows,
                group=group,
                baseline=other,
                column=baseline_column,
                by=by,
                top=top,
            ).result()

    def summary(self, *, svg: PathLike | None = None) -> dict[str, Any]:
        """The `columns`, `layers` and `valid` metrics. `svg` is a file to draw the data flow in."""
        trained = self._trained("be summarised")
        from deepcross.analysis.diagram import diagram
        from deepcross.analysis.summary import summary

        if svg is not None:
            with whole_file(Path(svg)) as draft:
                draft.write_text(diagram(trained), encoding="utf-8")
        return summary(trained)

    def explain(self, rows: Data, *, each: bool = False, seed: int = 0) -> dict[str, Any]:
        """The `features` and `crosses` that matter in a sample of labelled rows, top first.

        With `each`, it gives `rows`: for each row, a `base` and each column's `contributions`,
        which add up to its logit. That needs no label.
        """
        trained = self._trained("be explained")
        from deepcross.analysis.each import explained_rows
        from deepcross.analysis.explain import explain

        with capped(self._threads):
            if each:
                return {"rows": list(explained_rows(trained, rows))}
            return explain(trained, Labelled(trained, rows), checked_seed(seed))

    def report(
        self,
        rows: Data,
        out: PathLike,
        *,
        group: str | None = None,
        baseline: "Model | None" = None,
        baseline_column: str | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Write one HTML page. Gives what it shows of `evaluate` and `explain`, whose arguments
        it takes.
        """
        trained, other = self._trained("be reported on"), _baseline(baseline)
        from deepcross.analysis.report import report

        with capped(self._threads):
            return report(
                trained, rows, Path(out), checked_seed(seed), group, other, baseline_column
            )

    def _repr_html_(self) -> str | None:
        if not hasattr(self._scorer, "network"):
            return None  # A notebook then shows the repr.
        from deepcross.analysis.diagram import diagram
        from deepcross.analysis.pages import render
        from deepcross.analysis.summary import remarks

        picture = diagram(self._trained("be drawn"))
        found = self.summary()
        return str(render("notebook.html", model=found, remarks=remarks(found), diagram=picture))

    def save(self, path: PathLike) -> None:
        """Write the model's folder, whole or not at all. It replaces only an earlier model."""
        trained = self._trained("be saved as a folder")
        from deepcross.trained import folder

        folder.save(trained, Path(path))

    def export(self, path: PathLike) -> dict[str, Any]:
        """Write one ONNX file that takes raw column values, after checking it against the model.

        Gives the `files` that were written, their `bytes`, the `inputs`, and the check's
        `max_difference` in probability.
        """
        self._for_rows("be exported")
        trained = self._trained("be exported again")
        require("onnx", "onnx", "onnxscript", "onnxruntime")
        from deepcross.export.file import export

        return export(trained, Path(path))

    def embeddings(self, column: str) -> pa.Table:
        """The learned `vector` of each `value` of a column that has a row of its own."""
        self._for_rows("give embeddings")
        return self._trained("give its embeddings").embeddings(column)

    def update(
        self,
        rows: Data,
        *,
        valid: Data | None = None,
        config: layers.Given = None,
        callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
        out: PathLike | None = None,
        resume: bool = False,
        progress: bool = False,
        accept_changes: bool = False,
    ) -> "Model":
        """A new model, warm-started from this one on new rows. The other arguments are `train`'s.

        Args:
            accept_changes: Only warn if the rows are unlike this model's, or the result is worse.
        """
        parent = self._trained("be updated")
        checks.check_run(callbacks, out, resume)
        from deepcross.training.job import train
        from deepcross.training.setup import opened

        checked = checks.for_update(parent.manifest.settings, config, parent.custom)
        with opened(rows, valid, checked, progress, parent) as job:
            folder = None if out is None else Path(out)
            trained = train(job, folder, resume, callbacks, accept_changes)
        return cast(Model, trained and Model(trained))

    def _for_rows(self, purpose: str) -> Scorer:
        """Its scorer, for what a recommender refuses."""
        return self._scorer

    def _recommending(self) -> "RecommenderModel":
        raise DeepcrossError(
            "This model scores the rows that it is given, and is no recommender.\nUse rank, or "
            "train on a log of positive events with --user COL --item COL."
        )

    def _trained(self, purpose: str) -> "TorchScorer":
        if not hasattr(self._scorer, "network"):
            raise DeepcrossError(
                f"A model loaded from an ONNX file cannot {purpose}.\n"
                "Load the folder that it came from."
            )
        return cast("TorchScorer", self._scorer)


def _baseline(baseline: Model | None) -> Scorer | None:
    if not isinstance(baseline, Model | None):
        raise DeepcrossError(
            f"baseline is a {type(baseline).__name__}, but must be a model.\n"
            "Open it with deepcross.load."
        )
    return baseline._for_rows("be the baseline of this model") if baseline else None


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or seed < 0:
        raise DeepcrossError(f"The seed is {seed!r}, but must be a whole number, 0 or more.")
    return seed


def load(
    path: PathLike,
    *,
    model: type | None = None,
    config: layers.Given = None,
    threads: int | None = None,
) -> Model:
    """Open a model's folder, or an exported ONNX file, which needs no torch.

    Args:
        model: The class of the network, if it is one of your own.
        config: `data` settings for files that are not saved as those of training were, and
            `data.join` and `data.events` for the joined tables and the event tables.
        threads: How many CPU threads a call that scores rows may use. Without it, all.
    """
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise DeepcrossError(f"threads is {threads!r}, but must be a whole number, 1 or more.")
    if scheme := scheme_of(path):
        raise DeepcrossError(
            f"The model is given as a URL ({scheme}://), but only rows are read from a store.\n"
            "Copy it to this machine first."
        )
    path = Path(path)
    scorer: Scorer
    if not path.is_dir() and (path.suffix.lower() == ".onnx" or path.is_file()):
        scorer = OnnxScorer.open(path)
    else:
        read_whole(path, partial(check_source, path))  # Before the wait for torch.
        limit_spinning()
        from deepcross.trained import folder

        scorer = folder.load(path, model)
    recommends = scorer.manifest.recommender
    scorer.reading = checks.for_reading((recommends or dict(scorer.manifest))["settings"], config)
    if scorer.reading:
        scorer.joins = Joins(load_tables(scorer.reading))
    if not recommends:
        warn_of_unused(scorer.reading, scorer.manifest.data.events or ())
    if scorer.manifest.events:
        joins = replace(scorer.joins, trained=scorer.manifest.joins)
        with as_trained():
            scorer.events = Events.read_from(scorer.manifest.events, scorer.reading, joins)
    loaded = Model(scorer)
    if recommends:  # Its module builds on this one.
        loaded = importlib.import_module("deepcross.api.recommender").opened(scorer)
    loaded._threads = threads and int(threads)
    return loaded
