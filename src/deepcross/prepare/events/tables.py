"""The event tables of one job."""

from collections.abc import Sequence
from pathlib import Path

from deepcross.data.joined import Joins
from deepcross.data.source import Passes
from deepcross.derive.events import Events
from deepcross.derive.spec import EventsSpec
from deepcross.derive.tables import EventTable
from deepcross.settings import DataSettings


class EventTables:
    """Each is opened once. An update takes those that it is not given from its `parent`."""

    def __init__(
        self,
        settings: DataSettings,
        joins: Joins,
        columns: Sequence[str],
        scratch: Path | None,
        parent: Events | None = None,
    ) -> None:
        """`columns` are the log's, whose spelling the tables take."""
        self._settings, self._parent, self._events = settings, parent, dict[int, Events]()
        saved = {table.name: table.reads for table in parent.spec.tables} if parent else {}
        self._scratch = scratch
        passes = Passes(again=True, scratch=scratch, hashed=True)
        self.given = {
            name: EventTable(name, data, settings, joins, saved.get(name, ()), columns, passes)
            for name, data in settings.event_data.items()
        }

    @property
    def paths(self) -> list[Path | str]:
        return [path for table in self.given.values() for path in table.source.paths]

    def of(self, spec: EventsSpec | None) -> Events | None:
        """What fills in the features that a plan has chosen."""
        if spec and id(spec) not in self._events:
            events = Events(spec, self._scratch)
            for table in spec.tables:
                if table.name in self.given:
                    events.add(table, self.given[table.name], self._settings)
                elif self._parent and table.name in self._parent.states:
                    events.states[table.name] = self._parent.states[table.name]
                    events.coverage[table.name] = self._parent.coverage[table.name]
            events.check_given()
            self._events[id(spec)] = events
        return self._events[id(spec)] if spec else None
