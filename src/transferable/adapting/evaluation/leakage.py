"""Detection of label leakage: a column that was recorded after the outcome in the source.

Such a column predicts the source's labels alone, and in the target it disagrees with a classifier
of the remaining columns more often than that one errs in the source. No target label is read.
"""

from typing import Any

import numpy as np

from transferable.adapting.evaluation.drift import get_numeric_columns
from transferable.domains import Domain
from transferable.inputs.loading import DomainPair
from transferable.utils.sampling import sample_indices

MIN_ROWS, MAX_ROWS = 30, 2_000  # Per domain. More rows are sampled.
# A column predicts the labels if it makes at most this fraction of the majority class's errors.
MAX_ERROR_RATIO = 0.05
# Agreement in the target must fall by this fraction of the rows, and by this many standard errors.
MIN_AGREEMENT_DROP, MIN_Z_SCORE = 0.1, 3.0


def find_leaking_columns(pair: DomainPair) -> list[str]:
    """Return the columns that predict the source's labels, and contradict others in the target."""
    domains = [*pair.sources, pair.target]
    samples = [d.select_rows(sample_indices(len(d.ids), MAX_ROWS, sort=False)) for d in domains]
    _, y = np.unique([label for s in samples[:-1] for label in s.labels], return_inverse=True)
    columns, source_count = _encode_columns(samples), len(y)
    if len(columns) < 2 or min(source_count, len(samples[-1].ids)) < MIN_ROWS:
        return []
    trees = {name: _fit_exact_tree(x[:source_count], y) for name, x in columns.items()}
    others = [x for name, x in columns.items() if trees[name] is None]
    if len(others) in (0, len(columns)):
        return []
    from sklearn.ensemble import RandomForestClassifier

    source, target = np.split(np.column_stack(others), [source_count])
    forest = RandomForestClassifier(oob_score=True, class_weight="balanced", random_state=0)
    is_correct = forest.fit(source, y).oob_decision_function_.argmax(1) == y
    # Recall does not depend on the class prior, so label shift alone lowers no agreement.
    recall = np.bincount(y, is_correct) / np.bincount(y)
    if recall.mean() < 1 / len(recall) + MIN_AGREEMENT_DROP:
        return []
    forest_labels, names = forest.predict(target), []
    for name, tree in trees.items():
        if tree is not None:
            labels = tree.predict(columns[name][source_count:, None])
            expected, actual = recall[labels].mean(), np.mean(labels == forest_labels)
            variance = expected * (1 - expected) / len(y) + actual * (1 - actual) / len(labels)
            if expected - actual > max(MIN_AGREEMENT_DROP, MIN_Z_SCORE * variance**0.5):
                names.append(name)
    return names


def _encode_columns(domains: list[Domain]) -> dict[str, np.ndarray]:
    """Return one number per cell of `domains`: a value, an ordinal code or a text's length."""
    numbers = list(map(get_numeric_columns, domains))
    columns = {name: np.concatenate([n[name] for n in numbers]) for name in numbers[0]}
    for name, column in domains[0].raw.items():
        cells = [cell for domain in domains for cell in domain.raw[name].cells]
        if column.kind == "text":
            columns[name] = np.array(list(map(len, cells)))
        else:  # Dates are in ISO format, so their codes are in chronological order.
            columns[name] = np.unique(np.array(cells, object), return_inverse=True)[1]
    return columns


def _fit_exact_tree(x: np.ndarray, y: np.ndarray) -> Any:
    """Return a decision tree for `y` from the column `x`, or None if it errs on held-out rows."""
    majority_errors = len(y) - np.bincount(y).max()
    # A cheap necessary condition: sorted by `x`, neighbours seldom have different labels.
    if np.count_nonzero(np.diff(y[np.argsort(x, kind="stable")])) > majority_errors / 2:
        return None
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    tree, folds = DecisionTreeClassifier(random_state=0), KFold(5, shuffle=True, random_state=0)
    errors = np.count_nonzero(cross_val_predict(tree, x[:, None], y, cv=folds) != y)
    return tree.fit(x[:, None], y) if errors <= MAX_ERROR_RATIO * majority_errors else None
