"""The test of whether a target has classes that the source lacks. See docs/open-set.md.

Otsu's threshold splits any scores, and a large shift alone can lower those of whole classes. A
logistic regression, fitted on development tasks with and without unknown classes, tells them apart.
"""

from torch.nn.functional import normalize

from transferable.model.estimator import Problem
from transferable.model.layers import Layer
from transferable.model.loaders import apply_layers_in_blocks
from transferable.solvers import novelty
from transferable.solvers.clustering import sum_by_class
from transferable.utils.sampling import sample_indices

INTERCEPT, LOW_SCORE_WEIGHT, CONFIDENCE_GAP_WEIGHT, CENTROID_WEIGHT = 0.28, 11.0, 7.95, -7.68
MAX_ROWS = 4096


def estimate_unknown_fraction(
    problem: Problem,
    detector: novelty.NoveltyDetector,
    classifier: list[Layer],
    baseline: list[Layer],
) -> float:
    """Return the fraction of the target that `detector` rejects, or 0 if those rows seem known.

    `classifier` is the adapted model, and `baseline` the one that was fitted to the source alone.
    """
    if problem.target.shape[0] < novelty.MIN_TARGET_ROWS or not detector.rejects_clusters:
        return 0.0
    target = problem.target[sample_indices(problem.target.shape[0], MAX_ROWS, 0)]
    rows, adapted, unadapted = (
        apply_layers_in_blocks(target, layers, problem.device)
        for layers in (detector.embedding, classifier, baseline)
    )
    scores, confidence = (rows @ detector.prototypes.T).amax(1), unadapted.amax(1)
    is_known = scores >= detector.threshold
    if is_known.all() or not is_known.any():
        return 0.0
    is_low = scores < novelty.UNKNOWN_SCORE_RATIO * scores[is_known].mean()
    # Rows of a shifted class are still near the centroid of their predicted class in the target.
    weighted_rows = rows * scores.clamp(min=0)[:, None]
    centroids = normalize(sum_by_class(weighted_rows, adapted.argmax(1), problem.classes))
    cosines = (rows @ centroids.T).amax(1)
    logit = (
        INTERCEPT
        + LOW_SCORE_WEIGHT * is_low.float().mean()
        + CONFIDENCE_GAP_WEIGHT * (confidence[is_known].mean() - confidence[~is_known].mean())
        + CENTROID_WEIGHT * cosines[~is_known].mean() / cosines[is_known].mean()
    )
    return float((~is_known).float().mean()) if logit > 0 else 0.0
