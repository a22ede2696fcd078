"""Progress on standard error: a bar in a terminal, and lines in a log.

Work reports its stages by `begin` and `tracked`. They do nothing unless a `Progress` is running.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 60.0
"""Outside a terminal, a stage is logged after this many seconds, then at doubling intervals."""

_running = ContextVar["Progress | None"]("progress", default=None)


def begin(stage: str) -> None:
    """Name a stage whose work cannot be counted."""
    if progress := _running.get():
        progress.begin(stage)


def tracked(
    items: Iterable[T],
    stage: str,
    total: int | None = None,
    unit: str = "columns",
    size: Callable[[T], int] = lambda _: 1,
) -> Iterator[T]:
    """The items, each of which stands for `size` units of a stage's `total`."""
    if progress := _running.get():
        progress.begin(stage, total, unit)
    for item in items:
        yield item
        if progress:
            progress.advance(size(item))


def clear_bar() -> None:
    """Take the bar off the terminal, before results are written there."""
    if (progress := _running.get()) and sys.stdout.isatty():
        progress.shown_by.close()


class Progress:
    def __init__(self, shown: bool = False) -> None:
        self._shown, self._logged = shown, set[str]()
        self._stage: _Stage | None = None
        self.shown_by = ExitStack()
        self.validations = True
        """Whether each validation gets a line."""

    @contextmanager
    def running(self) -> Iterator["Progress"]:
        if not self._shown:
            yield self
            return
        token = _running.set(self)
        try:
            with self.shown_by:
                self.shown_by.enter_context(self._bar() if sys.stderr.isatty() else self._lines())
                yield self
        finally:
            _running.reset(token)

    def begin(self, stage: str, total: int | None = None, unit: str = "rows") -> None:
        self._stage = _Stage(stage, total, unit)

    def advance(self, done: float) -> None:
        if self._stage:
            self._stage.done += done

    def say(self, line: str) -> None:
        if self._shown:
            with suppress(OSError):  # A log that nobody reads any more must not end the work.
                sys.stderr.write(f"{line}\n")
                sys.stderr.flush()
            if self._stage:
                self._stage.due = time.monotonic() + self._stage.pause

    def validated(self, metrics: Mapping[str, Any], best: bool) -> None:
        if not self.validations:
            return
        key, name = ("auc", "AUC") if "auc" in metrics else ("rmse", "RMSE")
        shown = {"ndcg": "NDCG", "mrr": "MRR"} if "mrr" in metrics else {key: name}
        ranking = "  ".join(
            f"{name} {'undefined' if metrics[key] is None else format(metrics[key], '.4f')}"
            for key, name in shown.items()
        )
        # The joint loss of outcomes is on another scale than training's.
        train = "" if "loss" in metrics else f"train loss {metrics['train_log_loss']:.4f}  "
        self.say(
            f"epoch {metrics['epoch']:5.2f}  {train}"
            f"valid loss {metrics.get('loss', metrics.get('log_loss')):.4f}  {ranking}  "
            f"{metrics['rows_per_second']:,.0f} rows/s{'  best' if best else ''}"
        )

    def log_if_due(self, now: float) -> None:
        """Write a line, if the stage has gone on for long without one, and it says anything new."""
        if (stage := self._stage) and now >= stage.due:
            line = ": ".join(filter(None, [stage.name, stage.count()]))
            if line not in self._logged:
                self._logged.add(line)
                stage.pause = min(2 * stage.pause, LONGEST_PAUSE)
                self.say(line)

    @contextmanager
    def _lines(self) -> Iterator[None]:
        def watch() -> None:
            while not ended.wait(FIRST_PAUSE / 8):
                self.log_if_due(time.monotonic())

        ended, thread = threading.Event(), threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _bar(self) -> Any:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        def drawn() -> Table:
            row = Table.grid(padding=(0, 1))
            if stage := self._stage:
                bar = ProgressBar(stage.total, stage.done, width=24)
                row.add_row(stage.name, bar, stage.count(), stage.pace())
            return row

        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        return Live(console=console, get_renderable=drawn, transient=True, redirect_stdout=False)


class _Stage:
    def __init__(self, name: str, total: int | None, unit: str) -> None:
        self.name, self.total, self.unit, self.done = name, total, unit, 0.0
        self.began = time.monotonic()
        self.pause, self.due = FIRST_PAUSE, self.began + FIRST_PAUSE

    def count(self) -> str:
        of = "" if self.total is None else f" of {self.total:,}"
        return f"{self.done:,.0f}{of} {self.unit}" if self.done or of else ""

    def pace(self) -> str:
        if not self.done:
            return ""
        speed = self.done / (time.monotonic() - self.began + 1e-9)
        left = (
            "" if self.total is None else f", {max(self.total - self.done, 0) / speed:,.0f} s left"
        )
        return f"({speed:,.0f} a second{left})"
