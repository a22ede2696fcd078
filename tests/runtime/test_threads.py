import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from threading import Barrier, get_ident

import joblib
import pyarrow as pa
import pyarrow.csv
import pytest
import torch
from threadpoolctl import threadpool_info

import deepcross
from deepcross.cli import main
from deepcross.data.synthetic import TRUTH, ad_log
from deepcross.runtime.threads import granted, limit_spinning, limited, mapped
from deepcross.trained.scorer import TorchScorer
from deepcross.training.learner import Learner


def pools():
    # SciPy's own BLAS is loaded later, and only the compiled step calls it.
    used = [pool for pool in threadpool_info() if "scipy.libs" not in pool["filepath"]]
    blas = [pool["num_threads"] for pool in used if pool["user_api"] == "blas"]
    return [torch.get_num_threads(), pa.cpu_count(), *blas]


def test_the_flag_binds_torch_arrow_and_blas_during_a_training_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(ad_log(100, 0).drop_columns(TRUTH), "log.csv")
    seen, step = set(), Learner.step
    monkeypatch.setattr(Learner, "step", lambda *given: seen.add(tuple(pools())) or step(*given))
    command = "train log.csv --label click --out model --set training.epochs=1 --threads 3"
    with pytest.raises(SystemExit):
        main(command.split())
    assert seen == {(3, 3, 1)}


def test_every_pool_is_put_back_after_a_fault():
    with limited(2):
        with pytest.raises(KeyError), limited(3):
            raise KeyError
        assert set(pools()) == {2}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "0"}, 8),
        ({"OMP_NUM_THREADS": "4,2"}, 8),
        ({"LOCAL_WORLD_SIZE": "3"}, 2),
        ({"LOCAL_WORLD_SIZE": "16"}, 1),
        ({"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}, 4),
        ({"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "3"}, 3),
        ({"LOCAL_WORLD_SIZE": "1", "OMP_NUM_THREADS": "1"}, 1),
    ],
)
def test_the_default_is_this_process_share_of_the_granted_cpus(environment, expected, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert granted() == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_mapped_keeps_the_order_and_reads_only_a_little_ahead(threads):
    items = iter(range(100))
    with (
        limited(threads),
        closing(mapped(lambda i: time.sleep(0.01 * (i % 2)) or -i, items)) as done,
    ):
        assert list(islice(done, 6)) == [0, -1, -2, -3, -4, -5]
        assert next(items) <= 6 + threads


@pytest.mark.parametrize(("divisors", "fault"), [([1, 0], ZeroDivisionError), ([1], KeyError)])
def test_mapped_raises_the_first_fault_after_the_results_before_it(divisors, fault):
    def items():
        yield from divisors
        raise KeyError

    with limited(3):
        done = mapped(lambda divisor: 6 // divisor, items())
        assert next(done) == 6
        with pytest.raises(fault):
            next(done)


def test_mapped_runs_torch_on_one_thread_in_each_worker():
    with limited(3):
        assert set(mapped(lambda _: torch.get_num_threads(), range(9))) == {1}
        assert set(pools()) == {3}


def test_an_open_pool_leaves_new_threads_their_count():
    met = Barrier(3, timeout=30)  # So that no worker is still starting.
    with limited(3), closing(mapped(Barrier.wait, [met] * 3)) as done, ThreadPoolExecutor(1) as new:
        next(done)
        assert new.submit(torch.get_num_threads).result() == 3


def test_a_worker_starts_no_pool_of_its_own():
    def alone(_):
        return set(mapped(lambda _: get_ident(), range(4))) == {get_ident()}

    with limited(3):
        assert all(mapped(alone, range(4)))


def test_load_limits_the_threads_of_that_model_alone(tmp_path, monkeypatch):
    rows, seen, combine = ad_log(1500, 0).drop_columns(TRUTH), set(), TorchScorer.combine
    config = {"training": {"epochs": 1}}
    deepcross.train(rows[:100], label="click", model="logistic", config=config, out=tmp_path / "m")

    def spy(*given):
        seen.add((get_ident(), torch.get_num_threads()))
        return combine(*given)

    monkeypatch.setattr(TorchScorer, "combine", spy)
    with limited(3):
        deepcross.load(tmp_path / "m", threads=1).predict(rows)
        assert (seen, set(pools())) == ({(get_ident(), 1)}, {3})
        deepcross.load(tmp_path / "m").predict(rows)
        assert len(seen) > 1
    with pytest.raises(deepcross.DeepcrossError, match="threads is 0"):
        deepcross.load(tmp_path / "m", threads=0)


def test_fits_in_two_threads_give_their_seeds_results_while_a_third_loads(tmp_path):
    rows = ad_log(300, 0).select(["click", "device", "price"])

    def fit(seed):
        config = {"model": {"hidden": [8], "dropout": 0.5}, "training": {"epochs": 3, "seed": seed}}
        return deepcross.train(rows, label="click", model="mlp", config=config)

    alone = [fit(seed) for seed in (1, 2)]
    alone[0].save(tmp_path / "m")
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(fit, seed) for seed in (1, 2)]
        while not all(future.done() for future in fits):
            deepcross.load(tmp_path / "m")
    for model, future in zip(alone, fits, strict=True):
        assert (future.result().predict(rows) == model.predict(rows)).all()


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_spinning_is_limited_unless_the_user_chose_a_policy(monkeypatch, given, spins):
    monkeypatch.setattr(os, "environ", dict(given))
    limit_spinning()
    assert os.environ.get("GOMP_SPINCOUNT") == spins
