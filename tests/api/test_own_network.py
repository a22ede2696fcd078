import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import torch
from torch import nn

import deepcross
from deepcross import DeepcrossError
from deepcross.models import Layout
from deepcross.runtime.threads import limited, mapped
from deepcross.trained.custom import CustomNetwork

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_network.py"
CONFIG = {"model": {"embedding_dim": 4}, "training": {"epochs": 4, "learning_rate": 0.02}}


def log(seed=0):
    random = np.random.default_rng(seed)
    ad = random.integers(6, size=800)
    click = random.random(800) < np.where(ad % 2, 0.8, 0.2)
    return pa.table({"click": click, "ad": ad, "price": random.random(800)})


def trained(network):
    return deepcross.train(log(), label="click", model=network, config=CONFIG)


class Flat(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.out = nn.Linear(layout.dim, 1)

    def forward(self, x):
        return self.out(x)[:, 0]


def test_the_layout_points_at_the_numbers_that_are_not_ids():
    seen = []

    class Looking(Flat):
        def __init__(self, layout):
            super().__init__(layout)
            self.continuous = list(layout.continuous)

        def forward(self, x):
            seen.append(x[:, self.continuous].detach())
            return super().forward(x)

    model, rows = trained(Looking), log()
    seen.clear()
    model.predict(rows)
    logs = np.log1p(rows["price"].to_numpy())
    np.testing.assert_allclose(seen[0], ((logs - logs.mean()) / logs.std())[:, None], atol=0.1)


class Column(Flat):
    def forward(self, x):
        return self.out(x)


class Tied(Flat):
    def __init__(self, layout):
        super().__init__(layout)
        self.first, self.second = (nn.Linear(layout.dim, layout.dim) for _ in range(2))
        self.second.weight = self.first.weight

    def forward(self, x):
        return super().forward(x + self.second(self.first(x).relu()))


class PartlyUnused(Flat):
    def __init__(self, layout):
        super().__init__(layout)
        self.spare = nn.Linear(3, 3)
        self.frozen = nn.Parameter(torch.ones(2), requires_grad=False)


class Transposed(Flat):
    def __init__(self, layout):
        super().__init__(layout)
        self.weight = nn.Parameter(torch.randn(3, layout.dim).T / 10)

    def forward(self, x):
        return super().forward(x) + (x @ self.weight).sum(dim=1)


class Normalised(Flat):
    def __init__(self, layout):
        super().__init__(layout)
        self.before = nn.Sequential(nn.BatchNorm1d(layout.dim), nn.Dropout(0.1))

    def forward(self, x):
        return super().forward(self.before(x))


class Squeezed(Flat):
    """For one row, its output has no dimension at all."""

    def forward(self, x):
        return self.out(x).squeeze()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "model"
    trained(Flat).save(path)
    return path


def test_the_example_trains_saves_and_loads(tmp_path, monkeypatch, capsys):
    pyarrow.csv.write_csv(log(), tmp_path / "log.csv")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "log.csv"), str(tmp_path / "model")])
    model = runpy.run_path(str(EXAMPLE), run_name="__main__")["model"]
    assert model.evaluate(log(1))["auc"] > 0.7
    assert "validation AUC" in capsys.readouterr().out


@pytest.mark.parametrize(
    "network", [Flat, Column, Tied, PartlyUnused, Transposed, Normalised, Squeezed]
)
def test_a_network_learns_and_scores_the_same_once_loaded(network, tmp_path):
    model, rows = trained(network), log(1)
    assert model.evaluate(rows)["auc"] > 0.7
    model.save(tmp_path / "model")
    loaded, expected = deepcross.load(tmp_path / "model", model=network), model.predict(rows)
    np.testing.assert_allclose(loaded.predict(rows), expected, atol=1e-6)
    np.testing.assert_allclose(loaded.predict(rows[:1]), expected[:1], atol=1e-6)


def test_an_update_keeps_the_class_and_leaves_its_parent_alone(saved, tmp_path):
    parent, rows = deepcross.load(saved, model=Flat), log(1)
    before = parent.predict(rows)
    parent.update(log(2), out=tmp_path / "newer")
    newer = deepcross.load(tmp_path / "newer", model=Flat)
    assert newer.evaluate(rows)["auc"] > 0.7
    assert (newer.predict(rows) != before).any()
    assert (parent.predict(rows) == before).all()


def test_loading_without_the_class_says_how(saved):
    with pytest.raises(DeepcrossError, match=r"deepcross.load\(path, model=TheClass\)"):
        deepcross.load(saved)


def test_loading_with_another_class_names_the_weights_that_differ(saved):
    with pytest.raises(DeepcrossError, match=r"(?s)do not fit.*first\.weight"):
        deepcross.load(saved, model=Tied)


def test_a_built_in_model_takes_no_class(tmp_path):
    trained("mlp").save(tmp_path / "model")
    with pytest.raises(DeepcrossError, match="takes no class"):
        deepcross.load(tmp_path / "model", model=Flat)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (dict, "must be a torch.nn.Module class"),
        (nn.Linear, r"Linear\(layout\) fails.*out_features"),
        (nn.Identity, "no weights to train"),
        (nn.Linear(1, 1), "not an instance"),
    ],
)
def test_what_is_no_network_class_is_refused(saved, given, words):
    with pytest.raises(DeepcrossError, match=words):
        trained(given)
    with pytest.raises(DeepcrossError, match=words):
        deepcross.load(saved, model=given)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda logits: logits.T, r"\[1, \d+\]"),
        (lambda logits: logits.repeat(1, 2), r"\[\d+, 2\]"),
        (lambda logits: logits[:, :, None], r"\[\d+, 1, 1\]"),
        (lambda logits: logits.mean(), r"\[\]"),
        (lambda logits: (logits, 0), "a tuple"),
    ],
)
def test_a_wrong_output_is_refused_with_its_shape(spoil, words):
    class Spoilt(Flat):
        def forward(self, x):
            return spoil(self.out(x))

    with pytest.raises(DeepcrossError, match=f"one logit a row.* gave {words}"):
        trained(Spoilt)


def test_a_network_that_keeps_an_activation_can_be_scored_on_many_threads():
    class Keeping(torch.nn.Linear):
        def __init__(self, layout):
            super().__init__(layout.dim, 1)

        def forward(self, x):
            self.last = super().forward(x)
            time.sleep(0.01)
            return self.last

    own, batches = CustomNetwork(Keeping, Layout((2,))), list(torch.randn(6, 4, 2))
    with limited(3):
        torch.testing.assert_close(list(mapped(own, batches)), list(map(own, batches)))
