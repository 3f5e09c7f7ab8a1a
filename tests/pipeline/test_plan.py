"""The plan determines which stages rerun, so these tests check which files an edit changes."""

import re
import subprocess
import sys

import pytest
import yaml
from helpers.dvc_project import ROOT
from helpers.synthetic_data import METHODS

import transferable
from transferable.errors import InputError
from transferable.pipeline.plan import cache_keys
from transferable.pipeline.plan.methods import resolve_method
from transferable.pipeline.plan.params import CustomDatasetConfig, read_params, read_yaml
from transferable.pipeline.plan.stage import build_plan_files
from transferable.utils import code_hash
from transferable.utils.atomic_io import read_json

TEXT = (ROOT / "params.yaml").read_text()


@pytest.fixture
def build_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)

    def build_files(old="", new="", text=TEXT):
        assert old in text
        (tmp_path / "params.yaml").write_text(text.replace(old, new, 1))
        files = build_plan_files(read_params(tmp_path / "params.yaml"))
        return {
            re.sub(r"^data/plan/|\.json$", "", path.as_posix()): content
            for path, content in files.items()
        }

    return build_files


def find_changed_stages(before, after, kinds=("train", "features", "datasets")):
    changed = (name for name in after if after[name] != before.get(name))
    return {name.removesuffix(".code") for name in changed if name.startswith(kinds)}


def get_method_names(names):
    return {name.split("/")[-1] for name in names}


def test_changed_parameter_affects_only_its_method_and_variants(build_plan):
    before = build_plan()
    assert get_method_names(
        find_changed_stages(before, build_plan("threshold: 0.9999", "threshold: 0.9"))
    ) == {
        "acda",
        "acda_literal",
    }
    after = build_plan("inner_steps: 3", "inner_steps: 4")
    inheriting = {"tat_no_classifier_step", "tat_no_discriminator_step", "tat_no_entropy"}
    assert get_method_names(find_changed_stages(before, after)) == {"tat", *inheriting}
    assert not find_changed_stages(before, build_plan("title: CDAN-RM", "title: Other"))
    assert "train/office31/meda" not in find_changed_stages(
        before, build_plan("seeds: [0, 1, 2]", "seeds: [5]")
    )


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("methods/dann.py", {"dann", "bsp"}),
        ("methods/acda/rounds.py", {"acda", "acda_literal"}),
        ("methods/msda.py", {"msda", "tda"}),
        ("solvers/demons.py", {"ssd"}),
        ("utils/progress.py", set()),
        ("report/rendering/markdown_csv.py", set()),
    ],
)
def test_edited_module_affects_only_stages_that_import_it(
    build_plan, monkeypatch, edited, expected
):
    before, original = build_plan(), code_hash._hash_file
    monkeypatch.setattr(
        code_hash,
        "_hash_file",
        lambda p: original(p) + "x" * (p == code_hash.PACKAGE_DIRECTORY / edited),
    )
    assert get_method_names(find_changed_stages(before, build_plan())) == expected


@pytest.mark.parametrize(
    "edited", ["compute/device.py", "parallel/jobs.py", "compute/precision.py"]
)
def test_train_key_includes_the_device_and_thread_modules(edited):
    files = code_hash.find_imported_files(ROOT / "stages/train.py", "transferable.methods.dann")
    assert code_hash.PACKAGE_DIRECTORY / "runtime" / edited in files


def test_changed_library_version_affects_only_stages_that_import_it(
    build_plan, monkeypatch, tmp_path
):
    before = build_plan()
    pins = cache_keys.CONSTRAINTS_PATH.read_text()
    (tmp_path / "pins.txt").write_text(re.sub(r"(?m)^timm==.*", "Timm == 0.1  # Older.", pins))
    monkeypatch.setattr(cache_keys, "CONSTRAINTS_PATH", tmp_path / "pins.txt")
    repinned = find_changed_stages(before, build_plan())
    assert "features/office31" in repinned
    assert not {"train/moons/dann", "datasets/moons"} & repinned
    monkeypatch.undo()
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(code_hash, "get_installed_version", {"timm": "0.1"}.get)
    assert find_changed_stages(before, build_plan()) == repinned


def test_set_param_override_changes_only_one_key(tmp_path):
    """`-S` would modify every alias of a YAML anchor, so params.yaml must have no anchors."""
    from dvc.utils.hydra import apply_overrides

    assert not any(isinstance(token, yaml.AnchorToken) for token in yaml.scan(TEXT))
    path, expected = tmp_path / "params.yaml", yaml.safe_load(TEXT)
    path.write_text(TEXT)
    overrides = ["benchmarks.office31.settings.gfk.dimensions=32", "++methods.dann.width=8"]
    apply_overrides(path, overrides)
    expected["benchmarks"]["office31"]["settings"]["gfk"]["dimensions"] = 32
    expected["methods"].setdefault("dann", {})["width"] = 8
    assert read_yaml(path) == expected


def test_custom_domains_give_every_ordered_pair_with_a_labelled_source():
    config = CustomDatasetConfig(domains={"a": "1", "b": "2", "c": "3"}, unlabelled=["c"])
    assert [task.name for task in config.tasks] == ["a-b", "a-c", "b-a", "b-c"]
    assert [task.name for task in CustomDatasetConfig(source="1", target="2").tasks] == ["S-T"]


def test_backbone_note_appears_only_on_image_benchmarks(build_plan):
    files = build_plan()
    assert "backbone" in files["metrics/plan/office31"]["methods"]["dann"]["note"]
    assert files["metrics/plan/amazon"]["methods"]["dann"]["note"] == ""
    assert files["metrics/plan/amazon"]["methods"]["tda"]["note"]


def test_subclass_inherits_neither_title_nor_note(monkeypatch):
    subclass = type("Mine", (transferable.DANN,), {})
    monkeypatch.setattr(
        "transferable.pipeline.plan.methods.get_method_class", lambda name: subclass
    )
    method = resolve_method(read_params(ROOT / "params.yaml"), "dann", {})
    assert (method.title, method.build_note(on_features=True)) == ("dann", "")


def test_committed_report_plans_match_params(build_plan):
    planned = {
        name: content for name, content in build_plan().items() if name.startswith("metrics/plan/")
    }
    files = (ROOT / "metrics/plan").glob("*.json")
    committed = {f"metrics/plan/{path.stem}": read_json(path) for path in files}
    assert committed == planned, "Run make tables"


def test_train_key_includes_every_loaded_module():
    """Remove the project's modules from `sys.modules` before importing each method."""
    script = f"""
import importlib, sys
for name in {METHODS}:
    for loaded in [key for key in sys.modules if key.startswith("transferable")]:
        del sys.modules[loaded]
    importlib.import_module("transferable.pipeline.train").create(name)
    modules = [module for key, module in sys.modules.items() if key.startswith("transferable.")]
    print(*(module.__file__ for module in modules), sep="|")
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    for name, line in zip(METHODS, lines, strict=True):
        covered = code_hash.find_imported_files(
            ROOT / "stages/train.py", f"transferable.methods.{name}"
        )
        loaded = {
            path for path in line.split("|") if path not in map(str, code_hash.UNHASHED_FILES)
        }
        assert loaded <= set(map(str, covered))


def test_scientific_notation_is_parsed_as_a_number(build_plan):
    files = build_plan("    entropy: 0.3", "    entropy: 1e-4\n    steps: 2e3")
    assert (
        files["train/office31/tat"]["settings"].items() >= {"entropy": 1e-4, "steps": 2000}.items()
    )


def test_custom_dataset_names_and_missing_values_are_read_as_typed(build_plan):
    entry = "{domains: {no: a, 2024: b}, label: on, ignore: [7], missing: [NO, -999, 1:30]}"
    settings = build_plan("own_datasets: {}", f"own_datasets: {{x: {entry}}}")["datasets/x"][
        "settings"
    ]
    assert list(settings["domains"]) == ["no", "2024"]
    assert (settings["label"], settings["ignore"]) == ("on", ["7"])
    assert settings["missing"] == ["NO", -999, "1:30"]


@pytest.mark.parametrize("recipe", ["frozen", "logits", "finetuned", "end_to_end", "text"])
def test_extract_key_includes_the_pinned_revisions(recipe):
    files = code_hash.find_imported_files(f"transferable.pipeline.recipes.{recipe}")
    assert code_hash.PACKAGE_DIRECTORY / "encoders/weights.py" in files


def test_changed_local_weights_affect_the_features_and_fingerprints(build_plan, tmp_path):
    (directory := tmp_path / "model").mkdir()
    (directory / "config.json").write_text("{}")
    plans = []
    for content in b"first", b"second":
        (directory / "model.safetensors").write_bytes(content)
        plans.append(build_plan("backbone: pixels", f"backbone: 'local-dir:{directory}'"))
    changed = find_changed_stages(*plans)
    assert {"features/digits", "train/digits/tat"} <= changed
    assert {name.split("/")[1] for name in changed} == {"digits"}


def test_listing_a_benchmark_in_a_study_enables_its_stages(build_plan):
    assert not build_plan()["datasets/visda"]["on"]
    after = build_plan("benchmarks: [] # [visda]", "benchmarks: [visda]")
    assert after["datasets/visda"]["on"]
    assert after["features/visda"]["on"]
    assert "train/visda/tat" in after


def test_end_to_end_rows_omit_the_cached_features_note(build_plan):
    files = build_plan("[source_only, dann] # Any", "[tada, gta] # Any")
    cached, end_to_end = (
        files[f"metrics/plan/{b}"]["methods"] for b in ("office31", "office31_end_to_end")
    )
    assert "global only" in cached["tada"]["note"]
    assert "feature space" in cached["gta"]["note"]
    assert end_to_end["tada"]["note"] == end_to_end["gta"]["note"] == ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inner_steps: 3", "iner_steps: 3", "methods.tat: TAT has no setting 'iner_steps'"),
        ("inner_steps: 3", "inner_steps: -1", "methods.tat: TAT.inner_steps: .*but it is -1"),
        ("inner_steps: 3", "random_state: 1", "Set `seeds`"),
        ("seeds: [0, 1, 2]", "seeds: [0, 0]", "seeds: .*only once"),
        ("precision: auto", "precison: auto", "precison: no such parameter"),
        ("rotation: 30", "rotaton: 30", "datasets.moons.rotaton: no such parameter"),
        ("size: 8", "sise: 8", "benchmarks.digits.features.sise: no such parameter"),
        ("recipe: table", "recipe: frozen", "frozen reads images, not table"),
        ("mcd, meda, auto]", "mcd, mida, auto]", "studies.demo.methods: .*no method 'mida'"),
        ("[moons, digits]", "[moons, digit]", "Did you mean 'digits'"),
        ("dataset: moons", "dataset: moon", "Did you mean 'moons'"),
        ("all: {steps: 100", "all: {step: 100", "no setting 'step'"),
        ("acda: {steps: 400}", "acda: {step: 400}", "benchmarks.amazon.settings.acda"),
        ("variant_of: cdan,", "variant_of: cdan_rm,", "variant of itself"),
        ("own_datasets: {}", "own_datasets: {a: {source: x}}", "two or more `domains`"),
        ("own_datasets: {}", "own_datasets: {a: {domains: {b-c: x, d: y}}}", "a.domains.b-c"),
        ("[office31, office31_finetuned", "[office, office31_finetuned", "summary.headline"),
        ("  own:", "  mine:", "studies.mine: dvc.yaml has no stage"),
        (
            "[office31_end_to_end, office31_reduced_training, office31_adversarial]",
            "[moons]",
            "moons has the recipe 'table'",
        ),
        ("seeds: [0, 1, 2]", "seeds: [0, 1, 2", "not valid YAML"),
        ("  acda:\n", "  tat:\n", 'duplicate key "tat"'),
    ],
)
def test_invalid_parameter_error_names_its_key_path(build_plan, old, new, message):
    with pytest.raises(InputError, match=message):
        build_plan(old, new)


def test_plan_is_independent_of_yaml_style_and_encoding(build_plan):
    rewritten = yaml.safe_dump(yaml.safe_load(TEXT), sort_keys=False, default_flow_style=True)
    assert build_plan(text="\ufeff" + rewritten.replace("\n", "\r\n")) == build_plan()
