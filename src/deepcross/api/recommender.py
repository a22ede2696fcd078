"""The public face of a recommender."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from deepcross.analysis import recommendations
from deepcross.analysis.explain import explain_sample
from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.api.model import Model, PathLike, checked_seed
from deepcross.data.source import Data
from deepcross.errors import DeepcrossError
from deepcross.outputs import reserved
from deepcross.retrieval import training
from deepcross.retrieval.evaluate import Judged
from deepcross.retrieval.log import Reader
from deepcross.retrieval.recommender import Recommender, recommender_in, spec_in
from deepcross.retrieval.similar import Similar
from deepcross.runtime.progress import Progress
from deepcross.runtime.threads import capped, limited
from deepcross.scoring.writers import kept_beside
from deepcross.settings.config import Config
from deepcross.trained import folder
from deepcross.trained.scorer import TorchScorer


class RecommenderModel(Model):
    """A `Model` of `data.user` and `data.item`. Its scorer is the ranker."""

    _scorer: TorchScorer

    def __repr__(self) -> str:
        spec = spec_in(self._scorer)
        return f"<deepcross.Model {self.model_id}: recommends {spec.item} to {spec.user}>"

    def _repr_html_(self) -> None:
        return None

    @property
    def outcomes(self) -> list[str]:
        return []

    @property
    def config(self) -> dict[str, Any]:
        return copy.deepcopy(spec_in(self._scorer).settings)

    @property
    def recommender(self) -> Recommender:
        return recommender_in(self._scorer)

    @cached_property
    def neighbours(self) -> Similar:
        return Similar(self._scorer)

    def recommended(
        self, contexts: Data, top: int, repeats: Any, exclude: Any, where: Any, keep: Sequence[str]
    ) -> pa.Table:
        recommender = self.recommender
        ask, results = recommender.ask(top, repeats, where), recommender.results
        kept = [recommender.spec.user, *([keep] if isinstance(keep, str) else keep)]
        _, batches = recommender.contexts(contexts, kept := kept_beside(kept, results))
        with capped(self._threads):
            parts = [recommender.recommended(batch, ask, kept, exclude) for batch in batches]
        empty = pa.schema([*((name, pa.string()) for name in kept), *results]).empty_table()
        return pa.concat_tables(parts or [empty], promote_options="permissive")

    def reasons(self, contexts: Data) -> Iterator[dict[str, Any]]:
        return recommendations.explained_lists(self.recommender, contexts)

    def evaluate(
        self,
        rows: Data,
        *,
        top: int | None = None,
        repeats: bool | None = None,
        baseline: Model | None = None,
        **others: Any,
    ) -> dict[str, Any]:
        own, other = self.recommender, self._baseline(baseline, others)
        with capped(self._threads):
            return Judged(own, rows, own.ask(top, repeats)).result(other)

    def explain(self, rows: Data, *, each: bool = False, seed: int = 0) -> dict[str, Any]:
        own = self.recommender
        with capped(self._threads):
            if each:
                return {"rows": list(self.reasons(rows))}
            judged = Judged(own, rows, own.ask())
            return explain_sample(*recommendations.ranker_sample(judged, checked_seed(seed)))

    def report(
        self,
        rows: Data,
        out: PathLike,
        *,
        baseline: Model | None = None,
        seed: int = 0,
        **others: Any,
    ) -> dict[str, Any]:
        own, other, seed = self.recommender, self._baseline(baseline, others), checked_seed(seed)
        with capped(self._threads):
            return recommendations.report(Judged(own, rows, own.ask()), Path(out), seed, other)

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
    ) -> Model:
        checks.check_run(callbacks, out, resume)
        checked = checks.for_update(self.config, config, self._scorer.custom)
        return train(rows, valid, checked, out, callbacks, progress, self._scorer, accept_changes)

    def _baseline(self, baseline: Model | None, others: dict[str, Any]) -> Recommender | None:
        """It sees this model's events and tables. The `others` are arguments that do not apply."""
        for name in (name for name, value in others.items() if value):
            raise DeepcrossError(
                f"A recommender is measured by each user's list, so it takes no {name}.\n"
                "Leave it out."
            )
        if baseline is None:
            return None
        if not isinstance(baseline, RecommenderModel):
            raise DeepcrossError(
                "The baseline of a recommender must be another recommender.\n"
                "Without one, it is compared with the popular and the trending items."
            )
        ranker = copy.copy(baseline._scorer)
        ranker.joins = self._scorer.joins
        return Recommender.of(ranker, self.recommender.log.rows())

    def _for_rows(self, purpose: str) -> NoReturn:
        raise DeepcrossError(
            f"A recommender cannot {purpose}: it retrieves its candidates from the users' events "
            "as it runs.\nUse recommend, similar or serve, with the model's folder."
        )

    def _recommending(self) -> "RecommenderModel":
        return self


def opened(scorer: TorchScorer) -> Model:
    """A loaded ranker, with the events that its `reading` settings give."""
    if scorer.reading and scorer.reading.event_data:
        scorer.recommender = Recommender.of(scorer, *Reader(spec_in(scorer)).past(scorer.reading))
    return RecommenderModel(scorer)


def train(
    data: Data,
    valid: Data | None,
    config: Config,
    out: PathLike | None,
    callbacks: Sequence[Callable[[dict[str, Any]], object]],
    shown: bool,
    parent: TorchScorer | None = None,
    accept_changes: bool = False,
) -> Model:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise DeepcrossError("A recommender trains in one process.\nRun it without torchrun.")
    path = None if out is None else Path(out)
    held = reserved(path) if path else nullcontext()
    with held, Progress(shown).running() as progress, limited(config.training.threads):
        ranker = training.train(
            data, valid, config, path, callbacks, progress, parent, accept_changes
        )
        if path:
            folder.save(ranker, path)
    return RecommenderModel(ranker)
