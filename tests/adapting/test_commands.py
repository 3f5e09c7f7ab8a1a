import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from transferable.adapting import adaptation

ADAPT = "adapt source.csv target.csv --out out --method tat"


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_adapt_with_default_options_predicts_every_label(run_cli, write_tables, default_training):
    target = write_tables(["007", "NA", "+1", "-2"])
    status, output = run_cli("adapt source.csv target.csv --out out")
    assert status == 0
    predictions = read_csv("out/predictions.csv")
    assert list(predictions) == ["id", "label", "confidence"]
    assert predictions[["id", "label"]].values.tolist() == target[["id", "label"]].values.tolist()
    assert "auto 100.0%, source_only 100.0%" in output
    assert "auto 100.0%, source_only 100.0%" in Path("out/report.html").read_text("utf-8")


def test_predict_in_new_process_ignores_column_order(run_cli, write_tables):
    write_tables().drop(columns="label").iloc[:, ::-1].to_csv("new.csv", index=False)
    run_cli(ADAPT)
    code = "from transferable.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "predict", "out", "new.csv", "--out=p"], check=True)
    assert Path("p").read_bytes() == Path("out/predictions.csv").read_bytes()


def test_output_is_deterministic_and_independent_of_target_labels(run_cli, write_tables):
    target = write_tables()
    run_cli(ADAPT)
    first = read_files("out")
    run_cli(ADAPT)
    assert read_files("out") == first
    target.drop(columns="label").to_csv("target.csv", index=False)
    assert "unavailable, as the target has no labels" in run_cli(ADAPT)[1]
    changed = {name for name, old in first.items() if read_files("out")[name] != old}
    assert changed == {"report.html", "verdict.json", "metrics.json", ".run.json"}
    run_cli(f"{ADAPT} --seed 1")
    assert read_files("out")["model.safetensors"] != first["model.safetensors"]


def test_adapt_and_predict_agree_on_images(run_cli, image_directories):
    assert run_cli("adapt source target --out out --method svm --backbone pixels")[0] == 0
    predictions = read_csv("out/predictions.csv")
    assert predictions.label.tolist() == [name.split("_")[0] for name in predictions.id]
    assert (
        Path("out/report.html").read_text("utf-8").count("data:image/jpeg") == 12 + 6
    )  # Check rows appear once.
    assert run_cli("predict out target --out again.csv")[0] == 0
    assert read_csv("again.csv").equals(predictions)


def test_formulas_and_html_in_names_are_escaped(run_cli, write_tables):
    target = write_tables(["=1+1", "<script>x</script>"])
    target.assign(id="a;=2+2").to_csv("target.csv", index=False)
    run_cli(ADAPT)
    assert set(read_csv("out/predictions.csv").label) == {"'=1+1", "<script>x</script>"}
    assert '\n"a;=2+2",' in Path("out/predictions.csv").read_text()
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("<script") == page.count("</script") == 1  # The form's script.
    assert "&lt;script&gt;x" in page


def test_failed_write_preserves_previous_run_and_other_files(run_cli, write_tables, monkeypatch):
    write_tables()
    run_cli(ADAPT)
    Path("out/notes.txt").write_text("user data")
    run_cli(f"{ADAPT} --seed 1")
    expected = read_files("out")
    assert expected["notes.txt"] == b"user data"

    def fail_last_write(path, _):
        assert (path.parent / "model.safetensors").read_bytes() != expected["model.safetensors"]
        raise OSError("No space left on device")

    monkeypatch.setattr(adaptation, "write_json", fail_last_write)
    assert run_cli(ADAPT)[0] == "error: No space left on device"
    assert read_files("out") == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("adapt source.csv target.csv --out new --method tatt", "Did you mean 'tat'"),
        ("adapt source.csv absent.csv --out new --method tat", "absent.csv: no such file"),
        ("adapt source.csv target.csv --out source.csv --method tat", "not a writable directory"),
        ("adapt source.csv target.csv --out other --method tat", "not from an earlier run"),
        ("predict other target.csv --out new", "is not a model"),
        ("predict other target.csv --out target.csv", "is an input"),
        ("predict other target.csv --out other", "not a regular file"),
    ],
)
def test_invalid_command_exits_with_one_message(run_cli, write_tables, command, message):
    write_tables()
    Path("other").mkdir()
    Path("other/model.safetensors").write_text("other weights")
    assert message in run_cli(command)[0]
    assert not Path("new").exists()
    assert read_files("other") == {"model.safetensors": b"other weights"}


def test_cli_module_imports_neither_torch_nor_numpy():
    code = "import sys, transferable.cli; sys.exit(bool({'torch', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
