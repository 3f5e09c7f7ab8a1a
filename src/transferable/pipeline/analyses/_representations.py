"""The fit that `a_distance` and `adaptability` share for each task, method and seed."""

from importlib import import_module
from typing import Any

import numpy as np

from transferable.measures.cross_validation import make_holdout_mask
from transferable.methods.registry import PACKAGE, method_names
from transferable.model.loaders import BatchLoader
from transferable.pipeline.analyses._jobs import IMAGE_RECIPE, Job
from transferable.runtime.stage_cache import Arrays, get_or_compute

# A representation memorises its training labels, so one source row in this many is held out.
HOLDOUT_STRIDE = 4


def fit_without_holdout(job: Job) -> Any:
    """Fit the method `job.case` to the target, and to the source rows that are not held out."""
    is_training = ~make_holdout_mask(job.source_labels, HOLDOUT_STRIDE)
    model = job.create_estimator(job.case)
    return model.fit(job.source[is_training], job.source_labels[is_training], X_target=job.target)


def learn_representation(job: Job) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the representations of both domains, and any adapted weights, of that fit."""

    def fit_transform() -> Arrays:
        model = fit_without_holdout(job)
        arrays = {"source": model.transform(job.source), "target": model.transform(job.target)}
        if hasattr(model, "get_adapted_weights"):
            arrays["weights"] = model.get_adapted_weights()
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    entry = job.plan.methods[job.case]
    # A setting may name another method, which the estimator then creates.
    names = [
        name for name in method_names() if name in (entry["method"], *entry["settings"].values())
    ]
    modules = [__name__, *(f"{PACKAGE}.{name}" for name in names)]
    inputs = [entry, job.plan.seed, job.source, job.source_labels, job.target]
    if isinstance(job.source, BatchLoader):
        modules.append(IMAGE_RECIPE)
        inputs.append(import_module(IMAGE_RECIPE).describe_weights(job.source))
    arrays = get_or_compute(modules, inputs, fit_transform)
    return arrays["source"], arrays["target"], arrays.get("weights")
