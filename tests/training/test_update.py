import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.errors.DeepcrossWarning")


def day(number, rates, rows=None):
    """`rates` gives each ad's click rate, and `rows` the ads that do not have 100 rows."""
    random = np.random.default_rng(number)
    ads = random.permutation([ad for ad in rates for _ in range((rows or {}).get(ad, 100))])
    clicks = random.random(len(ads)) < [rates[ad] for ad in ads]
    times = 1_700_000_000 + 86_400 * number + np.arange(len(ads))
    return pa.table({"ad": ads, "ts": times, "click": clicks.astype(int)})


def train(rows, **ad):
    config = {
        "data": {"label": "click", "time": "ts"},
        "features": {"ad": {"kind": "categorical", "min_count": 5, **ad}, "ts": {"kind": "ignore"}},
        "model": {"name": "dcn", "hidden": [16], "dropout": 0},
        "training": {"epochs": 2, "batch_size": 32},
    }
    return deepcross.train(rows, config=config)


def vectors(model):
    return {row["value"]: row["vector"] for row in model.embeddings("ad").to_pylist()}


def statistics(model, ad):
    """The rows and the clicks that the counting features know of."""
    trained = model._scorer
    code = trained.pipeline.columns.vocabularies["ad"].codes(pa.array([ad]))
    return trained.pipeline.counts.statistics[code[0]].tolist()


def counted(ad, *days):
    clicks = [row["click"] for rows in days for row in rows.to_pylist() if row["ad"] == ad]
    return [len(clicks), sum(clicks)]


RATES = {"good": 0.6, "poor": 0.1, "plain": 0.3}
FIRST = day(0, RATES | {"rare": 0.3}, {"rare": 2})
ONCE = {"training": {"epochs": 1}}


@pytest.fixture(scope="module")
def parent():
    return train(FIRST)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_id_earns_its_row_once_the_days_add_up(parent):
    second, third = (day(n, RATES | {"rare": 0.3}, {"rare": 2}) for n in (1, 2))
    newer = parent.update(second, config=ONCE)
    newer.save("newer")
    newest = deepcross.load("newer").update(third, config=ONCE)
    assert ["rare" in vectors(model) for model in (parent, newer, newest)] == [False, False, True]
    for ad in ("rare", "good"):
        assert statistics(newest, ad) == counted(ad, FIRST, second, third)


def test_old_ids_keep_their_vectors_until_the_cap_evicts_the_stalest():
    still = {"epochs": 1, "embedding_learning_rate": 1e-12}
    first = train(day(0, RATES, {"poor": 400}), max_values=3)
    second = first.update(day(1, {"good": 0.6, "plain": 0.3}), config={"training": still})
    third = second.update(day(2, {"fresh": 0.5, "good": 0.6}, {"fresh": 10}), config=ONCE)
    assert vectors(second).keys() == set(RATES)
    assert vectors(third).keys() == {"good", "plain", "fresh"}  # Though "poor" is the commonest.
    for ad in ("good", "plain"):
        assert vectors(third)[ad] == pytest.approx(vectors(first)[ad], abs=1e-7)
    assert statistics(third, "poor")[0] == 400


def test_a_value_that_takes_over_a_code_inherits_none_of_its_clicks(monkeypatch):
    monkeypatch.setattr("deepcross.features.kinds.base.VocabularySettings.capacity", 4)
    first = train(day(0, RATES | {"gone": 1.0}, {"gone": 4}), max_values=3)
    new = day(1, {"good": 0.6, "plain": 0.3, "fresh": 0.9})
    newest = first.update(new, config=ONCE)
    assert statistics(first, "gone") == [4, 4]
    assert statistics(newest, "gone") == [0, 0]
    assert vectors(newest).keys() == {"good", "plain", "fresh"}
    assert statistics(newest, "fresh") == counted("fresh", new)


def test_calibration_follows_the_new_click_rate(parent):
    rates, rows = {ad: rate / 3 for ad, rate in RATES.items()}, dict.fromkeys(RATES, 1500)
    newer = parent.update(day(1, rates, rows), config=ONCE, accept_changes=True)
    later = day(2, rates, rows)
    assert parent.evaluate(later)["calibration_ratio"] > 2
    assert newer.evaluate(later)["calibration_ratio"] == pytest.approx(1, abs=0.25)


def test_the_newest_rows_are_held_out_and_then_trained_on(parent):
    training_range = day(1, RATES, dict.fromkeys(RATES, 600))
    newest = day(2, {"hit": 1.0, "flop": 0.0})  # Exactly the last tenth.
    rows = pa.concat_tables([newest, training_range])
    newer = parent.update(rows, config=ONCE)
    assert (newer.valid["rows"], newer.valid["positives"], newer.valid["auc"]) == (200, 100, 0.5)
    assert statistics(newer, "hit") == [100, 100]
    assert vectors(newer)["hit"] != vectors(newer)["flop"]
    hit, flop = newer.predict([{"ad": "hit"}, {"ad": "flop"}])
    assert hit > flop + 0.1


def test_the_command_names_the_parent_and_leaves_it_untouched(parent, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["update", "old", "new.csv", "--set", "training.epochs=1", *arguments])
        return ending.value.code, capsys.readouterr()

    def files():
        return {path: path.read_bytes() for path in Path("old").rglob("*.*")}

    parent.save("old")
    before = files()
    pyarrow.csv.write_csv(day(1, RATES), "new.csv")
    status, output = run("--out", "new", "--json")
    manifest = json.loads(Path("new/manifest.json").read_text())
    assert status == 0
    assert json.loads(output.out).keys() == {"model_id", "valid", "history", "seconds"}
    assert json.loads(output.out)["model_id"] == manifest["model_id"] != parent.model_id
    assert (manifest["parent_id"], manifest["rows"]) == (parent.model_id, 602)

    status, output = run("--out", "old")
    assert status == 2
    assert "is the model that is being updated" in output.err
    status, output = run("--out", "new", "--set", "model.hidden=8")
    assert status == 2
    assert "cannot change the settings under model" in output.err
    assert files() == before


def test_the_same_rows_are_refused_in_any_format_and_order(parent):
    rows = day(1, RATES)
    pyarrow.csv.write_csv(rows, "day1.csv")
    pyarrow.csv.write_csv(day(2, RATES), "day2.csv")
    newer = parent.update("day1.csv", config=ONCE)
    shutil.copy("day1.csv", "copy.csv")
    Path("packed.csv.gz").write_bytes(gzip.compress(Path("day1.csv").read_bytes()))
    pyarrow.parquet.write_table(rows.sort_by("ad"), "sorted.parquet")
    for again in ("copy.csv", "packed.csv.gz", "sorted.parquet"):
        with pytest.raises(DeepcrossError, match=f"already learned from the rows of {again}"):
            newer.update(["day2.csv", again])
    for frame in (rows.to_pylist(), FIRST):
        with pytest.raises(DeepcrossError, match="already learned from the rows of the "):
            newer.update(frame)
    with pytest.raises(DeepcrossError, match=r"given twice, as day1\.csv and as copy\.csv"):
        parent.update(["day1.csv", "copy.csv"])


def test_an_empty_file_may_come_every_day(parent):
    Path("empty.csv").write_text("ad,ts,click\n")
    model = parent
    for number in (1, 2):
        pyarrow.csv.write_csv(day(number, RATES), "today.csv")
        model = model.update(["empty.csv", "today.csv"], config=ONCE)
    assert model._scorer.manifest.rows == 902


def test_an_update_carries_every_kind_of_column_over(mixed_log, mixed_features):
    config = {
        "data": {"label": "click", "unlisted": "ignore"},
        "features": mixed_features,
        "model": {"name": "dcn", "hidden": [16], "counting": False},
        "training": {"epochs": 3},
    }
    old = deepcross.train(mixed_log[:500], config=config)
    probe = [{k: v for k, v in row.items() if k != "position"} for row in mixed_log[:200]]
    before = old.predict(probe)
    new = [row | {"history": f"{row['history']}|newcomer"} for row in mixed_log[500:]]

    # Barely trained, the update is its parent, although every table's rows have moved.
    rates = {"epochs": 1, "learning_rate": 1e-12, "embedding_learning_rate": 1e-12}
    still = old.update(new, config={"training": rates})
    assert "newcomer" in still.embeddings("ad")["value"].to_pylist()
    still._scorer.manifest.outcomes = old._scorer.manifest.outcomes
    np.testing.assert_allclose(still.predict(probe), before, atol=1e-6)

    newer = old.update(new, config=ONCE)
    np.testing.assert_array_equal(old.predict(probe), before)
    assert np.abs(newer.predict(probe) - before).max() > 1e-3
    lower = [row | {"position": 3} for row in probe]
    np.testing.assert_array_equal(newer.predict(lower), newer.predict(probe))


def test_thirty_updates_on_a_drifting_log_neither_degrade_nor_grow(monkeypatch):
    """Each day a tenth of the ads is replaced, and the sites' effects wander."""
    monkeypatch.setattr("deepcross.features.kinds.base.VocabularySettings.capacity", 120)
    random = np.random.default_rng(0)
    appeal, sites = random.normal(0, 1, 1000), random.normal(0, 0.7, 8)

    def draw(number, rows):
        ad, site = 5 * number + random.integers(50, size=rows), random.integers(8, size=rows)
        logit = appeal[ad] + sites[site] - 1
        clicks = (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)
        return pa.table({"ad": ad, "site": site, "click": clicks}), logit

    config = {
        "data": {"label": "click"},
        "features": {name: {"kind": "categorical", "max_values": 60} for name in ("ad", "site")},
        "model": {"name": "dcn", "hidden": [16]},
    }
    first = model = deepcross.train(draw(0, 2000)[0], config=config)
    gaps, sizes = [], []
    for number in range(1, 31):
        sites += random.normal(0, 0.1, 8)
        model = model.update(draw(number, 1000)[0], config={"training": {"epochs": 2}})
        rows, truth = draw(number, 3000)
        best = roc_auc_score(rows["click"], truth)
        gaps.append(best - roc_auc_score(rows["click"], model.predict(rows)))
        sizes.append(sum(tensor.numel() for tensor in model._scorer.tensors().values()))
    assert np.mean(gaps[-10:]) < np.mean(gaps[:10]) + 0.01
    assert max(gaps) < 0.06 < best - roc_auc_score(rows["click"], first.predict(rows))
    assert model.evaluate(rows)["calibration_ratio"] == pytest.approx(1, abs=0.2)
    assert len(set(sizes[-10:])) == 1
