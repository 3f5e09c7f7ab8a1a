import shutil

import pytest
import requests
from datasets.fake_archives import read_tree
from helpers.dvc_project import DvcProject, build_minimal_params

TRAIN = "train_demo@moons-tat"
SECRET = "not-a-real-secret"


@pytest.fixture
def directory_remote(tmp_path):
    return f"url = {tmp_path / 'remote'}", ""


@pytest.fixture
def s3_remote(monkeypatch, tmp_path):
    pytest.importorskip("dvc_s3")
    moto = pytest.importorskip("moto.server")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    requests.put(f"{endpoint}/team", timeout=60).raise_for_status()
    yield (
        f"url = s3://team/transferable\nendpointurl = {endpoint}",
        f"access_key_id = someone\nsecret_access_key = {SECRET}",
    )
    server.stop()


def configure_remote(project, file, options):
    """Append `options` to a config `file`, as `dvc remote modify` would, without starting DVC."""
    with (project.root / ".dvc" / file).open("a") as config:
        config.write(f"['remote \"team\"']\n{options}\n")


def edit_tat_params(project):
    params = build_minimal_params(["tat"])
    params["methods"]["tat"]["inner_steps"] += 1
    project.write_params(params)


def test_disabled_benchmark_is_up_to_date_in_a_clone(tmp_path):
    params = build_minimal_params()
    params["benchmarks"]["off"] = params["benchmarks"]["moons"]
    author, colleague = (
        DvcProject.create(tmp_path / "author", params),
        DvcProject(tmp_path / "colleague"),
    )
    assert "evaluate@off" in author.repro("evaluate@off")
    author.commit()

    author.run("git", "clone", "-q", ".", colleague.root)
    colleague.run("dvc", "cache", "dir", author.root / ".dvc/cache")
    colleague.run("dvc", "checkout", "--with-deps", "evaluate@off")
    assert colleague.run("dvc", "status", "--json", "evaluate@off").stdout.strip() == "{}"


@pytest.mark.parametrize("remote", ["directory_remote", "s3_remote"])
def test_pushed_results_are_not_recomputed(request, finished_project, tmp_path, remote):
    shared, private = request.getfixturevalue(remote)
    author, colleague = finished_project, DvcProject(tmp_path / "colleague")
    author.run("dvc", "config", "core.remote", "team")
    configure_remote(author, "config", shared)
    configure_remote(author, "config.local", private)
    author.commit()
    author.run("dvc", "push", "--run-cache")
    assert SECRET not in author.run("git", "log", "--patch", "--", ".dvc").stdout

    author.run("git", "clone", "-q", ".", colleague.root)
    configure_remote(colleague, "config.local", private)
    colleague.run("dvc", "pull")
    assert colleague.repro() == set()
    assert read_tree(colleague.root / "data") == read_tree(author.root / "data")
    assert colleague.read_metrics() == author.read_metrics()

    edit_tat_params(colleague)
    assert colleague.repro(TRAIN) == {"plan", TRAIN}
    colleague.run("dvc", "push", "--run-cache")

    # The colleague's run is in no commit, so the author can find it only in the run cache.
    assert read_tree(author.root / "data/runs") != read_tree(colleague.root / "data/runs")
    edit_tat_params(author)
    assert author.repro("--pull", TRAIN) == {"plan"}
    assert read_tree(author.root / "data/runs") == read_tree(colleague.root / "data/runs")


def test_merge_restores_both_branches_from_the_run_cache(finished_project, tmp_path):
    def publish_method(project, method):
        project.write_params(build_minimal_params(["tat", method]))
        project.repro("--pull", "--allow-missing", "evaluate@moons")
        project.run("dvc", "push", "--run-cache")
        project.commit()

    author, colleague = finished_project, DvcProject(tmp_path / "colleague")
    author.run("dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    author.commit()
    author.run("dvc", "push", "--run-cache", "--with-deps", TRAIN)  # Only a part.
    author.run("git", "clone", "-q", ".", colleague.root)
    shutil.copy(author.root / ".git/config", colleague.root / ".git/config")
    colleague.run("dvc", "pull", "--allow-missing")
    publish_method(colleague, "nearest")
    publish_method(author, "gfk")

    author.run("git", "fetch", "-q", colleague.root)
    assert "CONFLICT" in author.run("git", "merge", "FETCH_HEAD", check=False).stdout
    author.run("git", "checkout", "--theirs", "dvc.lock", "metrics", "reports")
    author.write_params(build_minimal_params(["tat", "gfk", "nearest"]))
    assert not [stage for stage in author.repro("--pull") if stage.startswith("train")]
    assert set(author.read_metrics()) == {"tat", "gfk", "nearest"}
