"""Gates, which give rows to the classes that have no source rows: named ones, and `UNKNOWN`."""

from dataclasses import dataclass

import numpy as np

from transferable.domains import UNKNOWN, Matrix
from transferable.methods.auto import Auto
from transferable.model.class_extension import map_classes
from transferable.model.predictor import Predictor
from transferable.solvers.novelty import fit_unknown_gate, select_ungated_rows


@dataclass(frozen=True)
class Gate:
    """Outputs with a column for each class, which are 0 for the classes of the source."""

    predictor: Predictor
    calibrated: Predictor


def fit_gates(
    source: Matrix,
    labels: np.ndarray,
    target: Matrix,
    classes: list[str],
    name_rows: tuple[np.ndarray, np.ndarray] | None,
    open_set: bool,
) -> tuple[list[Gate], Matrix]:
    """Return the gates in order of priority, and the rows of `target` that none of them claims.

    `labels` are indices in `classes`. `name_rows` are the embeddings and labels of class names.
    """
    gates = []
    if name_rows:
        model = Auto(without=("novelty",)).fit(*name_rows, X_target=target)
        source_classes = {classes[index] for index in np.unique(labels)}
        names = [None if name in source_classes else name for name in model.classes_]
        predictors = model.predictor_, model.calibrated_predictor_
        gates.append(Gate(*(map_classes(predictor, names, classes) for predictor in predictors)))
        target = select_ungated_rows(gates[-1].predictor, target)
    if open_set:
        gate = map_classes(fit_unknown_gate(source, labels, target), [UNKNOWN], classes)
        gates.append(Gate(gate, gate))
        target = select_ungated_rows(gate, target)
    return gates, target
