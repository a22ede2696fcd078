"""A wrapper for a user's own network, which checks what training and saving assume."""

import inspect
import threading
from typing import Any

import torch
from torch import Tensor, nn

from deepcross.errors import DeepcrossError
from deepcross.models.base import Layout

_ONE_AT_A_TIME = threading.RLock()
"""Batches are scored on several threads, and a user's `forward` may not be thread-safe."""


class CustomNetwork(nn.Module):
    """Maps [B, layout.dim] to logits [B], or with several outcomes [B, outcomes]."""

    def __init__(self, custom: type[nn.Module], layout: Layout) -> None:
        super().__init__()
        self.inner, self.outcomes = _built(custom, layout), layout.outcomes
        # safetensors takes neither a strided tensor nor one tensor under two names.
        for tensor in [*self.parameters(), *self.buffers()]:
            tensor.data = tensor.data.contiguous()
        firsts: dict[int, str] = {}
        self.tied = {
            name: first
            for name, tensor in self.state_dict(keep_vars=True).items()
            if (first := firsts.setdefault(id(tensor), name)) != name
        }
        self.register_state_dict_post_hook(_drop_tied)
        self.register_load_state_dict_pre_hook(_restore_tied)

    def forward(self, x: Tensor) -> Tensor:
        with _ONE_AT_A_TIME:
            logits, rows = self.inner(x), x.shape[0]
        if not isinstance(logits, Tensor):
            gave = f"a {type(logits).__name__}"
        elif logits.shape == (rows, self.outcomes):
            return logits
        elif self.outcomes > 1:
            raise DeepcrossError(
                f"{type(self.inner).__name__} must give a logit for each outcome, of shape "
                f"[{rows}, {self.outcomes}], but gave {list(logits.shape)}.\n"
                "End it with a layer of layout.outcomes outputs, and no sigmoid."
            )
        elif torch.atleast_1d(logits).shape == (rows,):
            return logits.reshape(-1)
        else:
            gave = str(list(logits.shape))
        raise DeepcrossError(
            f"{type(self.inner).__name__} must give one logit a row, of shape [{rows}] or "
            f"[{rows}, 1], but gave {gave}.\nEnd it with a layer of one output, and no sigmoid."
        )


def _built(custom: type[nn.Module], layout: Layout) -> nn.Module:
    if not (isinstance(custom, type) and issubclass(custom, nn.Module)):
        raise DeepcrossError(
            f"model must be a torch.nn.Module class, but is {custom!r:.80}.\n"
            "Pass the class itself, not an instance."
        )
    try:
        inspect.signature(custom).bind(layout)
    except TypeError as error:
        raise DeepcrossError(
            f"{custom.__name__}(layout) fails: {error}.\n"
            "Its constructor must take a deepcross.models.Layout, and need nothing else."
        ) from None
    network = custom(layout)
    if not any(weight.requires_grad for weight in network.parameters()):
        raise DeepcrossError(
            f"{custom.__name__} has no weights to train.\n"
            "Make its layers in __init__, and keep any list of them in an nn.ModuleList."
        )
    return network


def _drop_tied(own: CustomNetwork, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in own.tied:
        del state[prefix + name]


def _restore_tied(own: CustomNetwork, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, first in own.tied.items():
        if prefix + first in state:
            state.setdefault(prefix + name, state[prefix + first])
