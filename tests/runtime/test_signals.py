import signal
import time
from contextlib import suppress

import pytest

from deepcross.runtime import signals


def test_a_sigterm_that_a_library_swallows_comes_again_and_cuts_no_clean_up_short(monkeypatch):
    monkeypatch.setattr(signals, "AGAIN_SECONDS", 0.02)
    cleaned = []

    def job():
        try:
            with suppress(BaseException):
                signal.raise_signal(signal.SIGTERM)
            for _ in range(6000):
                time.sleep(0.01)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)

    with pytest.raises(SystemExit, match="143"), signals.unwinding_on_sigterm():
        job()
    assert cleaned
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
