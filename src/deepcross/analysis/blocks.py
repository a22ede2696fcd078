"""The blocks of a network and what feeds each, found by passing rows through it.

Nothing here knows a model by name, so a user's own module is read like any other.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

import deepcross.nn

INPUT = "input"
ROWS = 2


@dataclass
class Block:
    module: nn.Module
    sources: set[str] = field(default_factory=lambda: {INPUT})
    """The paths of the blocks that feed it."""
    reads: int | None = None
    """The width of its first input, if the model calls it as a module."""
    width: int | None = None
    """The width of its output, likewise."""


def traced(model: nn.Module, dim: int) -> tuple[dict[str, Block], set[str]]:
    """The blocks by their paths, each after those that feed it, and those that feed the output."""
    made_by: dict[Any, str] = {}
    called: dict[str, Block] = {}
    reached: dict[str, Block] = {}

    def sources(values: Any) -> set[str]:
        """Walk back through the autograd graph as far as the nearest blocks."""
        found, seen = set(), set()
        pending = [tensor.grad_fn for tensor in _tensors(values)]
        while pending:
            step = pending.pop()
            if step in made_by:
                found.add(made_by[step])
            elif step is not None and step not in seen:
                seen.add(step)
                pending += [earlier for earlier, _ in step.next_functions]
                # A block used only through its weights fires no hook, so assume it reads the input.
                if (path := owners.get(id(getattr(step, "variable", None)))) is not None:
                    found.add(path)
                    reached.setdefault(path, Block(modules[path]))
        return found - {INPUT} if found & reached.keys() else found

    def before(module: nn.Module, arguments: Any, keywords: Any) -> None:
        inputs = _tensors([*arguments, *keywords.values()])
        reads = inputs[0].numel() // ROWS if inputs else None
        called.setdefault(paths[module], Block(module, sources(inputs), reads))

    def after(module: nn.Module, _: Any, output: Any) -> None:
        for tensor in _tensors(output):
            called[paths[module]].width = tensor.numel() // ROWS
            if tensor.grad_fn:
                made_by[tensor.grad_fn] = paths[module]

    with torch.inference_mode(False), torch.enable_grad():
        model = copy.deepcopy(model).eval().requires_grad_()
        modules = dict(_blocks("model", model))
        paths = {module: path for path, module in modules.items()}
        owners = {id(p): path for path, module in modules.items() for p in module.parameters()}
        for module in paths:
            module.register_forward_pre_hook(before, with_kwargs=True)
            module.register_forward_hook(after)
        x = torch.ones(ROWS, dim, requires_grad=True).clone()
        made_by[x.grad_fn] = INPUT
        ends = sources(model(x))
    return reached | called, ends


def _blocks(path: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Each of our layers is a block, and so is any other module with weights and no parts."""
    ours = type(module).__module__.startswith(f"{deepcross.nn.__name__}.")
    parts = list(module.named_children())
    if ours or not parts:
        if list(module.parameters()) or (ours and "Dropout" not in type(module).__name__):
            yield path, module
    else:
        for name, part in parts:
            yield from _blocks(f"{path}.{name}", part)


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, Tensor) else []
