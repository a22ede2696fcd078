"""Small charts as SVG. Their text is text, which the reader's browser sets in its own fonts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from deepcross.analysis.pages import render

LEFT, RIGHT, TOP, BOTTOM = 54, 324, 12, 196
TITLE, DIGIT = 22, 7


class Series(NamedTuple):
    name: str
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray
    style: Literal["line", "dots", "second", "bars", "guide"] = "line"


@dataclass(frozen=True)
class Axis:
    title: str
    percent: bool = False
    span: tuple[float, float] | None = None
    """Without it, round numbers around the data."""
    ticks: Sequence[tuple[float, str]] = ()
    """Values and their labels, in place of round numbers."""


def chart(title: str, across: Axis, up: Axis, *series: Series) -> Markup:
    ys, y_ticks = _scaled(up, [one.y for one in series], BOTTOM, TOP)
    # Long labels must not run into the axis's title.
    left = max([LEFT, *(TITLE + DIGIT * len(label) for _, label in y_ticks)])
    xs, x_ticks = _scaled(across, [one.x for one in series], left, RIGHT)
    drawn = [(s, list(zip(x, y, strict=True))) for s, x, y in zip(series, xs, ys, strict=True)]
    axes = {"across": across, "up": up, "x_ticks": x_ticks, "y_ticks": y_ticks}
    return render("chart.html", title=title, drawn=drawn, frame=(left, RIGHT, TOP, BOTTOM), **axes)


def _scaled(
    axis: Axis, values: list[Sequence[float] | np.ndarray], start: float, end: float
) -> tuple[list[list[float]], list[tuple[float, str]]]:
    """The values' places between `start` and `end`, and the place and label of each tick."""
    low, high = axis.span or (min(map(min, values)), max(map(max, values)))
    if high - low < 1e-6:
        low, high = low - 0.01, high + 0.01
    power = math.floor(math.log10((high - low) / 5))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if (high - low) / (m * 10.0**power) < 5.01)
    ticks = np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1) * step
    if axis.span:
        ticks = ticks[(ticks > low - step / 100) & (ticks < high + step / 100)]
    else:
        low, high = ticks[0], ticks[-1]
    decimals = max(0, -math.floor(math.log10(step) + 1e-9) - 2 * axis.percent)
    labels = [format(tick, f".{decimals}{'%' if axis.percent else 'f'}") for tick in ticks]
    if axis.ticks:
        ticks, labels = np.array([at for at, _ in axis.ticks]), [label for _, label in axis.ticks]
    *places, tick_places = (
        np.interp(np.array(v), (low, high), (start, end)).tolist() for v in [*values, ticks]
    )
    return places, list(zip(tick_places, labels, strict=True))
