"""The scikit-learn base class of every method, and the training data that it passes to `learn`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import torch
from pydantic import BaseModel, ValidationError, create_model
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from transferable.domains import Matrix
from transferable.errors import InputError, format_validation_error
from transferable.model import sklearn_guards, validation
from transferable.model.layers import Layer
from transferable.model.loaders import BatchLoader, apply_layers_to_domains
from transferable.model.outliers import clip_outliers
from transferable.model.predictor import Predictor
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_device, choose_float64_device, seed_rng
from transferable.runtime.compute.pickling import DevicePortableMixin
from transferable.settings import Seed
from transferable.utils.progress import show_elapsed_time


@dataclass(frozen=True)
class Problem:
    """The validated training data of one fit. It contains no target label.

    Attributes
    ----------
    source, target : ndarray, csr_array or BatchLoader
        The float32 rows of each domain, or a loader of images. If the method does not use the
        target, `target` is `source`.
    labels : Tensor of shape (n_source_rows,)
        The index in `classes_` of each source row's label.
    classes : int
        The number of classes.
    device : torch.device
        The device to fit on.
    source_domains : Tensor of shape (n_source_rows,) or None
        The 0-based source index of each source row, or None if there is one source.
    """

    source: Any
    labels: torch.Tensor
    target: Any
    classes: int
    device: torch.device
    source_domains: torch.Tensor | None = None

    @property
    def row_count(self) -> int:
        return self.source.shape[0] + self.target.shape[0]

    def concatenate_domains(self, layers: Sequence[Layer] = ()) -> torch.Tensor:
        """Apply `layers` to the source rows and then the target rows, and return one tensor."""
        return apply_layers_to_domains([self.source, self.target], layers, self.device)


@dataclass_transform(kw_only_default=True, eq_default=False)
class _DataclassParamsMixin:
    """Make the annotated attributes of a subclass the keyword arguments of its constructor."""

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        dataclass(cls, kw_only=True, eq=False, repr=False)


class BaseAdaptationClassifier(
    _DataclassParamsMixin, DevicePortableMixin, ClassifierMixin, BaseEstimator
):
    """Base class of the domain adaptation classifiers.

    A subclass declares its hyperparameters as annotated attributes, and implements `learn`.

    Parameters
    ----------
    random_state : int or None, default=0
        Seed of every random draw in `fit`. With None, each fit draws differently.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the source.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if they are all strings.
    predictor_ : Predictor
        The fitted layers that map a row to class probabilities.
    history_ : dict of str to list of (int, float)
        The (step, value) pairs of each loss term. Empty for a method without a training loop.
    precision_ : str
        The dtype of the large matrix products in training: "float32" or "bfloat16".
    components_ : int or None
        The value of the hyperparameter `components` if it reduced the rows, and otherwise None.
    """

    title: ClassVar[str] = ""
    stochastic: ClassVar[bool] = True  # If False, the pipeline fits once instead of once per seed.
    uses_target: ClassVar[bool] = True
    takes_images: ClassVar[bool] = False
    is_upper_bound: ClassVar[bool] = False  # If True, the pipeline fits on the target's labels.
    note: ClassVar[str] = ""  # Footnote of the method's rows in tables of results on features.

    # Default requests for scikit-learn's metadata routing.
    __metadata_request__fit: ClassVar = {"sample_domain": True, "X_target": True}
    __metadata_request__score: ClassVar = {"sample_domain": True}

    random_state: Seed | None = 0

    def learn(self, problem: Problem) -> Predictor:
        """Fit the method to `problem`, and return its predictor. `fit` calls this hook."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, *, X_target: Any = None, sample_domain: Any = None) -> Self:
        """Fit the classifier to labelled source rows and unlabelled target rows.

        Isolated extreme values are clipped within each domain before the method receives them.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            The source rows or, with `sample_domain`, the rows of all domains.
        y : array-like of shape (n_rows,)
            Class labels, all strings or all integers. The entries of target rows are not used
            for training: give them one placeholder that is not a class, such as -1.
        X_target : same kind as `X`, default=None
            The target rows. Inside a scikit-learn meta-estimator, use `sample_domain` instead.
        sample_domain : array-like of shape (n_rows,), default=None
            The domain of each row of `X`: 1, 2, ... for the sources, negative for the target.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a hyperparameter or the data is invalid, or if a calling meta-estimator would
            mishandle the target rows.
        """
        self.set_params(**self.validate_params(self.get_params(deep=False)))
        self.__dict__.pop("predictor_", None)
        problem = self._validate_fit_inputs(X, y, X_target, sample_domain)
        self.history_: dict[str, list[tuple[int, float]]] = {}
        self.precision_ = "float32"
        self.components_: int | None = None
        timer = show_elapsed_time(f"Fitting {type(self).__name__}")
        with timer, seed_rng(self.random_state, problem.device), use_deterministic_cuda():
            self.predictor_ = self.learn(problem)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities. They are not calibrated.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            Rows of the target domain. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        rows = self._validate_predict_input(X)
        self._guard.check_predict_proba(rows.shape[0])
        return self.predictor_.predict_proba(rows)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            Rows of the target domain. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            Elements of `classes_`.
        """
        rows = self._validate_predict_input(X)
        self._guard.check_predict(rows.shape[0])
        return self.classes_[self.predictor_.predict_proba(rows).argmax(1)]

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how much each row resembles a source class. The lowest rows may be of none.

        Adaptation weakens this score. That of `Auto` does not depend on the adapted classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            Rows of the target domain.

        Returns
        -------
        ndarray of shape (n_rows,)
            The largest class probability of each row.
        """
        rows = self._validate_predict_input(X)
        return self.predictor_.predict_proba(rows).max(1)

    def transform(self, X: Any) -> np.ndarray:
        """Compute the representation that is the input of the classification head.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            Rows of the target domain.

        Returns
        -------
        ndarray of shape (n_rows, n_output_features)
            The representation, as float32.
        """
        rows = self._validate_predict_input(X)
        return self.predictor_.transform(rows)

    def fit_transform(self, X: Any, y: Any, **fit_params: Any) -> np.ndarray:
        """Call `fit` with `X`, `y` and `fit_params`, and return `transform(X)`."""
        return self.fit(X, y, **fit_params).transform(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, sample_domain: Any = None) -> float:
        """Compute the accuracy on the rows that are not marked as target rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features), or Images
            The rows to predict.
        y : array-like of shape (n_rows,)
            The true labels. Without `sample_domain`, rows are skipped if they have the
            placeholder that the target rows had in the `y` of `fit`.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.
        sample_domain : array-like of shape (n_rows,), default=None
            Rows with a negative value are skipped.

        Returns
        -------
        float
            The weighted fraction of correct predictions.
        """
        from sklearn.metrics import accuracy_score  # Deferred: the import is slow.

        rows = self._validate_predict_input(X)
        placeholder = self._guard.placeholder
        if sample_domain is None and placeholder is None:
            self._guard.check_predict(rows.shape[0])
        y_cells = validation.check_vector(y, rows.shape[0], "y")
        is_source = validation.find_source_rows(y_cells, sample_domain, placeholder)
        predicted = self.classes_[self.predictor_.predict_proba(rows).argmax(1)][is_source]
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_source]
        labels = validation.select_labels(y, is_source)
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names seen in `fit`. Defined only if they are all strings."""
        if self._columns is None or not all(isinstance(name, str) for name in self._columns):
            raise AttributeError(f"{type(self).__name__} was not fitted on named columns.")
        return np.array(self._columns, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags

    @classmethod
    def validate_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Validate the hyperparameters `params`, and add the default of each missing one."""
        names = [field.name for field in fields(cls)]
        if unknown := ", ".join(repr(name) for name in params if name not in names):
            raise InputError(
                f"{cls.__name__} has no setting {unknown}. It has: {', '.join(names)}."
            )
        try:
            return dict(_create_params_model(cls)(**params))  # type: ignore[arg-type]
        except ValidationError as error:
            raise InputError(format_validation_error(error, cls.__name__)) from None

    def _get_tensor_device(self) -> torch.device | None:
        return self.predictor_.device if self.__sklearn_is_fitted__() else None

    def _validate_fit_inputs(self, X: Any, y: Any, X_target: Any, sample_domain: Any) -> Problem:
        """Validate the arguments of `fit`, and record the columns and classes."""
        self._columns, self._images = validation.get_column_names(X), isinstance(X, BatchLoader)
        if self._images and not self.takes_images:
            raise InputError(f"{type(self).__name__} works on features. Extract them from X.")
        rows = X if self._images else validation.check_features(X, "X", clip=True)
        self.n_features_in_ = rows.shape[1]
        source, target, domains = rows, None, np.ones(rows.shape[0], np.int64)
        if sample_domain is not None:
            if X_target is not None:
                raise InputError("Pass the target once: as X_target, or in X with sample_domain.")
            if self._images:
                raise InputError("sample_domain is for features. Pass target images as X_target.")
            domains = validation.check_sample_domain(sample_domain, rows.shape[0])
            if not (domains > 0).any():
                raise InputError("sample_domain marks no source row. Give those a positive number.")
            source = validation.select_rows(rows, domains > 0)
            target = validation.select_rows(rows, domains < 0) if (domains < 0).any() else None
        elif X_target is not None:
            target = self._validate_features(X_target, "X_target")
            if self.uses_target:
                sklearn_guards.check_separate_target(self, source.shape[0], target.shape[0])
        if self.uses_target and target is None:
            raise InputError(
                "Pass the unlabelled rows too: fit(X, y, X_target=...), "
                "or put them in X and mark them with -1 in sample_domain."
            )
        source = self._clip_outliers(source)
        target = self._clip_outliers(target) if self.uses_target else source
        self.classes_, labels = validation.encode_labels(y, domains > 0)
        self._guard = sklearn_guards.TargetRowGuard()
        if sample_domain is not None:
            target_labels = validation.check_vector(y, len(domains), "y")[domains < 0]
            self._guard.check_fit(self, target_labels)
        device = choose_device() if self._images else choose_float64_device()
        sources, indices = np.unique(domains[domains > 0], return_inverse=True)
        source_domains = torch.from_numpy(indices).to(device) if len(sources) > 1 else None
        label_tensor = torch.from_numpy(labels).to(device)
        return Problem(source, label_tensor, target, len(self.classes_), device, source_domains)

    def _clip_outliers(self, X: Any) -> Any:
        return X if self._images else clip_outliers(X, getattr(self, "scaling", "") == "columns")

    def _validate_predict_input(self, X: Any) -> Matrix | BatchLoader:
        check_is_fitted(self)
        return self._validate_features(X, "X")

    def _validate_features(self, X: Any, name: str) -> Matrix | BatchLoader:
        if isinstance(X, BatchLoader) != self._images:
            raise InputError(f"{name} and the source must both be images, or both be features.")
        if self._images:
            return X
        return validation.check_features(X, name, self.n_features_in_, self._columns)


@cache
def _create_params_model(estimator_class: Any) -> type[BaseModel]:
    definitions: dict[str, Any] = {f.name: (f.type, f.default) for f in fields(estimator_class)}
    return create_model(estimator_class.__name__, **definitions)
