"""A data set that cannot be prepared does not stop the other benchmarks."""

import shlex

from datasets.fake_archives import write_tree
from helpers.dvc_project import DvcProject, build_minimal_params


def test_make_repro_continues_after_failed_download(tmp_path):
    params = build_minimal_params(methods=["nearest"])
    params["datasets"] = {"wine": {}} | params["datasets"]
    wine = {"title": "Wine", "dataset": "wine", "features": {"recipe": "table"}}
    params["benchmarks"] = {"wine": wine} | params["benchmarks"]
    params["studies"]["demo"]["benchmarks"] = ["wine", "moons"]
    project = DvcProject.create(tmp_path / "project", params)
    # A corrupt local copy fails the download stage without a request.
    write_tree(tmp_path / "mirror", {"wine/winequality-red.csv": b"corrupt"})
    recipe = project.run("make", "--dry-run", "--old-file=.venv/.installed", "repro").stdout
    [command] = [line for line in recipe.splitlines() if "dvc repro" in line]
    arguments = [*shlex.split(command)[1:], "evaluate@wine", "evaluate@moons"]
    result = project.run("dvc", *arguments, check=False, TRANSFERABLE_MIRROR=tmp_path / "mirror")
    assert result.returncode
    assert "are not the published ones" in result.stderr
    assert project.read_metrics("moons")["nearest"]["accuracy"] > 50
    assert not project.read_metrics("wine")
