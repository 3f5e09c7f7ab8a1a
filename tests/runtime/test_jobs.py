import os
import sys

from transferable.runtime.parallel import jobs


def test_ray_address_is_ignored_outside_the_projects_stages(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "unused")
    monkeypatch.setenv("DVC_STAGE", "a_stage_of_another_project")
    monkeypatch.delenv(jobs.STAGE_VARIABLE, raising=False)
    monkeypatch.delenv(jobs.WORKERS_VARIABLE, raising=False)
    # Any use of the cluster backend now raises ImportError.
    monkeypatch.setitem(sys.modules, "transferable.runtime.parallel.ray_backend", None)
    assert jobs.run_jobs(lambda _: os.getpid(), [0], "") == [os.getpid()]
