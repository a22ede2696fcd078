"""Logs whose clicks follow one known match. Their values are drawn afresh, so few recur."""

import string

import numpy as np
import pandas as pd

TRUTH = "true_probability"


def _words(random, count, letters=string.ascii_lowercase, sizes=(4, 9)):
    return np.array(
        ["".join(random.choice(list(letters), random.integers(*sizes))) for _ in range(count)]
    )


def _lists(random, pool, rows, least, most):
    return [list(random.choice(pool, size)) for size in random.integers(least, most + 1, rows)]


def _share(random, sources, targets, row_uniforms):
    """Copy each item of a source into its target by chance. Gives how many were copied."""
    copied = []
    for source, target, chance in zip(sources, targets, row_uniforms, strict=True):
        chosen = [item for item in source if random.random() < chance][: len(target)]
        for item, place in zip(chosen, random.permutation(len(target)), strict=False):
            target[place] = item
        copied.append(len(chosen))
    return np.array(copied)


def _texts(random, rows, space=" ", **spelling):
    pool = _words(random, 100_000, **spelling)
    queries, titles = _lists(random, pool, rows, 2, 4), _lists(random, pool, rows, 5, 10)
    share = _share(random, queries, titles, random.random(rows)) / list(map(len, queries))
    return {
        "query": list(map(space.join, queries)),
        "title": list(map(space.join, titles)),
    }, 3 * share


def _unspaced(random, rows):
    return _texts(random, rows, "", letters=list(map(chr, range(0x4E00, 0x4F00))), sizes=(2, 4))


def _tags(random, rows):
    pool = np.char.add("t", np.arange(200_000).astype(str))
    interests, tags = _lists(random, pool, rows, 2, 6), _lists(random, pool, rows, 2, 5)
    shared = _share(random, interests, tags, 0.6 * random.random(rows))
    return {"interests": list(map("|".join, interests)), "tags": list(map("|".join, tags))}, shared


def _history(random, rows):
    items, seen = random.integers(10**6, size=rows), _lists(random, 10**6, rows, 3, 20)
    ago = np.where(random.random(rows) < 0.5, [random.integers(len(s)) for s in seen], -1)
    for item, ids, steps in zip(items, seen, ago, strict=True):
        ids[-1 - steps] = item if steps >= 0 else ids[0]
    columns = {"item": items, "seen": ["|".join(map(str, ids)) for ids in seen]}
    return columns, np.where(ago >= 0, 3 * 0.85**ago, 0)


def _brands(random, rows):
    queries = _lists(random, _words(random, 5000), rows, 2, 5)
    brands = _lists(random, _words(random, 100_000), rows, 1, 1)
    named = _share(random, brands, queries, np.full(rows, 0.4))
    return {
        "query": list(map(" ".join, queries)),
        "brand": [b[0].title() for b in brands],
    }, 2.2 * named


def _vectors(random, rows):
    user, item = random.normal(size=(2, rows, 64)).round(3)
    columns = {name: [str(v.tolist()) for v in vs] for name, vs in (("user", user), ("item", item))}
    return columns, 0.15 * (user * item).sum(axis=1)


def _times(random, rows):
    shown, age = 1_700_000_000 + random.integers(3e7, size=rows), random.lognormal(12, 1.8, rows)
    return {
        "shown_at": shown,
        "created_at": (shown - age.clip(max=3e8)).astype(int),
    }, -0.6 * np.log(age)


LOGS = {
    "text and text": _texts,
    "text and text, without spaces": _unspaced,
    "tags and tags": _tags,
    "an id and a sequence": _history,
    "text and an id": _brands,
    "vector and vector": _vectors,
    "time and time": _times,
}


def planted(name, rows, seed=0):
    """The match's two columns, two that have nothing to do with it, `click`, and the `TRUTH`."""
    random = np.random.default_rng(seed)
    columns, effect = LOGS[name](random, rows)
    site, price = random.integers(20, size=rows), random.lognormal(size=rows).round(2)
    logit = effect - effect.mean() + np.linspace(-0.5, 0.5, 20)[site] - 0.2 * np.log1p(price) - 0.8
    truth = 1 / (1 + np.exp(-logit))
    others = {"site": np.char.add("s", site.astype(str)), "price": price, TRUTH: truth}
    return pd.DataFrame(columns | others | {"click": (random.random(rows) < truth).astype(int)})
