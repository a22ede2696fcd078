"""The install for scoring alone, by the command that the docs give."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
SCORE = """
import importlib.util, json, sys, deepcross
assert deepcross.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
model = deepcross.load(sys.argv[1])
print(json.dumps([model.predict(sys.argv[2]).tolist(), model.evaluate(sys.argv[2])["log_loss"]]))
"""


def link(installed, packages):
    """What `pip install` would bring, taken from this environment instead of a registry."""
    for need in map(Requirement, installed.requires or ()):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            found = distribution(need.name)
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(found.locate_file(top))
            link(found, packages)


def test_it_scores_an_exported_file_with_no_torch(mixed_model, mixed_onnx, mixed_log, tmp_path):
    folder = re.search(r"^pip install \./(\S+)$", (ROOT / "docs/deployment.md").read_text(), re.M)[
        1
    ]
    clone, home = tmp_path / "clone", tmp_path / "venv"
    for name in ("src", folder):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", clone)
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target"]
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", *offline, packages, clone / folder]
    )
    link(*distributions(path=[str(packages)]), packages)

    rows = tmp_path / "rows.jsonl"
    rows.write_text("\n".join(map(json.dumps, mixed_log[:15])))
    expected = pytest.approx(mixed_model.predict(rows), abs=1e-5)
    python = [home / "bin/python", "-I"]
    found, log_loss = json.loads(subprocess.check_output([*python, "-c", SCORE, mixed_onnx, rows]))
    assert found == expected
    assert log_loss == pytest.approx(mixed_model.evaluate(rows)["log_loss"], abs=1e-5)

    command = [*python, "-m", "deepcross"]
    printed = subprocess.check_output([*command, "predict", mixed_onnx, rows])
    assert list(map(float, printed.split()[1:])) == expected
    demo = subprocess.run([*command, "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert (demo.returncode, demo.stderr.splitlines()[-1].endswith("pip install .")) == (2, True)
