"""A cross-validation splitter and a scorer for data that contains unlabelled target rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest

from transferable.errors import InputError
from transferable.model.validation import find_source_rows, format_label, select_labels


@dataclass
class SourceKFold:
    """Stratified k-fold splitter that tests on source rows only.

    Every training fold contains all target rows, so any scikit-learn scorer can be used.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    random_state : int or None, default=0
        Seed of the shuffling of the source rows.
    target_label : object, default=-1
        The placeholder of target rows in `y`. Ignored if metadata routing passes `sample_domain`.

    Examples
    --------
    >>> from transferable import SourceKFold
    >>> train, test = next(SourceKFold(2).split(None, [0, 0, 1, 1, -1]))
    >>> train.tolist(), test.tolist()
    ([1, 2, 4], [0, 3])
    """

    n_splits: int = 5
    random_state: int | None = 0
    target_label: Any = -1

    def split(
        self, X: Any, y: Any, groups: Any = None, sample_domain: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and the test indices of each fold. `X` and `groups` are ignored."""
        is_source = find_source_rows(y, sample_domain, format_label(self.target_label))
        if is_source.all():
            raise InputError(
                f"SourceKFold found no target row with target_label={self.target_label!r}. Set it "
                "to the value that target rows have in y, or route sample_domain to the splitter."
            )
        indices = np.flatnonzero(is_source)
        folds = StratifiedKFold(self.n_splits, shuffle=True, random_state=self.random_state)
        for _, test in folds.split(indices, select_labels(y, is_source)):
            yield np.delete(np.arange(len(y)), indices[test]), indices[test]

    def get_n_splits(self, *args: Any, **kwargs: Any) -> int:
        """Return `n_splits`. The arguments are ignored."""
        return self.n_splits

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `sample_domain` from scikit-learn's metadata routing."""
        return _request_sample_domain(self, "split")


@dataclass
class SourceScorer:
    """Scorer that applies a scikit-learn scorer to the source rows of a test fold.

    Parameters
    ----------
    scoring : str or callable, default="accuracy"
        The name of a scikit-learn scorer, or a callable `scoring(estimator, X, y)`.
    target_label : object, default=-1
        The placeholder of target rows in `y`. Ignored if metadata routing passes `sample_domain`.

    Examples
    --------
    >>> from transferable import Nearest, SourceScorer
    >>> model = Nearest().fit([[0], [1]], [0, 1])
    >>> SourceScorer("f1_macro")(model, [[0], [1], [5]], [0, 1, -1])
    1.0
    """

    scoring: Any = "accuracy"
    target_label: Any = -1

    def __call__(self, estimator: Any, X: Any, y: Any, sample_domain: Any = None) -> float:
        """Score the fitted `estimator` on the source rows of `X` and `y`."""
        placeholder = format_label(self.target_label)
        is_source = find_source_rows(y, sample_domain, placeholder)
        classes = set(map(format_label, estimator.classes_))
        has_unknown_labels = is_source.all() and not classes >= set(map(format_label, np.ravel(y)))
        if sample_domain is None and (placeholder in classes or has_unknown_labels):
            raise InputError(
                f"target_label={self.target_label!r} does not identify the target rows. Set it to "
                "their value in y, which must be no class, or route sample_domain to the scorer."
            )
        X_source = _safe_indexing(X, np.flatnonzero(is_source))
        return get_scorer(self.scoring)(estimator, X_source, select_labels(y, is_source))

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `sample_domain` from scikit-learn's metadata routing."""
        return _request_sample_domain(self, "score")


def _request_sample_domain(owner: object, method_name: str) -> MetadataRequest:
    request = MetadataRequest(owner=type(owner).__name__)
    getattr(request, method_name).add_request(param="sample_domain", alias=True)
    return request
