"""What a job does before it has torch."""

import json
import subprocess
import sys

# torch cannot be imported until the log is encoded, so whatever waits for it fails or hangs.
HELD_BACK = """
import builtins, json, os, sys, threading
from deepcross.cli import main
from deepcross.training import job

asked, encoded = threading.Event(), threading.Event()

def gate(name, *rest, load=builtins.__import__, **named):
    if name.partition(".")[0] == "torch":
        asked.set()
        encoded.wait(120) or os._exit(1)
    return load(name, *rest, **named)

def encode(*given, encode=job.encode):
    assert asked.wait(120)
    log = encode(*given)
    encoded.set()
    return log

builtins.__import__ = gate
job.encode = encode
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as end:
        print(json.dumps([end.code, asked.is_set(), "numba" in sys.modules]), file=sys.stderr)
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


def test_faults_need_no_torch_and_a_log_is_encoded_during_its_import(tmp_path, write_ads):
    write_ads(tmp_path / "log.csv", 200)
    command = [sys.executable, "-c", HELD_BACK, *REFUSED, f"{TRAIN} --set training.epochs=1"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    *refusals, trained = said.split("[2, false, false]\n")
    for words, refusal in zip(REFUSED.values(), refusals, strict=True):
        assert words in refusal
    # A job this small has no use for numba either.
    assert json.loads(trained.splitlines()[-1]) == [0, True, False], trained


INTERRUPTED = """
import _imp, sys, deepcross
from deepcross.training import job
from deepcross.training.runtime import machine

def interrupted(*_):
    _imp.acquire_lock()  # As when the signal comes just after importlib has taken it.
    raise KeyboardInterrupt

job.scan, machine._import_torch = interrupted, lambda: taken.wait() and __import__("wave")
import threading
taken = threading.Event()
try:
    deepcross.train({"x": [1, 2], "y": [0, 1]}, label="y")
except KeyboardInterrupt:
    taken.set()
    for thread in set(threading.enumerate()) - {threading.main_thread()}:
        thread.join(60)
    print("wave" in sys.modules)
"""


def test_an_interrupted_job_does_not_leave_the_import_waiting_for_a_lock():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True) == "True\n"
