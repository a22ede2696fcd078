"""What a column's name suggests. The checks ask only where the cells leave a doubt."""

import re

_CONVERSIONS = (
    "subscribe|install|sign up|signup|purchase|buy|bought|order|booking|booked|checkout|conv|"
    "conversion|convert|lead|revenue"
)
_OUTCOMES = (
    f"{_CONVERSIONS}|click|clk|view|like|share|comment|follow|forward|repost|retweet|reply|"
    "favou?rite|save|bookmark|download|cart|dwell|watch|play|read|finish|complete|engage|open|"
    "opened|tap|engagement|enter|visit|skip|bounce|dismiss|on page|on site|spent|scroll"
)
_QUALIFIERS = (
    "is|has|did|was|add|added|to|long|full|post|profile|video|page|time|duration|seconds|secs?|ms|"
    "s|ratio|depth|percent|percentage|value|amount|flag|label"
)
_REPORTED = (
    "cost|spend|spent|ctr|cpc|cpm|cpa|cpv|cvr|roas|click|conv|conversion|interaction|result|reach|"
    "frequency|revenue|sale|purchase|order|lead|install|engagement|view"
)
_KNOWN_BEFORE = (
    "max|bid|target|budget|cap|limit|goal|type|exp|expected|predicted|pred|est|estimated|hist|"
    "historical|history|prev|previous|past|prior|last|lag|yesterday|before|rolling|trailing"
)


def _words(name: str) -> str:
    """`watchTime_ms` gives `watch time ms `."""
    return "".join(f"{word.lower()} " for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def _has(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})(s|d|ed)? ", _words(name)))


def is_outcome(name: str) -> bool:
    """Whether the whole name is that of an outcome, as `is_like` is and `author_likes` is not."""
    pattern = rf"(({_OUTCOMES}|{_QUALIFIERS})(s|d|ed)? )+"
    return mentions_outcome(name) and bool(re.fullmatch(pattern, _words(name)))


def mentions_outcome(name: str) -> bool:
    return _has(name, _OUTCOMES)


def is_conversion(name: str) -> bool:
    return _has(name, _CONVERSIONS)


def is_statistic_of(name: str, label: str) -> bool:
    """Whether it is named as the label's count or rate, as `user_clicks` is for `is_click`."""
    own = [word for word in _OUTCOMES.split("|") if _has(label, word)]
    return _has(name, "|".join([*own, "ctr", "cvr"])) and not is_known_before(name)


def is_report_metric(name: str) -> bool:
    """Whether an ad platform measures it, as with `Avg. CPC`. It is told `Max. CPC`."""
    return _has(name, _REPORTED) and not is_known_before(name)


def is_known_before(name: str) -> bool:
    return _has(name, _KNOWN_BEFORE)


def is_scheduled(name: str) -> bool:
    """Whether a time is a planned one, as a campaign's `Ends` is and `Reporting ends` is not."""
    planned = _has(name, "starts|end|ending|expire|expiry|expiration|until|deadline|due")
    return planned and not _has(name, "report|reporting|period|week|month")


def is_latest(name: str) -> bool:
    """Whether it tells of the last event, as `last_item` does and `clicks_last_week` does not."""
    return _has(name, "last|latest|recent") and not _has(name, "hour|day|week|month|year|d|name")
