"""What people build by hand for each job, with a booster. Prints its test figures as JSON.

    by_hand.py overlap FOLDER QUERY TITLE    18 overlap numbers, and LightGBM
    by_hand.py headline FOLDER               TF-IDF of words and pairs, the week, and LightGBM
    by_hand.py feed FOLDER OUTCOME OTHER...  the joined tables, and CatBoost for one outcome

Each runs on one thread, and is stopped by the validation file.
"""

import json
import math
import re
import sys
from collections import Counter
from itertools import pairwise

import catboost
import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss, roc_auc_score

PATIENCE = 50
FEED_IDS = r"_id$|^tab$|^tag$|^music_type$|^onehot"


def parts(folder):
    return [pd.read_csv(f"{folder}/{part}.csv.gz") for part in ("train", "valid", "test")]


def boosted(inputs, labels, weights=(None, None)):
    """LightGBM's scores for the third of `inputs`. Labels may be rates."""
    train, valid = (lightgbm.Dataset(inputs[at], labels[at], weight=weights[at]) for at in (0, 1))
    settings = {"objective": "cross_entropy", "learning_rate": 0.05, "num_threads": 1}
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    model = lightgbm.train(settings | {"verbose": -1}, train, 2000, [valid], callbacks=[stop])
    return model.predict(inputs[2])


def ranked(labels, scores):
    return {"auc": roc_auc_score(labels, scores), "log_loss": log_loss(labels, scores)}


def units(text):
    """A text's words, pairs of words and tri-letter grams. A Chinese character is a word."""
    words = re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", str(text).lower())
    letters = "".join(words)
    return set(words), set(pairwise(words)), {letters[at : at + 3] for at in range(len(letters))}


def overlap(folder, query, title):
    frames = parts(folder)
    pairs = [[(units(q), units(t)) for q, t in frame[[query, title]].values] for frame in frames]
    seen = [Counter(u for pair in pairs[0] for side in pair for u in side[at]) for at in range(3)]

    def numbers(first, second, counts):
        def rarity(some):
            return sum(math.log(2 * len(pairs[0]) / (1 + counts[unit])) for unit in some)

        both = first & second
        shares = (len(both) / max(len(side), 1) for side in (first, second))
        return len(first), len(second), *shares, rarity(both), rarity(both) / (rarity(first) or 1)

    inputs = [np.array([np.ravel([*map(numbers, *pair, seen)]) for pair in part]) for part in pairs]
    labels = [frame.relevant for frame in frames]
    return ranked(labels[2], boosted(inputs, labels))


def headline(folder):
    frames = [frame[frame.impressions > 0].fillna("") for frame in parts(folder)]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=3).fit(frames[0].headline)
    inputs = [sparse.hstack([words.transform(f.headline), f[["test_week"]]], "csr") for f in frames]
    rates, shown = [f.clicks / f.impressions for f in frames], [f.impressions for f in frames]

    def loss(scores):
        return -shown[2] @ (rates[2] * np.log(scores) + (1 - rates[2]) * np.log(1 - scores))

    average = np.average(rates[2], weights=shown[2])
    return {"normalized_entropy": loss(boosted(inputs, rates, shown)) / loss(average)}


def feed(folder, outcome, *others):
    users, videos = (pd.read_csv(f"{folder}/{name}.csv.gz") for name in ("users", "videos"))
    frames = [f.merge(users, "left").merge(videos, "left") for f in parts(folder)]
    labels = [frame[outcome] for frame in frames]
    inputs = [frame.drop(columns=[outcome, *others]) for frame in frames]
    ids = {*inputs[0].filter(regex=FEED_IDS), *inputs[0].select_dtypes(exclude="number")}
    inputs = [rows.assign(**{name: rows[name].map(str) for name in ids}) for rows in inputs]
    binary = labels[0].max() == 1
    kind = catboost.CatBoostClassifier if binary else catboost.CatBoostRegressor
    model = kind(thread_count=1, allow_writing_files=False, verbose=False, cat_features=sorted(ids))
    model.fit(inputs[0], labels[0], eval_set=(inputs[1], labels[1]), early_stopping_rounds=PATIENCE)
    if binary:
        return ranked(labels[2], model.predict_proba(inputs[2])[:, 1])
    return {"rmse": float(np.sqrt(np.mean((model.predict(inputs[2]) - labels[2]) ** 2)))}


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    print(json.dumps({"overlap": overlap, "headline": headline, "feed": feed}[job](*arguments)))
