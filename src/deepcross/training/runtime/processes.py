"""Joining the processes that torchrun has started into one process group."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
import torch
import torch.distributed as dist

from deepcross.errors import DeepcrossError, EchoedError
from deepcross.prepare.process_group import ProcessGroup

T = TypeVar("T")


@dataclass(frozen=True)
class Processes(ProcessGroup):
    """Several processes, which exchange values through `torch.distributed`."""

    group: dist.ProcessGroup | None = None
    """Without it, the default group."""

    def gather(self, mine: T) -> list[T]:
        everyone = [mine] * self.size
        dist.all_gather_object(everyone, mine, self.group)
        return everyone

    def add_up(self, array: np.ndarray) -> None:
        if array.size:
            dist.all_reduce(torch.from_numpy(array), group=self.group)


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    """The processes that torchrun started with this one."""
    backend, group = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", None
    if not dist.is_initialized():
        store, rank, size = next(dist.rendezvous("env://"))
        store = dist.PrefixStore(_round(dist.PrefixStore("deepcross", store), rank, size), store)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    else:
        # The caller's own group may be NCCL alone, which cannot exchange what is on the CPU.
        group = dist.new_group(backend=backend)
    process_group = Processes(dist.get_rank(), dist.get_world_size(), group)
    try:
        yield process_group
    except BaseException as error:
        # Under NCCL an orderly shutdown waits for the other processes. They may be waiting for
        # this one in a collective, and torchrun stops them only when it has exited.
        cast(dist.ProcessGroup, group or dist.group.WORLD).abort()
        if isinstance(error, DeepcrossError) and not process_group.leads:
            raise EchoedError(str(error)) from None
        raise
    finally:
        dist.destroy_process_group(group)


def group_of(process_group: ProcessGroup) -> dist.ProcessGroup | None:
    return process_group.group if isinstance(process_group, Processes) else None


def _round(store: dist.Store, rank: int, size: int) -> str:
    """A new name, on which the living processes agree.

    torchrun's store outlives a restart, and still holds the addresses of the dead workers. Its
    count of restarts will not tell the rounds apart, since each machine keeps its own.
    """
    if rank:
        name = store.get(f"answer/{store.add('asked', 1)}").decode()
        store.add(f"heard/{name}", 1)
        return name
    name, answered = secrets.token_hex(8), 0
    deadline = time.monotonic() + store.timeout.total_seconds()  # type: ignore[attr-defined]
    while store.add(f"heard/{name}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise DeepcrossError("Some processes never joined the job.\nSee each machine's output.")
        while answered < store.add("asked", 0):
            answered += 1
            store.set(f"answer/{answered}", name)
        time.sleep(0.02)
    return name
