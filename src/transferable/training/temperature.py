"""Calibration of a `Student` by a temperature that depends on the row, without torch."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from transferable.domains import Matrix
from transferable.model.student import Student, compute_log_sharpness, compute_softmax
from transferable.utils.sampling import sample_indices

# Limits on time and memory. The number of cells bounds the row count down to MIN_ROWS.
MAX_ROWS, MIN_ROWS, MAX_CELLS = 4000, 500, 2**20
PENALTY = 0.01  # On the squared weights of standardised hidden units, relative to one row's loss.
_MAX_ITERATIONS = 100

# Maps rows and their predicted class indices to the probability that each prediction is correct.
type EstimateConfidence = Callable[[Matrix, np.ndarray], np.ndarray]


@threadpool_limits.wrap(1, "blas")  # The result must not depend on the thread count.
def calibrate_student(student: Student, rows: Matrix, estimate: EstimateConfidence) -> Student:
    """Fit the temperature of `student`, so that its confidence on `rows` matches `estimate`."""
    count = min(MAX_ROWS, max(MIN_ROWS, MAX_CELLS // len(student.output_bias)))
    rows = rows[sample_indices(rows.shape[0], count)]
    hidden, logits = (array.astype(float) for array in student.compute_activations(rows))
    targets = estimate(rows, logits.argmax(1))
    margins = logits - logits.max(1, keepdims=True)
    means, scale = hidden.mean(0), np.linalg.norm(hidden.std(0)) or 1
    inputs = (hidden - means) / scale

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the binary cross-entropy of the confidence, and its gradient."""
        scaled = margins * np.exp(compute_log_sharpness(inputs, weights))
        probabilities = compute_softmax(scaled)
        confidence = probabilities.max(1).clip(max=1 - 1e-13)
        loss = -targets @ np.log(confidence) - (1 - targets) @ np.log1p(-confidence)
        errors = (targets - confidence) / (1 - confidence) * np.vecdot(probabilities, scaled)
        gradient = np.r_[errors @ inputs + 2 * PENALTY * weights[:-1], errors.sum()]
        return (loss + PENALTY * weights[:-1] @ weights[:-1]) / len(inputs), gradient / len(inputs)

    start = np.r_[np.zeros(len(means)), -1]
    options = {"maxiter": _MAX_ITERATIONS}
    *weights, bias = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
    slopes = np.array(weights) / scale
    return replace(student, sharpness_weights=np.r_[slopes, bias - means @ slopes].astype("f4"))
