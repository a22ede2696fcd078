import numpy as np
import pytest

import deepcross
from deepcross.features.stages.crosses import factors, keys


@pytest.mark.parametrize("bounds", [[2_000_002] * 3, [2**30] * 3], ids=["exact", "hashed"])
def test_every_combination_of_a_full_grid_has_its_own_key(bounds):
    grid = np.indices((7, 80, 1000), np.int32).reshape(3, -1).T
    assert len(np.unique(keys(grid, range(3), factors(bounds)))) == 560_000


def test_a_trained_cross_of_three_columns_counts_each_combination_apart():
    a, b, c = np.indices((7, 80, 100)).reshape(3, -1)
    rows = {"a": a, "b": b, "c": c * 10, "click": (a + b + c) % 2}
    config = {
        "features": {"c": {"kind": "categorical", "buckets": 1000}},
        "model": {"crosses": [["a", "b", "c"]], "hidden": [2], "counting": False},
        "training": {"epochs": 1, "batch_size": 20_000},
    }
    model = deepcross.train(rows, label="click", model="wide-deep", config=config)
    columns, crosses = model._scorer.pipeline.columns, model._scorer.pipeline.crosses
    buckets = columns.by_name["c"].coder.find(
        deepcross.data.spelling.spell_objects(range(0, 1000, 10))
    )
    (vocabulary,) = crosses.vocabularies.values()
    assert len(vocabulary.values) == 7 * 80 * len(set(buckets))
