"""The closed-form methods against their published results on SURF features."""

import numpy as np
import pytest

import transferable
from transferable.datasets.catalogue import CATALOGUE
from transferable.datasets.prepare import prepare
from transferable.domains import read_domains
from transferable.pipeline.recipes.histograms import standardise_proportions

NAME = "office_caltech_surf"


@pytest.fixture(scope="module")
def score_method(mirror, tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw") / NAME
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRANSFERABLE_MIRROR", str(mirror))
        prepare(NAME, {}, directory)
    domains = {
        n: (standardise_proportions(d.table), d.labels) for n, d in read_domains(directory).items()
    }

    def score_task(method, task):
        model = transferable.create(method).fit(
            *domains[task.source], X_target=domains[task.target][0]
        )
        return round(100 * model.score(*domains[task.target]), 2)

    return lambda method: {task.name: score_task(method, task) for task in CATALOGUE[NAME].tasks}


def test_nearest_neighbour_matches_published_accuracies(score_method):
    published = [23.70, 25.76, 25.48, 26.00, 29.83, 25.48, 19.86, 22.96, 59.24, 26.27, 28.50, 63.39]
    assert list(score_method("nearest").values()) == published


def test_gfk_matches_six_published_accuracies(score_method):
    published = {"C-A": 41.02, "C-W": 40.68, "A-C": 40.25, "A-D": 36.31, "W-C": 30.72, "D-A": 32.05}
    assert published.items() <= score_method("gfk").items()


@pytest.mark.parametrize(
    ("method", "published", "tolerance"),
    [("meda", 52.7, 1.5), ("jgsa", 50.0, 1.5), ("artl", 44.3, 1.5), ("tjm", 46.3, 3)],
)
def test_mean_accuracy_is_within_tolerance_of_published(score_method, method, published, tolerance):
    assert np.mean(list(score_method(method).values())) == pytest.approx(published, abs=tolerance)
