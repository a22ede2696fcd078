"""Formatting traits of a column's ids, which explain a rise in out-of-vocabulary values."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.ids import STANDARD, Normaliser
from deepcross.data.spelling import is_list, mask, matches, plain

ROWS = 2000
EXPECTED = 7
"""A trait is lost only if this many values should have it. None does by chance once in 1,000."""
SEPARATORS = "|,;/ "
AS_NUMBERS = "as when pandas or a spreadsheet takes ids for numbers. Read the column as text"


class Trait(NamedTuple):
    test: str | Callable[[pa.Array], pa.Array]
    """A regular expression, or a function, for whether each value has it."""
    gained: str | None = None
    """What to say when many more values have it than in training."""
    lost: str | None = None

    def among(self, text: pa.StringArray) -> np.ndarray:
        return matches(text, self.test) if isinstance(self.test, str) else mask(self.test(text))


def _is_mixed(text: pa.StringArray) -> pa.Array:
    return pc.and_(pc.not_equal(text, pc.utf8_lower(text)), pc.not_equal(text, pc.utf8_upper(text)))


_CASE = "Its letters seem to have changed their case, and ids keep theirs"
_ACCENTS = "Its accents seem to be in another Unicode form. Normalise them as in training"
TRAITS = {
    "leading zeros": Trait(
        r"(^|[|,; ])0\d+($|[|,; ])",
        "Its ids have leading zeros, which those of training had not, and 007 is not 7",
        f"Its ids seem to have lost their leading zeros, {AS_NUMBERS}",
    ),
    "trailing zeros": Trait(
        r"^\d+\.\d+0$", lost=f"Values such as 4.10 seem to have become 4.1, {AS_NUMBERS}"
    ),
    "rounded": Trait(
        r"^\d([.,]\d+)?E\+\d+$", f"Its ids are rounded, in the form 1.2E+15, {AS_NUMBERS}"
    ),
    "null words": Trait(
        r"^(?i:na|n/a|<na>|null|none|nil|\\n|\(null\)|-|\?)$",
        "It has words such as NULL or NA, which are values. Leave a missing cell empty",
        "Training had words such as NULL or NA, which are values, and pandas reads them as missing "
        "unless keep_default_na is False",
    ),
    "garbled": Trait(
        r"[ÂÃ][\x{80}-\x{bf}]|\x{fffd}",
        "Its text is garbled, as by the wrong encoding",
        "The text of training was garbled, as by the wrong encoding",
    ),
    "decomposed": Trait(r"[\x{300}-\x{36f}\x{3099}\x{1161}-\x{1175}]", _ACCENTS),
    "not ASCII": Trait(r"[^\x00-\x7f]", lost="Its letters seem to have lost their accents"),
    "wrapped": Trait(r"""^[\[({"']""", "Its values are in brackets or quotes, unlike training's"),
    "lower case": Trait(pc.utf8_is_lower, _CASE),
    "upper case": Trait(pc.utf8_is_upper, _CASE),
    "mixed case": Trait(_is_mixed, _CASE),
    "digits": Trait(r"^\d+$"),
    **{mark: Trait(partial(pc.match_substring, pattern=mark)) for mark in SEPARATORS},
}


def traits(batch: Batch, name: str, normaliser: Normaliser = STANDARD) -> dict[str, float]:
    """The share of the rows that have each trait, for those that any has."""
    batch = Batch({name: batch.columns[name]}).take(
        np.arange(0, len(batch), len(batch) // ROWS + 1)
    )
    if not len(batch) or is_list(plain(batch.columns[name]).type):
        return {}
    cells = values.texts(batch, name, normaliser)
    rows = np.bincount(cells.indices.drop_null(), minlength=len(cells.dictionary)) / len(batch)
    shares = {key: rows @ trait.among(cells.dictionary) for key, trait in TRAITS.items()}
    return {key: round(float(share), 4) for key, share in shares.items() if share}


def changed(
    before: Mapping[str, float],
    now: Mapping[str, float],
    share: float,
    separator: str | None,
    count: float,
) -> str | None:
    """The likely cause of that `share` of new values, among `count` independent ones."""

    def risen(low: float, high: float) -> bool:
        return high - low >= share / 2 and low <= high / 4

    for mark in SEPARATORS if separator else "":
        if mark not in str(separator) and risen(before.get(mark, 0), now.get(mark, 0)):
            return f"Its values seem to be joined by {mark!r}, but the separator is {separator!r}"
    # Only if the letters moved from one case to another, and not if there are merely more.
    old, new = ({k: x for k, x in side.items() if k.endswith("case")} for side in (before, now))
    recased = bool(old) and any(
        risen(old.get(key, 0) / sum(old.values()), x / sum(new.values())) for key, x in new.items()
    )
    for key, trait in TRAITS.items():
        if key.endswith("case") and not recased:
            continue
        then, share_now = before.get(key, 0), now.get(key, 0)
        if trait.gained and risen(then, share_now):
            return trait.gained
        # Ids that have lost a trait are otherwise as they were.
        alike = "digits" in now if key == "leading zeros" else key != "null words"
        if trait.lost and alike and risen(share_now, then) and then * count >= EXPECTED:
            return trait.lost
    return None
