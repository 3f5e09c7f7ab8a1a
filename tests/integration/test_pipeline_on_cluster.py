import pytest
from datasets.fake_archives import read_tree

# Appended to the temporary project's jobs.py, which is uploaded to the nodes.
LOGGING_PATCH = """

def run_in_worker(function, job, run=run_in_worker):
    import signal

    import ray

    assert ray.get_runtime_context().get_actor_id()
    result = run(function, job)
    with open({log!r}, "a") as log:
        print(job.settings["random_state"], file=log, flush=True)
    if {kill} and job.settings["random_state"] == 0 and open({log!r}).read().count("0") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return result
"""


@pytest.mark.parametrize(("kill", "seeds"), [(False, ["0", "1"]), (True, ["0", "0", "1"])])
def test_cluster_results_equal_local_results(
    reference_project, finished_project, cluster, tmp_path, kill, seeds
):
    log = tmp_path / "seeds.log"
    with (finished_project.root / "src/transferable/runtime/parallel/jobs.py").open("a") as module:
        module.write(LOGGING_PATCH.format(log=str(log), kill=kill))
    finished_project.repro("plan")
    stages = {"train_demo@moons-tat", "evaluate@moons"}
    executed_stages = finished_project.repro(
        "--force", "--single-item", *sorted(stages, reverse=True),
        **cluster.environment, TRANSFERABLE_WORKERS="",
    )  # fmt: skip
    assert executed_stages == stages
    assert sorted(log.read_text().split()) == seeds
    assert finished_project.read_metrics() == reference_project.read_metrics()
    for directory in "data/runs", "data/results":
        assert read_tree(finished_project.root / directory) == read_tree(
            reference_project.root / directory
        )
