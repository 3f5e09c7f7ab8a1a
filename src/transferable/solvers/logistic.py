"""Logistic regression, fitted by scikit-learn and stored as layers."""

import torch
from torch import Tensor

from transferable.model.layers import Layer, Project, Softmax

_MAX_ITERATIONS = 1000


def fit_logistic_regression(rows: Tensor, labels: Tensor, cost: float) -> list[Layer]:
    """Fit logistic regression with C = `cost`, and return layers from a row to probabilities."""
    from sklearn.linear_model import LogisticRegression  # Imported lazily, as it is slow.

    model = LogisticRegression(alpha=1 / cost, max_iter=_MAX_ITERATIONS)
    model.fit(rows.cpu().numpy(), labels.cpu().numpy())
    weights, bias = (torch.tensor(part).to(rows) for part in (model.coef_.T, model.intercept_))
    if len(bias) == 1:  # For two classes, scikit-learn stores only the logit of the second.
        weights, bias = (torch.nn.functional.pad(part, (1, 0)) for part in (weights, bias))
    return [Project(weights, bias), Softmax()]
