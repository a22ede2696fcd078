"""Typed, strict settings. Models and kinds of column subclass `Settings` for their own."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from deepcross.errors import DeepcrossError, suggest

Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Features = Mapping[str, Mapping[str, Any]]
"""The `features` section: the settings of each column, by its name."""


class _TextLoader(yaml.SafeLoader):
    """Leaves `yes`, `007` and `12:30` as text: each setting converts to its own type."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys, and silently lose the first."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        return node


def read_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        where = f" on line {mark.line + 1}" if mark else ""
        raise DeepcrossError(f"{origin} is not valid YAML{where}: {problem}.") from None


def write_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted keys, as they would come back from JSON."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.loads(json.dumps(value))


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    return next((key for key in [*one, *other] if one.get(key) != other.get(key)), None)


class Settings(BaseModel):
    """A section of the settings file. The docstring under each key is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """`--set` gives text: a text setting keeps it as typed, and any other reads it as YAML."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if annotation in (str, str | None):
            return str(value) if isinstance(value, int | float) else value
        if not isinstance(value, str) or value in get_args(annotation):
            return value
        is_list = list in map(get_origin, (annotation, *get_args(annotation)))
        if is_list and not value.startswith("[") and value != "null":
            value = f"[{value}]"
        return read_yaml(value, "This")

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Check `values`, which the user knows as `section`, and report the first error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        owner, key, name = cls._located(first["loc"], section)
        if first["type"] == "extra_forbidden":
            raise DeepcrossError(f"There is no setting {key}. {suggest(name, owner.model_fields)}")
        if first["type"] == "missing":
            raise DeepcrossError(f"The setting {key} is needed, and is not given.")
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        given = values.get(name) if owner is cls else first["input"]
        shown = f" is {given!r:.80}" if name else ""
        raise DeepcrossError(f"The setting {key}{shown}: {reason[0].lower()}{reason[1:]}.")

    @classmethod
    def _located(cls, path: Sequence[Any], key: str) -> tuple[type["Settings"], str, str]:
        """The innermost section on an error's `path`, the setting's full key, and its own name."""
        name = str(path[0]) if path else ""
        key, field = ".".join(filter(None, [key, name])), cls.model_fields.get(name)
        if field and path[1:] and (inner := _section_in(field.annotation)):
            return inner._located(path[2:], f"{key}.{path[1]}")
        return cls, key, name


def _section_in(annotation: Any) -> type[Settings] | None:
    """The class of the entries of a list or a mapping, if they are settings themselves."""
    if get_origin(annotation) is None:
        return (
            annotation
            if isinstance(annotation, type) and issubclass(annotation, Settings)
            else None
        )
    return next(filter(None, map(_section_in, get_args(annotation))), None)
