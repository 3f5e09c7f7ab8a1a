import threading

import pytest

from transferable.utils import progress


def test_show_elapsed_time_refreshes_and_joins_its_thread_on_error(monkeypatch):
    refreshed = threading.Event()
    monkeypatch.setattr(progress, "REFRESH_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(progress.tqdm, "update", lambda *_: refreshed.set())
    monkeypatch.setattr(progress.tqdm, "monitor_interval", 0)
    before = set(threading.enumerate())

    def raise_after_refresh():
        with progress.show_elapsed_time("Fitting"):
            assert refreshed.wait(30)
            raise KeyError

    with pytest.raises(KeyError):
        raise_after_refresh()
    assert set(threading.enumerate()) <= before
