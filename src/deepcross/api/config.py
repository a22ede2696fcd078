"""Layers of settings: a preset, then a file or a mapping, then flags. Later ones win."""

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

from deepcross.errors import DeepcrossError, suggest
from deepcross.settings import read_yaml
from deepcross.settings.assignments import split_assignment
from deepcross.settings.events import as_event_settings

Given: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None
"""A settings file, or the same as a mapping."""
Label: TypeAlias = str | Sequence[str] | None
"""The name of a label, or the names of several."""
Sections = dict[str, dict[str, Any]]
SECTIONS = ("data", "features", "model", "training")
READING = ("label", "impressions", "weight", "delimiter", "encoding", "columns", "join", "events")
"""The data settings that describe a file, and so may differ between training and scoring."""


def layered(*layers: Given) -> Sections:
    merged: Sections = {section: {} for section in SECTIONS}
    for layer in layers:
        for section, values in _sections(layer).items():
            if section != "features":
                tables = _with_tables(merged[section], values) if section == "data" else {}
                merged[section] = _with_outcomes(merged[section], values) | tables
                continue
            for name, given in values.items():
                given, earlier = _mapping(given, f"features.{name}"), merged[section].get(name, {})
                # The settings of one kind do not carry over to another. Only an ignored time
                # keeps its format, by which `data.time` still reads it.
                if "kind" in earlier and given.get("kind", earlier["kind"]) != earlier["kind"]:
                    kept = {"format"} if given["kind"] == "ignore" else set()
                    earlier = {key: earlier[key] for key in kept & earlier.keys()}
                merged[section][name] = earlier | given
    return merged


def _with_tables(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A later layer's tables add to the earlier ones, and replace those of the same key."""
    both, merged = [layer.get("join") for layer in (earlier, later)], {}
    if all(isinstance(join, Mapping) and join for join in both):
        merged["join"] = {**earlier["join"], **later["join"]}
    if isinstance(later.get("events"), Mapping) and later["events"]:
        events = merged["events"] = _mapping(earlier.get("events"), "data.events")
        for name, given in later["events"].items():
            events[name] = as_event_settings(events.get(name, {})) | as_event_settings(given)
    return merged


def with_events(options: Iterable[str]) -> Sections:
    """`--events NAME=DATA` as a layer. The files of a name that repeats are one table."""
    events: dict[str, list[str]] = {}
    for option in options:
        name, _, data = option.partition("=")
        if not name.strip() or not data:
            raise DeepcrossError(
                f"--events {option} is not NAME=DATA.\nWrite it as --events views=views.csv."
            )
        events.setdefault(name.strip(), []).append(data)
    return only("data", events=events or None)


def joined(options: Iterable[str]) -> Sections:
    """`--join KEY=DATA` as a layer."""
    join: dict[str, str] = {}
    for option in options:
        key, _, data = option.partition("=")
        if not key.strip() or not data:
            raise DeepcrossError(
                f"--join {option} is not KEY=DATA.\nWrite it as --join user_id=users.csv."
            )
        if key.strip() in join:
            raise DeepcrossError(
                f"--join is given twice for {key!r}, but a key has one table.\n"
                "For a table in several files, give a folder or a glob in quotes."
            )
        join[key.strip()] = data
    return only("data", join=join or None)


def _with_outcomes(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Two sections as one. Their outcomes are joined by name, in the order of the later labels."""
    if later.get("outcomes") is None:
        return earlier | later
    old, new = (
        _mapping(read_yaml(each, key) if isinstance(each, str) else each, key)
        for key, each in (("data.outcomes", part.get("outcomes")) for part in (earlier, later))
    )
    outcomes = {
        name: _mapping(old.get(name), f"data.outcomes.{name}")
        | _mapping(new.get(name), f"data.outcomes.{name}")
        for name in ([*new, *old] if "label" in later else [*old, *new])
    }
    return earlier | later | {"outcomes": outcomes}


def labelled(*layers: Given, label: Label = None) -> Sections:
    """The layers and then the label, for learning. An overridden label is never a feature."""
    names = [label] if isinstance(label, str) or not isinstance(label, Iterable) else list(label)
    if len(set(map(str, names))) != len(names) or not names:
        raise DeepcrossError(f"The labels are {names}.\nName each of them once.")
    further = {str(name): {} for name in names[1:]} or None  # type: ignore[var-annotated]
    each = [*map(_sections, layers), only("data", label=names[0], outcomes=further)]
    merged = layered(*each)
    data = merged["data"]
    if data.get("label") is None and data.get("outcomes"):
        data["label"] = next(iter(data["outcomes"]))
    for name in (layer.get("data", {}).get("label") for layer in each):
        if name is not None and str(name) != str(data.get("label")):
            merged["features"].setdefault(str(name), {"kind": "ignore", "optional": True})
    return merged


def preset(name: str | None) -> Given:
    if name is None:
        return None
    folder = resources.files("deepcross.api") / "presets"
    names = sorted(file.name.removesuffix(".yaml") for file in folder.iterdir())
    if name not in names:
        raise DeepcrossError(f"There is no preset {name!r}. {suggest(name, names)}")
    return read_yaml((folder / f"{name}.yaml").read_bytes(), name)


def assigned(assignments: Iterable[str]) -> Sections:
    """`--set KEY=VALUE` as a layer. A column's name may hold dots."""
    layer: Sections = {}
    for assignment in assignments:
        path, value = split_assignment(assignment)
        section, _, key = path.partition(".")
        column, _, last = key.rpartition(".")
        if value is None or not key or (section == "features" and not column):
            raise DeepcrossError(
                f"--set {assignment} is not KEY=VALUE with a full key.\n"
                "Write it as training.epochs=3, or features.price.kind=numeric."
            )
        if section == "features":
            layer.setdefault(section, {}).setdefault(column, {})[last] = value
        elif section == "data" and column.startswith("outcomes."):
            outcome = {column.removeprefix("outcomes."): {last: value}}
            layer[section] = _with_outcomes(layer.get(section, {}), {"outcomes": outcome})
        elif section == "data" and key.startswith("events."):
            name, last = (column, last) if "." in column else (key, "data")
            table = {"events": {name.removeprefix("events."): {last: value}}}
            layer.setdefault(section, {}).update(_with_tables(layer.get(section, {}), table))
        elif section == "data" and key.startswith("join."):
            layer.setdefault(section, {}).setdefault("join", {})[key.removeprefix("join.")] = value
        else:
            layer.setdefault(section, {})[key] = value
    return layer


def only(section: str, **values: Any) -> Sections:
    """A layer of those `values` that were given."""
    return {section: {key: value for key, value in values.items() if value is not None}}


def _sections(layer: Given) -> Sections:
    origin = "config"
    if isinstance(layer, str | os.PathLike):
        origin = os.fspath(layer)
        try:
            layer = read_yaml(Path(layer).read_bytes(), origin)
        except OSError as error:
            raise DeepcrossError(
                f"Cannot read the settings file {origin}: {error.strerror}."
            ) from None
    sections = _mapping(layer, origin)
    for name in sections.keys() - set(SECTIONS):
        raise DeepcrossError(
            f"There is no section {name!r} of the settings. {suggest(name, SECTIONS)}"
        )
    return {name: _mapping(values, name) for name, values in sections.items()}


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise DeepcrossError(
            f"{name} must hold keys and values, such as {{key: value}}, but is {value!r:.80}."
        )
    return {str(key): _plain(item) for key, item in (value or {}).items()}


def _plain(value: Any) -> Any:
    """numpy's and pandas' arrays and numbers as Python's own, which can be saved."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
