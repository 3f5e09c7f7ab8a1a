import numpy as np
import pytest
from datasets.fake_archives import read_tree
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from transferable.datasets.catalogue import MoonsSettings
from transferable.datasets.moons import generate_moons
from transferable.datasets.prepare import prepare
from transferable.domains import read_domains


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw") / "digits"
    prepare("digits", {}, directory)
    return read_domains(directory)


def load_pixels(domain):
    return np.stack([np.asarray(Image.open(path)) for path in domain.images]) / 255


@pytest.mark.parametrize("name", ["moons", "digits"])
def test_output_bytes_depend_only_on_seed(tmp_path, name):
    trees = []
    for run, seed in enumerate([0, 0, 1]):
        prepare(name, {"rows": 30, "seed": seed}, tmp_path / str(run))
        trees.append(read_tree(tmp_path / str(run)))
    assert trees[0] == trees[1] != trees[2]


@given(st.floats(-170, 170))
def test_target_moons_are_rotated_by_rotation(degrees):
    domains = generate_moons(MoonsSettings(rows=20, rotation=degrees, noise=0))

    def compute_class_axis(domain):
        points, upper = domain.table @ [1, 1j], np.array(domain.labels) == "upper"
        return points[upper].mean() - points[~upper].mean()

    angle = np.angle(
        compute_class_axis(domains["target"]) / compute_class_axis(domains["source"]), deg=True
    )
    assert angle == pytest.approx(degrees, abs=1e-3)


def test_target_moons_are_independent_sample():
    source, target = generate_moons(MoonsSettings(rotation=0)).values()
    assert source.table.shape == target.table.shape == (1000, 2)
    assert not set(map(tuple, source.table)) & set(map(tuple, target.table))


def test_handwritten_digits_match_scikit_learn(digits):
    original, domain = load_digits(), digits["handwritten"]
    rows = [int(path.stem) for path in domain.images]
    assert sorted(rows) == list(range(1797))
    assert domain.labels == [str(digit) for digit in original.target[rows]]
    np.testing.assert_allclose(load_pixels(domain), original.images[rows] / 16, atol=1 / 255)


@pytest.mark.parametrize("names", [("printed", "handwritten"), ("handwritten", "printed")])
def test_digit_styles_have_high_source_and_lower_target_accuracy(digits, names):
    source, target = (
        (load_pixels(digits[name]).reshape(-1, 64), digits[name].labels) for name in names
    )
    model = LogisticRegression(max_iter=500).fit(*source)
    assert model.score(*source) > 0.95
    assert 0.55 < model.score(*target) < 0.75
