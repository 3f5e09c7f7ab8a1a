"""Every method and measure through the Python interface, on a small and a large input."""

import warnings

import numpy as np
import skada
from common import OFFICE31_SHAPE, make_synthetic_task, measure_seconds, record_rows
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import transferable


def fit_and_predict(name: str):
    return lambda X, y, target, _: (
        transferable.create(name).fit(X, y, X_target=target).predict(target)
    )


def wrap_estimator(model):
    return lambda X, y, target, _: model.fit(X, y).predict(target)


def fit_skada_coral(X, y, target, _):
    domains = np.repeat([1, -1], [len(X), len(target)])
    model = skada.CORAL().fit(
        np.vstack([X, target]), np.r_[y, np.full(len(target), -1)], sample_domain=domains
    )
    return model.predict(target)


def compute_reference_a_distance(X, _, target, __):
    return cross_val_score(
        LinearSVC(), np.vstack([X[: len(target)], target]), np.repeat([0, 1], len(target))
    )


def compute_reference_adaptability(X, y, target, true_labels):
    return cross_val_score(LogisticRegression(), np.vstack([X, target]), np.r_[y, true_labels])


FUNCTIONS = {name: fit_and_predict(name) for name in transferable.method_names()}
FUNCTIONS["a_distance"] = lambda X, _, target, __: transferable.a_distance(X, target)
FUNCTIONS["adaptability"] = transferable.adaptability
PEERS = {
    "source_only": ("scikit-learn logistic regression", wrap_estimator(LogisticRegression())),
    "nearest": ("scikit-learn 1-NN", wrap_estimator(KNeighborsClassifier(1))),
    "svm": ("LinearSVC, with no search for the cost", wrap_estimator(LinearSVC())),
    "coral": ("skada CORAL", fit_skada_coral),
    "a_distance": ("LinearSVC, five folds", compute_reference_a_distance),
    "adaptability": ("logistic regression, five folds", compute_reference_adaptability),
}

warnings.simplefilter("ignore")
small, large = make_synthetic_task(300, 200, 100, 5), make_synthetic_task(*OFFICE31_SHAPE)
FUNCTIONS["nearest"](*small)  # Loads torch's kernels.
rows = []
for name, function in FUNCTIONS.items():
    row = {
        "Name": name,
        "Small (s)": measure_seconds(lambda f=function: f(*small)),
        "Large (s)": measure_seconds(lambda f=function: f(*large)),
    }
    title, peer = PEERS.get(name, ("", None))
    rows.append(
        row | {"Peer": title, "Peer, large (s)": peer and measure_seconds(lambda f=peer: f(*large))}
    )
record_rows("estimators", rows)
