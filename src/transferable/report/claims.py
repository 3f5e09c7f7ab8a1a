"""The papers' main claims, each with the rule that decides it from our measurements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from transferable.report import claim_tests as tests
from transferable.report.analysis_results import RAW
from transferable.report.published import MEAN, PAPER_TABLES, PaperTable, get_published_mean
from transferable.report.rendering.elements import Row, Table
from transferable.report.results import Benchmark

CAPTION = (
    "A claim is tested on the benchmark closest to the paper's that has current results, by paired "
    "95% intervals over tasks and seeds. It is supported if every interval lies above zero, and "
    "not supported if one lies below zero, or for a gain in accuracy below "
    f"{tests.NEGLIGIBLE_GAIN} points. Otherwise, or with fewer than {tests.MIN_SEED_COUNT} seeds, "
    "it is inconclusive. Claims on lambda, conditioning and the A-distance are also tested on each "
    "task, over seeds and rows. An inconclusive one is then supported if most tasks support it and "
    "none rejects it, and not supported if most reject it. "
    "The evidence is the weakest comparison. Most baselines run here on cached "
    "features, where the papers trained a backbone, so a verdict is about this reproduction and "
    "does not by itself confirm or refute a paper."
)


@dataclass(frozen=True)
class Claim:
    text: str
    rule: str
    benchmarks: tuple[str, ...]  # In order of preference.
    test: Callable[[Benchmark], tests.ClaimResult]

    def evaluate_on(self, benchmarks: dict[str, Benchmark]) -> tuple[str, str]:
        """Return the outcome and the evidence from the first benchmark with current results."""
        reasons = []
        for name in filter(benchmarks.__contains__, self.benchmarks):
            try:
                if not benchmarks[name].plan.on:
                    raise tests.MissingResultError("not yet run")
                result = self.test(benchmarks[name])
            except tests.MissingResultError as reason:
                reasons.append(f"{name}: {reason}")
            else:
                return result.outcome, f"{name}: {result.evidence}"
        return "not tested", "; ".join(reasons) or f"{self.benchmarks[0]} is not in params.yaml"


def build_claim_tables(published: Path, benchmarks: dict[str, Benchmark]) -> list[Table]:
    headings = "Claim", "Verdict", "Evidence", "Supported if"
    tables = []
    papers = {"TAT": _build_tat_claims(published), "ACDA": _build_acda_claims(published)}
    for paper, claims in papers.items():
        rows = [Row({}, (c.text, *c.evaluate_on(benchmarks), c.rule)) for c in claims]
        name, title = f"claims-{paper.lower()}", f"Claims of the {paper} paper"
        tables.append(Table(name, title, headings, [], rows))
    return tables


def _bind_methods(method: str, *baselines: str) -> Callable[[Benchmark], tests.ClaimResult]:
    """Return the test that `method` is more accurate than each of `baselines`."""
    return partial(tests.check_beats, method=method, baselines=baselines)


def _build_tat_claims(published: Path) -> Iterator[Claim]:
    # Claims about features require baselines that train the backbone, as in the paper.
    office31, trained = ("office31",), ("office31_adversarial",)
    yield Claim(
        "DANN and MCD lower the A-distance",
        "theirs is below that of raw and source_only features",
        trained,
        partial(tests.check_distance_is_lower, methods=tests.ADAPTED, baselines=tests.CONTROLS),
    )
    yield Claim(
        "Adversarial feature adaptation worsens adaptability",
        "DANN's lambda exceeds that of raw and source_only features (our MCD does not align)",
        trained,
        tests.check_adaptability_worsens,
    )
    yield Claim(
        "DANN's weights are worse conditioned",
        "its singular values vary more, relative to their mean, than those of source_only",
        trained,
        tests.check_spectrum_widens,
    )
    for subject, benchmarks in ("Office-31", office31), ("the rotated moons", ("moons",)):
        test = _bind_methods("tat", "source_only")
        yield Claim(f"TAT helps on {subject}", "it beats source_only", benchmarks, test)
    for unit, method in ("batch", "tat_literal"), ("example", "tat_literal_per_example"):
        yield Claim(
            f"TAT's equations help as printed, with the gradient of each {unit}'s loss",
            "it beats the same network without examples",
            office31,
            _bind_methods(method, "tat_literal_no_examples"),
        )
    yield Claim(
        "The generated examples cause a gain",
        "without the entropy term, TAT beats source_only and itself without examples",
        office31,
        _bind_methods("tat_no_entropy", "tat_no_examples", "source_only"),
    )
    yield Claim(
        "The classifier's and the discriminator's steps both help",
        "TAT beats both ablations",
        office31,
        _bind_methods("tat", "tat_no_classifier_step", "tat_no_discriminator_step"),
    )
    yield Claim(
        "TAT's examples have the smallest A-distance",
        "it is below that of the raw features, DANN and MCD",
        trained,
        partial(tests.check_distance_is_lower, methods=["tat"], baselines=[RAW, *tests.ADAPTED]),
    )
    yield from _build_accuracy_claims(published, "tat")


def _build_acda_claims(published: Path) -> Iterator[Claim]:
    closest = {table.analysis: table.benchmarks for table in PAPER_TABLES}
    yield from _build_accuracy_claims(published, "acda")
    for text, method, baseline in (
        ("ACDA helps as printed", "acda_literal", "source_only"),
        ("ACDA's network adds to the alignment alone", "acda", "artl_same_graph"),
    ):
        test = _bind_methods(method, baseline)
        yield Claim(text, f"{method} beats {baseline}", ("office31",), test)
    yield Claim(
        "Each of T, C and DA helps",
        "leaving out any one lowers the mean accuracy",
        closest["acda_ablation"],
        tests.check_parts_help,
    )
    yield Claim(
        "T helps most, then DA, then C",
        "leaving each out costs accuracy in that order",
        closest["acda_ablation"],
        tests.check_parts_are_ordered,
    )
    yield Claim(
        f"The best confidence threshold is {tests.ACDA_THRESHOLD}",
        "its mean accuracy is above that of every other threshold",
        closest["acda_thresholds"],
        tests.check_threshold_is_best,
    )
    yield Claim(
        "Nearest neighbours share a class",
        f"they do for at least {tests.MIN_NEIGHBOUR_ACCURACY:.0f}% of the rows of every domain",
        closest["neighbours"],
        tests.check_neighbours_agree,
    )


def _build_accuracy_claims(published: Path, method: str) -> Iterator[Claim]:
    """Yield, for each table of its paper, that `method` is best and reaches the published mean."""
    for table in PAPER_TABLES:
        if table.paper == method.upper() and not table.analysis and not table.extra_methods:
            rows = table.read_rows(published)
            for label in rows:
                if table.match_results(label)[0][1] == method:
                    yield from _build_row_claims(table, rows, label)


def _build_row_claims(table: PaperTable, rows: dict[str, Row], label: str) -> Iterator[Claim]:
    pairs = table.match_results(label)
    method, benchmarks = pairs[0][1], tuple(benchmark for benchmark, _ in pairs)
    mean, tasks = get_published_mean(rows[label]), set(rows[label].cells) - {MEAN}
    baselines: dict[str, list[str]] = {name: [] for name in benchmarks}
    for other, row in rows.items():
        for name, baseline in table.match_results(other):
            if name in baselines and baseline != method and get_published_mean(row) < mean:
                baselines[name].append(baseline)
    yield Claim(
        f"{label} beats the other methods on {table.subject}",
        f"on the same features and labels it beats each that {table.citation} ranks lower",
        tuple(name for name in benchmarks if baselines[name]),
        lambda benchmark: tests.check_beats(benchmark, method, baselines[benchmark.name]),
    )
    yield Claim(
        f"{label} reaches {mean} on {table.subject}",
        f"our mean is at most {tests.REPRODUCTION_TOLERANCE:.0f} point lower",
        benchmarks,
        partial(tests.check_reaches, method=method, mean=mean, tasks=tasks),
    )
