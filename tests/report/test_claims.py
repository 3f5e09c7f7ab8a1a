import pytest
from report.factories import OFFICE31, PUBLISHED, build_analysis, build_benchmark, build_score

from transferable.report.claims import build_claim_tables

SUPPORTED, REJECTED, INCONCLUSIVE, UNTESTED = (
    "supported",
    "not supported",
    "inconclusive",
    "not tested",
)
BASELINES = ("source_only", "dan", "dann", "adda", "vada", "gta", "mcd", "cdan")


def get_outcomes(*benchmarks):
    tables = build_claim_tables(PUBLISHED, {benchmark.name: benchmark for benchmark in benchmarks})
    return {row.labels[0]: row.labels[1] for table in tables for row in table.rows}


def test_claims_without_results_are_not_tested():
    assert set(get_outcomes().values()) == {UNTESTED}


@pytest.mark.parametrize(
    ("tat", "helps", "reaches"),
    [
        (build_score(88, OFFICE31), SUPPORTED, SUPPORTED),
        (build_score(87.4, OFFICE31), SUPPORTED, INCONCLUSIVE),
        (build_score(83, OFFICE31), REJECTED, REJECTED),
        (build_score([99, 80, 80, 85, 84, 83], OFFICE31), INCONCLUSIVE, REJECTED),
        (build_score(90, OFFICE31, seed_offsets=[0]), INCONCLUSIVE, INCONCLUSIVE),
        (build_score(90, OFFICE31, seed_offsets=[-8, 0, 8]), INCONCLUSIVE, INCONCLUSIVE),
        (build_score(90, OFFICE31, fingerprint="outdated"), UNTESTED, UNTESTED),
    ],
)
def test_gain_and_reproduction_claims_follow_their_intervals(tat, helps, reaches):
    scores = {"tat": tat, "source_only": build_score(83, OFFICE31)}
    outcomes = get_outcomes(build_benchmark("office31", OFFICE31, scores))
    assert outcomes["TAT helps on Office-31"] == helps
    assert outcomes["TAT reaches 88.4 on Office-31"] == reaches


def test_reproduction_claim_is_not_tested_on_other_tasks():
    outcomes = get_outcomes(build_benchmark("office31", ["D-W"], {"tat": build_score(99, ["D-W"])}))
    assert outcomes["TAT reaches 88.4 on Office-31"] == UNTESTED


@pytest.mark.parametrize(
    ("baselines", "expected"),
    [
        (dict.fromkeys(BASELINES, 85), SUPPORTED),
        (dict.fromkeys(BASELINES, 85) | {"cdan": [88, 86, 85, 88, 86, 88]}, INCONCLUSIVE),
        ({"dann": 85}, UNTESTED),
        ({"dann": 88}, REJECTED),
    ],
)
def test_ranking_claim_requires_a_significant_gain_over_every_baseline(baselines, expected):
    scores = {
        method: build_score(value, OFFICE31) for method, value in (baselines | {"tat": 87}).items()
    }
    outcomes = get_outcomes(build_benchmark("office31", OFFICE31, scores))
    assert outcomes["TAT beats the other methods on Office-31"] == expected


@pytest.mark.parametrize(
    ("by_seed", "expected"),
    [
        ([1.5, 1.52, 1.48], SUPPORTED),
        ([1.9, 1, 1.1], INCONCLUSIVE),
        ([1.5], INCONCLUSIVE),
        ([1, 1, 1], REJECTED),
    ],
)
def test_claims_on_distance_and_adaptability_follow_the_analyses(by_seed, expected):
    adaptability, distances = [], []
    for mcd in by_seed:
        values = {"raw": [0.5, 0.1], "source_only": [1, 0.1], "dann": [1.5, 0.1], "mcd": [mcd, 0.1]}
        errors = {name: {"lambda": x} for name, x in (values | {"dann": [mcd, 0.1]}).items()}
        spectra = {"source_only": [1.2, 0.8], "dann": [mcd, 2 - mcd]}
        adaptability.append({"A-W": {"errors": errors, "spectra": spectra}})
        distances.append({"A-W": values | {"raw": [2, 0.1], "tat": [1, 0.1]}})
    analyses = {
        "adaptability": build_analysis(*adaptability),
        "a_distance": build_analysis(*distances),
    }
    outcomes = get_outcomes(build_benchmark("office31_adversarial", OFFICE31, {}, analyses))
    assert outcomes["Adversarial feature adaptation worsens adaptability"] == expected
    assert outcomes["DANN's weights are worse conditioned"] == expected
    assert outcomes["TAT's examples have the smallest A-distance"] == expected
    # That of source_only is lower still.
    assert outcomes["DANN and MCD lower the A-distance"] == (
        REJECTED if len(by_seed) == 3 else INCONCLUSIVE
    )


def test_acda_claims_follow_the_ablation_threshold_and_neighbour_analyses():
    ablation = {"A-W": {"ACDA": 90, "ACDA-C": 89, "ACDA-DA": 85, "ACDA-T": 88}}
    thresholds = {"A-W": {"thresholds": {"0.9": {"accuracy": 97}, "0.9999": {"accuracy": 96}}}}
    analyses = {
        "acda_thresholds": build_analysis(*[thresholds] * 3),
        "neighbours": build_analysis({"A": {"1": 95}}),
    }
    outcomes = get_outcomes(
        build_benchmark("office31", [], {}, {"acda_ablation": build_analysis(*[ablation] * 3)}),
        build_benchmark("office_caltech", [], {}, analyses),
    )
    assert outcomes["Each of T, C and DA helps"] == SUPPORTED
    assert outcomes["T helps most, then DA, then C"] == REJECTED
    assert outcomes["The best confidence threshold is 0.9999"] == REJECTED
    assert outcomes["Nearest neighbours share a class"] == SUPPORTED


@pytest.mark.parametrize(
    ("increases", "expected"),
    [
        ([0.02, 0.02, 0.02, 0.02, 0.02, 0.9], SUPPORTED),
        ([0, 0, 0, 0, 0, 0.9], REJECTED),
        ([0.02, 0.02, 0.02, 0.02, -0.02, 0.9], INCONCLUSIVE),
    ],
)
def test_single_tasks_decide_a_claim_whose_interval_over_tasks_is_wide(increases, expected):
    def build_task(value):
        values = {"raw": 0.1, "source_only": 0.1, "dann": value}
        return {"errors": {name: {"lambda": [x, 0.001]} for name, x in values.items()}}

    seeds = [
        {task: build_task(0.1 + x + noise) for task, x in zip(OFFICE31, increases, strict=True)}
        for noise in (-0.001, 0, 0.001)
    ]
    analyses = {"adaptability": build_analysis(*seeds)}
    outcomes = get_outcomes(build_benchmark("office31_adversarial", OFFICE31, {}, analyses))
    assert outcomes["Adversarial feature adaptation worsens adaptability"] == expected
