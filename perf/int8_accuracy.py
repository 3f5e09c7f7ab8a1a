"""Accuracy on int8 features against float32 ones, for each backbone that `auto` runs in int8."""

from itertools import permutations
from statistics import fmean

import numpy as np
from common import read_raw_domains, record_rows

import transferable
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.text.extraction import DEFAULT_TEXT_BACKBONE, TextBackbone, embed_texts
from transferable.runtime.compute.precision import INT8_VALIDATED_BACKBONES
from transferable.runtime.parallel.jobs import run_jobs

METHODS = "source_only", "mda", "auto"


def extract_domain(domain, backbone: str, precision: str) -> np.ndarray:
    if domain.images:
        return extract_features(domain.images, Backbone(backbone, precision=precision)).rows
    return embed_texts(domain.texts, TextBackbone(backbone, precision)).rows


def compute_accuracy(job: tuple) -> float:
    method, X, y, target, true_labels = job
    model = transferable.create(method, random_state=0).fit(X, y, X_target=target)
    return 100 * model.score(target, true_labels)


def measure_backbone(backbone: str, dataset: str) -> list[dict]:
    domains, rows = read_raw_domains(dataset).values(), []
    for precision in "float32", "int8":
        data = [(extract_domain(domain, backbone, precision), domain.labels) for domain in domains]
        row = {"Backbone": backbone, "Data": dataset, "Precision": precision}
        for method in METHODS:
            jobs = [(method, *a, *b) for a, b in permutations(data, 2)]
            row[f"{method} accuracy (%)"] = fmean(run_jobs(compute_accuracy, jobs, method))
        rows.append(row)
    return rows


if __name__ == "__main__":
    datasets = {
        backbone: "sentences" if backbone == DEFAULT_TEXT_BACKBONE else "office31"
        for backbone in sorted(INT8_VALIDATED_BACKBONES, reverse=True)
    }
    record_rows(
        "int8_accuracy", [row for case in datasets.items() for row in measure_backbone(*case)]
    )
