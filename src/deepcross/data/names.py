"""Column names, which match apart from case and surrounding spaces."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from deepcross.data.batch import InputError
from deepcross.data.limits import MAX_COLUMNS


def name_key(name: str) -> str:
    name = name.strip()
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def ancestors(name: str) -> list[str]:
    """`a` and `a.b`, for the leaf `a.b.c`."""
    return list(accumulate(name.split(".")[:-1], "{}.{}".format))


def respell(names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """`names`, spelt as in `wanted` where they match. An exact match wins."""
    wanted, present = set(wanted), {*names, *(name.strip() for name in names)}
    spellings = {name_key(name): name for name in sorted(wanted - present)}
    return [
        name if name in wanted else spellings.get(name_key(name), name.strip()) for name in names
    ]


def check_width(count: int, origin: str) -> None:
    if count > MAX_COLUMNS:
        remedy = "Drop some, or gather them into a column of tags or vectors."
        problem = f" has {count:,} columns, and the limit is {MAX_COLUMNS:,}."
        raise InputError("", origin, f"{problem}\n{remedy}")


def check_unique(names: Sequence[str], origin: str) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            problem = f" has {count} columns named {name!r}."
            raise InputError("", origin, f"{problem} Rename or remove all but one.")
