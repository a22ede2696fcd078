"""What the file holds, and when it is not written."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main
from deepcross.export import file

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.usefixtures("quick_exports")


def signature(values):
    return {
        value.name: (
            onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type),
            [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim],
        )
        for value in values
    }


def test_it_is_valid_onnx_with_an_input_for_each_column_that_is_known_when_serving(mixed_onnx):
    onnx.checker.check_model(mixed_onnx)
    graph = onnx.load(mixed_onnx).graph
    strings = ["ad", "site", "user", "device", "genres", "query", "title", "history", "devices"]
    assert signature(graph.input) == {
        **dict.fromkeys(strings, ("STRING", ["N"])),
        **dict.fromkeys(["price", "age", "score", "ts"], ("DOUBLE", ["N"])),
        "image": ("DOUBLE", ["N", 3]),
    }
    assert signature(graph.output) == {"probability": ("FLOAT", ["N"])}
    bundled = {node.op_type for node in graph.node if node.domain not in ("", "ai.onnx.ml")}
    assert bundled == {"MurmurHash3", "Tokenizer"}


def test_the_metadata_has_the_schema(mixed_model, mixed_onnx):
    model = onnx.load(mixed_onnx)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    schema = json.loads(metadata["schema"])
    assert metadata["model_id"] == mixed_model.model_id
    assert list(schema) == [value.name for value in model.graph.input]
    assert schema["genres"] == {"type": "string", "shape": ["N"], "kind": "tags", "separator": ", "}
    assert schema["image"] == {"type": "float64", "shape": ["N", 3], "kind": "vector"}


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_the_command_writes_one_file_of_standard_operators_with_no_local_path(
    stock, tmp_path, capsys
):
    log, folder, out = tmp_path / "private.csv", tmp_path / "model", tmp_path / "out/model.onnx"
    lines = (f"{n % 2},{n % 4}.0,{n / 7},a:::b{':' * (n % 3)}" for n in range(200))
    log.write_text("\n".join(["click,ad id,preis €,tags", *lines]))
    features = {"ad id": {"kind": "categorical"}, "tags": {"kind": "tags", "separator": "::"}}
    config = {"features": features, "training": {"epochs": 3}}
    model = deepcross.train(log, label="click", model="logistic", config=config, out=folder)
    out.parent.mkdir()
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(folder), "--out", str(out), "--json"])

    result = json.loads(capsys.readouterr().out)
    assert (result["files"], result["bytes"]) == ([str(out)], out.stat().st_size)
    assert list(out.parent.iterdir()) == [out]
    for private in (tmp_path, ROOT, sys.prefix, "private.csv", '.py"'):
        assert os.fsencode(private) not in out.read_bytes()
    assert {entry.domain for entry in onnx.load(out).opset_import} == {"", "ai.onnx.ml"}
    rows = [{"ad id": "1.0", "preis €": 2, "tags": tags} for tags in ("a:::b:", "a:", "a", "::")]
    assert stock(out)(rows) == pytest.approx(model.predict(rows), abs=1e-6)


def test_a_large_model_keeps_its_weights_in_a_second_file(
    mixed_model, mixed_onnx, mixed_log, stock, tmp_path, monkeypatch
):
    whole = mixed_onnx.stat().st_size
    limit = whole - 2 * mixed_model.summary()["parameters"]  # Half of the weights would fit.
    monkeypatch.setattr(file, "MAX_BYTES", limit)
    monkeypatch.chdir(tmp_path)
    Path("big.onnx.data").write_text("of an earlier export, in the current folder")
    (tmp_path / "here").mkdir()
    result = mixed_model.export(tmp_path / "here/big.onnx")
    assert [Path(name).name for name in result["files"]] == ["big.onnx", "big.onnx.data"]

    moved = (tmp_path / "here").rename(tmp_path / "there") / "big.onnx"
    weights = moved.with_name("big.onnx.data").stat().st_size
    assert weights > 3 * mixed_model.summary()["parameters"]
    assert moved.stat().st_size < min(limit, whole - 0.9 * weights)
    left = onnx.load(moved, load_external_data=False).graph.initializer
    assert max(len(tensor.raw_data) for tensor in left) <= 1024
    expected = pytest.approx(mixed_model.predict(mixed_log[:9]), abs=1e-5)
    assert stock(moved)(mixed_log[:9]) == expected
    assert deepcross.load(moved).predict(mixed_log[:9]) == expected
    (link := moved.parent.parent / "current.onnx").symlink_to(moved)
    assert deepcross.load(link).model_id == deepcross.load(moved).model_id
    moved.with_name("big.onnx.data").unlink()
    with pytest.raises(DeepcrossError, match=r"big\.onnx\.data"):
        deepcross.load(moved)


def test_vocabularies_that_fit_no_file_are_refused(mixed_model, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", 1000)
    with pytest.raises(DeepcrossError, match="The vocabularies take"):
        mixed_model.export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_fails_its_check_leaves_the_earlier_one(mixed_model, tmp_path, monkeypatch):
    (out := tmp_path / "model.onnx").write_text("earlier")
    monkeypatch.setattr(file, "predicted", lambda *given, real=file.predicted: real(*given) * 0.99)
    with pytest.raises(DeepcrossError, match="would differ from the model"):
        mixed_model.export(out)
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "earlier")


class Branching(torch.nn.Linear):
    def __init__(self, layout):
        super().__init__(layout.dim, 1)

    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_a_network_that_torch_cannot_trace_gets_one_message(train_mixed, tmp_path, capfd):
    model = train_mixed(Branching, ["ad"])
    capfd.readouterr()
    with pytest.raises(DeepcrossError, match="torch cannot export the network"):
        model.export(tmp_path / "model.onnx")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("probability", {}, "name of the ONNX file's output"), ("x", {"serve_as": 1}, "no input")],
)
def test_columns_that_cannot_be_inputs_are_refused(name, settings, message, tmp_path):
    rows = [{name: n % 3, "click": n % 2} for n in range(100)]
    config = {"features": {name: settings}, "training": {"epochs": 1}}
    model = deepcross.train(rows, label="click", model="logistic", config=config)
    with pytest.raises(DeepcrossError, match=message):
        model.export(tmp_path / "model.onnx")


def in_node(model, rows):
    example = ROOT / "examples/node"
    if not os.environ.get("CI") and not (example / "node_modules").exists():
        pytest.skip("needs Node.js, and `npm install` in examples/node")
    command = [shutil.which("node"), example / "score.js", model]
    return subprocess.run(
        command, input=json.dumps(rows), capture_output=True, text=True, check=False
    )


def test_the_node_example_gives_the_same_probabilities(mixed_model, mixed_onnx, mixed_log):
    printed = in_node(mixed_onnx, mixed_log[:100]).stdout
    assert json.loads(printed) == pytest.approx(mixed_model.predict(mixed_log[:100]), abs=1e-5)
    dated = in_node(mixed_onnx, [mixed_log[0] | {"ts": "2024-01-01"}])
    assert dated.returncode
    assert "ts takes numbers" in dated.stderr


def test_the_node_example_gives_every_outcome(stored, quick_exports, tmp_path):
    model, _, events, wide, _ = stored
    model.export(tmp_path / "model.onnx")
    printed = json.loads(in_node(tmp_path / "model.onnx", wide[:9].to_dict("records")).stdout)
    assert list(printed) == ["predicted_click", "predicted_like"]
    assert list(printed.values()) == pytest.approx(model.predict(events[:9]).T, abs=1e-5)
