"""The papers' tables, and the benchmarks and methods that correspond to each row."""

import csv
from dataclasses import dataclass
from pathlib import Path

from transferable.report.rendering.elements import Cell, Number, Row

MEAN = "Mean"
HEADINGS = ("Method", "Result")

# Any other row label is its method's name, apart from letter case.
_METHODS = {
    "ResNet-50": "source_only",
    "1-NN": "nearest",
    "DCORAL": "deep_coral",
    "CDAN-M": "cdan",
    "CDAN-RM": "cdan_rm",
    "TAT (w/o c)": "tat_no_classifier_step",
    "TAT (w/o d)": "tat_no_discriminator_step",
}
# The table of reviews mixes two kinds of features. As methods, mSDA and TDA read word counts.
_REVIEWS = {
    "mSDA (BoW)": [("amazon", "msda"), ("amazon_msda", "svm")],
    "DANN (mSDA)": [("amazon_msda", "dann")],
    # TAT's script learns from all of a source's labels, and its baselines from 2,000.
    "TAT (BoW)": [("amazon_all_labels", "tat"), ("amazon", "tat")],
    "TAT (mSDA)": [("amazon_all_labels_msda", "tat"), ("amazon_msda", "tat")],
}


@dataclass(frozen=True)
class PaperTable:
    name: str
    subject: str
    benchmarks: tuple[str, ...]  # The closest to the paper's protocol comes first.
    analysis: str | None = None  # None for the accuracy of trained methods.
    extra_methods: tuple[str, ...] = ()  # Our methods that the paper does not report.

    @property
    def paper(self) -> str:
        return self.name.split("-")[0].upper()

    @property
    def short_name(self) -> str:
        return self.name.rpartition("-")[0]

    @property
    def citation(self) -> str:
        return f"{self.paper} table {self.name.split('-')[1].removeprefix('table')}"

    def read_records(self, published: Path) -> list[dict[str, str]]:
        with (published / f"{self.name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def read_rows(self, published: Path, digits: int = 1) -> dict[str, Row]:
        """Return the published rows, by the label in their first column."""
        rows = {}
        for record in self.read_records(published):
            label = record.pop(next(iter(record)))
            cells: dict[str, Cell] = {
                column.replace("printed_mean", MEAN): Number(float(text), digits=digits)
                for column, text in record.items()
            }
            rows[label] = self.build_row(label, cells)
        return rows

    def build_row(self, label: str, cells: dict[str, Cell]) -> Row:
        return Row(cells, (label, f"published ({self.citation})"), published=True)

    def match_results(self, label: str) -> list[tuple[str, str]]:
        """Return the (benchmark, method) pairs that correspond to the row `label`."""
        method = _METHODS.get(label, label.split(" (")[0].lower())
        if "amazon" in self.benchmarks:
            return _REVIEWS.get(label, [("amazon", method)])
        return [(benchmark, method) for benchmark in self.benchmarks]


_OFFICE31 = ("office31_finetuned", "office31")
_OFFICE_CALTECH = ("office_caltech_finetuned", "office_caltech")
_AMAZON = ("amazon", "amazon_msda", "amazon_all_labels", "amazon_all_labels_msda")
_TAT_VARIANTS = (
    *("no_entropy", "no_examples", "entropy_only"),
    *("literal", "literal_per_example", "literal_no_examples", "released"),
)


def _with_end_to_end(benchmark: str) -> tuple[str, str]:
    return benchmark, f"{benchmark}_end_to_end"


PAPER_TABLES = (
    PaperTable(
        "tat-table1-office31",
        "Office-31",
        (*_with_end_to_end("office31"), "office31_full_training"),
    ),
    PaperTable(
        "tat-table2-imageclef",
        "ImageCLEF-DA",
        (*_with_end_to_end("imageclef"), "imageclef_features"),
    ),
    PaperTable("tat-table3-office_home", "Office-Home", _with_end_to_end("office_home")),
    PaperTable("tat-table4-amazon", "Amazon reviews", _AMAZON),
    PaperTable("tat-table5-visda", "VisDA-2017", _with_end_to_end("visda")),
    PaperTable(
        "tat-table6-ablation",
        "ablation on Office-31",
        ("office31",),
        extra_methods=(*(f"tat_{variant}" for variant in _TAT_VARIANTS), "source_only"),
    ),
    PaperTable(
        "tat-table7-a_distance", "A-distance", ("office31_adversarial", "office31"), "a_distance"
    ),
    PaperTable("acda-table1-office_caltech", "Office+Caltech-10", _OFFICE_CALTECH),
    PaperTable("acda-table2-office_home", "Office-Home", ("office_home_finetuned", "office_home")),
    PaperTable("acda-table3-office31", "Office-31", _OFFICE31),
    PaperTable("acda-table4-ablation", "ablation", _OFFICE31, "acda_ablation"),
    PaperTable("acda-table5-confident_counts", "thresholds", _OFFICE_CALTECH, "acda_thresholds"),
    PaperTable(
        "acda-table6-neighbour_accuracy",
        "neighbours",
        (*_OFFICE_CALTECH, *_OFFICE31, "office_home"),
        "neighbours",
    ),
    PaperTable("meda-table2-office_caltech_surf", "SURF features", ("office_caltech_surf",)),
)


def find_paper_tables(benchmark: str, analysis: str | None = None) -> list[PaperTable]:
    return [t for t in PAPER_TABLES if benchmark in t.benchmarks and t.analysis == analysis]


def read_published_rows(published: Path, benchmark: str) -> dict[str, list[Row]]:
    """Return the distinct published accuracy rows of each method on `benchmark`."""
    rows: dict[str, list[Row]] = {}
    for table in find_paper_tables(benchmark):
        for label, row in table.read_rows(published).items():
            for name, method in table.match_results(label):
                if name == benchmark and all(row.cells != r.cells for r in rows.get(method, [])):
                    rows.setdefault(method, []).append(row)
    return rows


def get_published_mean(row: Row) -> float:
    """Return the mean in `row`, or its only value if the table has one task."""
    return float(str(row.cells.get(MEAN, next(iter(row.cells.values())))))
