"""A temporary copy of the pipeline, with parameters that make it run in seconds."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
COPIED_PATHS = [
    "src",
    "stages",
    "tools",
    "data/published",
    "dvc.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
]
COPIED_PATHS += [".dvcignore", ".gitignore", "constraints.txt", "Makefile"]


def build_minimal_params(methods=("source_only", "tat")):
    """Return the content of params.yaml with only a small moons benchmark enabled."""
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params["seeds"] = [0, 1]
    params["datasets"] = {"moons": {"rows": 120}}
    moons = params["benchmarks"]["moons"] | {"settings": {"all": {"steps": 10}}}
    params["benchmarks"] = {"moons": moons}
    for entry in (*params["studies"].values(), *params["analyses"].values()):
        entry["benchmarks"] = []
    params["studies"]["demo"] = {"benchmarks": ["moons"], "methods": list(methods)}
    params["summary"] = {}
    return params


class DvcProject:
    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, params=None):
        project = cls(root)
        for name in COPIED_PATHS:
            copy = project.root / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy)
        project.write_params(params or build_minimal_params())
        project.run("git", "init", "-q")
        project.run("git", "config", "user.name", "Test")
        project.run("git", "config", "user.email", "test@example.com")
        return project

    @classmethod
    def clone(cls, root):
        subprocess.run(["git", "clone", "-q", ROOT, root], check=True)
        return cls(root)

    def write_params(self, params):
        (self.root / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def build_environment(self, **extra):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # As under `make`, the only installed package is the editable one of another checkout.
        return os.environ | {"PATH": path, "PYTHONPATH": "", "TRANSFERABLE_WORKERS": "1"} | extra

    def run(self, *command, check=True, **environment):
        env = self.build_environment(**environment)
        result = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def edit_file(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def commit(self):
        self.run("git", "add", "-A")
        self.run(
            "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm."
        )

    def repro(self, *targets, **environment):
        return self.run_and_list_stages("dvc", "repro", *targets, **environment)

    def run_and_list_stages(self, *command, **environment):
        """Run `command`, and return the names of the stages that DVC ran."""
        output = self.run(*command, **environment).stdout
        return set(re.findall(r"Running stage '(.+?)'", output))

    def read_metrics(self, benchmark="moons"):
        files = (self.root / "metrics" / benchmark).glob("*.json")
        return {path.stem: json.loads(path.read_text()) for path in files}
