"""A package imports only from those before it."""

import pytest

from transferable.utils import code_hash

IMPORT_ORDER = [
    *("errors", "settings", "domains", "utils", "runtime", "model", "inputs", "datasets"),
    *("encoders", "solvers", "training", "methods", "semi_supervised", "measures", "report"),
    *("pipeline", "adapting", "cli"),
]


def get_package(path):
    return path.relative_to(code_hash.PACKAGE_DIRECTORY).parts[0].removesuffix(".py")


def test_import_order_lists_every_package():
    assert {get_package(path) for path in code_hash.PACKAGE_DIRECTORY.rglob("*.py")} == {
        *IMPORT_ORDER,
        "__init__",
    }


@pytest.mark.parametrize("package", IMPORT_ORDER)
def test_package_imports_only_earlier_packages(package):
    allowed = IMPORT_ORDER[: IMPORT_ORDER.index(package) + 1]
    paths = [
        path for path in code_hash.PACKAGE_DIRECTORY.rglob("*.py") if get_package(path) == package
    ]
    violations = {
        (path.name, get_package(imported))
        for path in paths
        for imported in code_hash.find_dependencies(path)
        if get_package(imported) not in allowed
    }
    assert not violations


def test_evaluate_stage_imports_only_record_types_from_report():
    files = code_hash.find_imported_files("transferable.pipeline.evaluate")
    report_files = {path.name for path in files if get_package(path) == "report"}
    assert report_files <= {"__init__.py", "records.py"}
