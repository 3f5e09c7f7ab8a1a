"""A test of whether a target that is mostly predicted as one class resembles that class."""

import numpy as np
import torch
from torch.nn.functional import one_hot

from transferable.model.layers import Rescale
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.semi_supervised.sampling import DomainSample
from transferable.solvers.feature_space import RIDGE_PENALTY, compute_rms_deviation
from transferable.solvers.ridge import Ridge


@use_deterministic_cuda()
def is_like_top_class(sample: DomainSample, probabilities: np.ndarray) -> bool:
    """Return whether the target resembles the class that `probabilities` predict most often.

    A ridge classifier fitted to the source scores every row. The mean score of the rows predicted
    as that class, and the RMS deviation of all target scores, must both be closer to those of the
    source class than to those of the whole source.
    """
    predicted = probabilities.argmax(1)
    top_class = int(np.bincount(predicted).argmax())
    space = sample.pooled.apply_layers(Rescale(sample.pooled.source.mean(0)))
    in_class = space.labels == top_class
    is_top = torch.as_tensor(predicted[sample.target_indices] == top_class, device=in_class.device)
    if not (in_class.any() and is_top.any()):
        return False
    ridge = Ridge(space.source, torch.ones_like(in_class).float(), RIDGE_PENALTY)
    y = one_hot(space.labels).float()
    source, target = ridge.predict_leave_one_out(y), ridge.fit(y)(space.target)
    class_offset = source[in_class].mean(0) - source.mean(0)
    target_offset = target[is_top].mean(0) - source.mean(0)
    is_near = float(target_offset @ class_offset) > float(class_offset @ class_offset) / 2
    max_deviation = (compute_rms_deviation(source[in_class]) + compute_rms_deviation(source)) / 2
    return is_near and compute_rms_deviation(target) < max_deviation
