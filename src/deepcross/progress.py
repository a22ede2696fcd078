"""The progress bar and the validation figures, on standard error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text


class _Speed(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(
            f"{task.completed:,.0f} rows  {task.speed or 0:,.0f} rows/s", "progress.data.speed"
        )


class Progress:
    def __init__(self, shown: bool = False) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            _Speed(),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (shown and self._console.is_terminal),
        )
        self._task = self._bar.add_task("starting", total=None)
        self.validations = True
        """Whether each validation gets a line."""

    @contextmanager
    def running(self) -> Iterator["Progress"]:
        if self._bar.disable:
            yield self
        else:
            with self._bar:
                yield self

    def begin(self, stage: str, rows: int | None = None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=rows)

    def advance(self, rows: float) -> None:
        self._bar.advance(self._task, rows)

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def validated(self, figures: Mapping[str, Any], best: bool) -> None:
        if not self.validations:
            return
        key, name = ("auc", "AUC") if "auc" in figures else ("rmse", "RMSE")
        first = "undefined" if figures[key] is None else f"{figures[key]:.4f}"
        self.say(
            f"epoch {figures['epoch']:5.2f}  train loss {figures['train_log_loss']:.4f}  "
            f"valid loss {figures.get('loss', figures.get('log_loss')):.4f}  {name} {first}  "
            f"{figures['rows_per_second']:,.0f} rows/s{'  best' if best else ''}"
        )
