"""Lengths of time as users write them: `30m`, `6h`, `10d` or `2w`."""

import re

UNITS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60}


def seconds_in(text: str) -> int | None:
    """None if the text is no length of time."""
    found = re.fullmatch(r"([1-9]\d{0,5}) ?([mhdw])", text.strip())
    return int(found[1]) * UNITS[found[2]] if found else None


def spelt(seconds: float) -> str:
    """Rounded to a whole number of days, hours or minutes, and to three of them or more."""
    unit = next((unit for unit in "dh" if seconds >= 3 * UNITS[unit]), "m")
    return f"{max(1, round(seconds / UNITS[unit]))}{unit}"
