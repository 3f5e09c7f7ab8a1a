import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers.stage_cache import list_entries
from scipy import sparse

from transferable.errors import InputError
from transferable.runtime import stage_cache
from transferable.runtime.stage_cache import get_or_compute, hash_content, map_cached

MODULES = ["transferable.errors"]


def draw_cached(inputs="key", modules=MODULES, size=4):
    """Return random values, which are equal to an earlier call's only on a cache hit."""
    arrays = get_or_compute(modules, inputs, lambda: {"x": np.random.default_rng().random(size)})
    return arrays["x"].tobytes()


def test_entry_is_keyed_by_inputs_and_code(stage_cache_directory):
    first = draw_cached()
    assert draw_cached() == first
    assert draw_cached("other") != first
    assert draw_cached(modules=["transferable.settings"]) != first


def test_entry_is_keyed_by_processor_and_kernel_selection(stage_cache_directory, monkeypatch):
    first = draw_cached()
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
    second = draw_cached()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "other"})
    assert len({first, second, draw_cached()}) == 3


@pytest.mark.parametrize(
    ("name", "value"), [("TRANSFERABLE_IN_STAGE", ""), (stage_cache.SIZE_VARIABLE, "0")]
)
def test_inactive_cache_writes_nothing(stage_cache_directory, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert draw_cached() != draw_cached()
    assert not stage_cache_directory.exists()


def test_invalid_size_is_rejected(stage_cache_directory, monkeypatch):
    monkeypatch.setenv(stage_cache.SIZE_VARIABLE, "-1")
    with pytest.raises(InputError, match="TRANSFERABLE_STAGE_CACHE_GIB is '-1'"):
        draw_cached()


def test_truncated_entry_is_replaced(stage_cache_directory):
    first = draw_cached()
    (path,) = list_entries(stage_cache_directory)
    path.write_bytes(path.read_bytes()[:-1])
    assert first != draw_cached() == draw_cached()


def test_unwritable_directory_still_returns_result(stage_cache_directory):
    stage_cache_directory.parent.touch()
    assert draw_cached() != draw_cached()


def test_least_recently_used_entry_is_evicted(stage_cache_directory, monkeypatch):
    monkeypatch.setenv(stage_cache.SIZE_VARIABLE, str(20_000 / 2**30))
    first, second = draw_cached(1, size=1000), draw_cached(2, size=1000)
    for path in list_entries(stage_cache_directory):
        os.utime(path, (0, 0))
    draw_cached(1)
    draw_cached(3, size=1000)
    assert sum(path.stat().st_size for path in stage_cache_directory.iterdir()) <= 20_000
    assert draw_cached(1) == first
    assert draw_cached(2) != second


def test_large_entry_is_evicted_before_older_small_one(stage_cache_directory, monkeypatch):
    monkeypatch.setenv(stage_cache.SIZE_VARIABLE, str(100_000 / 2**30))
    small, large = draw_cached(1), draw_cached(2, size=10_000)
    draw_cached(3, size=10_000)
    assert draw_cached(1) == small
    assert draw_cached(2) != large


def test_concurrent_callers_share_one_result(stage_cache_directory):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: draw_cached(size=100_000), range(4)))) == 1


def test_map_computes_each_distinct_item_once(stage_cache_directory):
    computed = []

    def square(items):
        computed.extend(items)
        return np.square(items)[:, None]

    map_cached(MODULES, None, [1, 2], square)
    assert map_cached(MODULES, None, [3, 2, 3, 1], square).tolist() == [[9], [4], [9], [1]]
    assert computed == [1, 2, 3]


def test_hash_distinguishes_type_shape_and_nesting():
    zeros = np.zeros((2, 3), np.float32)
    values = [zeros, zeros.T, zeros.view(np.int32), sparse.csr_array(zeros), zeros.tobytes()]
    values += [1, 1.0, True, "1", None, ["a", "b"], ["ab"], [["a"], "b"], {"a": "b"}]
    assert len(set(map(hash_content, values))) == len(values)
    with pytest.raises(TypeError, match="object"):
        hash_content(object())
