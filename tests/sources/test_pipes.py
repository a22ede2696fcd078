import gzip
import hashlib
import io
import json
import os
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest

from deepcross import DeepcrossError
from deepcross.data.places.files import LocalFile
from deepcross.prepare.log import Log
from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.progress import Progress
from deepcross.runtime.threads import limited
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import Stream
from deepcross.settings import DataSettings

pytestmark = pytest.mark.xdist_group("stores")


@pytest.fixture
def stdin(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@contextmanager
def named_pipe(folder, write):
    os.mkfifo(path := folder / "pipe")

    def writer():
        with path.open("wb", buffering=0) as pipe:
            write(pipe)

    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(writer)
        yield path
        written.result()


def lines_of(log, form):
    if form == "csv":
        return log.csv.read_bytes().splitlines(keepends=True)
    return [f"{json.dumps(row)}\n".encode() for row in log.table.to_pylist()]


@pytest.mark.parametrize("form", ["csv", "jsonl", "gzip", "parquet", "CR"])
def test_standard_input_gives_the_scores_of_the_file(form, log, stdin, command):
    pq.write_table(log.table, parquet := io.BytesIO())
    text = log.csv.read_bytes()
    others = {"gzip": gzip.compress(text), "parquet": parquet.getvalue()}
    stdin((others | {"CR": text.replace(b"\n", b"\r")}).get(form) or b"".join(lines_of(log, form)))
    status, printed, _ = command("predict", log.saved, "-")
    assert status == 0
    assert np.float32(printed.split()[1:]) == pytest.approx(log.scores, abs=1e-6)


def test_a_pipe_trains_the_model_of_the_file_and_leaves_no_copy(log, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with named_pipe(tmp_path, lambda pipe: pipe.writelines(lines_of(log, "csv"))) as path:
        model = log.train(path)
    assert model.model_id == log.model.model_id
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(DeepcrossError, match="already learned"):
        model.update(log.csv)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_rows_are_scored_while_their_writer_waits(form, log, tmp_path):
    lines, scored, scores = lines_of(log, form), queue.Queue(), []
    header = form == "csv"

    def write(pipe):
        pipe.write(b"".join(lines[:300]) + lines[300][:5])
        while scored.get(timeout=60) < 300 - header:
            pass
        pipe.write(lines[300][5:] + b"".join(lines[301:400]).replace(b'"ad"', b'"AD"'))

    with named_pipe(tmp_path, write) as path, limited(2):
        for _, found in Stream(Plan(log.model._scorer), path):
            scores += found.predictions[:, 0].tolist()
            scored.put(len(scores))
    assert scores == pytest.approx(log.scores[: 400 - header], abs=1e-6)


def test_scoring_copies_only_the_start_of_a_pipe(log, stdin, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    header, *rows = lines_of(log, "csv")
    stdin(header + b"".join(rows) * 5)
    copied = [
        sum(file.stat().st_size for file in tmp_path.glob("*/*"))
        for _ in Stream(Plan(log.model._scorer), "-")
    ]
    assert 0 < max(copied) <= 1 << 17
    assert list(tmp_path.glob("*/*")) == []


def test_faults_name_the_pipe(log, stdin, command, tmp_path):
    train = ["train", "-", "--label", "click", "--out", tmp_path / "model"]
    for content, arguments, message in [
        (b"", ["predict", log.saved, "-"], "standard input is empty"),
        (b"ad,site,price\na,b,c\n", ["predict", log.saved, "-"], "standard input, row 2: column"),
        (b"", [*train, "--valid", "-"], "The pipe - is given 2 times"),
        (b"", [*train, "--join", "ad=-"], "The pipe - is given 2 times"),
    ]:
        stdin(content)
        status, _, told = command(*arguments)
        assert (status, message in told) == (2, True), told
    with pytest.raises(DeepcrossError, match="several processes cannot share"):
        Log("-", DataSettings(label="click"), {}, ProcessGroup(0, 2), Progress())


@pytest.mark.parametrize(("room", "passes"), [(0, 3), (2**30, 1)])
def test_training_hashes_a_file_in_a_pass_that_it_makes_anyway(log, monkeypatch, room, passes):
    monkeypatch.setattr("deepcross.prepare.log.KEPT_BYTES", room)
    chunks, whole_reads = LocalFile.chunks, []

    def counted(file):
        yield from chunks(file)
        whole_reads.append(file.path.name)

    monkeypatch.setattr(LocalFile, "chunks", counted)
    model = log.train(log.csv)
    # To scan, to count the ids, and to encode, unless the scan's batches are kept. This file is
    # also no longer than its first batch, which is searched for JSON objects.
    assert len(whole_reads) == passes + 1
    assert hashlib.sha256(log.csv.read_bytes()).hexdigest() in model._scorer.manifest.digests
