"""SPL: selective pseudo-labelling."""

import torch

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Logarithm, Project, Softmax, UnitRows
from transferable.model.predictor import Predictor
from transferable.settings import Count
from transferable.solvers import selective_labelling
from transferable.solvers.closed_form import ClosedForm, standardise_mixed_units
from transferable.solvers.clustering import compute_class_directions
from transferable.solvers.subspaces import compute_principal_directions


class SPL(ClosedForm):
    """Selective pseudo-labelling with structured prediction.

    After PCA, each round fits a supervised locality preserving projection P on the source and the
    selected target rows::

        maximise tr(P' X' D X P) / tr(P' (X' L X + I) P)

    D and L are the degree matrix and the Laplacian of the graph that links rows with equal labels.
    The target is then labelled by the nearest source class mean or target cluster, and a linearly
    increasing fraction of each class is selected by confidence.

    Parameters
    ----------
    components : int, default=512
        Number of principal components.
    dimensions : int, default=128
        Dimension of the projection.
    rounds : int, default=11
        Number of projections. The first is fitted on the source only.

    References
    ----------
    Wang, Breckon, "Unsupervised domain adaptation via structured prediction based selective pseudo-
    labeling", AAAI 2020.

    Examples
    --------
    >>> from transferable import SPL
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> SPL().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "SPL"

    components: Count = 512
    dimensions: Count = 128
    rounds: Count = 11

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        domains, class_count = self.load_dense_domains(problem, [UnitRows()]), problem.classes
        pca = Project(compute_principal_directions(torch.cat(domains), self.components))
        source, target = (UnitRows()(pca(rows)) for rows in domains)
        mean = (source.sum(0) + target.sum(0)) / problem.row_count
        rows, labels = source, problem.labels
        for round_number in range(1, self.rounds + 1):
            matrix = selective_labelling.fit_projection(rows, labels, class_count, self.dimensions)
            projection = Project(matrix, -mean @ matrix)
            source_codes, target_codes = (UnitRows()(projection(X)) for X in (source, target))
            class_means = compute_class_directions(source_codes, problem.labels, class_count)
            classifier = selective_labelling.fit_centroid_classifier(class_means, target_codes)
            confidence, pseudo_labels = classifier(target_codes).max(1)
            fraction = min(1, round_number / max(1, self.rounds - 1))
            mask = selective_labelling.select_confident_rows(confidence, pseudo_labels, fraction)
            rows = torch.cat([source, target[mask]])
            labels = torch.cat([problem.labels, pseudo_labels[mask]])
        encoder: list[Layer] = [UnitRows(), pca, UnitRows(), projection, UnitRows()]
        # Distances are between 0 and 2, so the classifier's own probabilities are nearly uniform.
        return Predictor(encoder, [classifier, Logarithm(), Softmax(10.0)], problem.device)
