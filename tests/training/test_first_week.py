"""A site's first days: each update brings a weekday that the model has not seen."""

import numpy as np
import pytest

import deepcross


def day(number, rate):
    random = np.random.default_rng(number)
    ads = random.integers(3, size=3000)
    return {
        "ts": (1_700_006_400 + 86_400 * number + 28 * np.arange(3000)).tolist(),
        "ad": [f"a{ad}" for ad in ads],
        "click": (random.random(3000) < rate * (1 + ads) / 2).astype(int).tolist(),
    }


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_an_update_of_one_day_predicts_the_next_as_it_does_its_own():
    config, own = {"training": {"epochs": 20}}, day(1, 0.15)
    model = deepcross.train(day(0, 0.1), label="click", config=config).update(own)
    later = own | {"ts": [moment + 86_400 for moment in own["ts"]]}
    assert model.predict(later).mean() == pytest.approx(model.predict(own).mean(), rel=0.15)
