"""Class probabilities of identified rows, and their CSV files."""

import csv
import io
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from transferable.adapting.decision import DecisionRule
from transferable.utils.csv_writer import escape_csv_formula, format_csv

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Predictions:
    """Class probabilities for rows of data, in input order.

    Attributes
    ----------
    ids : list of str
        The id of each row.
    classes : list of str
        The class names, sorted.
    probabilities : ndarray of shape (n_rows, n_classes)
        The probability of each of `classes` for each row.
    notes : list of str
        The assumptions that `predict` made in reading the input.
    warnings : list of str
        The text of each `UnlikeTargetWarning` that `predict` issued.
    rule : DecisionRule
        The class weights and the confidence threshold.
    """

    ids: list[str]
    classes: list[str]
    probabilities: np.ndarray
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rule: DecisionRule = field(default_factory=DecisionRule)

    @property
    def label_indices(self) -> np.ndarray:
        """The index in `classes` of each row's label."""
        return (self.probabilities * self.rule.get_weights(self.classes)).argmax(axis=1)

    @property
    def labels(self) -> list[str]:
        """The class of each row with the largest product of probability and class weight."""
        return [self.classes[index] for index in self.label_indices]

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each row's label. Models of formats 1 and 2 are not calibrated."""
        return self.probabilities[np.arange(len(self.ids)), self.label_indices]

    @property
    def accepted(self) -> np.ndarray | None:
        """A mask of the rows that reach the threshold of `min_accuracy`. None without one."""
        if self.rule.min_accuracy is None:
            return None
        return self.confidence >= self.rule.min_confidence

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame of ``id``, ``label``, ``confidence`` and any ``accepted``."""
        import pandas as pd

        frame = pd.DataFrame({"id": self.ids, "label": self.labels, "confidence": self.confidence})
        return frame if self.accepted is None else frame.assign(accepted=self.accepted)

    def with_labels(self, labels: dict[int, str]) -> Predictions:
        """Return a copy in which each row index in `labels` has probability 1 for its label."""
        probabilities, classes = self.probabilities.copy(), np.array(self.classes, object)
        for row, label in labels.items():
            probabilities[row] = classes == label
        return replace(self, probabilities=probabilities)

    def to_csv(self) -> str:
        """Return the content of predictions.csv."""
        confidence = [f"{value:.4f}" for value in self.confidence.tolist()]
        columns = {"id": self.ids, "label": self.labels, "confidence": confidence}
        if (accepted := self.accepted) is not None:
            columns["accepted"] = np.where(accepted, "true", "false").tolist()
        return format_csv(chain([tuple(columns)], zip(*columns.values(), strict=True)))

    def to_probabilities_csv(self) -> str:
        """Return the content of probabilities.csv, with enough digits for an exact round trip."""
        rows = ([id, *row.tolist()] for id, row in zip(self.ids, self.probabilities, strict=True))
        return format_csv(chain([["id", *self.classes]], rows))

    @classmethod
    def from_probabilities_csv(cls, text: str, classes: list[str]) -> Predictions:
        """Parse the `text` that `to_probabilities_csv` returned for `classes`."""
        _, *rows = csv.reader(io.StringIO(text, newline=""))
        ids = [id[1:] if id and escape_csv_formula(id[1:]) == id else id for id, *_ in rows]
        return cls(ids, classes, np.array([row[1:] for row in rows], np.float64))
