"""The process: its port, slow clients, overload and stopping."""

import json
import os
import re
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from deepcross.cli import main

# Scoring says when it has begun, and then waits for as long as the gate's file exists.
GATED = """
import os, sys, time
from deepcross.serving import app, body, routes, server, turns

def scored(plan, rows, real=routes.scored):
    if "ad" in plan.from_context:
        print("scoring", file=sys.stderr)
        while os.path.exists({gate!r}):
            time.sleep(0.01)
    return real(plan, rows)

routes.scored = scored
{settings}
"""


def sent(client, body, length=None):
    """A connection whose request is on its way."""
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", "/predict", body, {"Content-Length": length or len(body)})
    return closing(connection)


def await_closed_port(client):
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(3000):
            socket.create_connection((client.base_url.host, client.base_url.port)).close()
            time.sleep(0.01)


def test_a_port_in_use_gets_one_message(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["serve", "model", "--port", str(port := taken.getsockname()[1])])
    assert f"Port {port} on 127.0.0.1 is already in use" in capsys.readouterr().err


def test_an_absent_model_gets_one_message(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", str(tmp_path / "none"), "--port", "0"])
    assert "does not exist" in capsys.readouterr().err


def test_a_body_that_is_too_long_is_refused_before_it_is_sent(client):
    with sent(client, b"", length=10**12) as connection:
        assert connection.getresponse().status == 413


def test_a_busy_server_stays_healthy_and_finishes_its_work_after_sigterm(
    started, served, folder, rows, tmp_path
):
    gate = tmp_path / "gate"
    gate.touch()
    body = json.dumps({"rows": rows, "context": {"ad": 1}}).encode()
    with ExitStack() as stack:
        settings = "body.BODY_SECONDS, app.MAX_IN_FLIGHT = 1, turns.THREADS"
        prelude = GATED.format(gate=str(gate), settings=settings)
        process, client = stack.enter_context(started(folder, prelude))
        with sent(client, b"{", length=9):
            pass  # A client that leaves half-way.
        with sent(client, b"{", length=9) as stalled:
            assert stalled.getresponse().status == 408

        waiting = []
        for _ in range(2):
            waiting.append(stack.enter_context(sent(client, body)))
            assert process.stderr.readline() == "scoring\n"
        assert client.get("/health").status_code == client.get("/metrics").status_code == 200
        assert client.post("/predict", content=body).status_code == 429

        process.send_signal(signal.SIGTERM)
        await_closed_port(client)
        gate.unlink()
        expected = pytest.approx(served.predict(rows, context={"ad": 1}), abs=1e-6)
        for connection in waiting:
            assert json.load(connection.getresponse())["probabilities"] == expected
        assert process.wait(60) == 0
        assert process.stderr.read() == ""


@pytest.mark.parametrize(("grace", "signals"), [(0, ["SIGTERM"]), (600, ["SIGTERM", "SIGINT"])])
def test_work_that_outlasts_the_grace_gets_503_and_one_line(
    started, mixed_onnx, mixed_log, tmp_path, grace, signals
):
    gate = tmp_path / "gate"
    gate.touch()
    body = json.dumps({"rows": mixed_log[:2], "context": {"ad": 1}}).encode()
    settings = f"server.GRACE_SECONDS, app.MAX_IN_FLIGHT = {grace}, 7"
    with ExitStack() as stack:
        prelude = GATED.format(gate=str(gate), settings=settings)
        process, client = stack.enter_context(started(mixed_onnx, prelude))
        waiting = [stack.enter_context(sent(client, body)) for _ in range(6)]
        waiting.append(stack.enter_context(sent(client, b"{", length=9)))
        assert client.get("/health").status_code == 200  # It is answered after those are read.
        assert client.post("/predict", content=body).status_code == 429
        for name in signals:
            process.send_signal(signal.Signals[name])
            await_closed_port(client)
        for answer in (connection.getresponse() for connection in waiting):
            assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
            assert "The server is stopping" in json.load(answer)["error"]
        gate.unlink()
        assert process.wait(60) == 0
        assert process.stderr.read().replace("scoring", "").strip() == (
            "warning: Stopped with 7 requests unfinished. Each got status 503."
        )


def test_an_onnx_file_is_served_without_torch(started, mixed_model, mixed_onnx, mixed_log):
    rows = [*mixed_log[:15], mixed_log[0] | {"site": "new", "history": [], "image": None}]
    with started(mixed_onnx, "import sys; sys.modules['torch'] = None") as (_, client):
        for sample, context in ((rows, {"query": "café"}), (rows[-1:], {})):
            expected = mixed_model.predict(sample, context=context)
            assert client.post("/predict", json={"rows": sample, "context": context}).json() == {
                "probabilities": pytest.approx(expected, abs=1e-5),
                "model_id": mixed_model.model_id,
            }
        refusal = client.post("/predict", json={"rows": [rows[0], rows[1] | {"image": [0.5]}]})
        assert refusal.status_code == 422
        assert "row 2: column 'image'" in refusal.json()["error"]
        assert 'deepcross_unseen_values_total{column="site"} 2.0' in client.get("/metrics").text


def test_beyond_loopback_a_token_is_needed_before_anything_listens(monkeypatch, capsys):
    monkeypatch.delenv("DEEPCROSS_TOKEN", raising=False)
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "model", "--host", "0.0.0.0", "--port", "0"])
    assert "DEEPCROSS_TOKEN" in capsys.readouterr().err


def test_idle_connections_are_closed_and_the_file_limit_is_no_flood(started, mixed_onnx):
    prelude = """
import resource
from deepcross.serving import connections
resource.setrlimit(resource.RLIMIT_NOFILE, (60, 60))
connections.IDLE_SECONDS = 1
"""
    with started(mixed_onnx, prelude) as (process, client), ExitStack() as stack:
        address = client.base_url.host, client.base_url.port
        idle = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(100)]
        idle[-1].sendall(b"POST /rank HTTP/1.1\r\nHost:")
        assert client.get("/health").status_code == 200
        for connection in idle:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
        process.terminate()
        (line,) = process.stderr.read().splitlines()
        assert "Out of open files" in line


def test_workers_share_a_token_a_store_and_their_metrics_and_are_replaced(
    started, mixed_onnx, mixed_log, tmp_path, monkeypatch
):
    monkeypatch.setenv("DEEPCROSS_TOKEN", "sésame")
    flags = "--workers", "2", "--store", tmp_path / "store.db"
    with started(mixed_onnx, "", *flags) as (process, client):
        assert client.get("/health").status_code == 200
        for route in ("/metrics", "/openapi.json", "/rank"):
            assert client.get(route, headers={"Authorization": "Bearer s"}).status_code == 401
        client.headers = {b"Authorization": "Bearer sésame".encode(), b"Connection": b"close"}
        answers = [client.post("/rank", json={"rows": mixed_log[:2]}).json() for _ in range(6)]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        workers = [p for p in children if "spawn_main" in Path(f"/proc/{p}/cmdline").read_text()]
        assert len(workers) == 2
        os.kill(int(workers[0]), signal.SIGKILL)
        assert re.match(f"warning: worker {workers[0]} ended", process.stderr.readline())
        for answer in answers * 2:
            given = {"request_id": answer["request_id"], "position": 1, "outcomes": {"click": 1}}
            assert client.post("/feedback", json=given).status_code == 200
        lines = client.get("/metrics").text.splitlines()
        assert {"deepcross_rows_total 12.0", "deepcross_feedback_total 6.0"} <= set(lines)
        assert client.get("/openapi.json").json()["security"] == [{"token": []}]
        process.terminate()
        assert process.wait(60) == 0
