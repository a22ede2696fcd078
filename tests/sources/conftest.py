import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import deepcross
from deepcross import cli

QUICK = {"model": {"name": "logistic"}, "training": {"epochs": 1}}


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """A table, its CSV file of several chunks, the model of that file, and the model's scores."""
    random, rows = np.random.default_rng(0), 3000
    ads = random.integers(20, size=rows)
    table = pa.table(
        {
            "click": (random.random(rows) < 0.1 + ads / 40).astype(int),
            "ad": [f"ad{ad}" for ad in ads],
            "site": random.choice(["a long name of a site" * 3, "é/ü", "b"], rows),
            "price": pa.array(random.random(rows).round(3), mask=random.random(rows) < 0.1),
        }
    )
    folder = tmp_path_factory.mktemp("sources")
    pyarrow.csv.write_csv(table, folder / "log.csv")

    def train(data, **more):
        return deepcross.train(data, label="click", config=QUICK, **more)

    model = train(folder / "log.csv", out=folder / "model")
    return SimpleNamespace(
        table=table,
        csv=folder / "log.csv",
        train=train,
        model=model,
        saved=folder / "model",
        scores=model.predict(folder / "log.csv"),
    )


@pytest.fixture
def command(capsys):
    """Runs the command in this process, and gives its status, its output and its messages."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            cli.main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    server = runpy.run_path(str(Path(__file__).with_name("s3_server.py")))
    log = tmp_path_factory.mktemp("s3") / "fetched"
    with server["started"](log) as environment:
        yield environment, lambda: server["fetched"](log)


@pytest.fixture
def s3(_server, monkeypatch):
    """The bucket `logs`, emptied, on a server of the tests' own."""
    from pyarrow import fs

    environment, fetched = _server
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    store, _ = fs.FileSystem.from_uri("s3://logs?allow_bucket_creation=true")
    store.create_dir("logs")
    store.delete_dir_contents("logs")
    fetched()

    def put(key, content):
        with store.open_output_stream(f"logs/{key}", compression=None) as stream:
            stream.write(content)
        return f"s3://logs/{key}"

    def get(key):
        with store.open_input_file(f"logs/{key}") as file:
            return file.read()

    def keys():
        found = store.get_file_info(fs.FileSelector("logs", recursive=True))
        return sorted(info.path.removeprefix("logs/") for info in found if info.is_file)

    return SimpleNamespace(put=put, get=get, keys=keys, fetched=fetched, environment=environment)
