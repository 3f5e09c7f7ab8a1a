"""Generate docs/reference.md from the numpydoc docstrings of the public API."""

import inspect
import re
import textwrap
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import transferable
from transferable.methods.registry import get_method_class

REFERENCE_PATH = Path(__file__).with_name("reference.md")
_TABLE_SECTIONS = "Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"
_SECTION_PATTERN = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY_PATTERN = re.compile(r"^(\S.*)\n((?:(?: .*)?\n)*)", re.MULTILINE)
_LITERAL_BLOCK_PATTERN = re.compile(r"(\s*)::\n\n((?: {4}.*\n|\n(?= {4}))+)")
_DOCTEST_PATTERN = re.compile(r"^>>> .*\n(?:.+\n)*", re.MULTILINE)

# Public names that `transferable` does not export, by the page's chapter.
_SUBMODULE_NAMES = {
    "Results of `adapt` and `load`": [
        "adapting.adaptation.Adaptation",
        "adapting.model.Model",
        "adapting.model.SavedModel",
        "adapting.predictions.Predictions",
        "adapting.evaluation.summary.EvaluationSummary",
        "adapting.model.UnlikeTargetWarning",
        "adapting.model.DoNotUseWarning",
    ],
    "Data sets": ["datasets.prepare.prepare", "domains.read_domains", "domains.Domain"],
    "Base classes of estimators": [
        "model.estimator.BaseAdaptationClassifier",
        "model.estimator.Problem",
        "training.loop.TrainedMethod",
        "training.loop.Batch",
        "solvers.closed_form.ClosedForm",
    ],
}


def list_public_objects() -> dict[str, dict[str, Any]]:
    """Return the public classes and functions by chapter, and then by import path."""
    estimators = map(get_method_class, transferable.method_names())
    chapters = {"Top level": transferable.__all__, **_SUBMODULE_NAMES}
    chapters["Estimators"] = [estimator.__name__ for estimator in estimators]
    return {
        title: {f"transferable.{name}": resolve_name(f"transferable.{name}") for name in names}
        for title, names in chapters.items()
    }


def get_docstring(item: Any) -> str:
    """Return the docstring of `item` itself, or "" if it is inherited or made by `dataclass`."""
    docstring = inspect.cleandoc(item.__doc__ or "")
    return "" if docstring.startswith(f"{getattr(item, '__name__', '')}(") else docstring


def parse_sections(item: Any) -> dict[str, str]:
    """Split the docstring of `item` by heading. The text before the first has the heading ""."""
    description, *parts = _SECTION_PATTERN.split(get_docstring(item) + "\n")
    return {"": description, **dict(zip(parts[::2], parts[1::2], strict=True))}


def parse_entries(section: str) -> dict[str, tuple[str, str]]:
    """Map each name in `section`, such as a Parameters section, to its type and description."""
    entries = {}
    for header, description in _ENTRY_PATTERN.findall(section):
        name, _, type_text = header.partition(" : ")
        entries[name] = type_text, " ".join(description.split())
    return entries


def build_reference() -> str:
    """Return the reference page as Markdown."""
    chapters = list_public_objects()
    public_objects = {item for items in chapters.values() for item in items.values()}
    blocks = ["# API reference", "`make reference` generates this page from the docstrings."]
    for title, items in chapters.items():
        blocks.append(f"## {title}")
        for path, item in items.items():
            blocks += [f"### {item.__name__}", *_render_object(path, item, public_objects)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_object(path: str, item: Any, public_objects: set[Any]) -> list[str]:
    """Render `item`, merging in the entries of those base classes outside `public_objects`."""
    if not inspect.isclass(item):
        return [f"`{path}{_format_signature(item)}`", *_render_sections([item])]
    bases = [base for base in item.__mro__[1:] if base.__module__.startswith("transferable.")]
    links = [
        f"[{base.__name__}](#{base.__name__.lower()})" for base in bases if base in public_objects
    ]
    covered = {ancestor for base in bases if base in public_objects for ancestor in base.__mro__}
    blocks = [f"`{path}`" + f" inherits from {', '.join(links)}." * bool(links)]
    blocks += _render_sections([item, *(base for base in bases if base not in covered)])
    for name, member in vars(item).items():
        is_override = any(hasattr(base, name) for base in bases)
        function = getattr(member, "__wrapped__", member)
        is_documented = inspect.isfunction(function) and "Parameters" in parse_sections(function)
        if is_documented and not is_override and not name.startswith("_"):
            blocks += [f"#### `{name}{_format_signature(function)}`", *_render_sections([function])]
    return blocks


def _render_sections(items: list[Any]) -> list[str]:
    """Render the first of `items`, with the parameters and attributes of the others."""
    sections, *inherited = map(parse_sections, items)
    for other in inherited:
        for heading in {"Parameters", "Attributes"} & set(other):
            sections[heading] = other[heading] + sections.get(heading, "")
    order = ["", *_TABLE_SECTIONS]
    blocks = []
    for heading in [*filter(sections.__contains__, order), *sorted(set(sections) - set(order))]:
        if heading in _TABLE_SECTIONS:
            blocks.append(_render_table(heading, parse_entries(sections[heading])))
        else:
            blocks += [heading and f"**{heading}**", _render_text(sections[heading])]
    return blocks


def _render_table(heading: str, entries: dict[str, tuple[str, str]]) -> str:
    rows = [(heading, "Type", "Description"), ("---",) * 3]
    rows += [
        (f"`{name}`", kind and f"`{kind}`", description)
        for name, (kind, description) in entries.items()
    ]
    return "\n".join(f"| {' | '.join(c.replace('|', r'\|') for c in row)} |" for row in rows)


def _render_text(text: str) -> str:
    """Convert the literal blocks and doctests in `text` to fenced code."""
    text = _LITERAL_BLOCK_PATTERN.sub(
        lambda match: f"{'' if match[1] else ':'}\n\n```text\n{textwrap.dedent(match[2])}```\n",
        text,
    )
    return _DOCTEST_PATTERN.sub(r"```pycon\n\g<0>```\n", text).strip()


def _format_signature(function: Any) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


if __name__ == "__main__":
    REFERENCE_PATH.write_text(build_reference(), encoding="utf-8")
