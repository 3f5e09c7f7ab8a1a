import shutil
import subprocess

from helpers.dvc_project import ROOT

# One of each kind: what DVC hashes, what it reads, and what must not be taken for text.
PATTERNS = ["dvc.*", "params.yaml", "Makefile", ".ci/run", "stages/*.py", "data/published/*"]
PATTERNS += [
    "metrics/moons/*.json",
    "reports/moons/*.md",
    "reports/moons/*.png",
    "tests/adapting/stored/*table/*",
]


def run_git(*arguments, cwd):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)


def test_autocrlf_checkout_has_identical_bytes(tmp_path):
    origin = tmp_path / "origin"
    assert all(any(ROOT.glob(pattern)) for pattern in PATTERNS)
    names = [path.relative_to(ROOT) for pattern in PATTERNS for path in ROOT.glob(pattern)]
    for name in [*names, ".gitattributes"]:
        (origin / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, origin / name)
    for command in (["init"], ["add", "--all"], ["commit", "--message", "Start"]):
        run_git(*command, cwd=origin)
    run_git("clone", "--config", "core.autocrlf=true", "origin", "windows", cwd=tmp_path)
    for name in names:
        assert (tmp_path / "windows" / name).read_bytes() == (ROOT / name).read_bytes(), name
