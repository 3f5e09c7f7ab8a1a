import os
import runpy
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from helpers.dvc_project import ROOT
from helpers.synthetic_data import make_shifted_blobs

TABLES = runpy.run_path(str(ROOT / "docs/update_tables.py"))


@pytest.mark.parametrize("page", TABLES["PAGES"], ids=lambda page: page.name)
def test_docs_tables_match_committed_results(page):
    text = page.read_text(encoding="utf-8")
    assert TABLES["fill_tables"](text) == text, "Run python docs/update_tables.py"


def test_built_wheel_adapts_outside_checkout_without_dvc(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "site/dvc.py").write_text("raise ImportError")
    X, y, target, target_labels = make_shifted_blobs()
    np.savez(tmp_path / "source.npz", X=X, y=y)
    np.savez(tmp_path / "target.npz", X=target, y=target_labels)
    script = "import transferable.cli as cli; print(cli.__file__); cli.main()"
    command = [sys.executable, "-c", script, "adapt", "source.npz", "target.npz", "--out", "model"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(tmp_path / "site"))
    assert "Adapting helped" in output
    assert (tmp_path / "model/report.html").exists()
