import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import transferable
from transferable.utils import progress


def make_clinical_frame(site, row_count=40):
    """Return a table with ids, missing values, booleans, dates and one predictive category."""
    rng = np.random.default_rng(len(site))
    disease = np.resize(["no", "yes"], row_count)
    return pd.DataFrame(
        {
            "id": [f"{site}{row}" for row in range(row_count)],
            "age": np.where(rng.random(row_count) < 0.3, np.nan, rng.integers(30, 70, row_count)),
            "site": site,
            "pain": np.where(disease == "yes", "typical angina", "none"),
            "ward": rng.choice(["east", site, None], row_count),
            "fasting": rng.random(row_count) < 0.5,
            "visit": np.datetime64("2022-01-01") + rng.integers(0, 700, row_count).astype("m8[D]"),
            "disease": disease,
        }
    )


def test_mixed_type_table_gives_same_predictions_per_row_and_in_batch(run_cli):
    target = make_clinical_frame("Hull")
    make_clinical_frame("Leeds").to_csv("s.csv", index=False)
    target.to_csv("t.csv", index=False)
    status, output = run_cli("adapt s.csv t.csv --out out --label disease --method svm")
    assert status == 0
    expected_roles = {
        "Label": "'disease'",
        "Category": "'pain', 'ward'",
        "Left out (one value)": "'site'",
    }
    page = Path("out/report.html").read_text("utf-8").replace("&#39;", "'")
    for role, names in expected_roles.items():
        assert f"{role}: {names}\n" in output
        assert role in page
        assert names in page
    batch = pd.read_csv("out/predictions.csv")
    assert list(batch.label) == list(target.disease)
    model = transferable.load("out")
    for row in range(0, len(target), 3):
        target[row : row + 1].to_csv("one.csv", index=False)
        for new in ("one.csv", target[row : row + 1]):
            single = model.predict(new)
            assert (single.ids, single.labels) == ([batch.id[row]], [batch.label[row]])
            assert single.confidence[0] == pytest.approx(batch.confidence[row], abs=1e-4)


def test_adapt_function_and_command_write_identical_results(run_cli, write_tables):
    target = write_tables(["a", "b"])
    run_cli("adapt source.csv target.csv --out command --method svm --set cost=0.5")
    source = pd.read_csv("source.csv")
    result = transferable.adapt(source, target, method="svm", settings={"cost": 0.5})
    result.save("library")
    files = Path("command").iterdir()
    differing = {f.name for f in files if f.read_bytes() != Path("library", f.name).read_bytes()}
    assert differing == {"report.html", ".run.json"}  # The report names input files.
    assert result.predict(target).to_frame().equals(result.predictions.to_frame())
    assert str(result.verdict).startswith(result.verdict.headline)


def test_set_option_is_applied_or_rejected(run_cli, write_tables):
    write_tables()
    command = "adapt source.csv target.csv --method svm --out"
    for cost in (0.01, 10):
        run_cli(f"{command} {cost} --set cost={cost}")
    assert Path("10/predictions.csv").read_text() != Path("0.01/predictions.csv").read_text()
    assert json.loads(Path("10/model.json").read_text())["settings"] == {"cost": 10}
    assert "no setting 'cots'" in run_cli(f"{command} out --set cots=1")[0]
    assert "not NAME=VALUE" in run_cli(f"{command} out --set cost")[0]


def test_multiple_sources_merge_classes_and_keep_domain_ids(run_cli, write_tables, monkeypatch):
    target = write_tables(["a", "b", "c"])
    source = pd.read_csv("source.csv")
    source[source.label != "c"].to_csv("one.csv", index=False)
    source[source.label != "a"].replace("b", "B").iloc[:, ::-1].to_csv("two.csv", index=False)
    problems, learn = [], transferable.SVM.learn
    monkeypatch.setattr(
        transferable.SVM,
        "learn",
        lambda self, problem: problems.append(problem) or learn(self, problem),
    )
    assert run_cli("adapt one.csv two.csv target.csv --out out --method svm")[0] == 0
    assert list(pd.read_csv("out/predictions.csv").label) == list(target.label)
    assert problems[0].source_domains.tolist() == [0] * 20 + [1] * 20


def test_adapt_and_predict_accept_path_lists_and_single_images(image_directories):
    source, target = sorted(Path("source").glob("*/*")), sorted(Path("target").iterdir())
    result = transferable.adapt(source, target, method="svm", backbone="pixels")
    assert result.predictions.labels == ["blue"] * 6 + ["red"] * 6
    with Image.open(target[-1]) as image:
        for new in (target[-1], str(target[-1]), image, [image]):
            actual = result.predict(new).probabilities
            np.testing.assert_allclose(actual, result.predictions.probabilities[-1:], atol=1e-5)


def test_saved_model_keeps_pixel_range_of_16bit_images():
    rng = np.random.default_rng(0)
    for domain in ("source", "target"):
        for label, level in {"clear": 1040, "lesion": 1100}.items():
            Path(domain, label).mkdir(parents=True)
            for number in range(4):
                pixels = (level + rng.integers(0, 20, (8, 8))).astype(np.uint16)
                pixels[:4] = 1040
                Image.fromarray(pixels).save(f"{domain}/{label}/{number}.png")
    result = transferable.adapt("source", "target", method="svm", backbone="pixels", out="out")
    assert result.predictions.labels == ["clear"] * 4 + ["lesion"] * 4
    single = transferable.load("out").predict("target/clear/0.png").probabilities
    np.testing.assert_allclose(single, result.predictions.probabilities[:1], atol=1e-5)


def test_progress_bars_are_disabled_without_terminal_until_enabled(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_is_enabled", None)
    assert progress.create_progress_bar([], "library").disable
    progress.enable_progress_bars()
    assert not progress.create_progress_bar([], "command").disable


def test_dir_lists_public_names():
    names = dir(transferable)
    assert {"adapt", "load", "create", "TAT", "DeepCORAL"} <= set(names)
    assert all(callable(getattr(transferable, name)) for name in names)


def test_adapt_on_numeric_table_imports_no_text_library(write_tables):
    write_tables()
    code = (
        "import sys, transferable;"
        "settings = {'method': 'source_only', 'settings': {'steps': 2}};"
        "transferable.adapt('source.csv', 'target.csv', **settings);"
        "assert not {'sentence_transformers', 'transformers', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
