"""t-SNE of the raw and the learned features, and ACDA's confident rows (ACDA figure 6)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from sklearn.manifold import TSNE

from transferable.domains import stack_rows, to_dense
from transferable.measures.cross_validation import sample_domain_pair
from transferable.pipeline.analyses._jobs import RAW, Job, run_cases
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings

ROUND_FRACTIONS = (0.1, 0.3, 1.0)  # Lengths of ACDA's first round, as fractions of `steps`.


class Settings(AnalysisSettings):
    repeated = False

    tasks: list[str] | None = ["W-A"]  # noqa: RUF012
    methods: list[str] = ["dan", "jan", "gsm", "meda", "acda"]  # noqa: RUF012
    rows: Annotated[int, Field(ge=5, le=5_000)] = 400  # The sample size per domain.


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks, metrics = {}, {}
    for task, cases in run_cases(plan, _embed_rows, [RAW, *plan.methods]).items():
        layouts = {name: case.pop("layout") for name, case in cases.items()}
        extras = {key: value for case in cases.values() for key, value in case.items()}
        tasks[task] = {"layouts": layouts, "confident": {}} | extras
        for steps, rows in tasks[task]["confident"].items():
            metrics[f"{task}.confident_after_{steps}"] = rows.mean()
    return {"tasks": {}, "metrics": metrics, "details": tasks}


def _embed_rows(job: Job) -> dict[str, Any]:
    source, target = sample_domain_pair(job.source, job.target, job.plan.settings["rows"])
    rows = to_dense(stack_rows([job.source[source], job.target[target]]))
    if job.case == RAW:
        labels = np.concatenate([job.source_labels[source], job.target_labels[target]])
        return {"layout": _compute_tsne(rows), "labels": labels, "source_rows": len(source)}
    model = job.fit(job.case)
    result: dict[str, Any] = {"layout": _compute_tsne(to_dense(model.transform(rows)))}
    if hasattr(model, "first_round_"):
        result["confident"] = {}
        for steps in sorted({max(1, round(part * model.steps)) for part in ROUND_FRACTIONS}):
            overrides = {"steps": steps, "transfer": False, "alignment": False}
            early_model = model if steps == model.steps else job.fit(job.case, **overrides)
            result["confident"][steps] = early_model.first_round_[target].max(1) >= model.threshold
    return result


def _compute_tsne(rows: np.ndarray) -> np.ndarray:
    init = "pca" if rows.shape[1] > 1 and np.ptp(rows, axis=0).any() else "random"
    tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), init=init, max_iter=500, random_state=0)
    return tsne.fit_transform(rows)
