"""Guards against meta-estimators that would mishandle the target rows without an error.

model_selection.py has the supported way to cross-validate. These guards cover what no argument
reveals: that `X_target` skipped a pipeline step, or that a caller treats the target rows' entries
in `y` as labels. They read the module names on the call stack. They only raise, and never change
a result.
"""

import inspect
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from types import FrameType
from typing import Any

import numpy as np
from sklearn import get_config

from transferable.errors import InputError
from transferable.model.validation import format_label, match_placeholder

# A wrapper from any other package is responsible for the arguments that it passes.
_LIBRARIES = ("sklearn.", "imblearn.", "skada.", "joblib.")
# Modules that may select rows of X, but do not transform its columns.
_ROW_SELECTORS = ("sklearn.model_selection.", "sklearn.utils.", "sklearn.base", "joblib.")
_CROSS_VALIDATION = "sklearn.model_selection._validation"
# Modules that pass y to the estimator unchanged, and do not learn from it themselves. Any other
# meta-estimator takes the entries of target rows for labels.
_LABEL_FORWARDERS = (
    *("sklearn.model_selection._search", "sklearn.model_selection._plot", _CROSS_VALIDATION),
    *("sklearn.pipeline", "imblearn.pipeline", "sklearn.feature_selection._sequential"),
    *("sklearn.utils.", "sklearn.base", "skada.", "joblib."),
)
# VotingClassifier maps predicted labels correctly, but not the columns of predict_proba. In a
# worker process, only the second module is on the stack.
_VOTING = ("sklearn.ensemble._voting", "sklearn.ensemble._base")
# Modules whose scorers separate the domains themselves.
_DOMAIN_SCORERS = {"transferable.model.model_selection", "skada.metrics"}
_FROZEN_HINT = (
    "Fit this estimator separately with sample_domain, wrap it in sklearn.frozen.FrozenEstimator, "
    "and fit the meta-estimator on labelled rows only."
)


def check_separate_target(estimator: Any, source_row_count: int, target_row_count: int) -> None:
    """Raise InputError if a caller of `estimator.fit` did not transform X_target, or sliced it."""
    callers = _list_library_callers(estimator)
    if not all(module.startswith(_ROW_SELECTORS) for module in callers):
        reason = "In a Pipeline or another meta-estimator, X_target skips the steps applied to X."
    elif source_row_count == target_row_count and _CROSS_VALIDATION in callers:
        reason = "Cross-validation slices an X_target that has as many rows as X."
    else:
        return
    raise InputError(
        f"{reason} Put the target rows in X, with -1 in y, and pass sample_domain instead: "
        "1 for a source row and -1 for a target row."
    )


class TargetRowGuard:
    """The checks of an estimator whose `X` and `y` contain target rows.

    Until `check_fit` is called, it accepts every prediction.

    Attributes
    ----------
    placeholder : str or None
        The formatted value of all target rows in `y`, or None if they differ or it is a class.
    """

    placeholder: str | None = None
    _is_cross_validated = False
    _is_ensemble_member = False

    def check_fit(self, estimator: Any, target_labels: np.ndarray) -> None:
        """Check the callers of `estimator.fit`. `target_labels` are the target's entries in `y`."""
        # A training fold may have no target row although its test fold has some.
        placeholder = format_label(target_labels[0]) if len(target_labels) else "-1"
        is_class = match_placeholder(estimator.classes_, placeholder).any()
        if match_placeholder(target_labels, placeholder).all() and not is_class:
            self.placeholder = placeholder
        callers = _list_library_callers(estimator)
        for module in callers if len(target_labels) else ():
            if not module.startswith(_LABEL_FORWARDERS + _VOTING):
                raise InputError(
                    f"A meta-estimator in {module} would treat the target rows' entries in y as "
                    f"labels. {_FROZEN_HINT}"
                )
            self._is_ensemble_member |= module in _VOTING
        self._is_cross_validated = _CROSS_VALIDATION in callers
        has_routing = get_config()["enable_metadata_routing"]
        if self._is_cross_validated and self.placeholder is None and not has_routing:
            raise InputError(
                "Cross-validation would score target rows against their entries in y. Give them "
                "all one value that is no class, such as -1, or route sample_domain to the scorer "
                "with sklearn.set_config(enable_metadata_routing=True)."
            )

    def check_predict_proba(self, row_count: int) -> None:
        """Apply `check_predict`, and raise InputError if an ensemble would misread the columns."""
        if self._is_ensemble_member:
            raise InputError(
                "Soft voting and stacking count the target rows' entries in y as a class, so they "
                f"would misread the columns of predict_proba. {_FROZEN_HINT}"
            )
        self.check_predict(row_count)

    def check_predict(self, row_count: int) -> None:
        """Raise InputError if a scorer would compare `row_count` predictions with placeholders.

        A generic scorer is correct on a test fold of source rows and wrong on any other, and the
        estimator receives the same arguments in both cases. So this reads scikit-learn's `y_test`,
        and raises if that variable does not exist.
        """
        for frame in _iter_frames() if self._is_cross_validated else ():
            module = frame.f_globals.get("__name__")
            if module in _DOMAIN_SCORERS or frame.f_code.co_name == "_fit_and_predict":
                return
            if module != _CROSS_VALIDATION:
                continue
            y = frame.f_locals.get("y_test")
            if y is not None and row_count < len(y):  # The scorer has selected rows itself.
                return
            if y is None or not self.placeholder or match_placeholder(y, self.placeholder).any():
                raise InputError(
                    "This scorer ignores sample_domain, and may score target rows against their "
                    "entries in y. Use scoring=transferable.SourceScorer(...). Or give those rows "
                    "a value in y that is no class, and exclude them from the test folds with "
                    "cv=transferable.SourceKFold() or a PredefinedSplit."
                )
            return


def _iter_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _list_library_callers(estimator: Any) -> list[str]:
    """Return the modules of the consecutive library calls that led to `estimator.fit`."""
    class_names = {cls.__qualname__ for cls in type(estimator).__mro__}

    def is_internal(frame: FrameType) -> bool:
        class_name = frame.f_code.co_qualname.rpartition(".")[0]
        return class_name in class_names or frame.f_globals is globals()

    # A local reference to this frame would form a cycle that keeps the callers' data in memory.
    modules = [f.f_globals.get("__name__", "") for f in dropwhile(is_internal, _iter_frames())]
    return list(takewhile(lambda module: module.startswith(_LIBRARIES), modules))
