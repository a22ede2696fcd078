"""Layers of settings: a preset, then a file or a mapping, then flags. Later ones win."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

from deepcross.errors import DeepcrossError, suggest
from deepcross.settings import read_yaml
from deepcross.settings.assignments import split_assignment
from deepcross.settings.events import as_event_settings
from deepcross.storage.stores import shown_name

Given: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None
"""A settings file, or the same as a mapping."""
Label: TypeAlias = str | Sequence[str] | None
"""The name of a label, or the names of several."""
Sections = dict[str, dict[str, Any]]
SECTIONS = ("data", "features", "model", "training")
READING = ("label", "impressions", "weight", "delimiter", "encoding", "columns", "join", "events")
"""The data settings that describe a file, and so may differ between training and scoring."""
_KEY = re.compile(
    r"(features)\.(.+)\.([^.]*)|(data)\.(outcomes|events)\.(.+)\.([^.]*)"
    r"|(data)\.(join|events)\.(.+)|(?!features\.)([^.]*)\.(.+)",
    re.DOTALL,
)
"""The parts of a `--set` key. The name of a column, an outcome or a table may hold dots."""


def layered(*layers: Given) -> Sections:
    merged: Sections = {section: {} for section in SECTIONS}
    for layer in layers:
        for section, later in _sections(layer).items():
            merge = {"data": _merged_data, "features": _merged_features}.get(section, dict.__or__)
            merged[section] = merge(merged[section], later)
    return merged


def _merged_features(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    merged = dict(earlier)
    for name, given in later.items():
        given, before = _mapping(given, f"features.{name}"), earlier.get(name, {})
        # The settings of one kind do not carry over to another. Only an ignored time keeps its
        # format, by which `data.time` still reads it.
        if "kind" in before and given.get("kind", before["kind"]) != before["kind"]:
            before = {k: v for k, v in before.items() if (k, given["kind"]) == ("format", "ignore")}
        merged[name] = before | given
    return merged


def _merged_data(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Joined tables, event tables and outcomes add to the earlier ones, by name."""
    merged = earlier | later
    for key in ("join", "events", "outcomes"):
        new = later.get(key)
        new = read_yaml(new, f"data.{key}") if isinstance(new, str) else new
        if new is None or (new == {} and key != "outcomes"):
            continue
        old, new = (_mapping(each, f"data.{key}") for each in (earlier.get(key), new))
        for name in new:
            if key == "events":
                new[name] = as_event_settings(old.get(name, {})) | as_event_settings(new[name])
            elif key == "outcomes":
                new[name] = old.get(name, {}) | _mapping(new[name], f"data.outcomes.{name}")
        # A layer that names the labels also gives their order.
        merged[key] = (new if key == "outcomes" and "label" in later else {}) | old | new
    return merged


def with_events(options: Iterable[str]) -> Sections:
    """`--events NAME=DATA` as a layer. The files of a name that repeats are one table."""
    events: dict[str, list[str]] = {}
    for name, data in _pairs(options, "--events", "NAME=DATA", "views=views.csv"):
        events.setdefault(name, []).append(data)
    return only("data", events=events or None)


def joined(options: Iterable[str]) -> Sections:
    """`--join KEY=DATA` as a layer."""
    join: dict[str, str] = {}
    for key, data in _pairs(options, "--join", "KEY=DATA", "user_id=users.csv"):
        if key in join:
            raise DeepcrossError(
                f"--join is given twice for {key!r}, but a key has one table.\n"
                "For a table in several files, give a folder or a glob in quotes."
            )
        join[key] = data
    return only("data", join=join or None)


def _pairs(options: Iterable[str], flag: str, form: str, example: str) -> Iterator[tuple[str, str]]:
    for option in options:
        name, _, data = option.partition("=")
        if not name.strip() or not data:
            shown = shown_name(option)
            raise DeepcrossError(f"{flag} {shown} is not {form}.\nWrite it as {flag} {example}.")
        yield name.strip(), data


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
    """`--set KEY=VALUE` as a layer."""
    layers = []
    for assignment in assignments:
        key, value = split_assignment(assignment)
        if value is None or not (parts := _KEY.fullmatch(key)):
            raise DeepcrossError(
                f"--set {assignment} is not KEY=VALUE with a full key.\n"
                "Write it as training.epochs=3, or features.price.kind=numeric."
            )
        layer: Any = value
        for part in reversed(parts.groups()):
            layer = layer if part is None else {part: layer}
        layers.append(layer)
    return {section: values for section, values in layered(*layers).items() if values}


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
