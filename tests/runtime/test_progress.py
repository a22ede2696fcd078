import io
import re
import sys
import time

import pytest

from deepcross.runtime import progress
from deepcross.runtime.progress import Progress, tracked


def test_a_log_hears_of_a_stage_after_two_seconds_and_then_ever_less_often(capsys):
    shown, start = Progress(True), time.monotonic()
    shown.begin("examining", 10_000, "columns")
    shown.advance(1200)
    shown.log_if_due(start + 1)
    assert capsys.readouterr().err == ""
    shown.log_if_due(time.monotonic() + 2)
    assert capsys.readouterr().err == "examining: 1,200 of 10,000 columns\n"
    shown.log_if_due(start + 3)
    assert capsys.readouterr().err == ""
    shown.begin("saving")
    shown.log_if_due(time.monotonic() + 2)
    assert capsys.readouterr().err == "saving\n"
    shown.log_if_due(time.monotonic() + 100)
    shown.begin("saving")
    shown.log_if_due(time.monotonic() + 100)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("terminal", [False, True])
def test_a_stage_is_shown_while_its_work_is_stuck(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "FIRST_PAUSE", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    with Progress(True).running():
        for item in tracked("abc", "[red]reading", 3):
            deadline = time.monotonic() + 60
            while item == "b" and not re.search(r"\[red]reading.* 1 of 3 col", stream.getvalue()):
                assert time.monotonic() < deadline
                time.sleep(0.01)


def test_nothing_is_shown_unless_it_is_asked_for(capsys):
    with Progress(False).running() as hidden:
        assert list(tracked("ab", "reading")) == ["a", "b"]
        hidden.begin("saving")
        hidden.log_if_due(time.monotonic() + 100)
    assert capsys.readouterr().err == ""
