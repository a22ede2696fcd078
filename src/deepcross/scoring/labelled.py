"""Labelled rows, scored for evaluation."""

from collections.abc import Iterator, Sequence

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import may_skip
from deepcross.data.source import ONCE, Data, Passes
from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.outcome_metrics import Scored
from deepcross.scoring.outcomes import Observed, is_plain, observed
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import Stream
from deepcross.scoring.scorer import Scorer, as_trained


class Labelled(Stream):
    """Rows with their labels, as they were logged: `serve_as` does not apply.

    Only the first label must be there. Further outcomes, weights and impressions may be absent.
    """

    def __init__(
        self, scorer: Scorer, data: Data, also: Sequence[str] = (), passes: Passes = ONCE
    ) -> None:
        self.settings = settings = scorer.reading or scorer.manifest.data
        further = [outcome.name for outcome in scorer.manifest.outcomes[1:]]
        optional = [*further, *filter(None, [settings.impressions, settings.weight])]
        plan = Plan(scorer, also=[str(settings.label), *also], as_logged=True)
        super().__init__(plan, data, passes, optional)
        present = [name for name in optional if name in self.columns]
        self._weight = settings.weight if settings.weight in present else None
        # Ad platforms' reports often contradict themselves, as with more clicks than impressions.
        plain = is_plain(scorer.manifest.outcomes) and settings.impressions not in present
        self._skips = settings.bad_rows == "skip" and not plain
        for name in optional:
            if name not in present and name != settings.weight:
                then = "it is not measured" if name in further else "each row is one impression"
                warn(f"There is no column {name!r} in {self.source.name}, so {then}.")

    def warn_if_learned(self, baseline: Scorer | None = None) -> None:
        for file in self.source.own.files:
            for who, scorer in (("model", self.scorer), ("baseline", baseline)):
                if scorer and file.digest() in scorer.manifest.digests:
                    warn(
                        f"The {who} was trained on {file.path.name}, so these metrics are too "
                        "optimistic."
                    )

    def metadata(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """The labels as [rows, outcomes], and any weights and impressions."""
        with as_trained():
            weights = values.weights(batch, self._weight) if self._weight else None
            labels, impressions = self._observed(batch)
        return labels, weights, impressions

    def scored(self) -> Iterator[tuple[Batch, Scored]]:
        skipped = rows = 0
        for batch, predictions in self.watched():
            labels, weights, impressions = self.metadata(batch)
            skipped += int(np.isnan(labels[:, 0]).sum())
            rows += len(batch)
            yield batch, Scored(labels, predictions, weights, impressions)
        unknown = self.settings.labels[str(self.settings.label)].blank == "unknown"
        if unknown or not (self._skips and skipped):
            return
        if not may_skip(skipped, rows):
            raise DeepcrossError(
                f"{skipped:,} of the {rows:,} rows of {self.source.name} have invalid labels, and "
                "the metrics would be biased without them.\nCorrect them: `deepcross inspect` "
                "names the cause."
            )
        warn(
            f"The metrics leave out {skipped:,} of the rows of {self.source.name}, whose "
            "labels are invalid, since the model was trained with data.bad_rows=skip."
        )

    def _observed(self, batch: Batch) -> Observed:
        """The labels. A skipped row gets NaN labels and 0 impressions."""
        outcomes = self.scorer.manifest.outcomes
        if not self._skips:
            return observed(outcomes, batch, self.settings)
        _, valid, seen = batch.valid(lambda rows: observed(outcomes, rows, self.settings))
        labels, shown = np.full((len(batch), len(outcomes)), np.nan), np.zeros(len(batch))
        labels[valid], shown[valid] = (
            seen.labels,
            0 if seen.impressions is None else seen.impressions,
        )
        return Observed(labels, shown if self.settings.impressions in batch.columns else None)
