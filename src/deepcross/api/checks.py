"""Validating merged settings: for training, for an update, or for scoring."""

from collections.abc import Collection
from typing import Any

from deepcross.api.config import READING, Given, Label, Sections, labelled, layered, only, preset
from deepcross.errors import DeepcrossError
from deepcross.features.inference import check_features, column_settings
from deepcross.settings import DataSettings, TrainingSettings
from deepcross.settings.config import Config, check_outcomes
from deepcross.settings.events import EventSettings
from deepcross.settings.models import CUSTOM, model_settings

RANKER = {"model": {"counting": False, "matches": []}}
"""A recommender's defaults. Its sources have done the counting and the matching."""


def checked(sections: Sections, custom: type | None = None) -> Config:
    data = DataSettings.parse(sections["data"], "data")
    training = TrainingSettings.parse(sections["training"], "training")
    # An event feature's kind is known only once the table is read.
    check_features({n: v for n, v in sections["features"].items() if not data.is_event_feature(n)})
    check_outcomes(data, training.keep_negatives)
    model = model_settings(sections["model"] | ({"name": CUSTOM} if custom else {}))
    if model.name == CUSTOM and not custom:
        raise DeepcrossError(
            "The model 'custom' is a class of your own.\n"
            "Pass it in Python: deepcross.train(..., model=TheClass)."
        )
    return Config(data, sections["features"], model, training, model.recipe(), custom)


def for_training(
    name: str | None, config: Given, label: Label, model: str | type | None, ids: Given = None
) -> Config:
    """The preset `name`, the `config` and the arguments that stand for settings, in that order.

    `ids` has any `data.user` and `data.item`.
    """
    if not isinstance(model, str | type | None):
        raise DeepcrossError(
            f"model is a {type(model).__name__}, but must be a name or a class.\n"
            "Pass the class itself, not an instance."
        )
    custom = model if isinstance(model, type) else None
    named = only("model", name=None if custom else model)
    sections = labelled(preset(name), config, named, ids, label=label)
    if not any(sections["data"].get(key) for key in ("user", "item")):
        return checked(sections, custom)
    return _for_recommending(checked(layered(RANKER, sections), custom))


def _for_recommending(config: Config) -> Config:
    data = config.data
    if not (data.user and data.item):
        raise DeepcrossError("A recommender needs two columns.\nPass both --user and --item.")
    for key in ("label", "impressions", "weight", "group"):
        if getattr(data, key):
            raise DeepcrossError(
                f"With --user and --item every row is a positive event, so there is no {key}.\n"
                f"Leave out data.{key} or its flag. A column of kinds or quantities needs none."
            )
    return config


def for_update(saved: Sections, config: Given, custom: type | None) -> Config:
    """The parent's settings, with those changes that leave the model's shape as it is."""
    # These two were chosen for the parent's data, not for this.
    reset = {"training": {"epochs": None}, "data": {"complete": None}}
    before = checked(layered(saved, reset), custom)
    given = layered(config)
    given["features"] = {n: v for n, v in given["features"].items() if _is_change(n, v, before)}
    after = checked(layered(before.saved(), given), custom)
    for key, then, now in (
        ("features", before.features, after.features),
        ("model", before.model, after.model),
        ("data.outcomes", _outcomes(before.data), _outcomes(after.data)),
        *(
            (f"data.{k}", getattr(before.data, k), getattr(after.data, k))
            for k in ("label", "positive", "timezone", "group", "user", "item")
        ),
    ):
        if then != now:
            raise DeepcrossError(
                f"An update cannot change the settings under {key}.\n"
                "Leave them out, or train a new model."
            )
    _check_events(before.data, after.data)
    return after


def _is_change(name: str, given: dict[str, Any], parent: Config) -> bool:
    """False if it repeats the parent's settings, or is for a column that `collect` adds."""
    then = parent.features.get(name, {})
    if then.get("kind", "ignore") == "ignore":
        return not (given.get("kind") == "ignore" or given.get("serve_as"))
    same_kind = given.get("kind", then["kind"]) == then["kind"]
    return not same_kind or column_settings(name, {**then, **given}) != column_settings(name, then)


def _outcomes(data: DataSettings) -> dict[str, Any]:
    """Without `blank`, which describes the files and not the model."""
    return {name: each.model_dump(exclude={"blank"}) for name, each in data.labels.items()}


def for_reading(saved: Sections, config: Given) -> DataSettings | None:
    """A saved model's data settings, with the user's changes to how files are read, if any."""
    given = layered(config)
    for section, values in given.items():
        for key in values:
            if section != "data" or key not in READING:
                choices = ", ".join(f"data.{name}" for name in READING)
                raise DeepcrossError(
                    f"{section}.{key} cannot be set for a trained model, only {choices}."
                )
    if not given["data"]:
        return None
    reading = DataSettings.parse(layered({"data": saved["data"]}, given)["data"], "data")
    _check_events(DataSettings.parse(saved["data"], "data"), reading)
    return reading


def _check_events(saved: DataSettings, given: DataSettings) -> None:
    """A trained model's event features are fixed."""
    for name, then in (saved.events or {}).items():
        now = (given.events or {}).get(name, then)
        for key in EventSettings.model_fields.keys() - {"data", "max_age"}:
            if then.features and getattr(then, key) != getattr(now, key):
                raise DeepcrossError(
                    f"data.events.{name}.{key} is not as the model was trained with it.\n"
                    "Leave it out, or train a new model."
                )


def check_run(callbacks: Any, out: Any, resume: bool) -> None:
    """Refuse, before any row is read, the arguments that would fail in the middle of training."""
    if resume and out is None:
        raise DeepcrossError("resume needs out: the checkpoints are kept beside that folder.")
    if not isinstance(callbacks, Collection) or not all(map(callable, callbacks)):
        raise DeepcrossError(
            f"callbacks must be a list of functions, but is {callbacks!r:.80}.\n"
            "Write it as callbacks=[function]."
        )
