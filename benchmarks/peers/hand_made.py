"""LightGBM on event features as an engineer would make them by hand. It saves the test scores.

For the user, the item and their pair: the decayed counts of impressions, clicks and other events,
the smoothed click rates, and the time since the last of each. A label is known after a minute.
"""

import argparse
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

HALF_LIVES = (600, 3 * 3600, 3 * 86_400, 1e9)


def read(path, time):
    rows = pd.read_csv(path)
    if not pd.api.types.is_numeric_dtype(rows[time]):
        rows[time] = (pd.to_datetime(rows[time]) - pd.Timestamp(0)).dt.total_seconds()
    return rows


def past(rows, events, key, time, delay):
    """[rows, 5]: the decayed counts of each row's earlier events, and the age of the last."""
    both = pd.concat([rows[[*key, time]], events[[*key, time]].dropna()])
    ids, times = both.groupby(key, dropna=False).ngroup().to_numpy(), both[time].to_numpy(float)
    times = times - times.min()
    # All the keys lie one after another on one time axis.
    placed = ids * (times.max() + delay + 1) + times
    asked, order = placed[: len(rows)] - delay, placed[len(rows) :].argsort() + len(rows)
    last = (placed[order].searchsorted(asked) - 1).clip(0)
    found = (ids[order][last] == ids[: len(rows)]) & (placed[order][last] < asked)
    age, columns = np.where(found, times[: len(rows)] - times[order][last], np.nan), []
    for half_life in HALF_LIVES:
        logs = times[order] / half_life + ids[order] * (times.max() / half_life + 60)
        sums = np.exp2(np.logaddexp2.accumulate(logs) - logs)
        columns.append(np.nan_to_num(sums[last] * np.exp2(-age / half_life)))
    return np.column_stack([*columns, age]).astype(np.float32)


def main():
    parser = argparse.ArgumentParser()
    for name in ("folder", "table", "group", "time", "item", "out"):
        parser.add_argument(name)
    parser.add_argument("--ranks", action="store_true", help="Add each feature's rank in its list.")
    given = parser.parse_args()
    names, time = ("train", "valid", "test", given.table), given.time
    *parts, others = (read(Path(given.folder, f"{name}.csv.gz"), time) for name in names)
    log, blocks = pd.concat(parts, ignore_index=True), []
    for frame in (log, others):
        frame[given.item] = pd.to_numeric(frame[given.item], errors="coerce").astype(float)
    sources = ((log, 60), (log[log.click > 0], 60), (others, 0))
    for key, (events, delay) in product(
        (["user_id"], [given.item], ["user_id", given.item]), sources
    ):
        blocks.append(past(log, events, key, time, delay))
    prior = parts[0].click.mean()
    blocks += [(blocks[k + 1][:, :4] + 1) / (blocks[k][:, :4] + 1 / prior) for k in (0, 3, 6)]
    own = log.drop(columns=["click", given.group, time]).select_dtypes("number")
    own = own[[name for name in own if not name.endswith("_id")]]
    x = pd.DataFrame(np.hstack([own.to_numpy(np.float32), *blocks]))
    if given.ranks:
        x = np.hstack([x, x.groupby(log[given.group]).rank(pct=True)])
    ends = np.cumsum([len(part) for part in parts[:2]])
    (train, valid, test), labels = (
        np.split(np.asarray(x), ends),
        np.split(log.click.to_numpy(), ends),
    )
    model = lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=0.05, n_jobs=1, verbose=-1)
    stop = lightgbm.early_stopping(30, verbose=False)
    model.fit(train, labels[0], eval_set=[(valid, labels[1])], callbacks=[stop])
    np.save(given.out, model.predict_proba(test)[:, 1])


if __name__ == "__main__":
    main()
