import os
import tempfile

import numpy as np
import pytest

from transferable.errors import InputError
from transferable.runtime.parallel import prefetch
from transferable.runtime.parallel.prefetch import prefetch_batches

BATCHES = [range(start, start + 50) for start in range(0, 150, 50)]


@pytest.fixture(autouse=True)
def use_one_process(monkeypatch):
    monkeypatch.delenv("TRANSFERABLE_WORKERS", raising=False)
    monkeypatch.setattr(prefetch, "cpu_count", lambda: 1)
    monkeypatch.setattr(prefetch, "_have_processes_failed", False)
    yield
    prefetch.stop_processes()


def load_with_process_ids(device_type):
    """Assert that `BATCHES` load in order, and return the ids of the processes that loaded them."""
    batches = prefetch_batches(lambda item: np.array([item, os.getpid()]), BATCHES, device_type)
    items, process_ids = np.stack(list(batches)).transpose(2, 0, 1)
    np.testing.assert_array_equal(items, BATCHES)
    return set(process_ids.flat)


def test_only_cuda_loads_in_worker_processes():
    assert load_with_process_ids("cpu") == {os.getpid()}
    assert os.getpid() not in load_with_process_ids("cuda")


def test_unwritable_temporary_directory_falls_back_to_threads(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert load_with_process_ids("cuda") == {os.getpid()}
    [message] = caplog.messages
    assert "continues in threads" in message


def test_input_error_in_worker_process_is_reraised():
    def load_item(item):
        raise InputError(f"Cannot read {item}")

    with pytest.raises(InputError, match="Cannot read 0"):
        list(prefetch_batches(load_item, BATCHES, "cuda"))


def test_prefetching_is_bounded(monkeypatch):
    monkeypatch.setattr(prefetch, "PREFETCH_ITEMS", 50)
    loaded_items = []
    batches = prefetch_batches(lambda item: loaded_items.append(item) or item, BATCHES, "cpu")
    next(batches)
    batches.close()
    assert 50 <= len(loaded_items) <= 100
