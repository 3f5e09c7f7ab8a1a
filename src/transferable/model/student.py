"""A distilled classifier that stores no rows, and predicts without torch or scikit-learn."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from transferable.errors import InputError
from transferable.utils.atomic_io import replace_path_atomically

_METADATA = {"student": "1"}  # The value is the version of the file format.
LOG_SHARPNESS_RANGE = -5.0, 2.0  # Bounds the extrapolation to unusual rows.
_BLOCK_CELLS = 2**22  # Maximum size of a dense intermediate array.


@dataclass(frozen=True, eq=False)
class InputScaler:
    """The features `asinh((row - centres) * factors)`, flattened in row-major order.

    Attributes
    ----------
    centres : ndarray of shape (n_columns,)
        Subtracted from each row.
    factors : ndarray of shape (n_scales, n_columns)
        Each of its rows gives one feature for each column. A column of zeros ignores that input.
    unit_norm : ndarray of shape (), bool
        Whether the features of a row are divided by their L2 norm. If so, `centres` is zero and
        there is one scale, so sparse rows stay sparse.
    """

    centres: np.ndarray
    factors: np.ndarray
    unit_norm: np.ndarray

    def transform(self, rows: Any) -> Any:
        """Compute the float32 features of `rows`, an array or a CSR matrix."""
        rows = rows.astype(np.float32)
        if self.unit_norm and not isinstance(rows, np.ndarray):
            rows.sum_duplicates()
            rows.data = np.arcsinh(rows.data * self.factors[0, rows.indices])
            row_indices = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
            norms = np.sqrt(np.bincount(row_indices, np.square(rows.data)))
            rows.data /= np.maximum(norms, 1e-12)[row_indices]
            return rows
        dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
        scaled = (dense - self.centres)[:, None] * self.factors
        features = np.arcsinh(np.ascontiguousarray(scaled.reshape(len(dense), -1)))
        if self.unit_norm:
            features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
        return features


@dataclass(frozen=True, eq=False)
class Student(InputScaler):
    """A network with one hidden ReLU layer on the features of `InputScaler`.

    `transferable.training.distillation.distil_predictor` fits it. Its arrays are float32, and
    their shapes do not depend on the number of rows that it was fitted on.

    Attributes
    ----------
    hidden_weights : ndarray of shape (n_scales * n_columns, n_hidden)
    hidden_bias : ndarray of shape (n_hidden,)
    output_weights : ndarray of shape (n_hidden, n_classes)
    output_bias : ndarray of shape (n_classes,)
    sharpness_weights : ndarray of shape (n_hidden + 1,)
        The weights and then the bias of a row's log inverse temperature, which calibrates its
        probabilities and changes no label.
    """

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray
    sharpness_weights: np.ndarray

    def without_calibration(self) -> Student:
        """Return the student whose probabilities are those of its teacher."""
        return replace(self, sharpness_weights=np.zeros_like(self.sharpness_weights))

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Compute class probabilities. A row's result does not depend on the other rows.

        Parameters
        ----------
        rows : ndarray or SciPy sparse matrix of shape (n_rows, n_columns)
            Finite feature values.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Probabilities in float64, in the teacher's class order.
        """
        is_sparse = hasattr(rows, "tocsr")
        rows = rows.tocsr() if is_sparse else np.asarray(rows)
        if rows.shape[1:] != self.centres.shape:
            raise InputError(
                f"rows has shape {rows.shape}, but the model needs (n_rows, {len(self.centres)})."
            )
        width = len(self.hidden_bias) if is_sparse and self.unit_norm else self.factors.size
        block_size = max(1, _BLOCK_CELLS // max(width, len(self.hidden_bias)))
        logits = np.empty((rows.shape[0], len(self.output_bias)))
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, len(logits), block_size):
                block = slice(start, start + block_size)
                hidden, logits[block] = self.compute_activations(rows[block])
                logits[block] *= np.exp(compute_log_sharpness(hidden, self.sharpness_weights))
        if not (is_finite := np.isfinite(logits).all(1)).all():
            raise InputError(
                f"The row at index {is_finite.argmin()} has a value that is NaN, infinite or too "
                "large for float32. Replace that value."
            )
        return compute_softmax(logits)

    def compute_activations(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Compute the hidden layer and the uncalibrated logits of `rows`."""
        features = self.transform(rows)
        # A dense matrix product rounds differently for each batch size. vecmat works row by row.
        if isinstance(features, np.ndarray):
            hidden = np.vecmat(features, self.hidden_weights)
        else:
            hidden = features @ self.hidden_weights
        hidden = np.maximum(hidden + self.hidden_bias, 0)
        return hidden, np.vecmat(hidden, self.output_weights) + self.output_bias


def compute_log_sharpness(hidden: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute a column with the log inverse temperature of each row of `hidden`."""
    return (np.vecdot(hidden, weights[:-1]) + weights[-1]).clip(*LOG_SHARPNESS_RANGE)[:, None]


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Compute the softmax of each row of `logits`, with a floor that avoids subnormal numbers."""
    exponentials = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -30))
    return exponentials / exponentials.sum(1, keepdims=True)


def save_student(student: Student, path: Path, **extra_arrays: np.ndarray) -> None:
    """Write `student` to `path` as one safetensors file, with one array for each attribute.

    The file also holds `extra_arrays`, which `load_student` ignores.
    """
    arrays = {name: np.asarray(x, order="C") for name, x in (extra_arrays | vars(student)).items()}
    with replace_path_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(arrays, _METADATA))


def load_student(path: Path) -> Student:
    """Read the file that `save_student` wrote to `path`."""
    try:
        with safe_open(path, "np") as file:
            if file.metadata() != _METADATA:
                raise ValueError(f"its metadata is not {_METADATA}")
            student = Student(*(file.get_tensor(field.name) for field in fields(Student)))
        _check_arrays(student)
    except (SafetensorError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is corrupt or is not a student model of this release: {error}. "
            "Copy or save the model again, or upgrade transferable."
        ) from None
    return student


def _check_arrays(student: Student) -> None:
    columns, scales = student.centres.size, len(student.factors)
    hidden, classes = student.hidden_bias.size, student.output_bias.size
    shapes = [(columns,), (scales, columns), (), (scales * columns, hidden), (hidden,)]
    shapes += [(hidden, classes), (classes,), (hidden + 1,)]
    for (name, array), shape in zip(vars(student).items(), shapes, strict=True):
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} is not a finite array of shape {shape}")
