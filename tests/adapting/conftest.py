import numpy as np
import pandas as pd
import pytest
from PIL import Image

import transferable
from transferable.cli import main
from transferable.training import distillation


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def short_training(request, monkeypatch):
    """Shorten training and distillation, except in tests that request `default_training`."""
    create = transferable.create

    def create_fast_estimator(name, **params):
        has_steps = "steps" in create(name).get_params()
        return create(name, **({"steps": 100} if has_steps else {}) | params)

    if "default_training" not in request.fixturenames:
        monkeypatch.setattr(transferable, "create", create_fast_estimator)
        monkeypatch.setattr(distillation, "MAX_MIXTURES", 1000)
        monkeypatch.setattr(distillation, "ROUND_STEPS", 5)


@pytest.fixture
def default_training():
    """Disable `short_training`."""


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Return a function that runs a command and returns its exit status or error, and stdout."""

    def run_command(command):
        monkeypatch.setattr("sys.argv", ["transferable", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


@pytest.fixture
def write_tables():
    """Return a function that writes source.csv and a shifted target.csv, and returns the target."""

    def write_domains(classes=("007", "NA"), row_count=30):
        rng = np.random.default_rng(0)
        for name, shift in {"source": 0, "target": 0.3}.items():
            index = rng.permutation(row_count) % len(classes)
            values = 4 * np.eye(len(classes))[index] + rng.normal(
                shift, 0.2, (row_count, len(classes))
            )
            frame = pd.DataFrame(values).add_prefix("f").assign(label=np.array(classes)[index])
            frame.insert(0, "id", [f"{name}{row}" for row in rng.permutation(row_count)])
            frame.to_csv(f"{name}.csv", index=False)
        return frame

    return write_domains


@pytest.fixture
def image_directories(tmp_path):
    """Write class directories in source/, and a flat target/ with each label in the file name."""
    rng = np.random.default_rng(0)
    for name, colour in {"red": (200, 0, 0), "blue": (0, 0, 200)}.items():
        for index in range(6):
            for path in (f"source/{name}/{index}.png", f"target/{name}_{index}.png"):
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                pixels = colour + rng.integers(0, 50, (8, 8, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(path)
