"""Every `--set` that the source prints goes through a shell, our parser and the settings."""

import ast
import re
import shlex
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepcross
from deepcross.api.config import assigned
from deepcross.data.batch import Batch, RowError
from deepcross.features.inference import check_features, decide
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_kind, set_option
from deepcross.settings.models import model_settings
from deepcross.settings.training import TrainingSettings

SOURCE = Path(deepcross.__file__).parent
AWKWARD = 'Click-Thru Rate (CTR) >=5%, it\'s "$x" a.b\\'
# These speak of the flag itself.
NO_REMEDIES = {"settings/assignments.py", "api/config.py", "cli/options.py"}
# What a user would put for a placeholder, or the code for a value that it works out.
FILLED = {"PATTERN": "%d %b", "KIND": "text", "NAME,NAME,...": "a,b"}
COMPUTED = {
    "list_features": "16",
    "encoding": "utf-16",
    "format": "%d %b",
    "thousands": ",",
    "max_age": "2d",
    "missing": "x",
    "blank": "zero",
}


def text_of(node):
    """A string as it is printed, with an awkward name for whatever is formatted into it."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(text_of, node.values))
    return node.value if isinstance(node, ast.Constant) else AWKWARD


def remedies():
    for file in sorted(SOURCE.rglob("*.py")):
        if (name := file.relative_to(SOURCE).as_posix()) in NO_REMEDIES:
            continue
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        unprinted = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        unprinted |= {
            id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values
        }
        for node in (node for node in nodes if id(node) not in unprinted):
            where = f"{name}:{getattr(node, 'lineno', 0)}"
            if isinstance(node, ast.JoinedStr | ast.Constant):
                for typed in re.findall(r"--set\b ?(\S*)", str(text_of(node))):
                    yield where, "--set " + re.sub(r"(?<!\.\.)[.,;]$", "", typed)
            elif (called := getattr(getattr(node, "func", None), "id", "")).startswith("set_"):
                if called not in ("set_kind", "set_option"):
                    continue
                key, value = map(text_of, node.args)
                key = f"features.{key}.kind" if called == "set_kind" else key
                if value == AWKWARD and key.endswith(".kind"):
                    value = "amount" if key.startswith("data") else "numeric"
                if key != AWKWARD:
                    setting = key.rpartition(".")[2]
                    value = COMPUTED.get(setting, value) if value == AWKWARD else value
                    yield where, set_option(key, FILLED.get(value, value))


def pasted(options):
    """The words that a shell makes of them."""
    command = ["sh", "-c", f"printf '%s\\0' {' '.join(options)}"]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode().split("\0")[:-1]


def test_every_remedy_in_the_source_runs_as_pasted():
    found = list(remedies())
    assert len(found) > 40
    for where, option in found:
        # A user's text that is formatted straight into a message leaves the start of `AWKWARD`.
        assert "=" in option and not option.endswith("Click-Thru"), f"{where}: use set_option"  # noqa: PT018
    words = pasted(option for _, option in found)
    assert words[::2] == ["--set"] * len(found)
    for (where, option), assignment in zip(found, words[1::2], strict=True):
        key, _, value = assignment.rpartition("=")
        ((section, given),) = assigned([f"{key}={FILLED.get(value, value)}"]).items()
        check = {"features": check_features, "data": DataSettings.model_validate}
        check["model"] = model_settings
        check.get(section, TrainingSettings.model_validate)(given)
        assert ("Click-Thru" in option) == (repr(AWKWARD) in repr(given)), where


@given(st.text(min_size=1), st.text())
def test_any_name_and_value_come_back(name, value):
    _, assignment = shlex.split(set_option(f"features.{name}.serve_as", value))
    assert assigned([assignment]) == {"features": {name: {"serve_as": value}}}
    assert shlex.split(set_kind(name, "text"))[1].endswith(".kind=text")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,500", "2,250"], [1500, 2250]),
        (["1", "2", "3", "4", "[none, yet]"], [1, 2, 3, 4, float("nan")]),
        (["02/01/1970"], [86_400]),
        (["2.1.1970 1:00:30 PM"], [86_400 + 13 * 3600 + 30]),
        (["02-01-70 01:00+01:00"], [86_400]),
    ],
)
def test_the_first_remedy_of_a_refusal_cures_it(cells, expected):
    rows = Batch({AWKWARD: pa.array(cells)})

    def read(features):
        return decide(rows, [AWKWARD], features, DataSettings())[0].column.form.read(rows)

    with pytest.raises(RowError) as refusal:
        read({})
    _, assignment, *_ = shlex.split(re.search(r"--set .*?' (?=if|to|for)", str(refusal.value))[0])
    assert read(assigned([assignment])["features"]) == pytest.approx(expected, nan_ok=True)
