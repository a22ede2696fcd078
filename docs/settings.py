"""Writes settings.md from the settings' classes and their docstrings: `python docs/settings.py`."""

import json
from collections.abc import Iterator, Mapping
from importlib import resources
from itertools import takewhile
from pathlib import Path
from typing import Any

from deepcross.features.kinds import KINDS
from deepcross.models import MODELS
from deepcross.settings import DataSettings, Settings, TrainingSettings
from deepcross.settings.events import EventFeature, EventSettings

PAGE = Path(__file__).with_suffix(".md")
TEMPLATE = """\
<!-- Written by `python docs/settings.py`. Edit that script, or the docstrings of the settings. -->

# Settings

A settings file is YAML with up to four sections, all optional. Give it to a command with
`--config`, or in Python as `config`, which also takes the same as nested dicts.

```yaml
data: {{label: click, time: ts}}
features:
  user_id: {{kind: categorical, min_count: 10}}
  price: {{kind: numeric}}
model: {{name: dcn, hidden: [256, 128]}}
training: {{epochs: 3}}
```

`--set` changes one key, as in `--set model.hidden=256,128` or `--set features.price.bins=16`. It
wins over the file, and the file over a [preset](#presets). An unknown key is an error that suggests
the nearest one. Values such as `yes` and `007` stay as they are typed where a key takes text.
A key with no default below is unset until you give it.

## data

{data}

### Event tables

Each entry of `data.events` is an [event table](events.md)'s data, or these keys:

{events}

Each of its `features` has these:

{event_features}

## features

Each entry is named as a column, and says how that column is read. [Inputs](inputs.md) tells how
kinds are inferred. The entry `"*"` gives settings to every column whose kind has them; a column's
own entry wins, and `kind`, `shares` and `serve_as` cannot be given this way.

{features}

## model

[Models](models.md) describes each model. A key that the chosen model lacks is an error. The
defaults of `auto` may change between releases.

{model}

## training

{training}

## Presets

`--preset NAME`, or `preset` in Python, starts from built-in settings.

{presets}
"""
TYPES = {"string": "text", "integer": "whole number", "boolean": "`true`, `false`"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def values(schema: Mapping[str, Any]) -> str:
    """What a key takes, in words, from its JSON Schema."""
    if "anyOf" in schema:
        return ", or ".join(values(part) for part in schema["anyOf"] if part.get("type") != "null")
    if "type" not in schema:
        return "object" if "$ref" in schema else "any"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return f"[{values(schema['items'])}, ...]"
    bounds = [f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema]
    return f"{TYPES.get(schema['type'], schema['type'])} {' and '.join(bounds)}".strip()


def default(schema: Mapping[str, Any]) -> str:
    if "default" not in schema:
        return "needed"
    value = schema["default"]
    if value is None:
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def keys(settings: type[Settings]) -> Iterator[tuple[str, str, str, str]]:
    """Each key with its values, default and meaning. The last may come from a base class."""
    for key, schema in settings.model_json_schema()["properties"].items():
        fields = (getattr(base, "model_fields", {}).get(key) for base in settings.__mro__)
        meaning = next((field.description for field in fields if field and field.description), None)
        if meaning is None:
            raise SystemExit(f"{settings.__name__}.{key} needs a docstring.")
        yield f"`{key}`", values(schema), default(schema), " ".join(meaning.split())


def table(header: list[str], rows: list[Any]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def section(settings: type[Settings]) -> str:
    return table(["key", "values", "default", "meaning"], list(keys(settings)))


def variants(classes: Mapping[str, type[Settings]], chooser: str, unset: str, noun: str) -> str:
    """One table for all kinds or models, where those that agree on a key share its row."""
    owners: dict[tuple[str, ...], list[str]] = {}
    for name, settings in classes.items():
        for row in keys(settings):
            if row[0] == f"`{chooser}`":
                row = row[0], ", ".join(f"`{choice}`" for choice in classes), unset, row[3]
            owners.setdefault(row, []).append(name)
    order = list(dict.fromkeys(row[0] for row in owners))
    rows = [
        (key, _named(owners[key, *rest], list(classes)), *rest)
        for key, *rest in sorted(owners, key=lambda row: order.index(row[0]))
    ]
    return table(["key", noun, "values", "default", "meaning"], rows)


def _named(some: list[str], every: list[str]) -> str:
    others = [name for name in every if name not in some]
    if not others:
        return "all"
    prefix, names = ("all but ", others) if len(others) <= 2 else ("", some)
    return prefix + ", ".join(f"`{name}`" for name in names)


def presets() -> str:
    """Each preset with the comment that opens its file."""
    rows = []
    for file in (resources.files("deepcross.api") / "presets").iterdir():
        comment = takewhile(lambda line: line.startswith("#"), file.read_text("utf-8").splitlines())
        name = file.name.removesuffix(".yaml")
        link = f"[`{name}`](../src/deepcross/api/presets/{file.name})"
        rows.append((link, " ".join(line.removeprefix("# ") for line in comment)))
    return table(["preset", "for"], sorted(rows))


def page() -> str:
    kinds = {name: KINDS[name].Settings for name in sorted(KINDS)}
    models = {name: settings for name, (_, settings) in MODELS.items()}
    return TEMPLATE.format(
        data=section(DataSettings),
        events=section(EventSettings),
        event_features=section(EventFeature),
        features=variants(kinds, "kind", "", "kinds"),
        model=variants(models, "name", "`auto`", "models"),
        training=section(TrainingSettings),
        presets=presets(),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
