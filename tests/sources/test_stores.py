import gzip
import io
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.data.source import Source
from deepcross.outputs import whole_file
from deepcross.settings import DataSettings
from deepcross.storage import clients, stores
from deepcross.storage.stores import Url, shown_name

pytestmark = pytest.mark.xdist_group("stores")


def parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


FORMS = {
    "log.csv": lambda log: log.csv.read_bytes(),
    "log.csv.gz": lambda log: gzip.compress(log.csv.read_bytes()),
    "log.jsonl": lambda log: "\n".join(map(json.dumps, log.table.to_pylist())).encode(),
    "log.parquet": lambda log: parquet(log.table),
    "000000_0": lambda log: parquet(log.table),
}


@pytest.mark.parametrize("name", FORMS)
def test_an_object_gives_the_scores_of_the_file_and_is_fetched_once(name, log, s3):
    url, size = s3.put(name, content := FORMS[name](log)), len(content)
    for scores in (lambda: log.model.predict(url), lambda: log.train(url).predict(log.csv)):
        assert scores() == pytest.approx(log.scores, abs=1e-6)
        assert s3.fetched() == {f"logs/{name}": (size, 1)}


@pytest.mark.parametrize("last", ["ad", "tags"])
def test_of_a_large_parquet_file_only_the_footer_is_fetched_twice(last, log, s3):
    unused = pa.array(["x" * 100] * 3000)
    table = log.table.add_column(0, "unused", unused).append_column(
        "tags", pa.array([["a"]] * 3000)
    )
    pq.write_table(table, sink := io.BytesIO(), use_dictionary=False, compression="none")
    url, size = s3.put("log.parquet", sink.getvalue()), sink.tell()
    assert sum(map(len, Source(url, DataSettings(), expect=[]).batches([last]))) == 3000
    ((total, most),) = s3.fetched().values()
    assert most <= 2
    assert total < size / 2 if last == "ad" else total == size + 2**16


def test_other_commands_fetch_once_and_know_the_training_file(log, s3, tmp_path):
    url = s3.put("log.csv", content := log.csv.read_bytes())
    for call in (log.model.evaluate, lambda url: log.model.report(url, tmp_path / "report.html")):
        with pytest.warns(DeepcrossWarning, match="was trained on log.csv"):
            call(url)
        assert s3.fetched() == {"logs/log.csv": (len(content), 1)}
    assert deepcross.inspect(url, label="click")["rows"] == len(log.table)
    assert s3.fetched() == {"logs/log.csv": (len(content), 1)}


@pytest.mark.parametrize(
    "pattern", ["days", "days/", "days/*", "days/d=?/p*.csv", "days/**/*.csv", "*/d=[2-9]", "**"]
)
def test_folders_and_globs_find_what_they_find_on_a_disk(pattern, s3, tmp_path):
    files = {"d=1/p2.csv": "x\n2", "d=1/p1.csv": "x\n1", "d=2/p 1%41.csv": "x\n3", "d=2/p3.csv": ""}
    files |= {"_SUCCESS": "no", "d=1/.p1.csv.crc": "no", "_temporary/d=3/p.csv": "x\n9"}
    for name, text in files.items():
        s3.put(f"days/{name}", text.encode())
        (tmp_path / "days" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "days" / name).write_text(text)

    def rows(data):
        batches = Source(data, DataSettings(), expect=["x", "d"]).batches(["x", "d"])
        return [(b.columns["x"][0].as_py(), b.columns["d"][0].as_py()) for b in batches]

    expected = [("3", "2")] if "[" in pattern else [("1", "1"), ("2", "1"), ("3", "2")]
    assert rows(f"s3://logs/{pattern}") == rows(f"{tmp_path}/{pattern}") == expected


def test_scores_go_to_the_store_whole_or_not_at_all(log, s3, command, tmp_path):
    url = s3.put("log.csv", log.csv.read_bytes())
    assert command("predict", log.saved, url, "--out", "s3://logs/out/scores.parquet")[0] == 0
    written = s3.get("out/scores.parquet")
    assert np.array_equal(pq.read_table(io.BytesIO(written))["probability"], log.scores)

    s3.put("other.csv", log.csv.read_bytes())
    (tmp_path / "bad.csv").write_text("ad,site,price\nad1,b,free\n")
    for data, out, message in [
        (tmp_path / "bad.csv", "out/scores.parquet", "holds 'free'"),
        (tmp_path / "bad.csv", "new.csv", "holds 'free'"),
        (url, "log.csv", "would overwrite an input"),
        ("s3a://logs//other.csv", "other.csv", "would overwrite an input"),
        (url, "out", "is a folder"),
        (url, "refused.csv", "s3://logs/refused.csv cannot be written: the store refuses access"),
    ]:
        status, _, told = command("predict", log.saved, url, data, "--out", f"s3://logs/{out}")
        assert (status, message in told) == (2, True), told
    assert s3.keys() == ["log.csv", "other.csv", "out/scores.parquet"]
    assert s3.get("out/scores.parquet") == written


def test_ctrl_c_during_an_upload_leaves_a_whole_object(s3, monkeypatch):
    url, content = s3.put("scores.csv", b"old"), b"new scores"

    class Interrupting(io.BytesIO):
        def read(self, size):
            if self.tell() == 4:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return super().read(size)

    monkeypatch.setattr(clients, "_UPLOAD_BYTES", 4)
    with pytest.raises(KeyboardInterrupt):
        Url(url, "written").upload(SimpleNamespace(open=lambda mode: Interrupting(content)))
    assert s3.get("scores.csv") == content


def test_ctrl_c_ends_the_wait_for_a_busy_store_and_keeps_the_old_object(s3, monkeypatch):
    def busy(*_):
        raise OSError("SLOW_DOWN")

    url, pauses = s3.put("scores.csv", b"old"), []

    def pause(seconds):
        pauses.append(seconds)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(clients.ArrowClient, "_write", busy)
    monkeypatch.setattr(stores, "time", SimpleNamespace(sleep=pause))
    with pytest.raises(KeyboardInterrupt), whole_file(url) as draft:
        draft.write_text("new")
    assert (len(pauses), s3.get("scores.csv")) == (1, b"old")


def test_rank_reads_from_the_store_and_writes_to_it(log, s3, command, tmp_path):
    files = {"sites.csv": b"site\nb\nc\n", "ads.csv": b"ad,price\nad1,0.1\nad19,0.2\nad7,0.3\n"}
    for name, content in files.items():
        s3.put(name, content)
        (tmp_path / name).write_bytes(content)
    for home in (tmp_path, "s3://logs"):
        given = [f"{home}/sites.csv", "--candidates", f"{home}/ads.csv", "--keep", "ad"]
        assert command("rank", log.saved, *given, "--out", f"{home}/best.csv")[0] == 0
    assert s3.fetched() == {f"logs/{name}": (len(content), 1) for name, content in files.items()}
    assert s3.get("best.csv") == (tmp_path / "best.csv").read_bytes()
    assert s3.get("best.csv").count(b"\n") == 7


def test_a_broken_connection_gets_a_message_and_leaves_no_object(log, s3):
    def upload(url):
        with whole_file(url) as draft:
            draft.write_bytes(bytes(12 << 20))

    # The client pauses between its tries, so the three wait side by side.
    with socket.socket() as closed, ThreadPoolExecutor(3) as pool:
        closed.bind(("127.0.0.1", 0))  # No other program can then have the port.
        silent = f"s3://logs/a?endpoint_override=http://127.0.0.1:{closed.getsockname()[1]}"
        calls = {
            "broken.csv cannot be read": (
                log.model.predict,
                s3.put("broken.csv", log.csv.read_bytes()),
            ),
            "broken.tsv cannot be written": (upload, "s3://logs/broken.tsv"),
            "a cannot be read": (log.model.predict, silent),
        }
        for start, future in {start: pool.submit(*call) for start, call in calls.items()}.items():
            with pytest.raises(
                DeepcrossError, match=f"^s3://logs/{start}: the store does not answer"
            ):
                future.result()
    assert s3.keys() == ["broken.csv"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://absent/log.csv", "s3://absent/log.csv cannot be read: there is no such bucket"),
        ("s3://absent/*.csv", "there is no such bucket"),
        ("s3://logs/other.csv", "s3://logs/other.csv matches no file"),
        ("s3://logs/refused.csv", "the store refuses access"),
        ("s3://my-id:my/secret@logs/refused.csv?region=my-region", "s3://logs/refused.csv cannot"),
        ("s3://my-id:my-secret@logs/log.csv?my_key=my-secret", "s3://logs/log.csv cannot be read"),
        ("s3://my-id:12/secret@logs/refused.csv", "s3://logs/refused.csv cannot"),
        ("nosuch://my-id:my-secret@logs/log.csv", "does not open that kind of URL"),
        (Path("s3://my-id:my-secret@logs/log.csv"), "Give a URL as a string"),
    ],
)
def test_an_error_gets_one_message_with_no_credential(url, message, log, s3):
    with pytest.raises(DeepcrossError, match=message) as raised:
        log.model.predict(url)
    assert not [word for word in ("my-", "secret", "made-up", "127.") if word in str(raised.value)]


def test_a_model_holds_no_credential_and_no_endpoint(log, s3, tmp_path):
    s3.put("log.csv", log.csv.read_bytes())
    log.train("s3://my-id:my-secret@logs/log.csv", out=tmp_path / "model")
    saved = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not [word for word in (b"my-id", b"secret", b"made-up", b"127.0.0.1") if word in saved]
    assert shown_name("s3://id:a/b@logs/day?.csv?region=x") == "s3://logs/day?.csv"
    assert shown_name("hdfs://name:8020/user/a@b") == "hdfs://name:8020/user/a@b"


def test_only_rows_and_scores_may_be_in_a_store(log, s3, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments, message in [
        (["train", log.csv, "--label", "click", "--out", "s3://logs/m"], "only scores are written"),
        (["predict", "s3://logs/m", log.csv], "only rows are read"),
        (["predict", log.saved, log.csv, "--out", "s3://absent/s.csv"], "no such bucket"),
    ]:
        status, _, told = command(*arguments)
        assert (status, message in told) == (2, True), told
    assert list(tmp_path.iterdir()) == []


def test_a_delta_table_in_a_store_gives_its_live_rows(log, s3, tmp_path):
    for table in (log.table[:10], log.table):
        write_deltalake(tmp_path, table, mode="overwrite")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        s3.put(f"table/{file.relative_to(tmp_path).as_posix()}", file.read_bytes())
    assert log.model.predict("s3://logs/table") == pytest.approx(log.scores, abs=1e-6)
    for url in ("s3://logs/table/*.parquet", "s3://logs"):
        with pytest.raises(DeepcrossError, match="s3://logs/table is a Delta table"):
            log.model.predict(url)


def test_a_delta_table_gets_its_key_as_typed_and_the_options_of_its_url(log, s3, tmp_path):
    write_deltalake(tmp_path, log.table)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        s3.put(f"a%20b c/{file.relative_to(tmp_path).as_posix()}", file.read_bytes())
    url = "s3a://my-id:my-secret@logs/a%20b c?region=eu-west-1"
    assert log.model.predict(url) == pytest.approx(log.scores, abs=1e-6)
    options = Url(url.replace("a%20b c", "table")).for_deltalake[1]
    assert (options["aws_region"], options["aws_secret_access_key"]) == ("eu-west-1", "my-secret")


def test_a_busy_store_is_waited_for(log, s3, monkeypatch):
    monkeypatch.setattr(stores, "_PAUSES", [0] * len(stores._PAUSES))
    url = s3.put("busy.csv", log.csv.read_bytes())
    assert log.model.predict(url) == pytest.approx(log.scores, abs=1e-6)


def test_keys_with_a_double_slash_are_not_passed_over(log, s3):
    import boto3

    s3.put("days/a.csv", log.csv.read_bytes())
    client = boto3.Session().client("s3", endpoint_url=s3.environment["AWS_ENDPOINT_URL"])
    client.put_object(Bucket="logs", Key="days//b.csv", Body=log.csv.read_bytes())
    try:
        with pytest.raises(DeepcrossError, match="days cannot be read: it holds keys with //"):
            log.model.predict("s3://logs/days")
    finally:
        client.delete_object(Bucket="logs", Key="days//b.csv")


def test_a_file_url_is_a_path(log, command, tmp_path):
    out = f"file://{tmp_path}/scores.csv"
    for _ in range(2):
        assert command("predict", log.saved, f"file://{log.csv}", "--out", out)[0] == 0
    assert (tmp_path / "scores.csv").read_text().count("\n") == 3001
    for data, out in [(log.csv, f"file://{log.csv}"), (f"file://{log.csv}", log.csv)]:
        assert "would overwrite the input" in command("predict", log.saved, data, "--out", out)[2]


def test_a_file_system_with_renames_replaces_an_output_whole(tmp_path):
    """pyarrow's local file system stands in for HDFS, which needs Java and a cluster."""
    (tmp_path / "scores.csv").write_text("old")
    (tmp_path / "draft").write_text("new")
    url = Url(f"file://{tmp_path}/scores.csv", "written")
    with pytest.raises(DeepcrossError, match="cannot be written"):
        url.upload(tmp_path / "absent")
    assert (tmp_path / "scores.csv").read_text() == "old"
    url.upload(tmp_path / "draft")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(
        ["draft", "scores.csv"], "new"
    )
