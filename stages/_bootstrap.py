"""Imported first, this makes a stage and its workers import the `src` of its own checkout.

An experiment runs in a copy of the project, where an editable install would still import the
workspace's code. It also runs the stage in the fork server, which has torch imported.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))
os.environ["TRANSFERABLE_IN_STAGE"] = "1"  # Only stages send jobs to the cluster at RAY_ADDRESS.

from transferable.runtime.compute.huge_pages import enable_huge_pages

enable_huge_pages()
if "DVC_STAGE" in os.environ:
    from transferable.pipeline.fork_server import run_in_fork_server

    run_in_fork_server()
