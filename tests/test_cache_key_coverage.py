"""A stage's code key covers every project module that it loads, and every library is pinned."""

import json
import re
import sys

from helpers.dvc_project import ROOT, DvcProject, build_minimal_params

from transferable.utils import code_hash

# Runs every stage in one process, unloading the project's modules between stages.
DRIVER = """
import json, runpy, sys
from pathlib import Path
from dvc.repo import Repo
from networkx import topological_sort

sys.path[:0] = str(Path("src").absolute()), "stages"
uncovered = {}
for stage in list(topological_sort(Repo().index.graph))[::-1]:
    for name in [name for name in sys.modules if name.startswith(("transferable", "_boot"))]:
        del sys.modules[name]
    sys.argv = stage.cmd.split()[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")
    loaded = {m.__file__ for name, m in sys.modules.items() if name.startswith("transferable.")}
    from transferable.utils.code_hash import UNHASHED_FILES, find_imported_files
    for path in (d.def_path for d in stage.deps if d.def_path.endswith(".code.json")):
        key = json.loads(Path(path).read_text())
        scripts = Path(sys.argv[0]), Path("stages/_bootstrap.py")
        covered = find_imported_files(*scripts, *key["modules"]) | UNHASHED_FILES
        uncovered[stage.addressing] = sorted(loaded - set(map(str, covered)))
Path("uncovered.json").write_text(json.dumps(uncovered))
"""


def test_each_stage_key_covers_the_modules_that_the_stage_loads(tmp_path):
    params = build_minimal_params(["auto", "acda"])
    params["seeds"] = [0]
    params["analyses"] = {kind: {"benchmarks": ["moons"]} for kind in params["analyses"]}
    params["analyses"]["embedding"] |= {"methods": ["acda"], "rows": 10}
    params["analyses"]["label_budget"] |= {"methods": ["nearest"]}
    params["analyses"]["selection"] |= {"trials": 1}
    project = DvcProject.create(tmp_path, params)
    project.run(sys.executable, "-c", DRIVER)
    uncovered = json.loads((tmp_path / "uncovered.json").read_text())
    assert {"download", "extract", "evaluate", "report", "summary", "analyse_label_budget"} <= {
        stage.partition("@")[0] for stage in uncovered
    }
    assert {stage: files for stage, files in uncovered.items() if files} == {}


def test_every_imported_library_is_pinned():
    constraints = (ROOT / "constraints.txt").read_text().lower()
    libraries = code_hash.find_imported_libraries(*code_hash.PACKAGE_DIRECTORY.rglob("*.py"))
    standard = {name.replace("_", "-") for name in sys.stdlib_module_names}
    assert libraries - standard - set(re.findall(r"^(\S+)==", constraints, re.MULTILINE)) == set()
