"""Labels that only look like numbers, tags or vectors: versions and ranges."""

import re

import pyarrow as pa

from deepcross.features.profile import Guess, Profile
from deepcross.settings.assignments import set_kind

VERSION_NAME = re.compile(r"version|release|(^|[\W_])ver($|[\W_])", re.I)
HALF_OPEN = r"^(\([^()\[\]]+[,;][^()\[\]]+\]|\[[^()\[\]]+[,;][^()\[\]]+\))$"
_BOUND = r"\p{Sc}?\d+([.,]\d+)*[kKM%]?"
BAND = rf"^({_BOUND} ?(\p{{Pd}}|to) ?{_BOUND}|[<>≤≥]=? ?{_BOUND}|{_BOUND}\+)$"
"""As `1,000-4,999`, `<1,000` and `5,000+` are."""
PAIR = r"^[\[(](-?(?:\d+(?:\.\d+)?|[iI]nf)), ?(-?(?:\d+(?:\.\d+)?|[iI]nf))[\])]$"
MOST_LABELS, MOST_RANGES = 256, 50


def lookalike(profile: Profile) -> Guess | None:
    """Why the column is categories, whatever the other kinds would make of it."""
    head = profile.head
    if profile.type != pa.string() or not head.holds(b",;.<>\xe2"):
        return None
    if head.holds(b",;<>\xe2"):
        if head.share_matching(HALF_OPEN) >= 0.1 or head.share_matching(BAND) >= 0.5:
            return Guess("ranges")
        if head.share_matching(PAIR) > 0.9 and _adjoin(profile.filled):
            return Guess("ranges, each of which begins where another ends")
    return _versions(profile) if head.share_matching(r"^\d+(\.\d+)+$") >= 0.3 else None


def _adjoin(labels: pa.StringArray) -> bool:
    """Pairs such as `(0,250)` and `[250,500]` might otherwise be lists."""
    if not 2 <= len(labels) <= MOST_RANGES:
        return False
    pairs = filter(None, (re.match(PAIR, label) for label in labels.to_pylist()))
    bounds = [bound for pair in sorted((float(p[1]), float(p[2])) for p in pairs) for bound in pair]
    return len(bounds) > 2 and bounds == sorted(bounds) and bounds[1:-1:2] == bounds[2::2]


def _versions(profile: Profile) -> Guess | None:
    """Whoever writes numbers pads all of their fractions or none, so `4.10` is then no `4.1`."""
    named = VERSION_NAME.search(profile.name)
    few = len(profile.filled) <= min(MOST_LABELS, len(profile.cells) / 5)
    if not (named or few):
        return None
    values = set(profile.filled.to_pylist())
    padded = sorted(value for value in values if re.fullmatch(r"\d+\.[1-9]\d*0", value))
    if named and (padded or any(value.count(".") > 1 for value in values)):
        return Guess("versions")
    for value in padded:
        if (short := value.rstrip("0")) in values:
            return Guess(
                f"versions: {short} and {value} both occur",
                warning=f"Column {profile.name!r} holds both {short} and {value}, so it is read as "
                f"categories, as versions are. If they are one number, pass "
                f"{set_kind(profile.name, 'numeric')}; if not, "
                f"{set_kind(profile.name, 'categorical')}.",
            )
    return None
