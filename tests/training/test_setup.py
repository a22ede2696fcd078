"""What a job does before it has torch."""

import json
import subprocess
import sys

LOADED = """
import json, os, sys
from deepcross.cli import main

class Watch:
    def find_spec(self, name, *_):
        if name == "torch":
            spins.append(os.environ.get("GOMP_SPINCOUNT"))

spins = []
sys.meta_path.insert(0, Watch())
for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
    os.environ.pop(name, None)
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as end:
        print(json.dumps([end.code, spins[:1], "numba" in sys.modules]), file=sys.stderr)
"""
TRAIN = "train log.csv --label click --out model"
REFUSED = {
    "train log.csv --label clck --out model": "Did you mean 'click'",
    "train absent.csv --label click --out model": "absent.csv",
    "train log.csv --label click --out log.csv": "would overwrite",
    f"{TRAIN} --model dnc": "no model 'dnc'",
    f"{TRAIN} --set model.hiden=8": "Did you mean 'hidden'",
    "tune log.csv --label clck --out model": "Did you mean 'click'",
    "compare log.csv --label clck": "Did you mean 'click'",
    "backtest log.csv --label clck": "Did you mean 'click'",
    "predict absent log.csv": "absent does not exist",
    "predict . absent.csv": "absent.csv matches no file",
    "update . absent.csv --out newer": "absent.csv matches no file",
    "predict . log.csv": "is not a model folder",
}


def test_errors_need_no_torch_and_it_is_loaded_with_spinning_limited(tmp_path, write_ads):
    write_ads(tmp_path / "log.csv", 200)
    command = [sys.executable, "-c", LOADED, *REFUSED, f"{TRAIN} --set training.epochs=1"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    *refusals, trained = said.split("[2, [], false]\n")
    for words, refusal in zip(REFUSED.values(), refusals, strict=True):
        assert words in refusal
    # A job this small has no use for numba either.
    assert json.loads(trained.splitlines()[-1]) == [0, ["1000"], False], trained
