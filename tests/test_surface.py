"""The public names are promises, so a change to them must show in surface.yaml.

After a change that is meant, write that file again with `python tests/test_surface.py`.
"""

import asyncio
import importlib
import inspect
import io
import json
import re
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
import typer
import yaml

import deepcross
from deepcross import cli
from deepcross.features.kinds import KINDS
from deepcross.models import MODELS, Layout
from deepcross.serving.app import Service
from deepcross.settings import DataSettings, TrainingSettings

SNAPSHOT = Path(__file__).with_name("surface.yaml")
FIXTURES = Path(__file__).with_name("fixtures") / "format-1"
FIT = "log.csv --label CLICK --set training.epochs=1"
COMMANDS = [
    "demo",
    "inspect log.csv --label CLICK",
    f"train {FIT} --model logistic --out model",
    "evaluate model log.csv --group SITE --by AD --baseline model",
    "summary model",
    "explain model log.csv",
    "explain model log.csv --each",
    "report model log.csv --out report.html",
    "export model --out model.onnx",
    "update model new.csv --set training.epochs=1 --out newer",
    "backtest timed.csv --label CLICK --set data.time=TS --model logistic",
    f"tune {FIT} --model logistic --minutes 1e-9 --out tuned",
    f"compare {FIT} --models logistic,fm",
]


def signature(function):
    """Without the annotations, whose spelling differs between versions of Python."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def members(cls):
    """The public methods and properties that deepcross defines, rather than inherits."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("deepcross")]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            yield name
        elif inspect.isfunction(member):
            yield name + signature(member)


def python():
    for module in map(importlib.import_module, ["deepcross", "deepcross.nn", "deepcross.models"]):
        for name in sorted(module.__all__):
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value) and issubclass(value, Exception):
                yield f"{name}({value.__base__.__name__})"
            elif value is deepcross.Model or not callable(value):  # Users never call Model.
                yield name
            else:
                yield name + signature(value)
            if inspect.isclass(value):
                yield from (f"{name}.{member}" for member in members(value))


def commands():
    program = typer.main.get_command(cli.app)
    for name, command in {"deepcross": program, **program.commands}.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        flags = [
            flag + "!" * p.required
            for p in command.params
            for flag in p.opts
            if p.param_type_name == "option"
        ]
        yield " ".join([name, *arguments, *sorted(flags)])


def settings():
    sections = {
        "data": DataSettings,
        **{f"features ({name})": KINDS[name].Settings for name in sorted(KINDS)},
        **{f"model ({name})": MODELS[name][1] for name in sorted(MODELS)},
        "training": TrainingSettings,
    }
    for name, section in sections.items():
        yield " ".join([name, *sorted(section.model_fields)])
    presets = Path(deepcross.__file__).with_name("api").glob("presets/*.yaml")
    yield " ".join(["presets", *sorted(path.stem for path in presets)])


def keys(value, path):
    """A line for each object within `value`. A key in capitals is the name of a column."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        items = [("*" if key.isupper() else key, item) for key, item in value.items()]
        yield " ".join([path, *sorted({key for key, _ in items})])
        for key, item in items:
            yield from keys(item, f"{path}.{key}")


def json_keys():
    rows = [f"{i % 3 % 2},s{i % 4},a{i % 3},{i / 7}\n" for i in range(240)]
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.multiple("deepcross.api.demo", TRAIN_ROWS=300, TEST_ROWS=100),
    ):
        for name, part in (("log.csv", rows[:120]), ("new.csv", rows[120:])):
            Path(name).write_text("CLICK,SITE,AD,PRICE\n" + "".join(part))
        timed = [f"{1_700_000_000 + 600 * at},{row}" for at, row in enumerate(rows)]
        Path("timed.csv").write_text("TS,CLICK,SITE,AD,PRICE\n" + "".join(timed))
        for command in map(str.split, COMMANDS):
            with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
                cli.main([*command, "--json"])
            yield from sorted(set(keys(json.loads(printed.getvalue()), command[0])))


def routes():
    app = Service(deepcross.load(FIXTURES / "model")._scorer).app
    yield from dict.fromkeys(f"{' '.join(sorted(r.methods))} {r.path}" for r in app.routes)
    row = json.loads((FIXTURES / "rows.jsonl").read_text("utf-8").splitlines()[0])
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    with asyncio.Runner() as loop:
        yield from keys(loop.run(client.post("/predict", json={"rows": [row]})).json(), "answer")
        yield from keys(loop.run(client.post("/rank", json={"rows": [row]})).json(), "ranked")
        yield from keys(loop.run(client.post("/predict", json={})).json(), "refusal")
        yield from keys(loop.run(client.get("/health")).json(), "health")
        metrics = loop.run(client.get("/metrics")).text
    yield from re.findall(r"# TYPE (deepcross_\w+(?<!_created) \w+)", metrics)


def weights():
    """A saved model finds its weights by these names."""
    for name, (network, section) in sorted(MODELS.items()):
        names = network(Layout((4, 4), 0, 2, (9,)), section(name=name)).state_dict()
        yield " ".join([name, *sorted({re.sub(r"\.\d+", ".N", key) for key in names})])


SECTIONS = {
    part.__name__: part for part in (python, commands, settings, json_keys, routes, weights)
}


@pytest.mark.usefixtures("quick_exports")
@pytest.mark.parametrize("name", SECTIONS)
def test_the_public_surface_is_as_pinned(name):
    assert list(SECTIONS[name]()) == yaml.safe_load(SNAPSHOT.read_text())[name], __doc__


if __name__ == "__main__":
    found = {name: list(part()) for name, part in SECTIONS.items()}
    heading = "# Written by `python tests/test_surface.py`. A flag with ! is required.\n"
    SNAPSHOT.write_text(heading + yaml.safe_dump(found, sort_keys=False, width=100))
