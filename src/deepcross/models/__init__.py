"""The models. Each maps stacked features [B, layout.dim] to logits [B] or [B, outcomes]."""

from deepcross.models.base import Layout
from deepcross.models.registry import MODELS

__all__ = ["MODELS", "Layout"]
