from xml.etree import ElementTree

import pytest
import torch
from torch import nn

from deepcross.analysis.flow import flow
from deepcross.models.registry import MODELS

SVG = "{http://www.w3.org/2000/svg}"
ARROW = "\N{RIGHTWARDS ARROW}"


def arrows(model):
    return [(s.title, box.title) for box in flow(model._scorer) for s in box.sources]


def test_summary_gives_each_column_and_layer(kinds_model):
    summary = kinds_model.summary()
    columns = {c["name"]: (c["kind"], c["vocabulary"], c["width"]) for c in summary["columns"]}
    assert columns["side"] == ("categorical", 2, 4)
    assert columns["history"] == ("sequence", 2, 4)
    assert columns["genres"] == ("tags", 3, 4)
    assert columns["ts"] == ("time", None, 8)
    assert columns["price"] == ("numeric", None, 5)
    assert columns["image"] == ("vector", None, 4)
    assert {"shape": [16, 32], "parameters": 16 * 32 + 16}.items() <= summary["layers"][-2].items()
    assert summary["valid"] == kinds_model.valid


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_summarised_and_drawn(name, train_kinds, tmp_path):
    model = train_kinds(name)
    summary = model.summary(svg=tmp_path / "flow.svg")
    assert sum(layer["parameters"] for layer in summary["layers"]) == summary["parameters"]

    boxes = flow(model._scorer)
    (stack,) = (box for box in boxes if box.title == "Stack")
    assert sum(source.width for source in stack.sources) == stack.width
    assert {source for box in boxes for source in box.sources} == set(boxes[:-1])
    assert any(box.role == "network" for box in boxes)
    drawn = [text.text for text in ElementTree.parse(tmp_path / "flow.svg").iter(f"{SVG}text")]
    assert {"9 columns", "Attention", "vector: image", "Probability"} <= set(drawn)


def test_dcn_draws_its_two_networks_side_by_side(kinds_model):
    assert arrows(kinds_model)[-6:] == [
        ("Stack", "Cross network"),
        ("Stack", "Deep network"),
        ("Deep network", "Linear unit"),
        ("Cross network", "Combination"),
        ("Linear unit", "Combination"),
        ("Combination", "Probability"),
    ]
    boxes = {box.title: box for box in flow(kinds_model._scorer)}
    dim = boxes["Stack"].width
    assert boxes["Cross network"].lines == [f"2 layers of {dim}"]
    assert boxes["Deep network"].lines == [f"{dim} {ARROW} 32", f"32 {ARROW} 16"]


def test_stacked_networks_are_drawn_in_a_chain(train_kinds):
    residual = arrows(train_kinds("deep-crossing", hidden=[8, 8, 8]))
    assert residual.count(("Residual unit", "Residual unit")) == 2
    stacked = arrows(train_kinds("dcn-v2", structure="stacked"))
    assert ("Cross network V2", "Deep network") in stacked
    assert ("Stack", "Deep network") not in stacked


class Skipping(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.norm = nn.LayerNorm(layout.dim)
        self.out = nn.Linear(2 * layout.dim, 1)

    def forward(self, x):
        return self.out(torch.cat([x, self.norm(x).relu()], 1))


def test_a_users_network_is_drawn_as_it_is_wired(train_kinds):
    wired = {("Stack", "LayerNorm"), ("Stack", "Linear"), ("LayerNorm", "Linear")}
    assert wired <= set(arrows(train_kinds(Skipping)))
