"""Knowledge distillation of any fitted predictor into a `Student`, without torch.

The student matches the teacher's probabilities on the target rows and on random mixtures of them,
at temperatures 1 and `TEMPERATURE`. See Hinton, Vinyals, Dean, "Distilling the knowledge in a
neural network", 2015, and Bucila, Caruana, Niculescu-Mizil, "Model compression", KDD 2006.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from transferable.domains import Matrix, stack_rows, to_dense
from transferable.errors import InputError
from transferable.model.student import InputScaler, Student, compute_softmax
from transferable.utils.sampling import sample_indices

# A column is ignored unless this many rows differ from its median. The weights of a rarer column
# could identify the rows that have it.
MIN_ROWS_PER_COLUMN = 5
MAX_TABLE_COLUMNS = 200  # Wider rows are treated as embeddings, or as counts if mostly zero.
MAX_SPARSE_DENSITY = 0.1
# The first scale is nearly linear, and compresses only outliers. The second, which only tables
# have, resolves the centre of a column, as a rank transform does.
DENSE_SCALES = 1 / 8, 2.0

# Limits on time and memory. The number of cells bounds the row counts down to MIN_QUERY_ROWS.
MAX_TARGET_ROWS, MAX_MIXTURES, MIN_QUERY_ROWS = 20_000, 8000, 2000
MAX_QUERY_CELLS = 2**26
MAX_SPARSE_COLUMNS = 2**14  # The most frequent columns are trained, and the others ignored.
MAX_HIDDEN_WEIGHTS = 2**22
MAX_SOURCE_ROWS, MAX_UNMATCHED_ROWS = 1000, 250
# Column statistics come from the target's rows, supplemented by source rows up to this count.
MIN_POOL_ROWS = 60

# A high temperature matches the logits of unlikely classes too, so each query is more informative.
TEMPERATURE = 4.0
SQUARED_NORM = 32  # Of the features in training, so that the learning rate suits any width.
# Maximum rows per batch from all queries, from the target, and from its misclassified rows.
BATCH_GROUP_SIZES = 112, 16, 8
ROUND_STEPS = 25  # The learning rate and the set of misclassified rows change once per round.
MIN_ROUNDS, MAX_ROUNDS = 32, 96
# Added to the logit of the teacher's class in each round in which the student predicts another.
LOGIT_INCREMENT = 0.06
TABLE_LEARNING_RATE, WIDE_LEARNING_RATE = 0.015, 0.01


@threadpool_limits.wrap(1, "blas")  # The result must not depend on the thread count.
def distil_predictor(
    teacher: Callable[[Matrix], np.ndarray],
    rows: Matrix,
    *,
    source_rows: Matrix | None = None,
    raw_column_count: int | None = None,
    seed: int = 0,
) -> Student:
    """Fit a student to the probabilities of `teacher`.

    Parameters
    ----------
    teacher : callable
        Maps a float32 array or CSR array to class probabilities, as a `predict_proba` method does.
    rows : ndarray or sparse matrix of shape (n_rows, n_columns)
        The target's finite feature rows. A large target is sampled.
    source_rows : ndarray or sparse matrix, optional
        More unlabelled rows to query `teacher` on. They improve the agreement on new rows, cover
        classes that the target lacks, and supplement a very small target.
    raw_column_count : int, optional
        The number of leading columns to which `MIN_ROWS_PER_COLUMN` applies; by default, all. The
        others come from an encoder that has already hashed its rare values.
    seed : int, default=0
        Seed of the samples, the mixtures and the initial weights.

    Returns
    -------
    Student
        A network whose size depends only on the kind of data and the column and class counts.
    """
    rng, (row_count, column_count) = np.random.default_rng(seed), rows.shape
    if not row_count or not column_count:
        raise InputError(f"rows has shape {rows.shape}. Pass at least one row and one column.")
    max_rows = max(MIN_QUERY_ROWS, MAX_QUERY_CELLS // column_count)
    target_count = min(row_count, max_rows, MAX_TARGET_ROWS)
    target = _select_rows(rows, sample_indices(row_count, target_count, rng))
    all_source = target[:0]
    if source_rows is not None:
        source_count = min(max_rows, MAX_TARGET_ROWS)
        indices = sample_indices(source_rows.shape[0], source_count, rng, sort=False)
        all_source = _select_rows(source_rows, indices)
    real = _choose_format(stack_rows([target, all_source[:MAX_SOURCE_ROWS]]))
    pool_count = max(target_count, MIN_POOL_ROWS)
    pool, source = real[:pool_count], real[pool_count:]
    scaler, rare_rows = _add_rare_columns(_fit_scaler(pool), target, all_source, raw_column_count)
    # Source rows with the target's marginal distributions approximate unseen target rows.
    parents = stack_rows([pool, source if scaler.unit_norm else _match_quantiles(source, pool)])
    mixtures = _make_mixtures(parents, min(max_rows, MAX_MIXTURES), rng)
    queries = stack_rows([parents, source[:MAX_UNMATCHED_ROWS], rare_rows, mixtures])
    del target, all_source, real, parents, mixtures

    logits = np.log(np.maximum(teacher(queries), 1e-13), dtype=np.float32)
    is_used = scaler.factors.ravel() != 0
    features = scaler.transform(queries)[:, is_used]
    if isinstance(features, np.ndarray):  # Column selection returns a column-major array.
        features = np.ascontiguousarray(features)
    del queries
    means, gains = _standardise_features(features, pool.shape[0])

    width = _choose_width(scaler, logits.shape[1])
    network = _Network(features.shape[1], width, logits.shape[1], rng)
    is_table = column_count <= MAX_TABLE_COLUMNS
    _train_network(network, features, logits, target_count, is_table, rng)
    hidden_weights = np.zeros((len(is_used), width), np.float32)
    weights, bias, output_weights, output_bias = network.arrays
    hidden_weights[is_used] = weights = gains[:, None] * weights
    layers = hidden_weights, bias - means @ weights, output_weights, output_bias
    return Student(
        scaler.centres, scaler.factors, scaler.unit_norm, *layers, np.zeros(width + 1, "f4")
    )


def _select_rows(rows: Matrix, indices: np.ndarray) -> Matrix:
    return (sparse.csr_array(rows) if sparse.issparse(rows) else rows)[indices].astype(np.float32)


def _choose_format(rows: Matrix) -> Matrix:
    """Return `rows` as a CSR array if they are wide and mostly zero, and otherwise as an array."""
    density = (rows != 0).sum() / np.prod(rows.shape)
    if rows.shape[1] > MAX_TABLE_COLUMNS and density < MAX_SPARSE_DENSITY:
        return sparse.csr_array(rows)
    return to_dense(rows)


def _fit_scaler(rows: Matrix, raw_column_count: int | None = None) -> InputScaler:
    """Estimate a centre and a scale for each column, rounded so that they reveal no row's value.

    The scale is the upper quartile of the non-zero absolute deviations from the median, rounded to
    a power of two. The centre is the median, rounded to a multiple of half the scale.
    """
    row_count, column_count = rows.shape
    if isinstance(rows, np.ndarray):
        medians = np.median(rows, axis=0)
        deviations = np.sort(np.abs(rows - medians), axis=0)
        counts = np.count_nonzero(deviations, axis=0)
        quartiles = deviations[row_count - 1 - counts // 4, np.arange(column_count)]
        multipliers = DENSE_SCALES[: 2 if column_count <= MAX_TABLE_COLUMNS else 1]
    else:
        medians, (_, columns, values) = np.zeros(column_count), sparse.find(abs(rows))
        counts = np.bincount(columns, minlength=column_count)
        quartiles = np.r_[0, values[np.lexsort((values, columns))]][counts.cumsum() - counts // 4]
        counts[np.argsort(-counts, kind="stable")[MAX_SPARSE_COLUMNS:]] = 0
        multipliers = (1.0,)
    # With under 50 rows, a fixed minimum would discard ordinary binary columns.
    is_used = counts >= min(MIN_ROWS_PER_COLUMN, np.ceil(row_count / 10))
    if raw_column_count is not None:
        is_used[raw_column_count:] = counts[raw_column_count:] > 0
    scales = 2 ** np.log2(np.maximum(quartiles, 2.0**-60)).round()
    centres = np.where(is_used, np.round(2 * medians / scales) * scales / 2, 0)
    factors = np.outer(multipliers, is_used / scales)
    return InputScaler(np.float32(centres), np.float32(factors), np.array(sparse.issparse(rows)))


def _add_rare_columns(
    scaler: InputScaler, target: Matrix, source: Matrix, raw_column_count: int | None
) -> tuple[InputScaler, Matrix]:
    """Extend `scaler` to the columns that are too rare in `target` alone, as most categories are.

    Also return the rows of `source` that vary in those columns, to query the teacher on.
    """
    convert_rows = sparse.csr_array if scaler.unit_norm else to_dense
    is_unused = scaler.factors[0] == 0
    if not is_unused.any():
        return scaler, convert_rows(target[:0].copy())
    rows = convert_rows(stack_rows([target, source]))
    pooled = _fit_scaler(rows, raw_column_count)
    is_added = is_unused & (pooled.factors[0] != 0)
    centres = np.where(is_added, pooled.centres, scaler.centres)
    factors = np.where(is_added, pooled.factors, scaler.factors)
    source = rows[target.shape[0] :]
    baseline = 0 if scaler.unit_norm else centres[is_added]
    is_rare = (source[:, is_added] != baseline).sum(1) > 0
    return InputScaler(centres, factors, scaler.unit_norm), source[np.flatnonzero(is_rare)]


def _choose_width(scaler: InputScaler, class_count: int) -> int:
    """Choose the number of hidden units from the shape of the data alone."""
    feature_count = scaler.factors.size
    # A narrow table gets more units, at the cost per step of 128 units on 200 features.
    width = 32 if scaler.unit_norm else min(max(128 * 200 // feature_count, 128), 256)
    return max(32, min(max(width, 4 * class_count), 512, MAX_HIDDEN_WEIGHTS // feature_count))


def _standardise_features(features: Matrix, pool_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Replace `features` with `(features - means) * gains` in place, and return those arrays.

    The first `pool_count` rows get a mean squared norm of at most `SQUARED_NORM`.
    """
    feature_count = features.shape[1]
    if not isinstance(features, np.ndarray):  # Sparse rows have unit norm, and must stay sparse.
        features *= SQUARED_NORM**0.5
        return np.zeros(feature_count, "f4"), np.full(feature_count, SQUARED_NORM**0.5, "f4")
    means, deviations = features[:pool_count].mean(0), features[:pool_count].std(0)
    is_constant = deviations == 0  # These vary only in the source.
    deviations[is_constant] = features[:, is_constant].std(0)
    gains = min(1, SQUARED_NORM / max(1, feature_count)) ** 0.5 / np.maximum(deviations, 1e-3)
    features -= means
    features *= gains
    return means, gains


def _match_quantiles(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Replace each value in `rows` with the same quantile of that column of `reference`."""
    ranks = rows.argsort(0, kind="stable").argsort(0) * len(reference) // max(1, len(rows))
    return np.take_along_axis(np.sort(reference, axis=0), ranks, 0)


def _make_mixtures(rows: Any, count: int, rng: np.random.Generator) -> Matrix:
    """Make `count` rows, each of which takes up to half of its cells from a second random row."""
    first, second = (rows[indices] for indices in rng.integers(rows.shape[0], size=(2, count)))
    fractions = rng.random(count, np.float32) / 2
    if isinstance(rows, np.ndarray):
        return np.where(rng.random(first.shape, np.float32) < fractions[:, None], second, first)
    for matrix, keep_probabilities in (first, 1 - fractions), (second, fractions):
        matrix.data *= rng.random(matrix.nnz) < keep_probabilities.repeat(np.diff(matrix.indptr))
    return first + second


class _Network:
    """The student's weights and Adam's state, as flat arrays. `arrays` are views of the weights."""

    def __init__(self, feature_count: int, width: int, class_count: int, rng: np.random.Generator):
        shapes = [(feature_count, width), (width,), (width, class_count), (class_count,)]
        *splits, size = np.cumsum([np.prod(shape) for shape in shapes])
        self.weights, self.gradient, self.mean, self.square = np.zeros((4, size), np.float32)
        self.arrays, self.gradients = (
            list(map(np.reshape, np.split(flat, splits), shapes, strict=True))
            for flat in (self.weights, self.gradient)
        )
        # Small first-layer weights add little noise in the directions that no query covers.
        for array, deviation in (self.arrays[0], 0.1), (self.arrays[2], 1.0):
            array[:] = rng.normal(0, deviation / max(1, len(array)) ** 0.5, array.shape)
        self.step_count = 0

    def forward(self, features: Matrix) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(features @ self.arrays[0] + self.arrays[1], 0)
        return hidden, hidden @ self.arrays[2] + self.arrays[3]

    def take_step(self, features: Matrix, teacher_logits: np.ndarray, learning_rate: float) -> None:
        """Descend the cross-entropy at temperature 1 plus T^2 times that at T = `TEMPERATURE`."""
        hidden, logits = self.forward(features)
        errors = np.zeros_like(logits)
        for temperature in 1.0, TEMPERATURE:
            targets = compute_softmax(teacher_logits / temperature)
            errors += (compute_softmax(logits / temperature) - targets) * temperature
        hidden_errors = errors @ self.arrays[2].T * (hidden > 0)
        layers = (features, hidden_errors), (hidden, errors)
        for index, (inputs, output_errors) in enumerate(layers):
            self.gradients[2 * index][:] = inputs.T @ output_errors
            self.gradients[2 * index + 1][:] = output_errors.sum(0)
        # Adam with betas of 0.9 and 0.99, in place. `mean` and `square` omit the factor 1 - beta.
        self.step_count += 1
        update = self.gradient
        update += 1e-12  # Keeps the moments of a zero gradient from decaying to subnormal numbers.
        self.mean *= 0.9
        self.mean += update
        self.square *= 0.99
        self.square += np.square(update, out=update)
        np.sqrt(self.square, out=update)
        update += 1e-5
        np.divide(self.mean, update, out=update)
        update *= learning_rate * (1 - 0.99**self.step_count) ** 0.5 / (1 - 0.9**self.step_count)
        self.weights -= update


def _train_network(
    network: _Network,
    features: Matrix,
    logits: np.ndarray,
    target_count: int,
    is_table: bool,
    rng: np.random.Generator,
) -> None:
    """Fit `network` to the teacher's `logits`. The first `target_count` rows are the target's.

    In the second half of training, a target row whose predicted class differs from the teacher's
    is oversampled, and the teacher's margin on it is increased.
    """
    teacher_classes = logits[:target_count].argmax(1)
    round_count, peak_rate = MIN_ROUNDS, WIDE_LEARNING_RATE
    if is_table:  # Its steps are cheap, and its teacher's decision boundary is more irregular.
        round_count = min(max(MIN_ROUNDS, target_count // ROUND_STEPS), MAX_ROUNDS)
        peak_rate = TABLE_LEARNING_RATE
    misclassified = np.arange(0)
    for round_index in range(round_count):
        if round_index >= round_count // 2:
            predictions = network.forward(features[:target_count])[1].argmax(1)
            misclassified = np.flatnonzero(predictions != teacher_classes)
            logits[misclassified, teacher_classes[misclassified]] += LOGIT_INCREMENT
        groups = np.arange(len(logits)), np.arange(target_count), misclassified
        samples = [
            rng.choice(group, (ROUND_STEPS, min(len(group), size)))
            for group, size in zip(groups, BATCH_GROUP_SIZES, strict=True)
        ]
        # A linear warm-up over three rounds, and a linear decay.
        rate = peak_rate * min((round_index + 1) / 3, 1 - round_index / round_count)
        for batch in np.hstack(samples):
            network.take_step(features[batch], logits[batch], rate)
