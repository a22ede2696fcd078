"""The data flow drawn as SVG, from top to bottom and narrow enough for a phone."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from deepcross.analysis.flow import TIMES, Box, flow
from deepcross.analysis.pages import legible, render
from deepcross.trained.scorer import TorchScorer

LEAST_WIDTH, LEAST_SLOT, WIDEST_BOX, GUTTER = 420, 140, 210, 12
LINE, PADDING, GAP = 17, 32, 36
LETTER = 7.0
"""The width of a letter. The viewer's font decides, so this errs on the wide side."""


@dataclass(eq=False)
class Slot:
    """A place in a row: for a box, or for an arrow from `box` that only passes through."""

    box: Box
    passing: bool
    above: list["Slot"]
    lines: list[str] = field(default_factory=list)
    x: float = 0
    top: float = 0
    width: float = 0
    height: float = 0


def diagram(trained: TorchScorer) -> str:
    rows = _rows(flow(trained))
    width, top = max(LEAST_WIDTH, LEAST_SLOT * max(map(len, rows))), 2.0
    for row in rows:
        row.sort(key=lambda slot: sum(s.x for s in slot.above) / max(len(slot.above), 1))
        share = width / len(row)
        for place, slot in enumerate(row):
            listing = slot.box.role == "columns" or slot.box.title == "Predictions"
            widest = width if listing or len(slot.above) > 2 else WIDEST_BOX
            slot.x, slot.top, slot.width = (place + 0.5) * share, top, min(share, widest) - GUTTER
            if not slot.passing:
                letters = int((slot.width - 12) / LETTER)
                slot.lines = [part for line in slot.box.lines for part in _wrap(line, letters)]
        height = PADDING + LINE * max(len(slot.lines) for slot in row)
        for slot in row:
            slot.height = height
        top += height + GAP
    slots = [slot for row in rows for slot in row]
    return render(
        "diagram.svg", slots=slots, width=width, height=top - GAP + 2, line=LINE, by=TIMES
    )


def _rows(boxes: list[Box]) -> list[list[Slot]]:
    """Each box one row below its lowest source, with a slot for each arrow that skips a row."""
    rows: dict[int, list[Slot]] = defaultdict(list)
    depths: dict[Box, int] = {}
    slots: dict[tuple[Box, int], Slot] = {}

    def slot_of(box: Box, depth: int) -> Slot:
        if (box, depth) not in slots:
            passing = depth > depths[box]
            above = [slot_of(source, depth - 1) for source in ([box] if passing else box.sources)]
            slots[box, depth] = Slot(box, passing, above)
            rows[depth].append(slots[box, depth])
        return slots[box, depth]

    for box in boxes:
        depths[box] = 1 + max((depths[source] for source in box.sources), default=-1)
        slot_of(box, depths[box])
    return list(rows.values())


def _wrap(text: str, letters: int) -> list[str]:
    """As `textwrap`, which does not know that a Chinese character takes the room of two."""

    def length(text: str) -> float:
        wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
        broad = sum(c in "mwMW@%" for c in text)
        return len(text) + wide + 0.6 * broad + 0.3 * sum(map(str.isupper, text))

    lines: list[str] = []
    for word in legible(text).split(" "):
        if length(word) > letters:
            word = word[:letters]
            while length(word) > letters - 2:
                word = word[:-1]
            word += "\N{HORIZONTAL ELLIPSIS}"
        if lines and length(f"{lines[-1]} {word}") <= letters:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
