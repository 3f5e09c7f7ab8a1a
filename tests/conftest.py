import os
from pathlib import Path

import pytest
from hypothesis import settings

# Test workers share the cores, and several threads in each would only contend.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Only the tests that ask for a GPU get one.
os.environ.setdefault("TRANSFERABLE_DEVICE", "cpu")

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Removed from the environment, so that only the tests that ask for real data see it.
MIRROR = os.environ.pop("TRANSFERABLE_MIRROR", None) or os.environ.get("TESTS_MIRROR")
if MIRROR:
    os.environ["TESTS_MIRROR"] = MIRROR = str(Path(MIRROR).resolve())


@pytest.fixture(scope="session")
def mirror():
    if not MIRROR:
        pytest.skip("needs TRANSFERABLE_MIRROR")
    return Path(MIRROR)


@pytest.fixture
def stage_cache_directory(tmp_path, monkeypatch):
    """Activate the stage cache in an empty DVC project, and return its directory."""
    (tmp_path / ".dvc").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_IN_STAGE", "1")
    monkeypatch.delenv("TRANSFERABLE_STAGE_CACHE_GIB", raising=False)
    return tmp_path / ".dvc/tmp/stage-cache"
