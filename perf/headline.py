"""The README's speed table: the range of each benchmark's ratio."""

from common import PERF_RESULTS_DIRECTORY

from transferable.utils.atomic_io import read_json, write_json


def format_ratio_range(name: str, **prefixes) -> str:
    """Format the range of ratios in the rows of `name` whose columns start with `prefixes`."""
    rows = read_json(PERF_RESULTS_DIRECTORY / f"{name}.json")["rows"]
    ratios = sorted(
        row["Ratio"]
        for row in rows
        if all(str(row[column]).startswith(prefix) for column, prefix in prefixes.items())
    )
    return " to ".join(dict.fromkeys(f"{ratio:.1f}" for ratio in ratios[:1] + ratios[-1:]))


def format_hardware_ratios(name: str, **prefixes) -> list[str]:
    """Format the ratios of `name` in the default precision of each kind of hardware."""
    on_avx2 = "int8" if name == "extraction" else "float32"
    defaults = {"bfloat16 CPU": "bfloat16", "AVX2 CPU": on_avx2, "GPU": "bfloat16"}
    return [
        format_ratio_range(name, Hardware=kind, Precision=precision, **prefixes)
        for kind, precision in defaults.items()
    ]


PEERS = "the faster of timm and ONNX Runtime"
rows = [
    ("ResNet-50 extraction", PEERS, *format_hardware_ratios("extraction", Work="ResNet")),
    ("ConvNeXt-T extraction", "the same", *format_hardware_ratios("extraction", Work="ConvNeXt")),
    ("Text extraction", "sentence-transformers", *format_hardware_ratios("extraction", Work="e5")),
    ("A TAT step, K = 3", "plain autograd", *format_hardware_ratios("tat_step", K="3")),
    ("A TAT step, K = 10", "plain autograd", *format_hardware_ratios("tat_step", K="10")),
    ("A fit of DANN, CDAN, DAN or Deep CORAL", "skada", *format_hardware_ratios("baseline_fits")),
    (
        "The alignment of MEDA and ACDA",
        "ten dense float64 solves",
        format_ratio_range("alignment"),
        "",
        "",
    ),
]
gpu_rows = [row for row in read_json(PERF_RESULTS_DIRECTORY / "gpu.json")["rows"] if row["Ratio"]]
rows += [(row["Work"], row["Against"], "", "", f"{row['Ratio']:.1f}") for row in gpu_rows]
header = "What", "Against", "bfloat16 CPU", "AVX2 CPU", "GPU"
measured_indices = [index for index in range(len(header)) if any(row[index] for row in rows)]
table = [{header[index]: row[index] for index in measured_indices} for row in rows]
sources = "extraction", "tat_step", "baseline_fits", "alignment", *(["gpu"] if gpu_rows else [])
machines = sorted(
    {
        machine
        for name in sources
        for machine in read_json(PERF_RESULTS_DIRECTORY / f"{name}.json")["machines"]
    }
)
write_json(PERF_RESULTS_DIRECTORY / "headline.json", {"machines": machines, "rows": table})
