import multiprocessing
import runpy
from pathlib import Path

import pyarrow.csv
import pytest

from deepcross.data.synthetic import TRUTH, ad_log


@pytest.fixture(scope="session")
def write_ads():
    def write(path, rows, seed=0):
        pyarrow.csv.write_csv(ad_log(rows, seed).drop_columns(TRUTH), path)
        return path

    return write


@pytest.fixture(scope="session")
def doomed():
    """Runs doomed.py in a real process, forked from one that has torch. Gives its exit code."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["deepcross.cli", "deepcross.training.job", "deepcross.training.fitting"]
    )
    script = str(Path(__file__).with_name("doomed.py"))

    def run(*arguments):
        given = {"ARGUMENTS": list(map(str, arguments))}
        process = context.Process(target=runpy.run_path, args=(script, given))
        process.start()
        process.join(120)
        process.kill()
        return process.exitcode

    return run


@pytest.fixture(scope="session")
def mixed_features():
    """Settings for `mixed_log` that bring in bags, histories, vectors and a served constant."""
    return {
        **{name: {"kind": "categorical"} for name in ("ad", "site", "user")},
        "device": {"kind": "categorical", "buckets": 11, "embedding_dim": 3},
        "price": {"kind": "numeric"},
        "genres": {"kind": "tags", "separator": ", "},
        "query": {"kind": "text"},
        "history": {"kind": "sequence", "shares": "ad", "max_length": 4, "pooling": "attention"},
        "devices": {"kind": "sequence", "shares": "device", "max_length": 3},
        "image": {"kind": "vector"},
        "position": {"kind": "categorical", "serve_as": 1},
    }
