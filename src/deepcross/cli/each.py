"""What `explain --each` prints, a row at a time."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from deepcross.cli import show

SHOWN, LONGEST = 8, 40


def as_json(rows: Iterator[dict[str, Any]]) -> None:
    """One object, with a line for each row. An error in the first rows prints nothing."""
    lines = (json.dumps(row, allow_nan=False) for row in rows)
    waiting = next(lines, "")
    show.line('{"rows": [')
    for line in lines:
        show.line(f"{waiting},")
        waiting = line
    show.line(f"{waiting}\n]}}")


def as_tables(rows: Iterator[dict[str, Any]], kinds: dict[str, str]) -> None:
    """`kinds` maps each outcome's name to its kind."""
    for number, row in enumerate(rows, 1):
        for name, own in row.get("outcomes", dict.fromkeys(kinds, row)).items():
            _table(f"Row {number:,}", name, kinds[name] == "amount", own, row["values"])


def _table(
    row: str, outcome: str, amount: bool, own: dict[str, Any], values: dict[str, Any]
) -> None:
    def predicted(effect: float) -> str:
        return f"{math.exp(effect):,.6g}" if amount else f"{1 / (1 + math.exp(-effect)):.4g}"

    shares = sorted(own["contributions"].items(), key=lambda share: -abs(share[1]))
    total = own["base"] + sum(share for _, share in shares)
    show.line(
        f"{row}: {show.cell(outcome)} {predicted(total)}, against {predicted(own['base'])} "
        "for an average row"
    )
    listed = [(name, _short(values[name]), share) for name, share in shares[:SHOWN]]
    if rest := [share for _, share in shares[SHOWN:]]:
        listed.append((f"{len(rest):,} more", "", sum(rest)))
    header = ["column", "value", "times the amount" if amount else "times the odds"]
    show.grid(header, [(*named, f"{math.exp(share):.2f}") for *named, share in listed], left=(0, 1))
    show.line("")


def _short(value: str | None) -> str:
    if value is None:
        return "(missing)"
    if re.fullmatch(r"-?\d+\.\d{12,}", value):  # A computed number, such as a decayed count.
        return f"{float(value):.6g}"
    return value if len(value) <= LONGEST else f"{value[: LONGEST - 3]}..."
