"""Logs that are larger than memory, in miniature: the shards and the batches are made small."""

import numpy as np
import pyarrow as pa
import pytest

import deepcross
from deepcross.api.checks import for_training
from deepcross.api.config import layered
from deepcross.data.synthetic import TRUTH, ad_log
from deepcross.features.counter import Counter
from deepcross.training.job import encode, surveyed
from deepcross.training.setup import opened

ROWS = 12_000
CONFIG = {
    "data": {"label": "click"},
    "model": {"name": "dcn", "hidden": [32]},
    "training": {"epochs": 2, "batch_size": 256},
}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr("deepcross.prepare.shards.SHARD_ROWS", 1000)
    monkeypatch.setattr("deepcross.data.limits.BATCH_ROWS", 3000)


@pytest.fixture(scope="module")
def log():
    return ad_log(ROWS).drop_columns(TRUTH)


def prepared_shards(rows, config):
    with opened(rows, None, for_training(None, config, "click", None), False) as job:
        log = encode(job, surveyed(job))
        return log.encoder.columns, list(log.train), list(log.valid)


def test_every_shard_of_a_sorted_log_is_a_fair_sample():
    # Sorted by label and, in its weights, by the place in the file.
    places = np.arange(ROWS)
    rows = pa.table({"click": places >= 0.7 * ROWS, "ad": places % 7, "place": places + 1.0})
    _, train, valid = prepared_shards(rows, {"data": {"weight": "place"}})
    assert len(train) == 12
    weights = np.concatenate([shard.metadata["weight"] for shard in train + valid])
    np.testing.assert_allclose(np.sort(weights), (places + 1) / (places + 1).mean(), rtol=1e-5)
    assert sum(map(len, valid)) == ROWS // 10
    for shard in train + valid:
        assert shard.metadata["labels"][:, 0].mean() == pytest.approx(0.3, abs=0.06)
        assert shard.metadata["weight"].mean() == pytest.approx(1, abs=0.08)
        assert set(shard.metadata["fold"]) == set(range(5))


def test_the_hold_out_is_the_newest_rows_up_to_its_cap(monkeypatch):
    monkeypatch.setattr("deepcross.prepare.split.MOST_HELD", 500)
    places = np.random.default_rng(0).permutation(ROWS)
    rows = {"click": places >= ROWS - 500, "ad": places % 7, "ts": 1_700_000_000 + places}
    config = {"data": {"time": "ts"}, "features": {"ts": {"kind": "ignore"}}}
    _, _, valid = prepared_shards(pa.table(rows), config)
    assert np.concatenate([shard.metadata["labels"][:, 0] for shard in valid]).tolist() == [1] * 500


def test_a_log_sorted_by_label_or_user_trains_like_a_shuffled_one(log):
    """So few rows are noisy: benchmarks/scale.py makes the close comparison."""
    test = ad_log(8000, seed=1)
    shuffled, *others = (
        deepcross.train(rows, config=CONFIG).evaluate(test)
        for rows in (log, log.sort_by("click"), log.sort_by("user_id"))
    )
    assert shuffled["auc"] > 0.56
    for figures in others:
        assert figures["auc"] == pytest.approx(shuffled["auc"], abs=0.02)
        assert figures["calibration_ratio"] == pytest.approx(1, abs=0.15)


def test_counting_is_bounded_and_keeps_ids_that_become_frequent_late(monkeypatch):
    monkeypatch.setattr("deepcross.features.kinds.base.VocabularySettings.capacity", 1000)
    held, append = [], Counter._append

    def watched(counter, part):
        append(counter, part)
        held.append(sum(map(len, counter._parts)))

    monkeypatch.setattr(Counter, "_append", watched)
    monkeypatch.setattr("deepcross.data.limits.BATCH_ROWS", 10_000)
    monkeypatch.setattr("deepcross.prepare.shards.SHARD_ROWS", 100_000)
    places = np.arange(200_000)
    ids = np.where(places % 100, places + 100, places // 10_000)  # Each of 20 has its own stretch.
    rows = pa.table({"click": places % 3 == 0, "id": ids})
    encoder, _, _ = prepared_shards(rows, {"features": {"id": {"kind": "categorical"}}})
    vocabulary = encoder.vocabularies["id"]
    assert max(held) < 65_000
    assert len(vocabulary.values) == 1000
    assert set(vocabulary.values.filter(vocabulary.admitted).to_pylist()) == set(
        map(str, range(20))
    )


def test_a_hashed_column_has_a_fixed_number_of_rows_and_no_vocabulary(log):
    config = {"features": {"user_id": {"kind": "categorical", "buckets": 50}}}
    encoder, train, _ = prepared_shards(log.select(["click", "user_id"]), config)
    assert not encoder.vocabularies
    assert len(np.unique(np.concatenate([shard.encoded.codes for shard in train]))) == 50


def test_the_base_rate_follows_the_row_weights():
    clicks = np.arange(4000) % 2
    rows = {"click": clicks, "ad": np.arange(4000) % 3, "w": np.where(clicks, 1, 9)}
    config = {"data": {"weight": "w"}, "training": {"epochs": 1}}
    model = deepcross.train(rows, label="click", valid=rows, model="logistic", config=config)
    assert model._scorer.pipeline.counts.spec["priors"] == pytest.approx([0.1], abs=1e-3)


@pytest.mark.parametrize(
    "layers",
    [
        [{"day": {"format": "%d/%m/%Y"}}],
        [{"*": {"format": "%d/%m/%Y"}}],
        [{"day": {"kind": "ignore", "format": "%d/%m/%Y"}}],
        [{"day": {"kind": "time", "format": "%d/%m/%Y"}}, {"day": {"kind": "ignore"}}],
    ],
    ids=["its own", "every column's", "ignored", "ignored by a later layer"],
)
def test_the_time_of_the_split_is_read_by_its_columns_format(layers):
    months = np.arange(1000) % 10 + 1
    days = [f"{11 - month:02}/{month:02}/2024" for month in months]
    rows = pa.table({"click": months == 10, "ad": months % 3, "day": days})
    config = layered({"data": {"time": "day"}}, *({"features": layer} for layer in layers))
    _, _, valid = prepared_shards(rows, config)
    assert np.concatenate([shard.metadata["labels"][:, 0] for shard in valid]).tolist() == [1] * 100
