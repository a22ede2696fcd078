"""A synthetic ad log whose true click probabilities, and whose crosses, are known.

The logit is a sum of one effect for each column and of the planted crosses. A cross is the
product of a taste, +1 or -1, for each of its columns. The columns are drawn independently and
each one's tastes average zero, so no part of a cross can be seen without all of its columns.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TRUTH = "true_probability"

_CROSSES = {
    ("site", "device"): 0.7,
    ("ad_format", "placement"): 0.6,
    ("country", "weather", "offer"): 0.6,
}
PLANTED: tuple[tuple[str, ...], ...] = tuple(_CROSSES)

# Each column's values of taste +1, then those of -1, with their percentages of the rows.
_CONTEXT = {
    "site": (
        {"news": 22, "finance": 12, "recipes": 10, "travel": 6},
        {"social": 20, "sports": 14, "games": 11, "music": 5},
    ),
    "device": ({"desktop": 32, "tablet": 18}, {"phone": 44, "tv": 6}),
    "ad_format": ({"banner": 35, "text": 15}, {"video": 30, "carousel": 20}),
    "placement": ({"top": 30, "sidebar": 20}, {"feed": 38, "footer": 12}),
    "country": ({"US": 36, "CA": 14}, {"GB": 20, "DE": 18, "FR": 12}),
    "weather": ({"sunny": 38, "hot": 12}, {"rainy": 36, "snowy": 14}),
    "offer": ({"discount": 32, "free_trial": 18}, {"free_shipping": 28, "new_arrival": 22}),
}
_TAGS = ["books", "cars", "fashion", "fitness", "food", "garden", "kids", "pets", "sale", "tech"]
MATCHED = ("query", "title")
_WORDS = [
    "red blue black green white grey",
    "cheap leather wool steel wooden folding vintage small large waterproof",
    "boots jacket lamp table kettle tent bike chair watch backpack sofa helmet mug desk rug",
]
"""A title has one word of each of these, and so has a query of its last two or all three."""
_USERS, _ADS = 200_000, 5_000
_BASE_LOGIT = -2.3


def ad_log(rows: int, seed: int = 0, search: bool = False) -> pa.Table:
    """Rows with the label `click`. Every seed draws its rows from the same users and ads.

    With `search`, a row also has a query and a title, which are clicked the more they share.
    Drop the column `TRUTH` before training: it is the probability that each click was drawn with.
    """
    # The world's stream has a spawn key, so that no seed of the rows can repeat it.
    world = np.random.default_rng(np.random.SeedSequence(0, spawn_key=[1]))
    draw = np.random.default_rng(seed)
    columns: dict[str, pa.Array] = {}
    logit = np.full(rows, _BASE_LOGIT)
    for part in (_users, _ads, _hours, _context, *[_search] * search):
        added, effect = part(world, draw, rows)
        columns |= added
        logit += effect
    probability = 1 / (1 + np.exp(-logit))
    click = (draw.random(rows) < probability).astype(np.int8)
    return pa.table({"click": click, **columns, TRUTH: probability})


def with_views(log: pa.Table, start: int, days: int, seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """The log in time order, and a table of product views. A recent view makes a click likelier.

    `start` is in epoch seconds, and the log's hours count from it.
    """
    draw, rows = np.random.default_rng([seed, 1]), len(log)
    hours = draw.integers(days, size=rows) * 24 + log["hour"].to_numpy()
    time = start + hours * 3600 + draw.integers(3600, size=rows)
    viewed, ago = draw.random(rows) < 0.15, 1 + draw.exponential(3600, rows).astype(np.int64)
    probability = log[TRUTH].to_numpy()
    odds = probability / (1 - probability) * np.exp(viewed * 2 * 0.5 ** (ago / 3600))
    probability = odds / (1 + odds)
    click = (draw.random(rows) < probability).astype(np.int8)
    cells = {"click": click, "time": time.astype("datetime64[s]"), TRUTH: probability}
    log = pa.table(dict(zip(log.column_names, log.columns, strict=True)) | cells)
    views = log.select(["user_id", "ad_id"]).append_column("time", pa.array(cells["time"] - ago))
    return log.drop_columns("hour").sort_by("time"), views.filter(viewed).sort_by("time")


def purchase_log(rows: int, end: int) -> pa.Table:
    """A shop's purchases in time order, until `end`. A user mostly buys in one department of 8."""
    draw = np.random.default_rng(0)
    user = draw.integers(rows // 15, size=rows)
    department = np.where(draw.random(rows) < 0.8, user % 8, draw.integers(8, size=rows))
    item = department + 8 * _long_tail(draw, 50, rows)
    time = (end + 200 * np.arange(-rows, 0)).astype("datetime64[s]")
    names = {"user_id": [f"u{n}" for n in user], "sku": [f"sku{n}" for n in item]}
    return pa.table({"time": time, **names})


_Part = tuple[dict[str, pa.Array], np.ndarray]


def _users(world: np.random.Generator, draw: np.random.Generator, rows: int) -> _Part:
    age = np.minimum(18 + world.gamma(3, 7, _USERS), 85).astype(np.int64)
    age_withheld = world.random(_USERS) < 0.12
    effect = world.normal(0, 0.25, _USERS) - 0.012 * (age - 39)
    user = _long_tail(draw, _USERS, rows)
    columns = {
        "user_id": _names(world, "u", _USERS).take(user),
        "age": pa.array(age[user], mask=age_withheld[user]),
    }
    return columns, effect[user]


def _ads(world: np.random.Generator, draw: np.random.Generator, rows: int) -> _Part:
    list_price = world.lognormal(3.2, 0.9, _ADS)
    tagged = world.random((_ADS, len(_TAGS))) < 0.22
    tags = ["|".join(np.compress(chosen, _TAGS)) or None for chosen in tagged]
    effect = world.normal(0, 0.25, _ADS) + tagged @ np.linspace(-0.3, 0.3, len(_TAGS))
    ad = _long_tail(draw, _ADS, rows)
    price = np.ceil(list_price[ad] * draw.uniform(0.7, 1.1, rows)) - 0.01
    price_shown = draw.random(rows) >= 0.05
    columns = {
        "ad_id": _names(world, "ad", _ADS).take(ad),
        "price": pa.array(price.round(2), mask=~price_shown),
        "tags": pa.array(tags, pa.string()).take(ad),
    }
    return columns, effect[ad] - 0.25 * price_shown * np.log(price / 22)


def _hours(world: np.random.Generator, draw: np.random.Generator, rows: int) -> _Part:
    evening = np.cos((np.arange(24) - 19) * math.tau / 24)
    hour = draw.choice(24, rows, p=(1 + 0.7 * evening) / 24)
    return {"hour": pa.array(hour)}, 0.25 * evening[hour]


def _context(world: np.random.Generator, draw: np.random.Generator, rows: int) -> _Part:
    columns, tastes, effect = {}, {}, np.zeros(rows)
    for name, (liked, disliked) in _CONTEXT.items():
        shares = liked | disliked
        value = np.repeat(range(len(shares)), list(shares.values()))[draw.integers(0, 100, rows)]
        columns[name] = pa.array(list(shares)).take(value)
        tastes[name] = np.where(value < len(liked), 1.0, -1.0)
        effect += world.normal(0, 0.12, len(shares))[value]
    for names, strength in _CROSSES.items():
        effect += strength * math.prod(tastes[name] for name in names)
    return columns, effect


def _search(world: np.random.Generator, draw: np.random.Generator, rows: int) -> _Part:
    titles, queries, fit = [], [], draw.random(rows)
    for words in map(str.split, _WORDS):
        titles.append(draw.choice(words, rows))
        queries.append(np.where(draw.random(rows) < fit, titles[-1], draw.choice(words, rows)))
    short = draw.random(rows) < 0.5
    queries[0][short] = ""
    share = np.equal(queries, titles).sum(axis=0) / (3 - short)
    query, title = (pc.binary_join_element_wise(*map(pa.array, x), " ") for x in (queries, titles))
    return {
        "query": pc.utf8_ltrim_whitespace(query),
        "title": pc.utf8_title(title),
    }, 2 * share - 1.2


def _long_tail(draw: np.random.Generator, size: int, rows: int) -> np.ndarray:
    """Ranks below `size` by Zipf's law, softened so that no single one takes over."""
    return (10 * (1 + size / 10) ** draw.random(rows) - 10).astype(np.int64).clip(max=size - 1)


def _names(world: np.random.Generator, prefix: str, size: int) -> pa.Array:
    numbers = pa.array(size + world.permutation(size)).cast(pa.string())
    return pc.binary_join_element_wise(prefix, numbers, "")
