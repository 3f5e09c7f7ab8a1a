"""The user's files, as seen from a DVC experiment that runs in a copy of the tracked ones."""

import os
from pathlib import Path


def get_workspace_root() -> Path:
    """Return the user's workspace: the working directory, unless that is an experiment's copy."""
    root = Path(os.environ.get("DVC_ROOT", "."))
    return root if Path.cwd().is_relative_to(root.resolve() / ".dvc") else Path()


def resolve_workspace_path(path: Path) -> Path:
    """Return `path`, or the same path in the workspace if the experiment's copy lacks it."""
    return path if path.exists() else get_workspace_root() / path
