import multiprocessing
import os
import sys
import threading
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from multiprocessing.connection import wait

import pytest

from transferable.errors import InputError
from transferable.runtime.parallel.fork_backend import run_in_forks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_results_are_in_job_order():
    assert list(run_in_forks(lambda n: n * n, iter(range(30)), 3)) == [n * n for n in range(30)]


def test_job_error_is_reraised_and_kills_the_other_workers():
    def run_job(number):
        if number == 0:
            raise InputError("bad row")
        threading.Event().wait()

    before = multiprocessing.active_children()
    with pytest.raises(InputError, match="bad row"):
        list(run_in_forks(run_job, range(2), 2))
    for worker in set(multiprocessing.active_children()) - set(before):
        assert wait([worker.sentinel], timeout=60)


def test_at_most_three_jobs_per_worker_are_read_ahead():
    jobs = iter(range(100))
    with closing(run_in_forks(abs, jobs, 2)) as results:
        assert next(results) == 0
        assert next(jobs) <= 3 * 2 + 1


def test_dead_worker_raises_broken_process_pool():
    with pytest.raises(BrokenProcessPool):
        list(run_in_forks(os._exit, [1, 1], 2))
