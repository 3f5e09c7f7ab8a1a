import shutil
import signal
import subprocess
from pathlib import Path

from datasets.fake_archives import read_tree


def test_every_stage_recovers_from_a_full_disk_and_from_sigkill(
    reference_project, fresh_project, tmp_path
):
    # Every stage imports atomic_io, which no code key includes, so the outputs must not change.
    utils = fresh_project.root / "src/transferable/utils"
    shutil.copy(Path(__file__).with_name("faults.py"), utils)
    with (utils / "atomic_io.py").open("a") as module:
        module.write("import transferable.utils.faults\n")
    log = tmp_path / "faults.log"
    log.touch()

    def run_repro():
        return subprocess.run(
            ["dvc", "repro"],
            cwd=fresh_project.root,
            env=fresh_project.build_environment(FAULT_LOG=str(log)),
            capture_output=True,
            text=True,
            start_new_session=True,  # SIGKILL is sent to the whole process group.
        )

    def find_partial_files():
        return list(fresh_project.root.rglob("*.partial"))

    for _ in reference_project.stages:
        result = run_repro()
        assert result.returncode > 0
        assert "error: [Errno 27] File too large" in result.stderr
        assert "Traceback" not in result.stderr
        assert not find_partial_files()
        assert run_repro().returncode == -signal.SIGKILL
        assert find_partial_files()
    result = run_repro()
    assert result.returncode == 0, result.stderr

    failed_stages = ["plan", "download", "extract", "train", "evaluate", "report", "summary"]
    assert sorted(log.read_text().split()) == sorted(2 * failed_stages)
    assert fresh_project.read_metrics() == reference_project.read_metrics()
    for directory in ("data", "reports", ".dvc/cache/files"):
        assert read_tree(fresh_project.root / directory) == read_tree(
            reference_project.root / directory
        ), directory


def test_run_cache_restores_results_after_a_truncated_lock_file(
    reference_project, finished_project
):
    lock = finished_project.root / "dvc.lock"
    lock.write_text("")  # As DVC leaves it when the disk fills while it is being rewritten.
    assert finished_project.run("dvc", "repro", check=False).returncode != 0
    lock.unlink()
    assert finished_project.repro("evaluate@moons") == {"plan", "evaluate@moons"}
    assert finished_project.read_metrics() == reference_project.read_metrics()
