"""Against a server on the loopback address that speaks the little of each API that is used.

The credentials are always given, so that no client looks for a machine's own.
"""

import io
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from deepcross import DeepcrossError
from deepcross.data.source import Source
from deepcross.outputs import whole_file
from deepcross.settings import DataSettings
from deepcross.storage import stores

pytestmark = pytest.mark.xdist_group("stores")
ROOTS = ["gs://logs", "abfss://logs@account.dfs.core.windows.net"]
MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key, query = self.parsed()
        if "busy" in key and next(self.server.busy, None):
            return self.answer(429 if self.command == "HEAD" else 503)
        if not key:
            return self.answer(200, self.listing(query).encode())
        if (content := self.server.objects.get(key)) is None:
            return self.answer(404)
        if not (asked := re.findall(r"\d+", self.headers["Range"] or "")):
            return self.answer(200, content)
        part = content[int(asked[0]) : int(asked[1]) + 1]
        span = f"bytes {asked[0]}-{int(asked[0]) + len(part) - 1}/{len(content)}"
        return self.answer(206, part, {"Content-Range": span})

    do_HEAD = do_GET

    def do_PUT(self):
        key, query = self.parsed()
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if query.get("comp") == "block":  # A large upload fails.
            return self.answer(400, f"Cannot take {self.headers['Host']}{self.path}".encode())
        self.server.objects[key] = content
        return self.answer(200)

    def parsed(self):
        self.server.logins.append(self.headers["Authorization"] or self.path)
        url = urlsplit(self.path)
        return unquote(url.path).removeprefix("/logs").lstrip("/"), dict(parse_qsl(url.query))

    def listing(self, query):
        prefix, azure = query.get("prefix", ""), "restype" in query
        keys = sorted(key for key in self.server.objects if key.startswith(prefix))
        cut = {key: key.find("/", len(prefix)) + 1 if "delimiter" in query else 0 for key in keys}
        folders = sorted({key[:end] for key, end in cut.items() if end})
        sizes = {key: len(self.server.objects[key]) for key in keys if not cut[key]}
        if azure:
            file = (
                "<Blob><Name>{}</Name><Properties><Content-Length>{}</Content-Length>"
                f"<Last-Modified>{MODIFIED}</Last-Modified><Content-Type>x</Content-Type>"
                "</Properties></Blob>"
            )
            folder = "<BlobPrefix><Name>{}</Name></BlobPrefix>"
            whole = "<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>"
        else:
            file = (
                "<Contents><Key>{}</Key><Size>{}</Size>"
                "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            )
            folder = "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>"
            whole = "<ListBucketResult>{}</ListBucketResult>"
        return whole.format(
            "".join([*map(file.format, sizes, sizes.values()), *map(folder.format, folders)])
        )

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        usual = {"Content-Length": len(body), "ETag": '"1"', "Last-Modified": MODIFIED}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def store(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.logins = {}, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith(("GOOGLE_", "AZURE_"))]:
            monkeypatch.delenv(name)
        account = {"private_key": "", "private_key_id": "", "client_email": ""}
        account |= {"gcs_base_url": endpoint, "disable_oauth": True}
        monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "bWFkZS11cA==")
        monkeypatch.setenv("AZURE_MSI_ENDPOINT", endpoint)
        monkeypatch.setenv("GCE_METADATA_HOST", endpoint.removeprefix("http://"))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, endpoint)  # A request for any other host would end here.
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def values(data):
    batches = Source(data, DataSettings(), expect=["x"]).batches(["x"])
    return [str(cell) for batch in batches for cell in batch.columns["x"].to_pylist()]


@pytest.mark.parametrize("root", ROOTS)
def test_folders_are_read_with_or_without_a_marker_object(root, store):
    store.objects |= {"days/": b"", "days/d=1/": b"", "days/d=1/a.csv": b"x\n1"}
    store.objects |= {"days/d=2/a %41.csv": b"x\n2", "days/d=3/h=1/a.csv": b"x\n3"}
    assert values(f"{root}/days") == values(f"{root}/days/d=*") == values(root) == ["1", "2", "3"]
    store.objects["days//a.csv"] = b"x\n4"
    with pytest.raises(DeepcrossError, match="holds keys with //"):
        values(f"{root}/days")
    with pytest.raises(DeepcrossError, match="matches no file"):
        values(f"{root}/other.csv")


@pytest.mark.parametrize("root", ROOTS)
def test_parquet_is_read_and_scores_are_written_again_and_again(root, store, log, command):
    pq.write_table(
        log.table.append_column("x", pa.array(["x" * 99] * 3000)),
        sink := io.BytesIO(),
        use_dictionary=False,
        compression="none",
    )
    store.objects["log.parquet"] = sink.getvalue()
    for _ in range(2):
        status, _, told = command(
            "predict", log.saved, f"{root}/log.parquet", "--out", f"{root}/s.pq"
        )
        assert status == 0, told
    written = pq.read_table(io.BytesIO(store.objects["s.pq"]))["probability"].to_numpy()
    assert written == pytest.approx(log.scores, abs=1e-6)


@pytest.mark.parametrize("root", ROOTS)
def test_a_delta_table_is_read(root, store, tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1, 2]}))
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        store.objects[f"table/{file.relative_to(tmp_path).as_posix()}"] = file.read_bytes()
    assert values(f"{root}/table") == ["1", "2"]


@pytest.mark.parametrize("root", ROOTS)
def test_a_busy_store_is_waited_for_in_python_where_ctrl_c_works(root, store, monkeypatch):
    store.objects["busy.csv"], store.busy = b"x\n1", iter([True] * 4)
    pauses = []
    monkeypatch.setattr(stores, "time", SimpleNamespace(sleep=pauses.append))
    assert values(f"{root}/busy.csv") == ["1"]
    assert pauses == [0.5]  # The library's own four tries were used up.


def test_azures_spellings_name_one_blob_and_use_the_account_key(store, log, command):
    store.objects["log.csv"] = log.csv.read_bytes()
    other = "abfs://account.blob.core.windows.net/logs/log.csv"
    for data in (f"{ROOTS[1]}/log.csv", "abfs://account:b3RoZXI=@logs/log.csv"):
        assert "overwrite an input" in command("predict", log.saved, data, "--out", other)[2]
    assert len(log.model.predict(other)) == 3000
    assert {login.partition(":")[0] for login in store.logins} == {"SharedKey account"}


def test_a_failed_upload_keeps_the_old_blob_and_shows_no_token(store, capfd, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    store.objects["scores.csv"] = b"old"
    with (
        pytest.raises(DeepcrossError, match=r"scores\.csv cannot be written") as raised,
        whole_file(f"{ROOTS[1]}/scores.csv?sv=2024&sig=made-up%2Btoken") as draft,
    ):
        draft.write_bytes(bytes(6 << 20))
    assert store.objects == {"scores.csv": b"old"}
    assert "sig=made-up%2Btoken" in store.logins[0]
    assert "made-up" not in "".join([str(raised.value), *capfd.readouterr()])
