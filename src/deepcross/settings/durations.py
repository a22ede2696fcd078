"""Lengths of time as users write them: `20s`, `30m`, `6h`, `10d` or `2w`."""

import re

UNITS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def seconds_in(text: str) -> int | None:
    """None if the text is no length of time."""
    found = re.fullmatch(r"([1-9]\d{0,8}) ?([smhdw])", text.strip())
    return int(found[1]) * UNITS[found[2]] if found else None


def spelt(seconds: float, least: int = 3) -> str:
    """In days, hours, minutes or seconds: the largest that is exact, or of which it has `least`."""
    units = (u for u in "dhm" if seconds >= UNITS[u] * (least if seconds % UNITS[u] else 1))
    unit = next(units, "s")
    return f"{round(seconds / UNITS[unit]) or int(seconds > 0)}{unit}"
