"""What a sample shows of how a column of numbers is written."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.cells import CURRENCY, IN_CURRENCY, thousands_mark
from deepcross.data.spelling import matches
from deepcross.features.profile import Profile

THOUSANDS = r"^[-+(]?\d{1,3}(,\d{3})*(\.\d+)?\)?$"
POINTED_THOUSANDS = r"^[-+]?\d{1,3}(\.\d{3})*(,\d+)?$"
ONE_COMMA = r"^[-+]?\d+(,\d+)?$"
_NUMBER = r"\d+([.,\pZ]\d+)*"
WITH_UNIT = (
    rf"^-?({_NUMBER}\pZ?(\pL{{1,4}}\.?|[%°]\pL?)|(\p{{Lu}}{{3}}\pZ|\p{{Sc}}\pZ?){_NUMBER}[kKMB]?)$"
    rf"|^-?\pL{{1,4}}[/.]{{0,2}}(\pZ?{_NUMBER}[.,]\d\d|\pZ\d{{1,3}}([.,\pZ]\d{{3}})+)$"
    r"""|^(\d+\.\d+-|'-?\d+\.\d+|="-?\d+\.\d+")$"""
)
"""As `12.5 kg`, `1.2K`, `ISK 1,200`, `R 9.50` or an export's `12.50-`, `'12.5` and `="12.5"`."""
_BESIDE_NUMBER = r"^-?\d([.,\d]|\D\d{3})*\D{1,6}$|^\D{1,5}\d([.,\d]|\D\d{3})*\D?$"
"""A rough `WITH_UNIT` that is quick to compile."""
MOST_WORDS = 3
MANY_NUMBERS = 20


def has_number_commas(profile: Profile) -> bool:
    """Whether its commas are those of `1,234` or `39,05`, and do not stand between ids."""
    if not profile.holds(b","):
        return False
    if not profile.textual and profile.any_bare(r"^-?\d{1,3}(,\d{3})+\.\d+$"):
        return True
    if profile.all_bare(THOUSANDS) or profile.all_bare(r"^[-+]?\d+(,\d+)? ?%$"):
        return True
    if profile.all_bare(POINTED_THOUSANDS) and profile.any_bare(r"\.\d{3},"):
        return True
    return profile.all_bare(ONE_COMMA) and (
        profile.any_bare(r",0\d") or profile.share_matching(CURRENCY) > 0.5
    )


def has_units(profile: Profile) -> bool:
    """Whether it holds many different numbers, most of them with a unit that is not read."""
    if profile.head.share_matching(_BESIDE_NUMBER) < 0.2 or len(profile.filled) <= 50:
        return False
    units = matches(profile.filled, WITH_UNIT)
    return bool(units.mean() > 0.3 and (units | matches(profile.filled, THOUSANDS)).mean() > 0.9)


def thousands(profile: Profile) -> dict[str, Any]:
    """The setting for the mark of thousands, where the column leaves no doubt of it."""
    if profile.type != pa.string() or not profile.holds(b","):
        return {}
    mark = thousands_mark(profile.distinct, profile.sample.commas(profile.name))
    return {"thousands": mark} if mark and (mark == "." or len(profile.text_cells)) else {}


def may_have_thousands_points(profile: Profile) -> bool:
    """Whether `17` stands beside `1.200`, and never `1.2`."""
    if profile.type != pa.string() or not profile.holds(b"."):
        return False
    whole, pointed = r"^-?\d{1,3}$", r"^-?[1-9]\d{0,2}\.\d{3}$"
    return (
        profile.all_bare(f"{whole}|{pointed}")
        and profile.any_bare(pointed)
        and (profile.any_bare(whole) or bool(currencies(profile)))
    )


def stand_ins(profile: Profile) -> list[str]:
    """The few words that stand among many different numbers, as `unknown` may in a price."""
    words = profile.text_cells.unique()
    if not mostly_numbers(profile) or matches(words, r"\d").any():
        return []
    return sorted(words.to_pylist())


def mostly_numbers(profile: Profile) -> bool:
    """Whether a few other values, such as `unknown` or `10+`, stand among many numbers."""
    few = 0 < len(profile.text_cells.unique()) <= MOST_WORDS
    return few and len(np.unique(profile.numbers)) >= MANY_NUMBERS


def currencies(profile: Profile) -> list[str]:
    if profile.type != pa.string() or not profile.holds(IN_CURRENCY):
        return []
    signs = pc.extract_regex(profile.filled, f"(?P<sign>{CURRENCY})").flatten()[0]
    return sorted(signs.drop_null().unique().to_pylist())
