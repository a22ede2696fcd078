"""Typed, strict settings: one module for each section of a settings file."""

from deepcross.settings.base import (
    Rate,
    Settings,
    Share,
    first_difference,
    flat,
    read_yaml,
    write_yaml,
)
from deepcross.settings.data import DataSettings, OutcomeSettings
from deepcross.settings.training import TrainingSettings

__all__ = [
    "DataSettings",
    "OutcomeSettings",
    "Rate",
    "Settings",
    "Share",
    "TrainingSettings",
    "first_difference",
    "flat",
    "read_yaml",
    "write_yaml",
]
