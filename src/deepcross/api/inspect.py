"""A first look at a log: what training would make of each column, and why."""

import os
from pathlib import Path
from textwrap import indent
from typing import Any

from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.api.checksummed import write_checksummed
from deepcross.data.joined import Joins
from deepcross.data.source import Data
from deepcross.data.tables import load_tables
from deepcross.features.inference import Decision
from deepcross.features.kinds import KINDS
from deepcross.outputs import check_file
from deepcross.prepare.events.columns import resolved
from deepcross.prepare.findings.census import census
from deepcross.prepare.findings.examine import examine
from deepcross.prepare.log import Log
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.scan import scan
from deepcross.runtime.progress import Progress
from deepcross.runtime.threads import limited
from deepcross.settings import write_yaml
from deepcross.settings.assignments import set_kind, set_option
from deepcross.settings.base import Features
from deepcross.settings.recipe import Recipe
from deepcross.storage.stores import shown_name


def inspect(
    data: Data,
    *,
    label: layers.Label = None,
    config: layers.Given = None,
    preset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """The log's `rows`, `columns`, `matches`, event's `time`, `warnings` and `notes`.

    The arguments are `train`'s. Each column has its `kind` with the `reason`, and the counts of
    `missing` cells and of `distinct` values; the latter is a lower bound where `exact` is false.
    With `out`, a settings file is written, to edit and give to `train`.
    """
    sections = layers.labelled(layers.preset(preset), config, label=label)
    checked = checks.checked(sections)
    settings, features, training = checked.data, checked.features, checked.training
    with limited(training.threads), Progress(progress).running() as bar:
        scratch = Path(training.scratch) if training.scratch else None
        joins = Joins(load_tables(settings))
        log = Log(data, settings, features, ProcessGroup(), bar, joins, scratch=scratch)
        if out:
            files = [Path(config)] if isinstance(config, str | os.PathLike) else []
            check_file(Path(out), [*log.source.inputs, *log.events.paths, *files])
        survey = scan(log, log.candidates(), training.seed)
        findings = examine(log, survey, Recipe(network=""), matches=checked.model.matches)
        found = [decision.column for decision in findings.decisions]
        counts, errors = census(log, found, findings.outcomes, findings.events.spec)
    columns = {
        d.column.name: {"kind": d.column.settings.kind, "reason": d.reason, **counts[d.column.name]}
        for d in findings.decisions
    }
    if out:
        given = sections | {"data": settings.model_dump(exclude_unset=True)}
        given["data"] |= layers.only("data", time=findings.clock.name)["data"]
        if files_joined := _files(settings.join or {}):
            given["data"]["join"] = files_joined
        if events := resolved(settings.events, findings.events.spec):
            data = {name: {"data": paths} for name, paths in _files(settings.event_data).items()}
            given["data"]["events"] = {
                name: data.get(name, {}) | table.model_dump(exclude_none=True)
                for name, table in events.items()
            }
        # The limit was for this look at the log, and would silently slow every later training.
        given["training"].pop("threads", None)
        write_checksummed(Path(out), _settings_file(given, findings.decisions, columns))
    notes = [
        *filter(None, [not findings.clock.name and findings.clock.note]),
        *findings.guesses,
        *findings.events.notes,
    ]
    return {
        "rows": survey.rows,
        "columns": columns,
        "matches": findings.matches,
        "time": findings.clock.name,
        "warnings": [
            *errors,
            *findings.warnings,
            *_ids_or_quantities(findings.decisions, features, columns),
        ],
        "notes": notes,
    }


def _files(join: dict[str, Any]) -> dict[str, Any]:
    """Those of the tables that a settings file can name."""
    named = {key: data if isinstance(data, list) else [data] for key, data in join.items()}
    return {
        key: list(map(shown_name, paths)) if paths[1:] else shown_name(paths[0])
        for key, paths in named.items()
        if all(isinstance(path, str | os.PathLike) for path in paths)
    }


def _settings_file(
    given: layers.Sections, decisions: list[Decision], columns: dict[str, Any]
) -> str:
    """The settings as YAML, with what was seen in each column beside it."""
    lines = [f"# The kinds of column: {', '.join(sorted(KINDS))}."]
    times = [name for name, column in columns.items() if column["kind"] == "time"]
    if times and not given["data"].get("time"):
        lines.append(f"# To validate on the newest rows, add to data: time: {times[0]!r}")
    lines += [write_yaml({"data": given["data"]}), "features:"]
    for decision in decisions:
        name, seen = decision.column.name, columns[decision.column.name]
        entry = write_yaml({name: decision.column.settings.model_dump(exclude_unset=True)})
        distinct = f"{seen['distinct']:,}{'' if seen['exact'] else '+'}"
        lines.append(f"{indent(entry.rstrip(), '  ')}  # {distinct} distinct; {seen['reason']}")
    lines += [write_yaml({key: given[key]}) for key in ("model", "training") if given[key]]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _ids_or_quantities(
    decisions: list[Decision], features: Features, columns: dict[str, Any]
) -> list[str]:
    names = [
        name
        for decision in decisions
        if decision.column.state.get("by_value")
        and decision.column.settings.rank_as is None
        and (name := decision.column.name) not in features
        and columns[name]["distinct"] > 2
    ]
    if not names:
        return []
    return [
        f"Whole numbers could be ids or quantities, and go in as both: {', '.join(names)}. To "
        f"settle one, pass {set_kind(names[0], 'categorical')} for ids, or "
        f"{set_option(f'features.{names[0]}.by_value', 'false')} for quantities."
    ]
