"""Rows to be scored whose outcomes are known."""

from collections.abc import Iterator, Sequence

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.source import ONCE, Data, Passes
from deepcross.errors import warn
from deepcross.scoring.drift import Watch
from deepcross.scoring.figures import Scored
from deepcross.scoring.outcomes import observed
from deepcross.scoring.predict import Stream, as_trained, watched
from deepcross.scoring.scorer import Scorer


class Labelled(Stream):
    """Rows with their labels, as they were logged: `serve_as` does not apply.

    Only the first label must be there. Further outcomes, weights and impressions may be absent.
    """

    def __init__(
        self, scorer: Scorer, data: Data, also: Sequence[str] = (), passes: Passes = ONCE
    ) -> None:
        settings = scorer.reading or scorer.manifest.data
        further = [outcome.name for outcome in scorer.manifest.outcomes[1:]]
        optional = [*further, *filter(None, [settings.impressions, settings.weight])]
        super().__init__(scorer, data, {}, [str(settings.label), *also], passes, optional)
        self.watch = Watch(scorer, ())
        present = [name for name in optional if name in self.source.columns]
        self.columns = list(dict.fromkeys([*self.columns, *present]))
        self._weight = settings.weight if settings.weight in present else None
        for name in optional:
            if name not in present and name != settings.weight:
                then = "it is not measured" if name in further else "each row is one impression"
                warn(f"There is no column {name!r} in {self.source.name}, so {then}.")

    def warn_if_learned(self) -> None:
        for file in self.source.own.files:
            if file.digest() in self.scorer.manifest.digests:
                warn(f"The model was trained on {file.path.name}, so these figures flatter it.")

    def facts(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """The labels as [rows, outcomes], and any weights and impressions."""
        with as_trained(batch):
            weights = values.weights(batch, self._weight) if self._weight else None
            labels, impressions = observed(self.scorer.manifest.outcomes, batch, self.settings)
        return labels, weights, impressions

    def scored(self) -> Iterator[tuple[Batch, Scored]]:
        for batch, predictions in watched(self, self.watch):
            labels, weights, impressions = self.facts(batch)
            yield batch, Scored(labels, predictions, weights, impressions)
