"""The processes of one job. A lone process is a group of one, whose collectives do nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.settings import first_difference

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that reports, and that ends with the model."""
        return self.rank == 0

    def gather(self, mine: T) -> list[T]:
        """Every process's value, by rank."""
        return [mine]

    def total(self, mine: Any) -> Any:
        """The sum of every process's number or small array."""
        return sum(self.gather(mine))

    def merged(self, mine: Any) -> Any:
        """Every process's value, merged in the same order on each."""
        return reduce(lambda first, other: first.merge(other) or first, self.gather(mine))

    def merged_each(self, mine: dict[T, Any]) -> dict[T, Any]:
        """`merged` for each value in turn. `mine` is emptied, to free the memory."""
        return {name: self.merged(mine.pop(name)) for name in list(mine)}

    def check_agreed(self, metadata: Mapping[str, Any]) -> None:
        """Processes that read other files, or follow other settings, would train nonsense."""
        first, *others = self.gather(metadata)
        for rank, other in enumerate(others, 1):
            if (key := first_difference(first, other)) is not None:
                raise DeepcrossError(
                    f"The processes disagree: {key} is {first.get(key)!r} in process 0, and "
                    f"{other.get(key)!r} in process {rank}.\n"
                    "Give every machine the same files and the same settings."
                )

    def add_up(self, array: np.ndarray) -> None:
        """Replace `array` by its sum over the processes."""

    @contextmanager
    def together(self) -> Iterator[None]:
        """Around work without collectives: an error in one process is raised in all of them."""
        message = None
        try:
            yield
        except DeepcrossError as error:
            if self.size == 1:
                raise
            message = str(error)
        if messages := list(filter(None, self.gather(message))):
            raise DeepcrossError(messages[0])
