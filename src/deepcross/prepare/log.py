"""A log that is read several times, passing over the same invalid rows each time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch, RowError
from deepcross.data.digits import Era
from deepcross.data.groups import list_starts, per_list, whole_lists
from deepcross.data.joined import NONE, Joined, Joins
from deepcross.data.labels import sums
from deepcross.data.source import Data, Passes, refuse_pipes
from deepcross.data.times import era_of
from deepcross.derive.events import Events
from deepcross.derive.spec import EventsSpec
from deepcross.errors import DeepcrossError, warn
from deepcross.features.forms import Times
from deepcross.features.inference import EVERY
from deepcross.prepare.events.tables import EventTables
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.skipping import Skipped
from deepcross.runtime.progress import Progress
from deepcross.runtime.threads import mapped
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_kind
from deepcross.settings.base import Features

T = TypeVar("T")
Numbered = tuple[Batch, np.ndarray]
KEPT_BYTES = 128 << 20
"""A log whose files and parsed cells together take no more stays in memory between its passes."""
SKIP_TRIAL_ROWS = 2_000_000
"""At least so many rows are read to see what skipping would lose, before it is advised."""


class Log:
    """The training or the validation rows of a job. Each process reads its own share."""

    def __init__(
        self,
        data: Data,
        settings: DataSettings,
        features: Features,
        process_group: ProcessGroup,
        progress: Progress,
        joins: Joins = NONE,
        *,
        saved: bool = False,
        validates: bool = False,
        scratch: Path | None = None,
        events: EventTables | None = None,
        inherited: Events | None = None,
    ) -> None:
        """`events` are another log's, to share. `inherited` are those of an update's parent."""
        if settings.user and settings.item:
            raise DeepcrossError(
                "With data.user and data.item the model is a recommender, which only train and "
                "update make.\nUse train, and compare two models with evaluate --baseline."
            )
        if settings.label is None:
            raise DeepcrossError(
                "No label is named.\nPass --label with the column that holds the outcome. For a "
                "log of purchases or reads alone, train with --user COL --item COL."
            )
        self.settings, self.features, self.validates = settings, features, validates
        self.process_group, self.progress = process_group, progress
        labels = [*settings.labels, *filter(None, [settings.impressions])]
        self.metadata = [*labels, *filter(None, [settings.time, settings.weight, settings.group])]
        """The columns that every pass reads."""
        ignored = [name for name, given in features.items() if given.get("kind") == "ignore"]
        needed = [name for name in features if name not in (*ignored, EVERY)]
        needed = [name for name in needed if not settings.is_event_feature(name)]
        for name, key in settings.reserved.items():
            if name in needed:
                raise DeepcrossError(
                    f"{name!r} is data.{key}, so it cannot be a feature.\nRemove features.{name}."
                )
        if process_group.size > 1:
            refuse_pipes(data, "which several processes cannot share")
        # Validation rows may come without weights.
        required = [*labels, *filter(None, [settings.group])] if validates else self.metadata
        expect = [*required, *needed]
        listed = (
            each for table in (settings.events or {}).values() for each in table.features or ()
        )
        expect += [key for feature in listed for key in feature.by]
        self.source = Joined(
            data,
            settings,
            replace(joins, tell=lambda lacking: self.warn(str(lacking))),
            expect=list(dict.fromkeys(expect)),
            optional=[*ignored, *self.metadata],
            saved=saved or validates,
            every=not saved,
            passes=Passes(again=True, scratch=scratch, hashed=True),
        )
        self.metadata = [name for name in self.metadata if name in self.source.columns]
        self.events = events or EventTables(
            settings, joins, self.source.columns, scratch, inherited
        )
        self._skipped, self._rows_read = Skipped(settings), 0
        self._kept: list[Batch] = []
        self.own_rows: int | None = None
        """How many valid rows this process had in the last pass."""
        self.warnings: list[str] = []
        self._time_forms: dict[str, Times] = {}
        self.known_era: Callable[[str], Era | None] = lambda name: None
        """How a column's times were read before, for rows that cannot tell, as `03.02.2024`."""

    def warn(self, *messages: str) -> None:
        """Tell the user, once for all processes, and keep the messages for the model."""
        self.warnings += messages
        for message in messages if self.process_group.leads else ():
            warn(message)

    def candidates(self) -> list[str]:
        """The columns that could be features."""
        data = self.settings
        names = [name for name in self.source.columns if name not in data.reserved]
        unlisted = [name for name in names if name not in self.features and name != data.time]
        if unlisted and data.unlisted == "error":
            raise DeepcrossError(
                f"{self.source.name} has the column {unlisted[0]!r}, which features does not "
                "list, and data.unlisted is 'error'.\n"
                f"List it, for example with {set_kind(unlisted[0], 'ignore')}."
            )
        return names

    def rows(
        self,
        title: str,
        columns: Sequence[str],
        read: Callable[[Batch], T],
        events: EventsSpec | None = None,
    ) -> Iterator[tuple[Batch, np.ndarray, T]]:
        """Each batch's valid rows, their positions in the whole input, and what `read` gave.

        `read` runs on several threads at once. `title` names the pass in the progress bar.
        The `columns` may include the features of `events`.
        """
        try:
            yield from self._valid_rows(
                title, columns, read, events, self.settings.bad_rows == "skip"
            )
        except DeepcrossError as error:
            if "data.bad_rows=skip" in str(error):
                # The advice to skip stands only if skipping would lose little.
                enough = max(SKIP_TRIAL_ROWS, 2 * self._rows_read)
                with suppress(DeepcrossError):
                    for _ in self._valid_rows(title, columns, read, events, True):
                        if self._rows_read > enough:
                            break
                self._skipped.refuse_bias(self.source.name, str(error))
            raise

    def check(self, title: str, read: Callable[[Batch], object]) -> None:
        """A pass that only raises the errors of `read`, with their rows."""
        for _ in self.rows(title, [], read):
            pass
        self.check_skipped()

    def summed(
        self, title: str, columns: Sequence[str], term: Callable[[Batch, np.ndarray], Any]
    ) -> np.ndarray:
        """The sum of `term` over all processes' batches, each given with its rows' positions."""
        with self.process_group.together():
            mine = sum(term(batch, at) for batch, at, _ in self.rows(title, columns, len))
        return self.process_group.total(mine)

    @property
    def skipped(self) -> int:
        """How many rows this process left out in the last pass."""
        return self._skipped.rows

    def check_skipped(self) -> int:
        """How many rows all the processes left out in the last pass. Too many are refused."""
        skipped = self.process_group.merged(self._skipped)
        skipped.refuse_bias(self.source.name)
        return skipped.rows

    def _valid_rows(
        self,
        title: str,
        columns: Sequence[str],
        read: Callable[[Batch], T],
        events: EventsSpec | None,
        skips: bool,
    ) -> Iterator[tuple[Batch, np.ndarray, T]]:
        self.progress.begin(title, self.own_rows)
        self._skipped, self._rows_read = Skipped(self.settings), 0

        def checked(numbered: Numbered) -> tuple[Skipped, tuple[Batch, np.ndarray, T] | None]:
            (batch, positions), skipped = numbered, Skipped(self.settings)
            while len(batch):
                try:
                    result = read(batch)
                except RowError as error:
                    if not skips:
                        raise
                    skipped.add(
                        error.column, str(error), skipped.measure(batch.take(error.rows))[0]
                    )
                    batch, positions = batch.without(error.rows), np.delete(positions, error.rows)
                else:
                    skipped.kept += skipped.measure(batch) if skips else 0
                    return skipped, (batch, positions, result)
            return skipped, None

        for skipped, result in mapped(checked, self._numbered(columns, skips, events)):
            self._skipped.merge(skipped)
            if result:
                yield result
                self._rows_read += len(result[0])
                self.progress.advance(len(result[0]))
        self.own_rows = self._rows_read

    def _numbered(
        self, columns: Sequence[str], skips: bool, spec: EventsSpec | None
    ) -> Iterator[Numbered]:
        start, rank, size = 0, self.process_group.rank, self.process_group.size
        columns = list(dict.fromkeys([*self.metadata, *(spec.given(columns) if spec else columns)]))
        skipped = self._skipped.add_malformed if skips else None
        if group := self.settings.group:
            batches = self._own_lists(columns, group, skipped)
        else:
            batches = self._batches(columns, skipped, (rank, size))
        if events := self.events.of(spec):
            batches = events.added(batches, lenient=True)
        for batch in batches:
            yield batch, np.arange(start, start + len(batch)) * size + rank
            start += len(batch)

    def _own_lists(
        self, columns: Sequence[str], group: str, skipped: Callable[[int], None] | None
    ) -> Iterator[Batch]:
        """Every process reads all the rows, since a list may go on in the next batch or file."""
        loads = np.zeros(self.process_group.size, np.int64)
        counted = skipped if not skipped or self.process_group.leads else lambda count: None
        for batch in whole_lists(self._batches(columns, counted, (0, 1)), group):
            if (rank := loads.argmin()) == self.process_group.rank:
                yield batch
            loads[rank] += len(batch)

    def _batches(
        self, columns: Sequence[str], skipped: Callable[[int], None] | None, share: tuple[int, int]
    ) -> Iterator[Batch]:
        """The source's batches. Those of a small log are kept, so that it is parsed only once."""
        if self._kept and set(columns) <= self._kept[0].columns.keys():
            yield from (batch.select(columns) for batch in self._kept)
            return
        kept, room = list[Batch](), KEPT_BYTES - sum(file.size for file in self.source.own.files)
        for batch in self.source.batches(columns, skipped=skipped, share=share):
            room -= sum(cells.nbytes for cells in batch.columns.values())
            if room > 0:
                kept.append(batch)
            else:
                kept.clear()
            yield batch
        # A later pass must count any malformed lines again.
        self._kept = self._kept or ([] if self._skipped.rows else kept)

    def forget(self) -> None:
        """Free the memory of the kept batches."""
        self._kept = []

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        """At least so many of the first rows, if there are. It is the same in every process."""
        parts = []
        for batch in self.source.batches(columns, skipped=lambda count: None):
            parts.append(batch)
            if sum(map(len, parts)) >= rows:
                break
        return Batch.concat(parts)

    def by_list(self, reduce: np.ufunc, values: np.ndarray, batch: Batch) -> np.ndarray:
        """One of the `values` for all the rows of a list, so that no split or period cuts it."""
        group = self.settings.group
        return per_list(reduce, values, list_starts(batch, group)) if group else values

    def weights(self, batch: Batch) -> np.ndarray:
        name = self.settings.weight
        if name is None or name not in self.metadata:
            return np.ones(len(batch), np.float32)
        return values.weights(batch, name)

    def impressions(self, batch: Batch) -> np.ndarray:
        name = self.settings.impressions
        return sums(batch, name, "counts the impressions") if name else np.ones(len(batch))

    def times(self, batch: Batch, name: str | None) -> np.ndarray:
        """The epoch seconds in column `name`: for the rows of a list, its latest.

        Rows without a time get 0, and so are the oldest.
        """
        if name is None or name not in self.source.columns:
            return self.by_list(np.maximum, np.zeros(len(batch)), batch)  # It checks the ids.
        return self.by_list(np.maximum, np.nan_to_num(self.time_form(name).read(batch)), batch)

    def time_form(self, name: str) -> Times:
        """Inferred from the first rows with a time, since times are read before any sample is."""
        if name in self._time_forms:
            return self._time_forms[name]
        zone = self.settings.timezone
        pattern = {**self.features.get(EVERY, {}), **self.features.get(name, {})}.get("format")
        batches = () if pattern else self.source.batches([name], skipped=lambda count: None)
        eras = (era_of(batch, name, zone, None) for batch in batches)
        form = Times(name, zone, pattern, next(filter(None, eras), None) or self.known_era(name))
        return self._time_forms.setdefault(name, form)
