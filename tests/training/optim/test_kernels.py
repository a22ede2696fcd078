import importlib.util
import shutil
import sys

import numba
import numpy as np
import pytest

from deepcross.training.optim import kernels


@pytest.mark.parametrize(
    "ids",
    [
        [],
        [2**31 - 1, 0, 2**31 - 1],
        np.arange(3000) << 16,
        np.random.default_rng(0).zipf(1.2, 5000) % 2**31,
    ],
    ids=["none", "extremes", "equal low bits", "long tail"],
)
def test_distinct_gives_each_id_once_with_its_places(ids):
    ids = np.array(ids, np.int32)
    found, places = kernels.distinct(ids)
    assert sorted(found) == sorted(set(ids))
    assert found[places].tolist() == ids.tolist()


@pytest.mark.parametrize("has_home", [True, False])
def test_kernels_work_from_a_read_only_folder_and_are_cached_where_they_can_be(
    has_home, tmp_path, monkeypatch
):
    # Permissions do not stop root, but a file in the place of a folder does.
    package, home = tmp_path / "package", tmp_path / "home"
    package.mkdir()
    (package / "__pycache__").touch()
    home.mkdir() if has_home else home.touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    spec = importlib.util.spec_from_file_location("copied", shutil.copy(kernels.__file__, package))

    def run():
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        found, places = module.distinct(np.array([5, 9, 5], np.int32))
        assert (found.tolist(), places.tolist()) == ([5, 9], [0, 1, 0])
        return module.distinct.compiled.stats

    assert not run().cache_hits
    if has_home:
        assert run().cache_hits
