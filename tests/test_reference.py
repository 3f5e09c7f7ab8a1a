"""The public API is documented, and the reference page is generated from its docstrings."""

import ast
import dataclasses
import inspect
import runpy
from annotationlib import Format
from types import SimpleNamespace

import pytest
from helpers.dvc_project import ROOT

import transferable

reference = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/build_reference.py")))
CHAPTERS = reference.list_public_objects()
PUBLIC_OBJECTS = [item for items in CHAPTERS.values() for item in items.values()]
ESTIMATORS = list(CHAPTERS["Estimators"].values())


def get_entries(item, heading):
    """Return the entries under `heading`, with those that a class inherits."""
    owners = reversed(item.__mro__) if inspect.isclass(item) else [item]
    entries = {}
    for owner in owners:
        if owner.__module__.startswith(("transferable.", __name__)):
            section = reference.parse_sections(owner).get(heading, "")
            for names, entry in reference.parse_entries(section).items():
                entries |= {name.strip("* "): entry for name in names.split(",")}
    return entries


def find_undocumented_hyperparameters(estimator):
    """Return the names without a description, or whose documented default is not the real one."""
    entries, undocumented = get_entries(estimator, "Parameters"), []
    for field in dataclasses.fields(estimator):
        type_text, description = entries.get(field.name, ("", ""))
        _, has_default, default = type_text.partition("default=")
        if not (description and has_default and ast.literal_eval(default) == field.default):
            undocumented.append(field.name)
    return undocumented


@pytest.mark.parametrize("item", PUBLIC_OBJECTS, ids=lambda item: item.__name__)
def test_public_object_documents_each_parameter(item):
    assert reference.get_docstring(item)
    if inspect.isfunction(item) or dataclasses.is_dataclass(item):
        parameters = inspect.signature(item, annotation_format=Format.STRING).parameters
        documented = get_entries(item, "Parameters") | get_entries(item, "Attributes")
        assert set(parameters) <= set(documented)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: estimator.__name__)
def test_estimator_documents_hyperparameters_objective_citation_and_attributes(estimator):
    assert find_undocumented_hyperparameters(estimator) == []
    assert set(get_entries(estimator, "Parameters")) == set(estimator().get_params(deep=False))
    sections = reference.parse_sections(estimator)
    assert "::" in sections[""]
    assert sections.get("References", "").strip()
    assert "classes_" in get_entries(estimator, "Attributes")


def test_undocumented_hyperparameter_and_stale_default_are_detected():
    class Variant(transferable.DANN):
        """DANN with a margin."""

        margin: float = 1.0
        steps: int = 7

    assert find_undocumented_hyperparameters(Variant) == ["steps", "margin"]


def test_reference_page_matches_the_docstrings():
    committed = reference.REFERENCE_PATH.read_text(encoding="utf-8")
    assert committed == reference.build_reference(), "Run `make reference`."
